//! `rowmill schema`: proposes tables for samples, an Avro schema or a transform's output.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use rowmill_clickhouse::proposal::create_table;
use rowmill_engine::mill::{Mill, Recipe};
use rowmill_rows::decode::JsonReader;
use rowmill_rows::mapping::{FieldsConfig, Mapping};
use rowmill_rows::proposal::{Column, Shape, avro_columns};
use rowmill_rows::rejection::lies_in_column;
use rowmill_rows::sql;
use rowmill_rows::types::Type;
use rowmill_sandbox::Module;

use super::arguments::SampleFiles;
use super::terminal::printable;
use crate::config::Config;
use crate::samples::Sample;
use crate::transform;
use crate::trial_tables::Tables;

#[derive(Args)]
pub struct Schema {
    #[command(flatten)]
    samples: SampleFiles,
    /// The table's name [default: clickhouse.table, or events]
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
}

impl Schema {
    pub fn execute(self, config: &Config) -> Result<()> {
        let table = self.table.clone().unwrap_or(config.clickhouse.table.clone());
        let table = if table.is_empty() { "events".into() } else { table };
        let module = config.transform.as_ref().map(transform::load).transpose()?;
        let is_schema = |path: &&PathBuf| {
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("avsc"))
        };
        let configured = config.source.avro_schema.as_ref().filter(|_| module.is_none());
        let statements = match self.samples.files.iter().find(is_schema).or(configured) {
            Some(file) => vec![create_table(&table, &avro_columns(&read_avro_schema(file)?)?)],
            None => {
                let samples = self.samples.read(config)?;
                match samples.avro_schema.filter(|_| module.is_none()) {
                    Some(schema) => vec![create_table(&table, &avro_columns(&schema)?)],
                    None => from_samples(&samples.all, module, &table, config)?,
                }
            }
        };
        print!("{}", statements.join("\n"));
        Ok(())
    }
}

fn read_avro_schema(file: &Path) -> Result<apache_avro::Schema> {
    let read = || {
        let text = std::fs::read_to_string(file)?;
        anyhow::Ok(apache_avro::Schema::parse_str(text.trim_start_matches('\u{feff}'))?)
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}

fn from_samples(
    samples: &[Sample],
    module: Option<Arc<Module>>,
    default: &str,
    config: &Config,
) -> Result<Vec<String>> {
    let declared = declared_tables(samples, &module, default, config)?;
    if !declared.is_empty() {
        return Ok(declared);
    }
    let shapes = observe(samples, &module, default)?;
    let mut tables: BTreeMap<String, Vec<Column>> =
        shapes.into_iter().map(|(name, shape)| (name, shape.columns())).collect();
    tables.retain(|_, columns| !columns.is_empty());
    ensure!(!tables.is_empty(), "the samples give no rows");
    let statements = |tables: &BTreeMap<String, Vec<Column>>| {
        tables.iter().map(|(name, columns)| create_table(name, columns)).collect::<Vec<_>>()
    };
    let recipe_with =
        |sql: Vec<String>| recipe_for(&sql.concat(), default, &module, &Mapping::default());

    // A column that cannot hold one of the samples becomes a String, which holds anything.
    let (mut mill, mut recipe) = (Mill::showing(), recipe_with(statements(&tables))?);
    for Sample { message, .. } in samples {
        while let Some((_, rejection)) = mill.run_one(message, &recipe).rejected.pop()
            && let Some((_, kind)) = tables.values_mut().flatten().find(|(name, kind)| {
                let is_text = *kind.plain() == Type::String;
                lies_in_column(&rejection.column, name) && !is_text
            })
        {
            *kind = Type::String.with_null(kind.is_nullable());
            recipe = recipe_with(statements(&tables))?;
        }
    }
    Ok(statements(&tables))
}

/// The tables that the transform declares, as `tables.create` would make them.
fn declared_tables(
    samples: &[Sample],
    module: &Option<Arc<Module>>,
    default: &str,
    config: &Config,
) -> Result<Vec<String>> {
    let mut config = config.clone();
    (config.tables.create, config.clickhouse.table) = (module.is_some(), default.into());
    let (mut tables, mapping) = (Tables::managed(&config), Mapping::default());
    let mut recipe = tables.recipe(&mapping, module.clone())?;
    let mut mill = Mill::showing();
    for Sample { message, .. } in samples {
        tables.mill(&mut mill, message, &mut recipe, &mapping)?;
    }
    Ok(tables.managed.statements())
}

/// Mills the samples into tables whose one column keeps each whole row as JSON.
fn observe(
    samples: &[Sample],
    module: &Option<Arc<Module>>,
    default: &str,
) -> Result<BTreeMap<String, Shape>> {
    const WHOLE_ROW: &str = "_rowmill_row";
    let fields =
        FieldsConfig { keep_unknown_in: Some(WHOLE_ROW.into()), ..FieldsConfig::default() };
    let mapping = Mapping { fields, ..Mapping::default() };
    let recipe_with = |names: &BTreeSet<String>| {
        let tables: String = names
            .iter()
            .map(|name| format!("CREATE TABLE {} ({WHOLE_ROW} String);", sql::name(name)))
            .collect();
        recipe_for(&tables, default, module, &mapping)
    };
    let mut names = BTreeSet::from([default.to_owned()]);
    let (mut mill, mut recipe) = (Mill::showing(), recipe_with(&names)?);
    let mut shapes = BTreeMap::<String, Shape>::new();
    for Sample { place, message } in samples {
        let mut output = mill.run_one(message, &recipe);
        while let Some(name) = output.notes.missing_table.take() {
            names.insert(name);
            recipe = recipe_with(&names)?;
            output = mill.run_one(message, &recipe);
        }
        for (_, rejection) in &output.rejected {
            eprintln!("{}", printable(&format!("{place} is left out: {rejection}")));
        }
        for block in output.blocks {
            for (_, quoted) in block.shown.iter().flatten() {
                let row: String = serde_json::from_str(quoted)?;
                let shape = shapes.entry(block.table.to_string()).or_default();
                JsonReader::new(row.as_bytes())
                    .and_then(|mut reader| shape.add(&mut reader, 0))
                    .map_err(|error| anyhow!("{place}: {error}"))?;
            }
        }
    }
    Ok(shapes)
}

fn recipe_for(
    sql: &str,
    default: &str,
    module: &Option<Arc<Module>>,
    mapping: &Mapping,
) -> Result<Recipe> {
    let mut tables = Tables::from_sql(sql)?;
    tables.default = Some(default.into());
    tables.recipe(mapping, module.clone())
}
