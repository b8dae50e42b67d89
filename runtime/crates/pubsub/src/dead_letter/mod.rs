//! The dead-letter topic.

mod read;
mod restore;
mod write;

pub use read::SubscriptionLetters;
pub use write::DeadLetterTopic;
