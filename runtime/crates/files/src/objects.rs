//! Objects in Cloud Storage and S3.

use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use futures_util::{StreamExt, TryStreamExt, stream};
use glob::{MatchOptions, Pattern};
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::causes::told_once;
use crate::cloud_storage;
use crate::window::Input;

/// As in a shell: `*` stays within a folder, and leaves out hidden files.
pub const GLOB: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// One long download would time out while ClickHouse is slow. Ranges do not, and are retried.
const RANGE_BYTES: u64 = 8 << 20;
const RANGES_AT_ONCE: usize = 4;

pub struct Object {
    pub url: String,
    store: Arc<dyn ObjectStore>,
    meta: ObjectMeta,
}

/// Its errors do not repeat the address, which may be signed or hold a password.
pub fn check_address(source: &str) -> Result<()> {
    let Some((scheme, rest)) = source.split_once("://") else { return Ok(()) };
    ensure!(
        matches!(scheme, "gs" | "s3"),
        "only gs:// and s3:// addresses can be read; pipe any other in, as in `curl -f URL | rowmill load -`"
    );
    let bucket = rest.split('/').next().unwrap_or_default();
    ensure!(
        !bucket.contains([':', '@']),
        "an address must start with its bucket; give credentials and the endpoint in the environment"
    );
    Ok(())
}

/// The objects that `BUCKET/PATTERN` names, in the order of their names.
pub async fn find(scheme: &str, rest: &str) -> Result<Vec<Object>> {
    let (bucket, key) = rest
        .split_once('/')
        .filter(|(_, key)| !key.is_empty() && !key.ends_with('/'))
        .context("it names no object; end it with a name, or with a pattern such as /*")?;
    let store: Arc<dyn ObjectStore> = match scheme {
        "gs" => Arc::new(cloud_storage::open(bucket)?),
        _ => Arc::new(AmazonS3Builder::from_env().with_bucket_name(bucket).build()?),
    };
    let mut found = match key.find(['*', '?', '[']) {
        None => vec![store.head(&Path::parse(key)?).await.map_err(told_once)?],
        Some(wildcard) => {
            let folder = Path::parse(&key[..key[..wildcard].rfind('/').unwrap_or(0)])?;
            let pattern = Pattern::new(key)?;
            let is_wanted = |meta: &ObjectMeta| {
                std::future::ready(pattern.matches_with(meta.location.as_ref(), GLOB))
            };
            store
                .list(Some(&folder))
                .try_filter(is_wanted)
                .try_collect()
                .await
                .map_err(told_once)?
        }
    };
    found.sort_by(|one, other| one.location.cmp(&other.location));
    let object = |meta: ObjectMeta| Object {
        url: format!("{scheme}://{bucket}/{}", meta.location),
        store: store.clone(),
        meta,
    };
    Ok(found.into_iter().map(object).collect())
}

impl Object {
    pub fn size(&self) -> u64 {
        self.meta.size
    }

    /// Changes when the content does. It is the same whether the object was listed or named.
    pub fn version(&self) -> String {
        let tag = match &self.meta.e_tag {
            Some(tag) => tag.trim_matches('"').to_owned(),
            None => self.meta.last_modified.timestamp().to_string(),
        };
        format!("{} {tag} {}", self.url, self.meta.size)
    }

    /// Fails if the object is replaced meanwhile.
    pub fn read(&self, runtime: &Handle) -> Input {
        let (store, meta) = (self.store.clone(), self.meta.clone());
        let (sender, ranges) = mpsc::channel(1);
        let fetch = move |start: u64| {
            let (store, location) = (store.clone(), meta.location.clone());
            let range = start..meta.size.min(start + RANGE_BYTES);
            let options =
                GetOptions::new().with_range(Some(range)).with_if_match(meta.e_tag.clone());
            // A task of its own, so that it goes on while the reader waits for ClickHouse.
            tokio::spawn(async move { store.get_opts(&location, options).await?.bytes().await })
        };
        let starts = stream::iter((0..self.meta.size).step_by(RANGE_BYTES as usize));
        runtime.spawn(async move {
            let mut fetched = starts.map(fetch).buffered(RANGES_AT_ONCE);
            while let Some(range) = fetched.next().await {
                let range = range.map_err(std::io::Error::other).and_then(|range| Ok(range?));
                if sender.send(range).await.is_err() {
                    return;
                }
            }
        });
        Box::new(Download { ranges, current: Bytes::new() })
    }
}

struct Download {
    ranges: mpsc::Receiver<std::io::Result<Bytes>>,
    current: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.current.is_empty() {
            self.current = self.ranges.blocking_recv().transpose()?.unwrap_or_default();
        }
        (&mut self.current).reader().read(buffer)
    }
}
