//! What the mill is told besides its messages.

use std::sync::Arc;

use rowmill_sandbox::Module;

use super::destinations::{Destinations, Held};

/// A run stops once it has made this much, so that a fan-out cannot outgrow the memory budget.
pub(super) const RUN_BYTES: usize = 2 << 20;

/// All that decides which rows a message gives.
#[derive(Clone)]
pub struct Recipe {
    pub destinations: Arc<Destinations>,
    pub module: Option<Arc<Module>>,
    pub held: Arc<Held>,
    /// Whether a message that the transform is slow with is left to wait for more time.
    pub is_hurried: bool,
}

impl Recipe {
    pub fn new(destinations: Arc<Destinations>, module: Option<Arc<Module>>) -> Self {
        Self { destinations, module, held: Arc::default(), is_hurried: false }
    }

    /// Whether the two have the same tables and the same module.
    pub fn is_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.destinations, &other.destinations)
            && self.module_hash() == other.module_hash()
    }

    /// Empty without a transform.
    pub fn module_hash(&self) -> Arc<str> {
        self.module.as_ref().map(|module| module.hash.clone()).unwrap_or_default()
    }
}

/// The size at which an output is ended and the next begun.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub rows: usize,
    pub bytes: usize,
}

impl Limits {
    pub const NONE: Self = Self { rows: usize::MAX, bytes: usize::MAX };
}
