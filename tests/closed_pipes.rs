//! Commands whose output nobody reads any more, as after `| head -1`.

use std::fs::File;

use tokio::process::{Child, Command};

use crate::support::{IDENTITY, PATIENCE, Result, Rowmill, Stack, assert_contains, wait_until};

fn spawn_unread(command: &mut Command) -> Result<Child> {
    let (_, pipe) = std::io::pipe()?;
    Ok(command.stdout(pipe.try_clone()?).stderr(pipe).spawn()?)
}

async fn status_unread(command: &mut Command) -> Result<Option<i32>> {
    Ok(tokio::time::timeout(PATIENCE, spawn_unread(command)?.wait()).await??.code())
}

#[tokio::test]
async fn a_command_does_its_work_and_keeps_its_status() -> Result<()> {
    let stack = Stack::new(&format!("id UInt8, {IDENTITY}")).await?;
    let folder = stack.folder.path();
    std::fs::write(folder.join("a.jsonl"), "{\"id\":1}\n{\"id\":-1}\n")?;
    for (words, status) in [
        ("check", 0),
        ("schema a.jsonl", 0),
        ("try a.jsonl", 141),
        ("try missing.jsonl", 1),
        ("load a.jsonl --rejects rejects.jsonl", 3),
        ("load --no-such-option", 2),
    ] {
        let mut command = stack.command(&words.split(' ').collect::<Vec<_>>(), "")?;
        assert_eq!(status_unread(command.current_dir(folder)).await?, Some(status), "{words}");
    }
    assert_eq!(stack.sql("SELECT id FROM events").await?, "1");
    for words in [&["--help"][..], &["new", "fresh"]] {
        let status = status_unread(Rowmill::command().args(words).current_dir(folder)).await?;
        assert_eq!(status, Some(0), "{words:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_pipeline_outlives_the_reader_of_its_log() -> Result<()> {
    let stack = Stack::new("id UInt8").await?;
    stack.publish([r#"{"id":1}"#, "{"])?;
    let mut rowmill = spawn_unread(&mut stack.command(&["run"], "")?)?;
    let is_stored = async || stack.sql("SELECT id FROM events").await.is_ok_and(|ids| ids == "1");
    wait_until("the row is stored", is_stored).await?;
    assert_eq!(rowmill.try_wait()?, None);
    Ok(())
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn output_that_a_full_disk_lost_is_a_failure() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut command = Rowmill::command();
    command.args(["new", "fresh"]).current_dir(&folder).stderr(std::process::Stdio::piped());
    let child = command.stdout(File::options().write(true).open("/dev/full")?).spawn()?;
    let ended = child.wait_with_output().await?;
    assert_eq!(ended.status.code(), Some(1));
    assert_contains(&String::from_utf8(ended.stderr)?, &["cannot write to standard output"]);
    Ok(())
}
