//! The fields of an Avro record that its Tuple lacks. They are ignored and reported, as those of
//! the top record are, so that a compatible change to a schema makes no dead letters.

use super::column::Column;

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

impl Column {
    /// Lets each Tuple in the column leave fields out.
    pub fn allow_new_fields(&mut self, path: &str) {
        match self {
            // Its choice rests on which type takes the whole value.
            Self::Variant(_) => {}
            Self::Tuple(tuple) => {
                tuple.left_out = Some(LeftOut { path: path.into(), ..LeftOut::default() });
                for (name, element) in tuple.names.iter().zip(&mut tuple.elements) {
                    element.allow_new_fields(&format!("{path}.{name}"));
                }
            }
            _ => self.children().for_each(|child| child.allow_new_fields(path)),
        }
    }

    pub fn for_each_left_out(&mut self, visit: &mut impl FnMut(&mut LeftOut)) {
        if let Self::Tuple(tuple) = self
            && let Some(left_out) = &mut tuple.left_out
        {
            visit(left_out);
        }
        self.children().for_each(|child| child.for_each_left_out(visit));
    }
}
