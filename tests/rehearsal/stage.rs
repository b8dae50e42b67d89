//! A table `t` on the real server, into which messages can be rehearsed or inserted.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rowmill_clickhouse::config::ClickHouseConfig;
use rowmill_clickhouse::{Client, Definition, Rehearsal, Table};
use rowmill_devstack::clickhouse::{Database, User, Version};
use rowmill_engine::failure::Failure;
use rowmill_engine::list::List;
use rowmill_engine::mill::{Behaviour, Block, Destination, Destinations, Limits, Mill, Recipe};
use rowmill_engine::store::ServerId;
use rowmill_engine::telemetry::Telemetry;
use rowmill_rows::mapping::Mapping;
use rowmill_rows::message::Message;

pub struct Stage {
    pub database: Database,
    client: Arc<Client>,
}

impl Stage {
    pub async fn new(version: Version, user: Option<User>) -> Result<Self> {
        Self::with_settings(version, user, &[]).await
    }

    /// With `clickhouse.settings`.
    pub async fn with_settings(
        version: Version,
        user: Option<User>,
        settings: &[(&str, &str)],
    ) -> Result<Self> {
        let has_user = user.is_some();
        let database = Database::create_on(version, user).await?;
        let config = ClickHouseConfig {
            url: List::One(database.url().into()),
            database: database.name().into(),
            user: has_user.then(|| database.name().into()),
            password: has_user.then(|| database.password().into()),
            settings: settings.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
            ..ClickHouseConfig::default()
        };
        Ok(Self { client: Client::new(&config, Telemetry::unexported())?.into(), database })
    }

    /// Empties the database, runs statements that are parted by `;`, and reads `t`.
    pub async fn set(&self, statements: &str) -> Result<Arc<Table>> {
        let name = self.database.name();
        let tables = "SELECT name FROM system.tables WHERE database = currentDatabase()
            AND name NOT LIKE '.inner%' FORMAT TSVRaw";
        for table in self.database.sql(tables).await?.lines() {
            let kind = if table == "names" { "DICTIONARY" } else { "TABLE" };
            let drop = format!("DROP {kind} `{table}` SETTINGS check_table_dependencies = 0");
            self.database.sql(&drop).await?;
        }
        for statement in statements.split(';') {
            self.database.sql(&statement.replace("DATABASE.", &format!("{name}."))).await?;
        }
        let definition = Definition::find(self.client.server(), "t").await?.context("no table")?;
        Ok(Table::new(definition, name, &Mapping::default())?.into())
    }

    pub async fn rehearsal(&self, table: &Arc<Table>) -> Result<Rehearsal, Failure> {
        Rehearsal::read(self.client.clone(), ServerId(0), table.clone()).await
    }

    pub async fn insert(&self, table: &Table, block: &Block) -> Result<(), Failure> {
        self.client.server().insert_block(&table.insert_statement, block.frames.clone()).await
    }
}

/// The rows of one message.
pub fn block(table: &Table, json: &str) -> Result<Block> {
    let (plan, behaviour) = (table.plan.clone(), Behaviour::default());
    let tables = vec![Destination { name: "t".into(), plan, behaviour }];
    let recipe = Recipe::new(Destinations::undeclared(tables, Some("t")).into(), None);
    let message = Message { data: json.to_owned().into(), ..Message::default() };
    let mut output = Mill::new(Limits::NONE, Telemetry::unexported()).run_one(&message, &recipe);
    ensure!(output.rejected.is_empty(), "{json}: {:?}", output.rejected);
    output.blocks.pop().context("no rows")
}
