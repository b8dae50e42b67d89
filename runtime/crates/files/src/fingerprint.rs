//! The hash of a file's content, which nothing else of a load can begin without.

use std::fs::File;
use std::io::Result;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::sync_channel;

use md5::{Digest, Md5};
use twox_hash::XxHash3_128;

/// Reading takes several times as long as hashing, even from the page cache.
const READERS: usize = 2;
const BLOCK_BYTES: usize = 256 << 10;

pub fn of_name(name: &str) -> u128 {
    XxHash3_128::oneshot(name.as_bytes())
}

/// The fingerprint that a source would have if it ended after the bytes so far.
pub trait Running {
    /// Whether it is of the bytes alone, and so cheap to take and valid for the whole source too.
    const IS_CONTENT: bool;

    fn write(&mut self, bytes: &[u8]);
    fn fingerprint(&self) -> u128;
}

#[derive(Default)]
pub struct OfContent {
    hasher: XxHash3_128,
    salt: u128,
}

impl OfContent {
    /// The same content is another file in another codec, or in none.
    pub fn inside(codec: &str) -> Self {
        Self { salt: of_name(codec), ..Self::default() }
    }
}

impl Running for OfContent {
    const IS_CONTENT: bool = true;

    fn write(&mut self, bytes: &[u8]) {
        self.hasher.write(bytes);
    }

    fn fingerprint(&self) -> u128 {
        self.hasher.finish_128() ^ self.salt
    }
}

/// For an object whose ETag is the MD5 of its bytes, as that of a plain upload is.
pub struct OfObject<'a> {
    url: &'a str,
    hasher: Md5,
    size: u64,
}

impl<'a> OfObject<'a> {
    pub fn new(url: &'a str) -> Self {
        Self { url, hasher: Md5::new(), size: 0 }
    }
}

impl Running for OfObject<'_> {
    const IS_CONTENT: bool = false;

    fn write(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
    }

    /// As `Object::version` spells it.
    fn fingerprint(&self) -> u128 {
        let tag = u128::from_be_bytes(self.hasher.clone().finalize().into());
        of_name(&format!("{} {tag:032x} {}", self.url, self.size))
    }
}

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
