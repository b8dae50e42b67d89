//! A setting that takes one value, or a list of them.

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a string, or a list of strings")]
pub enum List<T = String> {
    One(T),
    Many(Vec<T>),
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl<T> std::ops::Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::Many(values) => values,
        }
    }
}
