//! Compiles a module, and checks that it is a transform that starts.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use rowmill_abi as abi;
use sha2::{Digest, Sha256};
use wasmtime::{Engine, InstancePre, Linker, OptLevel, RegallocAlgorithm};

use crate::instance::{self, Instance};
use crate::settings::Settings;
use crate::state::State;
use crate::{imports, wasi};

/// How often a running guest is interrupted to check its time.
const TICK: Duration = Duration::from_millis(50);

static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    let mut config = wasmtime::Config::new();
    config.epoch_interruption(true).wasm_backtrace_max_frames(None);
    // An unoptimised rowmill would otherwise take many seconds to compile a module.
    if cfg!(debug_assertions) {
        config.cranelift_opt_level(OptLevel::None);
        config.cranelift_regalloc_algorithm(RegallocAlgorithm::SinglePass);
    }
    let engine = Engine::new(&config).expect("the engine's settings are fixed");
    let clock = engine.clone();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(TICK);
            clock.increment_epoch();
        }
    });
    engine
});

pub struct Module {
    pub(crate) linked: InstancePre<State>,
    pub(crate) settings: Settings,
    /// The least CPU time in which a new instance has answered its first call.
    pub(crate) warm_up: Mutex<Option<Duration>>,
    /// The start of the file's SHA-256.
    pub hash: Arc<str>,
}

impl Module {
    pub fn compile(bytes: &[u8], settings: &Settings) -> Result<Arc<Self>> {
        ensure!(
            bytes.starts_with(b"\0asm"),
            "it is not WebAssembly; build it with `cargo build --release --target wasm32-unknown-unknown`"
        );
        let compiled = wasmtime::Module::from_binary(&ENGINE, bytes)
            .map_err(|error| anyhow!("it is not a valid core module: {error:#}"))?;
        if compiled.get_export("rowmill_abi_version").is_none() {
            bail!(
                "it is not a rowmill transform; mark its function with #[rowmill_sdk::transform]"
            );
        }
        let mut linker = Linker::new(&ENGINE);
        wasi::define(&mut linker, &compiled)?;
        let version = instance::abi_version(linker.clone(), &compiled, settings)
            .map_err(anyhow::Error::msg)?;
        ensure!(
            version == abi::VERSION,
            "it is built for ABI version {version}, and this rowmill runs version {}",
            abi::VERSION
        );
        imports::define(&mut linker)?;
        imports::define_javascript(&mut linker, &compiled)?;
        let linked = linker
            .instantiate_pre(&compiled)
            .map_err(|error| anyhow!("it needs more than the sandbox gives: {error:#}"))?;
        let hash: String =
            Sha256::digest(bytes)[..6].iter().map(|byte| format!("{byte:02x}")).collect();
        Instance::start(&linked, settings).map_err(anyhow::Error::msg)?;
        let (settings, warm_up) = (settings.clone(), Mutex::default());
        Ok(Arc::new(Self { linked, settings, warm_up, hash: hash.into() }))
    }
}
