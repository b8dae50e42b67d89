//! A ClickHouse server in a child process.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::Mutex;

use crate::tools;

const LONGEST_START: Duration = Duration::from_secs(60);

/// Is told the id of each server process. Its input closes however this process ends.
const JANITOR: &str = r#"
while read -r id; do server=$id; done
[ -z "$server" ] || kill -KILL "$server"
rm -rf "$1" || { sleep 1; rm -rf "$1"; }
"#;

/// chDB reads `config.xml` from the working folder, and listens only while a statement runs.
const CHDB: &str = "from chdb import _chdb
_chdb.query('''SYSTEM START LISTEN HTTP;
SELECT sleep(3) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null''', 'TSV', path='data')";

/// What a server is run from.
pub(super) struct Program {
    path: PathBuf,
    arguments: [&'static str; 2],
}

impl Program {
    pub fn chdb(environment: &str) -> Result<Self> {
        Ok(Self { path: tools::python(environment)?, arguments: ["-c", CHDB] })
    }

    pub fn on_path() -> Option<Self> {
        let path = which::which("clickhouse").ok()?;
        Some(Self { path, arguments: ["server", "--config-file=config.xml"] })
    }
}

/// Ends, and leaves no files, when it is dropped or this process ends.
pub struct Server {
    program: Program,
    folder: PathBuf,
    port: u16,
    processes: Mutex<Processes>,
}

struct Processes {
    server: Option<Child>,
    janitor: ChildStdin,
}

impl Server {
    pub(super) async fn create(program: Program, users: &str) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("rowmill-clickhouse-").tempdir()?.keep();
        let mut janitor = Command::new("sh");
        janitor.args(["-c", JANITOR, "sh"]).arg(&folder);
        janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own, it outlives Ctrl-C.
        let janitor = janitor.process_group(0).spawn()?.stdin.context("no pipe")?;
        fs::write(folder.join("config.xml"), include_str!("config.xml"))?;
        let processes = Mutex::new(Processes { server: None, janitor });
        let server = Self { program, folder, port: free_port()?, processes };
        server.restart_with(users).await?;
        Ok(server)
    }

    pub(super) fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// chDB cannot create a user while it runs, or reload them.
    pub(super) async fn restart_with(&self, users: &str) -> Result<()> {
        self.kill().await?;
        fs::write(self.folder.join("users.xml"), users)?;
        self.start().await
    }

    /// What the paths in `system.parts` are relative to.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub async fn process_id(&self) -> Option<u32> {
        self.processes.lock().await.server.as_ref()?.id()
    }

    /// With SIGKILL, as in a crash.
    pub async fn kill(&self) -> Result<()> {
        let mut processes = self.processes.lock().await;
        if let Some(mut server) = processes.server.take() {
            server.kill().await?;
            processes.janitor.write_all(b"\n").await?;
        }
        Ok(())
    }

    /// On the port and the files that it had. Returns once it listens.
    pub async fn start(&self) -> Result<()> {
        let Processes { server, janitor } = &mut *self.processes.lock().await;
        ensure!(server.is_none(), "the server is running");
        let log_path = self.folder.join("server.log");
        let log = File::create(&log_path)?;
        let mut command = Command::new(&self.program.path);
        command.args(self.program.arguments).current_dir(&self.folder).process_group(0);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        // The watchdog would fork the server out of reach.
        command.env("CLICKHOUSE_WATCHDOG_ENABLE", "0").env("HTTP_PORT", self.port.to_string());
        let server = server.insert(command.env("TZ", "UTC").spawn()?);
        janitor.write_all(format!("{}\n", server.id().context("no id")?).as_bytes()).await?;

        let address = (Ipv4Addr::LOCALHOST, self.port);
        let started = Instant::now();
        while TcpStream::connect(address).await.is_err() {
            ensure!(
                server.try_wait()?.is_none() && started.elapsed() < LONGEST_START,
                "ClickHouse did not start: {}",
                fs::read_to_string(&log_path)?
            );
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }
}

/// Below those that the system gives out, so that no socket takes it while the server is down.
fn free_port() -> Result<u16> {
    let is_free = |&port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    (0..100).map(|_| fastrand::u16(10_000..32_768)).find(is_free).context("no port is free")
}
