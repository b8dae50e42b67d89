//! Sends bad records to the configured dead letters, or else to a file.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use rowmill_clickhouse::Client;
use rowmill_engine::dead_letter::{DeadLetters, RejectedChunk};
use rowmill_files::{identity, is_text};
use rowmill_rows::decode::{Documents, Encoding, Payload, Reader};
use rowmill_rows::message::Message;
use rowmill_rows::rejection::{Checked, Rejection};
use tokio::sync::mpsc;

use crate::config::Config;
use crate::dead_letter::open_sinks;

const EXAMPLES: usize = 5;
const DEFAULT_NAME: &str = "rejects-%Y%m%dT%H%M%SZ.jsonl";

pub enum Rejects {
    DeadLetters {
        sender: DeadLetters,
        place: String,
    },
    /// Made when the first record is rejected, and added to if it exists.
    File(PathBuf),
}

#[derive(Default)]
pub struct RejectsSummary {
    pub count: u64,
    /// The first few, each with its place.
    pub examples: Vec<String>,
    /// Where they all are.
    pub kept_in: String,
}

/// Whether a load wrote the file, or this one would. `*.jsonl` takes it in on a second run.
pub fn is_rejects_file(path: &Path, named: Option<&Path>) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let real = |path: &Path| path.canonicalize().ok();
    jiff::civil::DateTime::strptime(DEFAULT_NAME, name).is_ok()
        || named.and_then(real).is_some_and(|named| real(path) == Some(named))
}

impl Rejects {
    pub async fn open(
        file: Option<PathBuf>,
        config: &Config,
        client: &Arc<Client>,
    ) -> Result<Self> {
        let (topic, table) =
            (config.dead_letter.topic.as_deref(), config.dead_letter.table.as_deref());
        let place = match (file, table, topic) {
            (Some(file), ..) => return Ok(Self::File(file)),
            (None, None, None) => {
                return Ok(Self::File(Timestamp::now().strftime(DEFAULT_NAME).to_string().into()));
            }
            (None, Some(table), _) => format!("the dead-letter table {table}"),
            (None, None, Some(topic)) => format!("the dead-letter topic {topic}"),
        };
        let telemetry = client.telemetry.clone();
        let pubsub = async || rowmill_pubsub::Client::new(&config.source.endpoint, telemetry);
        let sender = open_sinks(&config.dead_letter, client, pubsub).await?;
        Ok(Self::DeadLetters { sender, place })
    }

    pub async fn keep_all(
        self,
        mut queue: mpsc::UnboundedReceiver<RejectedChunk>,
    ) -> Result<RejectsSummary> {
        let mut summary = RejectsSummary::default();
        match self {
            Self::DeadLetters { sender: dead_letters, place } => {
                summary.kept_in = format!(
                    "{place}. `dlq replay` leaves them alone: mend the cause, and run the load again"
                );
                let (sender, letters) = mpsc::unbounded_channel();
                let summary = &mut summary;
                let pass_on = async move {
                    while let Some(mut rejected) = queue.recv().await {
                        summary.add(&rejected);
                        // Without its file's header or schema, a record could not be read again.
                        for message in &mut rejected.chunk.messages {
                            if let Some(json) = to_json(message) {
                                (message.data, message.encoding) = (json.into(), Encoding::Json);
                            }
                        }
                        _ = sender.send(rejected);
                    }
                };
                tokio::join!(pass_on, dead_letters.send_all(letters));
            }
            Self::File(path) => {
                summary.kept_in = path.display().to_string();
                while let Some(rejected) = queue.recv().await {
                    summary.add(&rejected);
                    let lines: String = each(&rejected)
                        .map(|(message, rejection)| {
                            entry(&rejected.chunk.origin.name, message, rejection)
                        })
                        .collect();
                    let file = File::options().create(true).append(true).open(&path);
                    file.and_then(|mut file| file.write_all(lines.as_bytes()))
                        .with_context(|| format!("cannot write rejected records to {}; name another file with --rejects", path.display()))?;
                }
            }
        }
        Ok(summary)
    }
}

impl RejectsSummary {
    fn add(&mut self, rejected: &RejectedChunk) {
        self.count += rejected.rejections.len() as u64;
        let example = |(message, rejection)| {
            let (unit, number) = place(message);
            format!("{}, {unit} {number}: {rejection}", rejected.chunk.origin.name)
        };
        let wanted = EXAMPLES - self.examples.len();
        self.examples.extend(each(rejected).take(wanted).map(example));
    }
}

fn each(rejected: &RejectedChunk) -> impl Iterator<Item = (&Message, &Rejection)> {
    rejected.chunk.messages.iter().zip(&rejected.rejections)
}

fn place(message: &Message) -> (&'static str, u64) {
    (
        if is_text(&message.encoding) { "line" } else { "record" },
        identity::number(message).unwrap_or(0),
    )
}

/// One line of the rejects file.
fn entry(file: &str, message: &Message, rejection: &Rejection) -> String {
    let (unit, number) = place(message);
    let json = if is_text(&message.encoding) { None } else { to_json(message) };
    let entry = serde_json::json!({
        "file": file,
        unit: number,
        "stage": rejection.stage.name(),
        "column": rejection.column,
        "reason": rejection.to_string(),
        "data": String::from_utf8_lossy(json.as_deref().unwrap_or(&message.data)),
    });
    format!("{entry}\n")
}

/// `None` for a record that is JSON already, or cannot be read.
fn to_json(message: &Message) -> Option<Vec<u8>> {
    struct Json(Vec<u8>);
    impl Documents for Json {
        fn document<R: Reader>(&mut self, reader: &mut R) -> Checked {
            reader.copy_json(&mut self.0)
        }
    }
    let payload = Payload::open(&message.data, &message.encoding)
        .ok()
        .filter(|payload| payload.json().is_none())?;
    let mut json = Json(Vec::new());
    payload.read(&mut json).ok().map(|()| json.0)
}
