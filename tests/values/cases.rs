//! Tables of single values and what becomes of each. Both files are model-written.

use std::collections::{BTreeMap, HashMap};

use rowmill_devstack::clickhouse::Version;
use rowmill_devstack::pubsub::Message;
use serde::Deserialize;

use crate::support::{Result, Stack, attribute};

const PLAIN: &str = "toString(v)";

/// A message for a table with the columns `k` and `v`.
#[derive(Deserialize)]
struct Case {
    /// The type of `v`, and perhaps its DEFAULT.
    #[serde(rename = "type")]
    column: String,
    message: String,
    /// `None` for a dead letter.
    expect: Option<String>,
    /// A part of the dead letter's error.
    #[serde(default)]
    error: String,
    /// The expression to compare.
    show: Option<String>,
}

impl Case {
    /// Whether a message for another column would be refused for lacking this one.
    fn is_required(&self) -> bool {
        let has_no_zero = ["Date", "Time", "Enum"].iter().any(|name| self.column.contains(name));
        let can_be_empty = ["Nullable", "Array", "Map", "Variant"];
        has_no_zero
            && !self.column.contains(" DEFAULT ")
            && !can_be_empty.iter().any(|name| self.column.starts_with(name))
    }

    fn needs_own_table(&self) -> bool {
        self.is_required() && !self.message.contains(r#""v""#)
    }
}

#[tokio::test]
async fn whole_messages_give_the_recorded_results() -> Result<()> {
    let lines = include_str!("../data/json-cases.jsonl").lines();
    let cases: Vec<Case> = lines.map(serde_json::from_str).collect::<Result<_, _>>()?;
    let (alone, together): (Vec<_>, Vec<_>) = cases.into_iter().partition(Case::needs_own_table);
    for case in alone {
        check(&[case], Version::Current).await?;
    }
    check(&together, Version::Current).await
}

#[tokio::test]
async fn values_of_every_type_give_the_recorded_results() -> Result<()> {
    check(&value_cases(), Version::Current).await
}

#[tokio::test]
async fn an_older_server_gives_the_same_results() -> Result<()> {
    check(&value_cases(), Version::Older).await
}

fn value_cases() -> Vec<Case> {
    let (mut column, mut show, mut cases) = ("", None, Vec::new());
    for line in include_str!("../data/values.txt").lines() {
        if let Some(next) = line.strip_prefix("== ") {
            (column, show) = (next, None);
        } else if let Some(expression) = line.strip_prefix("show ") {
            show = Some(expression);
        } else if let Some((value, result)) = line.split_once(" => ") {
            let error = result.strip_prefix("! ");
            cases.push(Case {
                column: column.into(),
                message: format!(r#"{{"v":{value}}}"#),
                expect: error.is_none().then(|| result.into()),
                error: error.unwrap_or_default().into(),
                show: show.map(Into::into),
            });
        }
    }
    cases
}

/// One table serves all the cases: each type has a column, for which `v` is renamed.
async fn check(cases: &[Case], version: Version) -> Result<()> {
    let types: BTreeMap<_, _> = cases.iter().map(|case| (&case.column, case)).collect();
    let number = |case: &Case| types.range::<&String, _>(..&case.column).count();
    let (mut columns, mut shown) = (Vec::new(), Vec::new());
    for (index, (kind, case)) in types.iter().enumerate() {
        let default = if case.is_required() && types.len() > 1 {
            format!("DEFAULT defaultValueOfTypeName($${kind}$$)")
        } else {
            String::new()
        };
        columns.push(format!("v{index} {kind} {default}"));
        let show = case.show.as_deref().unwrap_or(PLAIN);
        shown.push(
            show.replace("(v)", &format!("(v{index})")).replace("v.p", &format!("v{index}.p")),
        );
    }
    let stack = Stack::on(version, Default::default()).await?;
    let columns = columns.join(", ");
    stack
        .sql(&format!(
            "CREATE TABLE events (_message_id String, k UInt8, {columns})
            ENGINE = MergeTree ORDER BY () SETTINGS allow_suspicious_variant_types = 1"
        ))
        .await?;
    let messages = cases.iter().map(|case| {
        let rename = |text: &str, key| {
            text.replace(&format!(r#""{key}""#), &format!(r#""{key}{}""#, number(case)))
        };
        Message::new(rename(&rename(&case.message, "v"), "V"))
    });
    let ids = stack.pubsub.publish(&stack.topic, messages)?;
    stack.drain("").await?;

    let select = format!("SELECT _message_id, [{}] FROM events", shown.join(", "));
    let rows = stack.sql(&format!("{select} FORMAT JSONCompactEachRow")).await?;
    let stored: HashMap<String, Vec<Option<String>>> =
        rows.lines().map(serde_json::from_str::<(_, _)>).collect::<Result<_, _>>()?;
    let letters = stack.dead_letters().await?;
    let mut wrong = Vec::new();
    for (case, id) in cases.iter().zip(&ids) {
        let value = stored.get(id).map(|row| row[number(case)].as_deref().unwrap_or(r"\N"));
        let letter = letters.iter().find(|letter| attribute(letter, "rowmill_message_id") == id);
        let error = letter.map(|letter| attribute(letter, "errorMessage"));
        if value != case.expect.as_deref()
            || value.is_some() == error.is_some()
            || error.is_some_and(|error| !error.contains(&case.error))
        {
            wrong.push(format!("{} {}: got {value:?}, {error:?}", case.column, case.message));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(())
}
