//! The module in use, which another may replace while the pipeline runs.

use std::sync::{Arc, Mutex};

use crate::module::Module;

/// Empty for a pipeline without a transform. Clones share the module.
#[derive(Clone)]
pub struct CurrentModule(Arc<Mutex<Option<Arc<Module>>>>);

impl CurrentModule {
    pub fn new(module: Option<Arc<Module>>) -> Self {
        Self(Arc::new(Mutex::new(module)))
    }

    pub fn get(&self) -> Option<Arc<Module>> {
        self.0.lock().unwrap().clone()
    }

    /// Returns whether it differs from the one that it replaces.
    pub fn swap(&self, module: Arc<Module>) -> bool {
        let hash = module.hash.clone();
        self.0.lock().unwrap().replace(module).is_none_or(|old| old.hash != hash)
    }
}
