//! What a server said of itself. It may be upgraded or replaced while we run, and so may a profile.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

pub struct Remembered<T>(Mutex<Option<(Arc<T>, Instant)>>);

impl<T> Remembered<T> {
    const LIFE: Duration = Duration::from_secs(60);

    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Once it is old, one caller gets nothing and so asks again. The others need not wait for that.
    pub fn get(&self) -> Option<Arc<T>> {
        let mut remembered = self.0.lock().unwrap();
        let (value, asked) = remembered.as_mut()?;
        if asked.elapsed() < Self::LIFE {
            return Some(value.clone());
        }
        *asked = Instant::now();
        None
    }

    pub fn last(&self) -> Option<Arc<T>> {
        self.0.lock().unwrap().as_ref().map(|(value, _)| value.clone())
    }

    pub fn set(&self, value: T) -> Arc<T> {
        self.0.lock().unwrap().insert((Arc::new(value), Instant::now())).0.clone()
    }

    pub fn forget(&self) {
        *self.0.lock().unwrap() = None;
    }
}
