//! What one rehearsal of a table leaves for the next, so that reading it again takes one request.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

/// A question's text has all the definitions that it is about, so only what lies outside those,
/// such as a grant or a dictionary's health, can be this old.
const LIFE: Duration = Duration::from_secs(30);

/// The `name` of each row, or why the server refused the question.
pub type Answer = Result<Vec<String>, String>;

#[derive(Debug, Default)]
pub struct Memo {
    answers: Mutex<HashMap<String, (Instant, Answer)>>,
    /// The database and name of each view and table that the table's rows reached.
    reached: Mutex<Vec<[String; 2]>>,
    /// The views and tables that have been warned of.
    unrehearsed: Mutex<HashSet<String>>,
}

impl Memo {
    pub fn answer(&self, question: &str) -> Option<Answer> {
        let mut answers = lock(&self.answers);
        answers.retain(|_, (given, _)| given.elapsed() < LIFE);
        answers.get(question).map(|(_, answer)| answer.clone())
    }

    pub fn note(&self, question: String, answer: Answer) {
        lock(&self.answers).insert(question, (Instant::now(), answer));
    }

    pub fn forget_answers(&self) {
        lock(&self.answers).clear();
    }

    /// Warns once for each view or table. `reason` quotes no value.
    pub fn note_unrehearsed(&self, name: &str, reason: &str) {
        if lock(&self.unrehearsed).insert(name.into()) {
            tracing::warn!(
                name,
                reason,
                "cannot rehearse inserts into this view or table; a row that it rejects may hold its batch"
            );
        }
    }

    pub fn reached(&self) -> MutexGuard<'_, Vec<[String; 2]>> {
        lock(&self.reached)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
