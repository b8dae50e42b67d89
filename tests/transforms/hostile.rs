//! A hostile or broken transform costs the message at fault, and the rest flows on.

use std::collections::BTreeMap;

use super::{config_for, reasons};
use crate::support::{Result, Stack, transform};

fn assert_reasons(found: &BTreeMap<String, String>, expected: &[(&str, &str)]) {
    for (payload, reason) in expected {
        assert!(found.get(*payload).is_some_and(|it| it.contains(reason)), "{payload}: {found:#?}");
    }
    assert_eq!(found.len(), expected.len(), "{found:#?}");
}

#[tokio::test]
async fn a_misbehaving_transform_costs_one_dead_letter_each_time() -> Result<()> {
    let stack = Stack::new("id UInt64, n UInt32").await?;
    let too_hungry = "needs more than its 32.0 MiB of transform.max_memory";
    let faults = [
        (r#"{"id":0,"do":"loop"}"#, "ran past its 500ms of transform.timeout"),
        (r#"{"id":0,"do":"log","times":4000000000}"#, "transform.timeout"),
        (r#"{"id":0,"do":"hog","times":100000000}"#, too_hungry),
        (r#"{"id":0,"do":"fan-out","times":4000000000}"#, too_hungry),
        (r#"{"id":0,"do":"recurse"}"#, "overflowed its stack"),
        (r#"{"id":0,"do":"panic"}"#, "misbehave/src/lib.rs:"),
        (r#"{"id":0,"do":"panic","times":2}"#, "told to panic"),
        (r#"{"id":0,"do":"reject","times":1000000}"#, "no no no"),
    ];
    // Together the leaks pass the limit many times over, and none of them is at fault alone.
    let harmless = [r#""do":"leak","times":10000000"#, r#""do":"log","times":100"#, r#""times":0"#];
    let mut payloads = Vec::new();
    for (fault, _) in faults {
        for action in harmless {
            payloads.push(format!(r#"{{"id":{},{action}}}"#, payloads.len() + 1));
        }
        payloads.push(fault.into());
    }
    payloads.extend((100..200).map(|id| format!(r#"{{"id":{id},"do":"fan-out","times":1000}}"#)));
    stack.publish(payloads)?;
    let limits = "timeout = '500ms'\nmax_memory = '32MiB'";
    let log = stack.drain(&(transform("misbehave") + limits)).await?.log();

    assert_reasons(&reasons(&stack).await?, &faults);
    let counts = "SELECT count(), uniqExact(id, n), uniqExact(id) FROM events";
    assert_eq!(stack.sql(counts).await?, "100024\t100024\t124");
    assert!(log.contains("chatter") && !log.contains('\u{1b}'));
    assert!(log.lines().count() < 1000, "the flood of logs was not thinned");
    Ok(())
}

#[tokio::test]
async fn a_module_that_breaks_the_abi_costs_one_dead_letter_each_time() -> Result<()> {
    let stack = Stack::new("id UInt64").await?;
    let module = stack.folder.path().join("hostile.wasm");
    std::fs::write(&module, wat::parse_str(include_str!("hostile.wat"))?)?;
    let faults = [
        ("a", "output lies outside its memory"),
        ("b", "a pointer outside its memory"),
        ("c", "output is malformed"),
        ("d", "output is malformed"),
        ("e", "output is malformed"),
        ("f", "rows cannot be read: invalid JSON"),
        ("g", "rows cannot be read: malformed MessagePack"),
        ("h", "output is malformed"),
        ("i", "words"),
        ("j", "output passes the limit of 64 MiB"),
        ("k", "transform.timeout"),
        ("l", "out of bounds memory access"),
    ];
    let payloads = faults.iter().flat_map(|(payload, _)| [payload, "z"]);
    stack.publish(payloads.chain(["m"]).chain(["n"; 300]))?;
    let config = config_for(&module) + "timeout = '500ms'";
    let (mut rowmill, metrics) = stack.run_with_metrics(&config).await?;
    stack.settle(&mut rowmill).await?;

    assert_reasons(&reasons(&stack).await?, &faults);
    assert_eq!(stack.sql("SELECT count() FROM events").await?, faults.len().to_string());
    // Labels past the limit share one series, so the sums stay right.
    let sum = |name| metrics.value(name, &[]);
    let sums = || (sum("rowmill.transform.count"), sum("rowmill.transform.drops"));
    rowmill.until("the counts arrive", async || sums() == (Some(50_000.0), Some(301.0))).await?;
    assert!(metrics.value("rowmill.transform.count", &[("name", "(other)")]) > Some(49_000.0));
    Ok(())
}

#[tokio::test]
async fn a_module_that_cannot_run_is_refused_at_the_start() -> Result<()> {
    let stack = Stack::new("id UInt64").await?;
    let module = stack.folder.path().join("refused.wasm");
    let version = |number| {
        format!(r#"(func (export "rowmill_abi_version") (result i32) (i32.const {number}))"#)
    };
    let other_imports = r#"(import "rowmill" "log" (func)) (import "rowmill" "new" (func))"#;
    for (fields, reason) in [
        (
            format!("{other_imports} {}", version(2)),
            "ABI version 2, and this rowmill runs version 1",
        ),
        (
            format!(r#"(import "env" "fetch" (func)) {}"#, version(1)),
            "needs more than the sandbox gives",
        ),
        (format!(r#"(func (export "_start")) {}"#, version(1)), "it is a WASI command"),
        (
            format!(
                r#"(func (export "_initialize") (import "__wbindgen_placeholder__" "now")) {}"#,
                version(1)
            ),
            "the transform called JavaScript",
        ),
        (format!("(memory 60000) {}", version(1)), "transform.max_memory"),
        (String::new(), "it is not a rowmill transform"),
    ] {
        std::fs::write(&module, wat::parse_str(format!("(module {fields})"))?)?;
        let refusal = stack.run(&config_for(&module))?.refusal().await?;
        assert!(refusal.contains(reason), "{refusal}");
    }
    Ok(())
}

#[tokio::test]
async fn a_refusal_of_params_names_the_key_and_not_the_value() -> Result<()> {
    let stack = Stack::new("id UInt64").await?;
    let config = transform("redact") + r#"params = { hash = 'hunter"2\secret', key = "k" }"#;
    let refusal = stack.run(&config)?.refusal().await?;
    assert!(refusal.contains("hash: invalid type: string <params.hash>"), "{refusal}");
    assert!(!refusal.contains("hunter"));
    Ok(())
}
