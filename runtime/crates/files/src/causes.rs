//! The errors of object_store and of Google's credentials quote their causes, and also list them.

use std::error::Error;

use anyhow::Chain;

/// The error with each of its causes once.
pub fn told_once(error: impl Error + 'static) -> anyhow::Error {
    let mut text = error.to_string();
    for cause in Chain::new(&error).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    anyhow::Error::msg(text)
}
