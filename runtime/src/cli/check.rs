//! `rowmill check`: all that `run` checks at its start and more, with what it found.

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use rowmill_clickhouse::config::Delivery;
use rowmill_clickhouse::{
    Catalog, CatalogSettings, Client, Definition, SYNTAX_ERROR, Table, guarantee,
};
use rowmill_engine::telemetry::Telemetry;
use rowmill_pubsub::push;
use rowmill_rows::sql;
use serde::Deserialize;

use super::terminal::printable;
use crate::config::Config;
use crate::dead_letter::open_sinks;
use crate::services::Services;
use crate::transform;

#[derive(Args)]
pub struct Check {
    /// Check only the config and the module
    #[arg(long, conflicts_with = "apply")]
    offline: bool,
    /// Run the ALTER statements that exactly-once delivery needs
    #[arg(long)]
    apply: bool,
}

impl Check {
    pub async fn execute(self, config: &Config) -> Result<()> {
        config.require_pipeline()?;
        let telemetry = Telemetry::unexported();
        Client::new(&config.clickhouse, telemetry.clone())?;
        config.source.encoding()?;
        config.push.as_ref().map(push::Gate::new).transpose()?;
        passed("config", "valid");
        if let Some(transform) = &config.transform {
            passed(
                "module",
                format!("{} ({})", transform.module.display(), transform::load(transform)?.hash),
            );
        }
        if self.offline {
            return Ok(());
        }
        let services = telemetry.briefly(Services::connect(config, &telemetry)).await?;
        telemetry.briefly(check_pubsub(config, &services)).await?;
        self.check_tables(config, &services).await?;
        if config.push.is_some() {
            // Only for the grant: no insert is that old.
            let client = &services.clickhouse;
            client.server().ensure_no_insert_older_than(client.longest_insert()).await?;
        }
        telemetry.briefly(check_dead_letters(config, &services)).await
    }

    async fn check_tables(&self, config: &Config, services: &Services) -> Result<()> {
        let client = &services.clickhouse;
        let (server, telemetry) = (client.server(), &client.telemetry);
        let settings = CatalogSettings { delivery: Delivery::AtLeastOnce, ..config.catalog(None) };
        let undemanding = Catalog::new(client.clone(), settings);
        let mut tables =
            telemetry.briefly(async { Ok(undemanding.refresh(server).await?) }).await?;
        if self.apply {
            for table in tables.iter() {
                for statement in guarantee::assess(server, table).await?.statements {
                    server.execute(statement.clone()).await?;
                    passed("applied", statement);
                }
            }
            tables = undemanding.refresh(server).await?;
        }
        undemanding.check_configured_columns()?;
        let source_obstacle = services.source_obstacle(config);
        let mut hint = "";
        for table in tables.iter() {
            passed("table", format!("{} ({})", table.sql_name, table.definition.engine));
            print_mapping(table);
            let assessment = guarantee::assess(server, table).await?;
            if !assessment.statements.is_empty() && !assessment.obstacles.is_empty() {
                hint = "\n`rowmill check --apply` runs the ClickHouse statements.";
            }
            let holds = assessment.obstacles.is_empty()
                && (assessment.collapses || source_obstacle.is_none());
            let guarantee = match (holds, assessment.collapses, &table.identity) {
                (true, true, _) => {
                    "exactly once: repeats collapse by the table's key, as FINAL shows"
                }
                (true, false, _) => "exactly once",
                (false, _, Some(_)) => "at least once, leaving out the rows that the table has",
                (false, _, None) => "at least once: a crash may double rows",
            };
            if holds || config.delivery == Delivery::AtLeastOnce {
                passed("guarantee", guarantee);
            }
        }
        let demanded =
            Catalog::new(client.clone(), config.catalog(source_obstacle)).refresh(server).await;
        demanded.map(drop).map_err(|failure| anyhow!("{failure}{hint}"))
    }
}

async fn check_pubsub(config: &Config, services: &Services) -> Result<()> {
    for subscription in &services.subscriptions {
        let (name, details) = (&subscription.name, &subscription.details);
        if config.push.is_none() {
            require_permission(
                services,
                name,
                "pubsub.subscriptions.consume",
                "roles/pubsub.subscriber",
            )
            .await?;
        }
        let exactly_once = if details.enable_exactly_once_delivery { ", exactly-once" } else { "" };
        let ordered = if details.enable_message_ordering { ", ordered" } else { "" };
        passed("subscription", format!("{name}, of {}{exactly_once}{ordered}", details.topic));
    }
    Ok(())
}

async fn check_dead_letters(config: &Config, services: &Services) -> Result<()> {
    let mut existing = config.dead_letter.clone();
    if let Some(table) = &config.dead_letter.table {
        let client = &services.clickhouse;
        if Definition::find(client.server(), table).await?.is_none() {
            existing.table = None;
            let doubt = match check_create_grant(client, table).await? {
                true => "",
                false => ", if the user may: a server before 24.12 cannot say",
            };
            passed(
                "dead letters",
                format!("the table {table} will be created at the start{doubt}"),
            );
        }
    }
    open_sinks(&existing, &services.clickhouse, async || Ok(services.pubsub.clone())).await?;
    if let Some(topic) = &existing.topic {
        require_permission(services, topic, "pubsub.topics.publish", "roles/pubsub.publisher")
            .await?;
    }
    for place in [existing.topic, existing.table].into_iter().flatten() {
        passed("dead letters", place);
    }
    Ok(())
}

/// Fails if the user may not create and use the table. `false` if the server is too old to say.
async fn check_create_grant(client: &Client, table: &str) -> Result<bool> {
    #[derive(Deserialize)]
    struct Answer {
        result: u8,
    }
    let table = sql::table(&client.database, table);
    let grant = format!(
        "GRANT SELECT, INSERT, CREATE TABLE ON {table}, TABLE ENGINE ON ReplacingMergeTree"
    );
    let answers = match client.server().fetch::<Answer>(format!("CHECK {grant}"), &[]).await {
        Err(failure) if failure.code == Some(SYNTAX_ERROR) => return Ok(false),
        answers => answers?,
    };
    ensure!(
        answers.iter().all(|answer| answer.result == 1),
        "the user may not create dead_letter.table; in ClickHouse, run: {grant} TO the user"
    );
    Ok(true)
}

async fn require_permission(
    services: &Services,
    resource: &str,
    permission: &str,
    role: &str,
) -> Result<()> {
    if !services.pubsub.admin.is_permitted(resource, permission).await? {
        bail!("no permission {permission} on {resource}: grant the service account {role} on it");
    }
    Ok(())
}

fn print_mapping(table: &Table) {
    let mut rows = table.plan.describe();
    rows.insert(0, ["column", "type", "from", "if missing"].map(String::from));
    let [name, kind, source] = [0, 1, 2]
        .map(|cell| rows.iter().map(|row| row[cell].chars().count()).max().unwrap_or(0).min(40));
    for [a, b, c, d] in rows {
        println!(
            "{}",
            printable(format!("      {a:name$}  {b:kind$}  {c:source$}  {d}").trim_end())
        );
    }
}

fn passed(what: &str, detail: impl AsRef<str>) {
    println!("ok  {what:13} {}", printable(detail.as_ref()));
}
