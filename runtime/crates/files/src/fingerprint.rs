//! The hash of a file's content, which nothing else of a load can begin without.

use std::fs::File;
use std::io::Result;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::sync_channel;

use twox_hash::XxHash3_128;

/// Reading takes several times as long as hashing, even from the page cache.
const READERS: usize = 2;
const BLOCK_BYTES: usize = 256 << 10;

pub fn fingerprint(file: &File) -> Result<u128> {
    std::thread::scope(|scope| {
        let readers: [_; READERS] = std::array::from_fn(|first| {
            let (sender, blocks) = sync_channel(4);
            let mut numbers = (first as u64..).step_by(READERS);
            scope.spawn(move || numbers.try_for_each(|number| sender.send(block(file, number))));
            blocks
        });
        let mut hasher = XxHash3_128::new();
        for block in readers.iter().cycle().map_while(|blocks| blocks.recv().ok()) {
            let block = block?;
            hasher.write(&block);
            if block.len() < BLOCK_BYTES {
                break;
            }
        }
        Ok(hasher.finish_128())
    })
}

/// It is short only where the file ends.
fn block(file: &File, number: u64) -> Result<Vec<u8>> {
    let (mut bytes, mut filled) = (vec![0; BLOCK_BYTES], 0);
    while filled < bytes.len() {
        match file.read_at(&mut bytes[filled..], number * BLOCK_BYTES as u64 + filled as u64)? {
            0 => bytes.truncate(filled),
            length => filled += length,
        }
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_hash_of_the_whole_content() -> Result<()> {
        for size in [0, 1, BLOCK_BYTES, 2 * BLOCK_BYTES, 3 * BLOCK_BYTES + 1] {
            let (file, mut content) = (tempfile::tempfile()?, vec![0; size]);
            fastrand::Rng::with_seed(1).fill(&mut content);
            file.write_all_at(&content, 0)?;
            assert_eq!(fingerprint(&file)?, XxHash3_128::oneshot(&content), "{size}");
        }
        Ok(())
    }
}
