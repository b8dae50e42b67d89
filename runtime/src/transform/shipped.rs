//! Finds a module that ships with rowmill, by its bare name.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

/// From the folder above the binary's: where an installation has them, and where a checkout does.
const FOLDERS: [&str; 2] = ["share/rowmill/transforms", "transforms"];

pub fn find(name: &Path) -> Result<PathBuf> {
    let binary = std::env::current_exe().context("cannot tell where rowmill is installed")?;
    let root = binary.ancestors().nth(2).unwrap_or(Path::new("/"));
    let folders = FOLDERS.map(|folder| root.join(folder));
    let files = folders.iter().flat_map(|folder| folder.read_dir()).flatten().flatten();
    let modules: Vec<_> = files
        .map(|file| file.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "wasm"))
        .collect();
    if let Some(module) = modules.iter().find(|path| path.file_stem() == Some(name.as_os_str())) {
        return Ok(module.clone());
    }
    let mut names: Vec<_> = modules.iter().filter_map(|path| path.file_stem()?.to_str()).collect();
    names.sort_unstable();
    let own = "For a module of your own, give its path, such as \"events.wasm\"";
    if names.is_empty() {
        bail!(
            "transform.module {name:?} needs the shipped modules, and {} has none: run `cargo xtask install` in \
             rowmill's checkout, or `cargo xtask transforms` for a binary that is built there. {own}",
            folders[0].display()
        );
    }
    bail!("transform.module {name:?} is none of the shipped modules: {}. {own}", names.join(", "))
}
