//! The writer against a store that follows a script.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use rowmill_rows::columns::{Calendar, Plan};
use rowmill_rows::create_table;
use rowmill_rows::message::Message;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::Writer;
use crate::budget::Budget;
use crate::chunk::{Chunk, Receipt};
use crate::failure::{Cause, Failure};
use crate::mill::{Behaviour, Destination, Destinations, Limits, MilledChunk, Recipe, Workers};
use crate::store::{HeldRows, Insert, InsertFailure, ServerId, Store, Unsettled};
use crate::telemetry::Telemetry;

const IDS: [&str; 3] = ["a", "b", "c"];

/// How an insert goes wrong. The server notes its token in each case but the first.
#[derive(Clone, Copy, Debug)]
enum Mishap {
    NeverArrives,
    LosesItsReply,
    DiesAfter { rows: usize },
}

struct Scripted {
    destinations: Arc<Destinations>,
    table: RefCell<Table>,
}

#[derive(Default)]
struct Table {
    script: VecDeque<Mishap>,
    tokens: BTreeSet<String>,
    rows: Vec<Bytes>,
    restarted: Option<Instant>,
    /// The messages that the next insert has: those that the last question did not find.
    missing: Vec<Bytes>,
}

impl Store for Scripted {
    fn server(&self) -> ServerId {
        ServerId(0)
    }

    fn destinations(&self) -> Arc<Destinations> {
        self.destinations.clone()
    }

    fn longest_insert(&self) -> Duration {
        Duration::from_secs(60)
    }

    async fn read_tables(&self, _: ServerId) -> Result<(), Failure> {
        Ok(())
    }

    async fn prepare(&self, _: ServerId, _: &[MilledChunk]) -> Result<bool, Failure> {
        Ok(false)
    }

    async fn held_rows(
        &self,
        _: ServerId,
        _: &str,
        messages: &[&Message],
    ) -> Result<Vec<HeldRows>, Failure> {
        let Table { rows, missing, .. } = &mut *self.table.borrow_mut();
        let ids = messages.iter().map(|message| message.id.clone());
        *missing = ids.clone().filter(|id| !rows.contains(id)).collect();
        let held = ids.enumerate().filter(|(_, id)| rows.contains(id));
        Ok(held.map(|(position, _)| (position, vec![0])).collect())
    }

    async fn insert(&self, _: ServerId, insert: Insert<'_>) -> Result<(), InsertFailure> {
        let Table { script, tokens, rows, restarted, missing } = &mut *self.table.borrow_mut();
        let mishap = script.pop_front();
        if let Some(Mishap::DiesAfter { .. }) = mishap {
            *restarted = Some(Instant::now());
        }
        if !matches!(mishap, Some(Mishap::NeverArrives)) && tokens.insert(insert.token.into()) {
            let count =
                if let Some(Mishap::DiesAfter { rows }) = mishap { rows } else { usize::MAX };
            rows.extend(missing.iter().take(count).cloned());
        }
        mishap.map_or(Ok(()), |_| Err(Failure::new(Cause::Passing, "no answer").into()))
    }

    async fn settle(&self, _: &Unsettled) -> Result<(), Failure> {
        Ok(())
    }

    async fn has_run_since(&self, _: ServerId, since: Instant) -> Result<bool, Failure> {
        Ok(self.table.borrow().restarted.is_none_or(|at| at < since))
    }

    async fn complete(&self, _: ServerId, _: &[MilledChunk]) -> Result<(), Failure> {
        Ok(())
    }
}

/// Counts the messages that are acked.
struct Acks(usize, Arc<AtomicUsize>);

impl Receipt for Acks {
    fn take(&mut self, positions: &[usize]) -> Box<dyn Receipt> {
        self.0 -= positions.len();
        Box::new(Self(positions.len(), self.1.clone()))
    }

    fn ack(self: Box<Self>) {
        self.1.fetch_add(self.0, Ordering::Relaxed);
    }
}

/// The ids in the table, in order, once all are acked.
async fn stored_after(script: [Mishap; 2], behaviour: Behaviour) -> Vec<Bytes> {
    let columns = create_table::parse("CREATE TABLE t (n UInt8)").unwrap().remove(0).columns;
    let plan = Plan::new(&columns, &Calendar::narrow_utc(), &Default::default()).unwrap();
    let table = Destination { name: "t".into(), plan: Arc::new(plan), behaviour };
    let destinations = Arc::new(Destinations::undeclared(vec![table], Some("t")));
    let recipe = Recipe::new(destinations.clone(), None);
    let table =
        Table { script: script.into(), missing: IDS.map(Bytes::from).into(), ..Table::default() };
    let (budget, telemetry) = (Budget::new(1 << 20), Telemetry::unexported());
    let writer = Writer {
        store: Scripted { destinations, table: table.into() },
        workers: Workers::start(Limits::NONE, budget.clone(), &telemetry).unwrap(),
        dead_letters: mpsc::unbounded_channel().0,
        telemetry,
    };

    let message = |id: &'static str| Message {
        id: id.into(),
        data: r#"{"n":1}"#.into(),
        ..Message::default()
    };
    let acked = Arc::new(AtomicUsize::new(0));
    let receipt = Box::new(Acks(IDS.len(), acked.clone()));
    let chunk = Chunk::new(IDS.map(message).into(), receipt, Arc::default(), &budget);
    writer.store(writer.workers.mill_all(chunk, &recipe).await).await;

    assert_eq!(acked.load(Ordering::Relaxed), IDS.len());
    let mut rows = writer.store.table.into_inner().rows;
    rows.sort();
    rows
}

#[tokio::test]
async fn no_pair_of_mishaps_loses_or_doubles_a_row() {
    use Mishap::*;
    let mishaps = [NeverArrives, LosesItsReply, DiesAfter { rows: 0 }, DiesAfter { rows: 1 }];
    let scripts = mishaps.iter().flat_map(|first| mishaps.map(|second| [*first, second]));
    let tables =
        [(true, false, false), (true, true, false), (true, false, true), (false, true, false)];
    let cases = scripts.flat_map(|script| tables.map(|table| (script, table)));
    let runs = cases.map(async |(script, (has_identity, feeds_views, replaces))| {
        let behaviour = Behaviour {
            has_identity,
            feeds_views,
            replaces,
            deduplicates: true,
            ..Behaviour::default()
        };
        let mut rows = stored_after(script, behaviour).await;
        // What a table that cannot be asked stored before a crash, it gets again.
        let died = |mishap: &Mishap| matches!(mishap, DiesAfter { .. });
        let stored = |mishap: &Mishap| matches!(mishap, LosesItsReply | DiesAfter { rows: 1.. });
        if !has_identity && script.iter().any(died) && script.iter().any(stored) {
            rows.dedup();
        }
        assert_eq!(rows, IDS, "{script:?} with {behaviour:?}");
    });
    futures_util::future::join_all(runs).await;
}
