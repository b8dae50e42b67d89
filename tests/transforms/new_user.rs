//! A new user's first minutes, outside the checkout: `new`, test, build, `try`, run, edit, swap.

use std::fs;
use std::path::Path;

use anyhow::ensure;
use rowmill_devstack::repository;
use tokio::process::Command;

use crate::support::{Need, Result, Rowmill, Stack, login};

async fn succeed(command: &mut Command, folder: &Path) -> Result<String> {
    let output = command.current_dir(folder).output().await?;
    let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
    ensure!(output.status.success() && !stderr.contains("warning"), "{stdout}{stderr}");
    Ok(stdout)
}

/// Runs one of the commands that `rowmill new` prints.
async fn type_in(line: &str, folder: &Path) -> Result<String> {
    if let Some(words) = line.strip_prefix("rowmill ") {
        return succeed(Rowmill::command().args(words.split(' ')), folder).await;
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(line.split(' ').skip(1)).arg("--offline").env_remove("CARGO_TARGET_DIR");
    // `cargo xtask setup` installs this one where the usual compiler has no WebAssembly target.
    let compiler = repository().join(".tools/wasm-rust/bin/rustc");
    if compiler.exists() && line.contains("wasm32") {
        cargo.env("RUSTC", compiler);
    }
    succeed(&mut cargo, folder).await
}

#[tokio::test]
async fn from_new_to_a_live_swap() -> Result<()> {
    let stack = Stack::exactly_once().await?;
    let workspace = stack.folder.path();
    fs::write(workspace.join("Cargo.toml"), "[workspace]\nmembers = []")?;
    let printed =
        succeed(Rowmill::command().args(["new", "mina idéer/Page Views"]), workspace).await?;
    assert!(printed.contains("\ncd -- 'mina idéer/Page Views'\n"), "{printed}");
    let folder = workspace.join("mina idéer/Page Views");
    // The dependencies are built once for all runs of this test.
    let shared_target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("new-user");
    fs::create_dir_all(&shared_target)?;
    std::os::unix::fs::symlink(shared_target, folder.join("target"))?;

    let commands: Vec<_> = printed
        .lines()
        .filter(|line| line.starts_with("cargo ") || line.starts_with("rowmill "))
        .collect();
    let [test, build, try_sample] = commands[..] else { panic!("{printed}") };
    assert!(type_in(test, &folder).await?.contains("1 passed"));
    type_in(build, &folder).await?;
    assert!(type_in(try_sample, &folder).await?.contains(r#""country":"SE""#));

    stack
        .grant(&[Need::Write("page_views"), Need::CreateDeadLetterTable("page_views_dead")])
        .await?;
    // But for the user's, the variables are those that `cargo xtask demo --stay` prints.
    stack.sql(&fs::read_to_string(folder.join("table.sql"))?).await?;
    let mut run = Rowmill::command();
    run.current_dir(&folder)
        .args(["run", "--config", "rowmill.toml"])
        .envs(login(&stack.database))
        .envs([
            ("PUBSUB_EMULATOR_HOST", stack.pubsub.host()),
            ("ROWMILL_SOURCE_SUBSCRIPTION", &stack.subscription),
            ("ROWMILL_DEAD_LETTER_TOPIC", &stack.dead_topic),
        ]);
    let mut rowmill = Rowmill::spawn(&mut run)?;
    let sample = fs::read_to_string(folder.join("sample.jsonl"))?;
    stack.publish(sample.lines())?;
    stack.settle(&mut rowmill).await?;

    let source = folder.join("src/lib.rs");
    fs::write(&source, fs::read_to_string(&source)?.replace("to_uppercase()", "repeat(2)"))?;
    type_in(build, &folder).await?;
    rowmill.until_logged("swapped in").await?;
    stack.publish(sample.lines())?;
    stack.settle(&mut rowmill).await?;
    assert_eq!(
        stack.sql("SELECT country FROM page_views ORDER BY _publish_time").await?,
        "SE\nsese"
    );
    Ok(())
}

#[tokio::test]
async fn new_overwrites_nothing_and_makes_a_crate_name_of_any_folder() -> Result<()> {
    let parent = tempfile::tempdir()?;
    for (folder, name) in [("Été-app", "t_app"), ("2026", "transform_2026"), ("変換", "transform")]
    {
        succeed(Rowmill::command().args(["new", folder]), parent.path()).await?;
        let manifest = parent.path().join(folder).join("Cargo.toml");
        assert!(fs::read_to_string(&manifest)?.contains(&format!("name = \"{name}\"")));

        fs::write(&manifest, "edited")?;
        let again = succeed(Rowmill::command().args(["new", folder]), parent.path()).await;
        assert!(again.unwrap_err().to_string().contains("exists, and is not an empty folder"));
        assert_eq!(fs::read_to_string(&manifest)?, "edited");
    }
    Ok(())
}
