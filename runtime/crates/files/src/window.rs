//! The part of a stream that has been read, but not yet cut into records.

use std::io::Read;

use anyhow::{Result, ensure};
use bytes::{Buf, Bytes};
use rowmill_rows::limits::MAX_EXPANDED_BYTES;

pub type Input = Box<dyn Read + Send>;

const STEP_BYTES: usize = 512 << 10;

pub struct Window {
    input: Input,
    /// Records are slices of this, so nothing is copied.
    pub bytes: Bytes,
    /// Whether the stream ends where `bytes` does.
    pub is_last: bool,
}

impl Window {
    /// Always starts with the same number of bytes, so that what is judged by them is repeatable.
    pub fn new(input: Input) -> Result<Self> {
        let mut window = Self { input, bytes: Bytes::new(), is_last: false };
        window.grow().map(|()| window)
    }

    /// At least doubles, so that a long record is not scanned over and over.
    pub fn grow(&mut self) -> Result<()> {
        let held = self.bytes.len();
        ensure!(held < MAX_EXPANDED_BYTES, "a record may have {} MiB", MAX_EXPANDED_BYTES >> 20);
        let wanted = held.min(MAX_EXPANDED_BYTES - held).max(STEP_BYTES);
        let mut bytes = Vec::with_capacity(held + wanted);
        bytes.extend_from_slice(&self.bytes);
        self.is_last = self.input.by_ref().take(wanted as u64).read_to_end(&mut bytes)? < wanted;
        if self.is_last {
            // A small file's records must not keep a whole step's memory.
            bytes.shrink_to_fit();
        }
        self.bytes = bytes.into();
        Ok(())
    }

    /// Grows until it has `length` bytes, or all that is left.
    pub fn fill(&mut self, length: usize) -> Result<()> {
        while self.bytes.len() < length && !self.is_last {
            self.grow()?;
        }
        Ok(())
    }

    /// Drops what `read` consumes.
    pub fn parse<T>(&mut self, read: impl FnOnce(&mut &[u8]) -> T) -> T {
        let mut rest = &*self.bytes;
        let result = read(&mut rest);
        self.bytes.advance(self.bytes.len() - rest.len());
        result
    }

    /// The stream from the window's start.
    pub fn into_input(self) -> Input {
        Box::new(self.bytes.reader().chain(self.input))
    }
}
