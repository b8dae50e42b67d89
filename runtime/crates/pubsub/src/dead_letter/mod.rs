//! The dead-letter topic.

mod encode;
mod read;
mod restore;
mod topic;

pub use read::SubscriptionLetters;
pub use topic::DeadLetterTopic;
