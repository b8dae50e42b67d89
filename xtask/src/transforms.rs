use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::setup::{self, WASM_TARGET};

/// Apart from the host's build, because the compiler may be another version.
const BUILD_FOLDER: &str = "target/wasm";

/// Builds each package `transforms/NAME` and `tests/guests/NAME` into `target/transforms/NAME.wasm`.
pub fn build(shell: &Shell) -> Result<()> {
    let mut names = Vec::new();
    let folders = [shell.read_dir("transforms")?, shell.read_dir("tests/guests")?].concat();
    for folder in folders.iter().filter(|path| path.join("Cargo.toml").exists()) {
        let name = folder.file_name().context("a folder with no name")?;
        names.push(name.to_string_lossy().into_owned());
    }
    build_packages(shell, &names)
}

/// Builds the guests that only the benchmark needs: `fifty-tables.wasm` and `enrich-go.wasm`.
pub fn build_for_bench(shell: &Shell) -> Result<()> {
    build_packages(shell, &["fifty-tables".into()])?;
    build_go(shell, "enrich")
}

fn build_packages(shell: &Shell, names: &[String]) -> Result<()> {
    let packages = names.iter().flat_map(|name| ["--package", name]);
    cmd!(
        shell,
        "cargo build --profile transform --target {WASM_TARGET} --target-dir {BUILD_FOLDER} {packages...}"
    )
    .env("RUSTC", setup::wasm_compiler(shell)?)
    .run()?;

    let output = shell.create_dir("target/transforms")?;
    for name in names {
        let library = name.replace('-', "_");
        let built = format!("{BUILD_FOLDER}/{WASM_TARGET}/transform/{library}.wasm");
        shell.copy_file(built, output.join(format!("{name}.wasm")))?;
    }
    Ok(())
}

/// Builds the example `guest-sdk-go/NAME` into `target/transforms/NAME-go.wasm`.
pub fn build_go(shell: &Shell, name: &str) -> Result<()> {
    let go = setup::go(shell)?;
    let module = shell.create_dir("target/transforms")?.join(format!("{name}-go.wasm"));
    cmd!(
        shell,
        "{go} -C guest-sdk-go build -trimpath -buildvcs=false -buildmode=c-shared -o {module} ./{name}"
    )
    .envs([("GOOS", "wasip1"), ("GOARCH", "wasm")])
    .run()?;
    Ok(())
}
