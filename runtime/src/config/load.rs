//! Reads the config from a file and the environment, and checks what needs no connection.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use config::{File, FileFormat};

use super::{Config, Format, UnknownPolicy};

const PREFIX: &str = "ROWMILL_";
/// Longer ones first, because a variable belongs to the first section that its name starts with.
const SECTIONS: &[&str] = &[
    "clickhouse.settings",
    "transform.params",
    "admin",
    "clickhouse",
    "dead_letter",
    "fields",
    "flush",
    "push",
    "source",
    "transform",
];

impl Config {
    /// Variables override the file. Paths in the file are relative to it.
    pub fn load(
        file: Option<&Path>,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        let mut layers = config::Config::builder();
        if let Some(file) = file {
            let text = std::fs::read_to_string(file)
                .with_context(|| format!("cannot read {}", file.display()))?;
            layers =
                layers.add_source(toml_layer(&text).with_context(|| file.display().to_string())?);
        }
        let mut overridden = Vec::new();
        for (name, value) in variables {
            let Some(key) = key_of(&name, &value) else { continue };
            layers = if value.starts_with(['[', '{']) && !key.ends_with("password") {
                layers.add_source(toml_layer(&format!("{key} = {value}")).context(name)?)
            } else {
                layers.set_override(&key, value).context(name)?
            };
            overridden.push(key);
        }
        let mut config: Self = layers.build()?.try_deserialize().with_context(|| match file {
            Some(file) if overridden.is_empty() => file.display().to_string(),
            Some(file) => format!("{} or a {PREFIX} variable", file.display()),
            None => format!("a {PREFIX} variable"),
        })?;

        let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
        let module = config.transform.as_mut().map(|transform| &mut transform.module);
        for (key, path) in [
            ("transform.module", module),
            ("source.avro_schema", config.source.avro_schema.as_mut()),
            ("clickhouse.password_file", config.clickhouse.password_file.as_mut()),
            ("clickhouse.ca_file", config.clickhouse.ca_file.as_mut()),
            ("clickhouse.certificate_file", config.clickhouse.certificate_file.as_mut()),
            ("clickhouse.key_file", config.clickhouse.key_file.as_mut()),
        ] {
            if let Some(path) = path {
                ensure!(!path.as_os_str().is_empty(), "{}", not_set(key));
                if !overridden.iter().any(|set| set == key) {
                    *path = folder.join(&path);
                }
            }
        }
        config.check()?;
        Ok(config)
    }

    fn check(&self) -> Result<()> {
        let (source, flush) = (&self.source, &self.flush);
        ensure!(flush.max_rows > 0, "flush.max_rows must be above 0");
        ensure!(
            flush.max_bytes.as_u64() >= 1000,
            "flush.max_bytes must be at least 1KB; give it with its unit, as in \"32MiB\""
        );
        ensure!(
            flush.max_delay <= Duration::from_secs(86_400),
            "flush.max_delay must be at most 24h"
        );
        ensure!(
            self.memory.is_none_or(|memory| memory.as_u64() >= 4 << 20),
            "memory must be at least 4MiB"
        );
        ensure!(source.streams.get() <= 256, "source.streams must be at most 256");
        ensure!(
            (1..=280).contains(&self.clickhouse.insert_timeout.as_secs()),
            "clickhouse.insert_timeout must be from 1s to 280s, so that a Pub/Sub lease outlasts it"
        );
        ensure!(
            source.format != Some(Format::Json) || source.avro_schema.is_none(),
            "source.avro_schema needs source.format = \"avro\""
        );
        ensure!(
            self.fields.unknown != UnknownPolicy::Reject || self.fields.keep_unknown_in.is_none(),
            "fields.unknown = \"reject\" and fields.keep_unknown_in contradict each other; remove one"
        );
        ensure!(
            self.clickhouse.password.is_none() || self.clickhouse.password_file.is_none(),
            "clickhouse.password and clickhouse.password_file are both set; remove one"
        );
        for (name, column) in &self.columns {
            ensure!(
                column.path.is_none() || column.attribute.is_none(),
                "columns.{name} has both a path and an attribute; remove one"
            );
            ensure!(
                column.path.as_ref().is_none_or(|path| !path.keys().concat().is_empty()),
                "columns.{name}.path is empty"
            );
            if let Some(format) = &column.time_format {
                jiff::fmt::strtime::format(
                    format,
                    &jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC),
                )
                .with_context(|| format!("columns.{name}.time_format"))?;
            }
        }
        let names =
            source.subscription.iter().map(|name| ("source.subscription", "subscriptions", name));
        let names =
            names.chain(source.schemas.iter().map(|name| ("source.schemas", "schemas", name)));
        for (key, kind, name) in names
            .chain(self.dead_letter.topic.iter().map(|name| ("dead_letter.topic", "topics", name)))
        {
            match name.split('/').collect::<Vec<_>>()[..] {
                ["projects", project, found, id]
                    if found == kind && !project.is_empty() && !id.is_empty() => {}
                _ => bail!("{key} must look like projects/PROJECT/{kind}/NAME, not {name:?}"),
            }
        }
        Ok(())
    }

    pub fn require_clickhouse(&self) -> Result<()> {
        ensure!(!self.clickhouse.url.is_empty(), "{}", not_set("clickhouse.url"));
        ensure!(
            !self.clickhouse.table.is_empty()
                || (self.tables.create || !self.clickhouse.tables.is_empty())
                    && self.transform.is_some(),
            "{}",
            not_set("clickhouse.table")
        );
        Ok(())
    }

    pub fn require_pipeline(&self) -> Result<()> {
        ensure!(!self.source.subscription.is_empty(), "{}", not_set("source.subscription"));
        ensure!(
            self.dead_letter.topic.is_some() || self.dead_letter.table.is_some(),
            "messages that fail would have nowhere to go: set dead_letter.topic, dead_letter.table or both"
        );
        self.require_clickhouse()
    }
}

fn not_set(key: &str) -> String {
    format!(
        "{key} is not set: add it to the config, or set {PREFIX}{}",
        key.replace('.', "_").to_uppercase()
    )
}

/// A syntax error gives the line's number and not its text, which may hold a password.
fn toml_layer(text: &str) -> Result<File<config::FileSourceString, FileFormat>> {
    text.parse::<toml::Table>().map_err(|error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = 1 + before.iter().filter(|byte| **byte == b'\n').count();
        anyhow!("line {line}: {}", error.message())
    })?;
    Ok(File::from_str(text, FileFormat::Toml))
}

/// The key that a variable sets.
fn key_of(name: &str, value: &str) -> Option<String> {
    let name = name.strip_prefix(PREFIX)?.to_lowercase();
    // Kubernetes sets such variables for any Service whose name starts with "rowmill".
    let from_kubernetes = ["service_host", "service_port"].iter().any(|part| name.contains(part))
        || name.contains("port") && (value.starts_with("tcp://") || name.contains("_tcp_"));
    if from_kubernetes || value.is_empty() {
        return None;
    }
    let in_section = SECTIONS.iter().find_map(|section| {
        let key = name.strip_prefix(&section.replace('.', "_"))?.strip_prefix('_')?;
        Some(format!("{section}.{key}"))
    });
    Some(in_section.unwrap_or(name))
}
