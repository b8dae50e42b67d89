//! The tree of types against the server's own spelling.

use rowmill_devstack::clickhouse::Version;
use rowmill_rows::types::Type;

use crate::support::{Result, Stack};

/// Beside those of the recorded values.
const AWKWARD: [&str; 5] = [
    r"Tuple(`select` Int8, `é` Int8, `1` Int8, `a\`b\\c\t'd` Int8, `signed` Int8)",
    r#"Enum8('\t\r\n\0\b\f' = 1, '`"--' = 2, '\x01' = 3)"#,
    "JSON(max_dynamic_types=2, `skip` Int8, `a=b` Int8, SKIP `x y`.z)",
    "Array(Nested(a DateTime, b DateTime64(3)))",
    "SimpleAggregateFunction(groupUniqArrayArray(5), Array(String))",
];

#[tokio::test]
async fn every_type_is_known_and_prints_as_the_server_spells_it() -> Result<()> {
    let recorded =
        include_str!("../data/values.txt").lines().filter_map(|it| it.strip_prefix("== "));
    let columns: Vec<_> =
        recorded.chain(AWKWARD).enumerate().map(|(at, kind)| format!("v{at} {kind}")).collect();
    for version in [Version::Current, Version::Older] {
        let stack = Stack::on(version, Default::default()).await?;
        stack
            .sql(&format!(
                "CREATE TABLE events ({}) ENGINE = MergeTree ORDER BY ()
                SETTINGS allow_suspicious_variant_types = 1",
                columns.join(", ")
            ))
            .await?;
        let spelled = stack
            .sql(
                "SELECT groupArray(type) FROM system.columns WHERE database = currentDatabase()
                FORMAT JSONCompactEachRow",
            )
            .await?;
        let [spelled]: [Vec<String>; 1] = serde_json::from_str(&spelled)?;
        assert_eq!(spelled.len(), columns.len());
        for text in spelled {
            let kind = Type::parse(&text);
            assert!(!kind.any(|inner| matches!(inner, Type::Unknown(_))), "{text}: {kind:?}");
            assert_eq!(kind.to_string(), text);
        }
    }
    Ok(())
}
