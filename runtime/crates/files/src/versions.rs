//! Opens a source for a load, and works out the identities of its records.

use std::fs::File;
use std::io::{Read, Seek};

use anyhow::Result;
use rowmill_rows::decode::{GZIP, ZSTD};
use tokio::runtime::Handle;

use crate::fingerprint::{OfContent, OfObject, Running, fingerprint, of_name};
use crate::identity::{Identities, Version};
use crate::prefixes::LoadedFiles;
use crate::sources::{Opened, Source, open_file, spool};

/// So much of an object is downloaded twice. Larger ones mostly come in parts, with other ETags.
const OBJECT_BYTES: u64 = 128 << 20;

/// A stream is first copied to disk, unless `stream_id` stands for it.
pub fn open(
    source: &Source,
    stream_id: Option<&str>,
    loaded: &LoadedFiles,
    runtime: &Handle,
) -> Result<(Opened, Identities)> {
    let mut earlier = Vec::new();
    let identities = |own, earlier| Identities::new(own, loaded.numbers(own), earlier);
    if let Some(object) = source.object() {
        let own = of_name(&object.version());
        if loaded.may_precede(own) && !object.url.ends_with(".parquet") {
            let start = source.open(runtime)?.input.take(OBJECT_BYTES);
            loaded.find_in(start, &mut OfObject::new(&object.url), &mut earlier)?;
        }
        return Ok((source.open(runtime)?, identities(own, earlier)?));
    }
    let opened = source.open(runtime)?;
    let mut file = match (opened.file, stream_id) {
        (Some(file), _) => file.file,
        (None, None) => spool(opened.input)?,
        (None, Some(id)) => {
            let opened = Opened { input: opened.input, file: None, may_be_cut: true };
            return Ok((opened, identities(of_name(id), earlier)?));
        }
    };
    // First, so that a change from here on is noticed.
    let opened = open_file(file.try_clone()?)?;
    let mut own = fingerprint(&file)?;
    if loaded.may_precede(own) {
        loaded.find_in(&file, &mut OfContent::default(), &mut earlier)?;
    }
    // A compressed file may be stored under the fingerprint of its bytes, and then keeps that.
    if loaded.numbers(own).is_none() {
        own = of_decompressed(&file, loaded, &mut earlier)?.unwrap_or(own);
    }
    file.rewind()?;
    Ok((opened, identities(own, earlier)?))
}

/// A file that has grown and is compressed anew shares only its content with what it was.
/// `None` if it is not compressed, or is broken, which reading its records will report.
fn of_decompressed(
    mut file: &File,
    loaded: &LoadedFiles,
    earlier: &mut Vec<Version>,
) -> Result<Option<u128>> {
    let mut start = Vec::new();
    file.rewind()?;
    file.take(ZSTD.len() as u64).read_to_end(&mut start)?;
    file.rewind()?;
    let (codec, content): (_, Box<dyn Read>) = if start.starts_with(GZIP) {
        ("gzip", Box::new(flate2::read::MultiGzDecoder::new(file)))
    } else if start.starts_with(ZSTD) {
        ("zstd", Box::new(zstd::Decoder::new(file)?))
    } else {
        return Ok(None);
    };
    let mut running = OfContent::inside(codec);
    Ok(loaded.find_in(content, &mut running, earlier).ok().map(|()| running.fingerprint()))
}
