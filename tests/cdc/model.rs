//! Random histories of a PostgreSQL table, against a model of its state at each time.

use std::collections::BTreeMap;

use rowmill_devstack::pubsub::Message;
use serde_json::json;

use super::{column, debezium, deliver_badly, event};
use crate::support::{Result, Stack};

const UNAVAILABLE: &str = "__debezium_unavailable_value";
const STEPS: u64 = 70;

/// Each key's number and text.
type State = BTreeMap<u8, (u64, String)>;

/// The events, and the state after each step. Step N is at second 10 × N.
fn history(table: &str, seed: u64) -> (Vec<Message>, Vec<State>) {
    let columns = [column("id", "int32"), column("n", "int64"), column("body", "string")];
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut messages, mut states, mut state) = (Vec::new(), Vec::new(), State::new());
    for step in 1..=STEPS {
        let change = |op, id: u8, n: u64, body: &str| {
            event(table, &columns, op, step * 10, json!({ "id": id, "n": n, "body": body }))
        };
        let (id, other) = (random.u8(..6), random.u8(..6));
        let fresh = format!("{step},").repeat(if random.u8(..4) == 0 { 1 } else { 700 });
        let as_sent =
            |body: &str| if body.len() > 1000 { UNAVAILABLE.into() } else { body.to_owned() };
        match (random.u8(..30), state.get(&id).map(|(_, body)| body.clone())) {
            (0, _) => {
                state.clear();
                messages.push(change("t", 0, 0, ""));
            }
            // A new snapshot, after changes that the connector missed.
            (1, _) => {
                for (id, row) in &mut state {
                    *row = (step, fresh.clone());
                    messages.push(change("r", *id, step, &fresh));
                }
            }
            (2..6, Some(_)) => {
                state.remove(&id);
                messages.push(change("d", id, 0, UNAVAILABLE));
            }
            (6..16, Some(body)) if !state.contains_key(&other) => {
                let mut created = change("c", other, step, &as_sent(&body));
                created
                    .attributes
                    .insert("__debezium.oldkey".into(), json!({ "id": id }).to_string());
                messages.extend([change("d", id, 0, ""), created]);
                state.remove(&id);
                state.insert(other, (step, body));
            }
            (..26, Some(body)) => {
                messages.push(change("u", id, step, &as_sent(&body)));
                state.insert(id, (step, body));
            }
            (_, old) => {
                messages.push(change(if old.is_some() { "u" } else { "c" }, id, step, &fresh));
                state.insert(id, (step, fresh));
            }
        }
        states.push(state.clone());
    }
    (messages, states)
}

fn lines(state: &State) -> Vec<String> {
    state.iter().map(|(id, (n, body))| format!("{id}\t{n}\t{body}")).collect()
}

#[tokio::test]
async fn the_copy_equals_the_model_whatever_the_delivery() -> Result<()> {
    let (stack, seeds) = (Stack::managed().await?, 1..=6);
    let histories: Vec<_> = seeds.map(|seed| history(&format!("t{seed}"), seed)).collect();
    let messages: Vec<_> = histories.iter().flat_map(|(messages, _)| messages.clone()).collect();
    deliver_badly(&stack, &debezium("", ""), &messages, 1).await?;
    for ((_, states), seed) in histories.iter().zip(1..) {
        let copy = stack.sql(&format!("SELECT id, n, body FROM t{seed} FINAL ORDER BY id")).await?;
        assert!(copy == lines(&states[states.len() - 1]).join("\n"), "seed {seed}");
    }
    Ok(())
}

#[tokio::test]
async fn history_equals_the_model_at_every_time() -> Result<()> {
    let (stack, seeds) = (Stack::managed().await?, 11..=14);
    let histories: Vec<_> = seeds.map(|seed| history(&format!("t{seed}"), seed)).collect();
    let messages: Vec<_> = histories.iter().flat_map(|(messages, _)| messages.clone()).collect();
    deliver_badly(&stack, &debezium("history = true", ""), &messages, 2).await?;
    for ((_, states), seed) in histories.iter().zip(11..) {
        let copy = stack.sql(&format!("SELECT id, n, body FROM t{seed} FINAL ORDER BY id")).await?;
        assert!(copy == lines(&states[states.len() - 1]).join("\n"), "seed {seed}");
        let query = format!(
            "WITH toDateTime64(step * 10, 6, 'UTC') AS t
            SELECT step, id, n, if(empty(_unchanged), body, '?') FROM t{seed}__history
            ARRAY JOIN range(1, {STEPS} + 1) AS step
            WHERE _valid_from <= t AND (_valid_to IS NULL OR t < _valid_to) ORDER BY step, id"
        );
        let found = stack.sql(&query).await?;
        let at_step =
            |(state, step)| lines(state).into_iter().map(move |line| format!("{step}\t{line}"));
        let expected: Vec<_> = states.iter().zip(1..).flat_map(at_step).collect();
        assert_eq!(found.lines().count(), expected.len(), "seed {seed}");
        for (found, expected) in found.lines().zip(&expected) {
            // History does not follow a large value through a change of key, and says so.
            let is_unknown =
                found.strip_suffix('?').is_some_and(|start| expected.starts_with(start));
            assert!(
                found == expected || is_unknown,
                "seed {seed}: {found:.40} is not {expected:.40}"
            );
        }
        assert!(found.lines().any(|line| line.len() > 1000));
    }
    Ok(())
}
