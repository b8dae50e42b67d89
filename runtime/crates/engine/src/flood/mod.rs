//! Keeps a wrong deploy from turning a whole topic into dead letters.

mod gate;
mod tally;

pub use gate::{Flood, FloodRule, HeldInLane};
