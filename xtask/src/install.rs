//! Installs the binary, and the shipped modules where it looks for them.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

use crate::transforms;

pub fn install(shell: &Shell, args: &[String]) -> Result<()> {
    let root = match args {
        [] => default_root().context("give --root DIR")?,
        [option, root] if option == "--root" => root.into(),
        [option] if let Some(root) = option.strip_prefix("--root=") => root.into(),
        _ => bail!("usage: cargo xtask install [--root DIR]"),
    };
    // From where the command was typed, not from the checkout.
    let root = std::path::absolute(root)?;
    let modules = root.join("share/rowmill/transforms");
    transforms::build_shipped(shell, &modules)?;
    cmd!(shell, "cargo install --locked --path runtime --root {root}").run()?;
    println!(
        "Installed {}, with its modules in {}",
        root.join("bin/rowmill").display(),
        modules.display()
    );
    Ok(())
}

/// That of `cargo install`.
fn default_root() -> Option<PathBuf> {
    let named = env::var_os("CARGO_INSTALL_ROOT").or(env::var_os("CARGO_HOME"));
    named.map(PathBuf::from).or(env::home_dir().map(|home| home.join(".cargo")))
}
