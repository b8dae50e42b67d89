//! The fields of an Avro record that its Tuple lacks. They are ignored and reported, as those of
//! the top record are, so that a compatible change to a schema makes no dead letters.

/// For one Tuple in one chunk. More are only counted.
const MAX_NAMES: usize = 20;

#[derive(Clone, Debug, Default)]
pub struct LeftOut {
    /// The Tuple's, from the column's name on.
    pub path: String,
    pub count: u64,
    pub names: Vec<String>,
}

impl LeftOut {
    pub fn add(&mut self, key: &str) {
        self.count += 1;
        if self.names.len() < MAX_NAMES && self.names.iter().all(|name| name != key) {
            self.names.push(key.into());
        }
    }
}
