//! The file of rejected records, which has each once however often its load is run.

use std::collections::{BTreeSet, HashSet};
use std::fs::{File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{BufRead, BufReader, Result, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

const DEFAULT_NAME: &str = "rejects-%Y%m%dT%H%M%SZ.jsonl";

pub struct RejectsFile {
    /// Made when the first new record is rejected, and added to if it exists.
    path: PathBuf,
    /// Without a name from the user each run has its own file, so those of other runs count too.
    has_default_name: bool,
    known: Vec<Known>,
    hasher: RandomState,
    /// How long to wait for another load that is writing.
    patience: Duration,
    /// The files that have this load's records.
    pub used: BTreeSet<PathBuf>,
}

/// What a file held when it was last read.
#[derive(Default)]
struct Known {
    path: PathBuf,
    length: u64,
    keys: HashSet<u64>,
    /// As a load that is killed may leave it.
    ends_mid_line: bool,
}

/// Whether a load wrote the file, or this one would. `*.jsonl` takes it in on a second run.
pub fn is_rejects_file(path: &Path, named: Option<&Path>) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let real = |path: &Path| path.canonicalize().ok();
    jiff::civil::DateTime::strptime(DEFAULT_NAME, name).is_ok()
        || named.and_then(real).is_some_and(|named| real(path) == Some(named))
}

impl RejectsFile {
    pub fn new(named: Option<PathBuf>) -> Self {
        let has_default_name = named.is_none();
        let path =
            named.unwrap_or_else(|| Timestamp::now().strftime(DEFAULT_NAME).to_string().into());
        let known = vec![Known { path: path.clone(), ..Known::default() }];
        Self {
            path,
            has_default_name,
            known,
            hasher: RandomState::new(),
            patience: Duration::from_secs(2),
            used: BTreeSet::new(),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Adds those that are not there yet.
    pub fn add(&mut self, entries: impl Iterator<Item = Value>) -> Result<()> {
        let _turn = self.take_turn();
        self.catch_up();

        let mut lines = String::new();
        for entry in entries {
            let keys =
                [self.hasher.hash_one(by_id(&entry)), self.hasher.hash_one(by_place(&entry))];
            let has = |known: &&Known| keys.iter().any(|key| known.keys.contains(key));
            let found = self.known.iter().find(has);
            self.used.insert(found.map_or(&self.path, |known| &known.path).clone());
            if found.is_none() {
                lines += &format!("{entry}\n");
            }
        }
        if lines.is_empty() {
            return Ok(());
        }
        if self.known[0].ends_mid_line {
            lines.insert(0, '\n');
        }
        File::options().create(true).append(true).open(&self.path)?.write_all(lines.as_bytes())
    }

    /// Locks the folder against other loads, as the file may not exist yet. Some other program may
    /// hold that lock for good, so it is waited for only once.
    fn take_turn(&mut self) -> Option<File> {
        let folder = self.path.parent().filter(|it| !it.as_os_str().is_empty());
        let folder = File::open(folder.unwrap_or(Path::new("."))).ok()?;
        let started = Instant::now();
        while let Err(TryLockError::WouldBlock) = folder.try_lock() {
            if started.elapsed() >= self.patience {
                self.patience = Duration::ZERO;
                return None;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Some(folder)
    }

    fn catch_up(&mut self) {
        if self.has_default_name {
            for file in std::fs::read_dir(".").into_iter().flatten().flatten() {
                let path = PathBuf::from(file.file_name());
                if is_rejects_file(&path, None) && self.known.iter().all(|it| it.path != path) {
                    self.known.push(Known { path, ..Known::default() });
                }
            }
        }
        for known in self.known.iter_mut().filter(|known| known.path.is_file()) {
            // At worst, what cannot be read is written again.
            _ = known.read_on(&self.hasher);
        }
    }
}

impl Known {
    fn read_on(&mut self, hasher: &RandomState) -> Result<()> {
        let (mut file, mut line) = (BufReader::new(File::open(&self.path)?), Vec::new());
        file.seek(SeekFrom::Start(self.length))?;
        while file.read_until(b'\n', &mut line)? > 0 {
            self.length += line.len() as u64;
            self.ends_mid_line = !line.ends_with(b"\n");
            if let Ok(entry) = serde_json::from_slice::<Value>(&line) {
                self.keys.insert(match entry.get("id") {
                    Some(_) => hasher.hash_one(by_id(&entry)),
                    None => hasher.hash_one(by_place(&entry)),
                });
            }
            line.clear();
        }
        Ok(())
    }
}

/// A record that now fails in another way is news. The reason is left out, as a server's may vary.
fn by_id(entry: &Value) -> [&Value; 3] {
    ["id", "stage", "column"].map(|field| &entry[field])
}

/// For the entries of earlier releases, which have no id.
fn by_place(entry: &Value) -> [&Value; 6] {
    ["file", "line", "record", "data", "stage", "column"].map(|field| &entry[field])
}
