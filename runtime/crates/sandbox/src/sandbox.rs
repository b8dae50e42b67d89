//! One worker's instance of a module. A crash replaces it.

use std::sync::Arc;

use crate::instance::Instance;
use crate::module::Module;
use crate::state::Crash;

pub struct Sandbox {
    module: Arc<Module>,
    instance: Option<Instance>,
}

impl Sandbox {
    pub fn new(module: Arc<Module>) -> Self {
        Self { module, instance: None }
    }

    pub fn module(&self) -> &Arc<Module> {
        &self.module
    }

    /// Gives up the instance, whose state can no longer be trusted.
    pub fn discard(&mut self) {
        self.instance = None;
    }

    /// Runs the transform on encoded messages, and returns its records.
    pub fn call(&mut self, input: &[u8]) -> Result<&[u8], Crash> {
        let Module { linked, settings, .. } = &*self.module;
        let was_used = self.instance.is_some();
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            None => Instance::start(linked, settings)?,
        };
        let records = instance.transform(input, settings, was_used)?;
        Ok(&self.instance.insert(instance).memory()[records])
    }
}
