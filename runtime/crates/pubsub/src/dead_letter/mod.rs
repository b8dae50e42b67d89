//! The dead-letter topic.

mod encode;
mod read;
mod restore;
mod topic;

pub use read::{QUIET, SubscriptionLetters};
pub use topic::DeadLetterTopic;
