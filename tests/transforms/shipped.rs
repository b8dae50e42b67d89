//! A shipped module is found by its bare name, wherever the binary is installed.

use std::fs;

use tokio::process::Command;

use crate::support::{Result, Rowmill, assert_contains, finish, module};

#[tokio::test]
async fn a_bare_name_finds_a_shipped_module_or_says_how_to_get_it() -> Result<()> {
    // Beside the binary, as a hard link cannot cross file systems.
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let (binary, modules) =
        (root.path().join("bin/rowmill"), root.path().join("share/rowmill/transforms"));
    fs::create_dir(root.path().join("bin"))?;
    fs::hard_link(env!("CARGO_BIN_EXE_rowmill"), &binary)?;
    let config = root.path().join("pipeline.toml");
    let check = async |mut command: Command, name: &str| {
        let text = format!(
            "source.subscription = 'projects/p/subscriptions/s'\ndead_letter.table = 'dead'
            clickhouse = {{ url = 'http://127.0.0.1:1', table = 't' }}\ntransform.module = '{name}'"
        );
        fs::write(&config, text)?;
        let finished =
            finish(command.env_clear().args(["check", "--offline", "-c"]).arg(&config)).await?;
        anyhow::Ok(if finished.success { finished.stdout } else { finished.stderr })
    };

    let in_checkout = check(Rowmill::command(), "enrich").await?;
    assert_contains(&in_checkout, &["ok  module        enrich ("]);
    let without_modules = check(Command::new(&binary), "enrich").await?;
    assert_contains(&without_modules, &["needs the shipped modules", "cargo xtask install"]);

    fs::create_dir_all(&modules)?;
    fs::copy(module("enrich"), modules.join("enrich.wasm"))?;
    assert_eq!(check(Command::new(&binary), "enrich").await?, in_checkout);
    let misspelt = check(Command::new(&binary), "enrch").await?;
    assert_contains(&misspelt, &["none of the shipped modules: enrich."]);
    Ok(())
}
