//! What the batches of all lanes are written with.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use opentelemetry::KeyValue;
use rowmill_sandbox::CurrentModule;

use super::claims::Claims;
use crate::lanes::Batch;
use crate::mill::{Behaviour, Recipe, Workers};
use crate::store::Store;
use crate::telemetry::Telemetry;
use crate::verdicts::Verdicts;

pub const ACTION: &str = "write to ClickHouse";

pub struct Writer<S> {
    pub store: S,
    pub module: CurrentModule,
    pub workers: Workers,
    pub claims: Claims,
    pub verdicts: Verdicts,
    pub telemetry: Telemetry,
}

impl<S: Store> Writer<S> {
    /// With the tables and the module as they are now.
    pub fn recipe(&self) -> Recipe {
        Recipe::new(self.store.destinations(), self.module.get())
    }

    /// `None` if the table is gone.
    pub(super) fn behaviour(&self, batch: &Batch) -> Option<Behaviour> {
        self.store.destinations().get(&batch.table).map(|table| table.behaviour)
    }

    pub(super) fn report_stored(&self, batch: &Batch) {
        batch.record.note_stored(batch.len(), batch.cut);
        if !batch.is_tallied {
            self.verdicts.flood.note_judged(&batch.table, batch.len(), Vec::new());
        }
        let (metrics, rows) = (&self.telemetry.metrics, batch.rows());
        metrics.rows.add(rows as u64, &[KeyValue::new("db.collection.name", batch.table.clone())]);
        metrics.batch_rows.record(rows as f64, &[]);
        let bytes: usize = batch.blocks().map(|block| block.frames.len()).sum();
        metrics.batch_bytes.record(bytes as f64, &[]);
    }

    /// Nobody can know whether the table's views have the messages of these times exactly once.
    pub(super) fn report_doubtful_views(&self, table: &str, published: RangeInclusive<i64>) {
        let [first, last] = [published.start(), published.end()]
            .map(|nanos| Timestamp::from_nanosecond((*nanos).into()).unwrap_or_default());
        let views = self.store.view_names(table).join(", ");
        let reason = format!(
            "an insert into {table} was cut short, so its materialized views ({views}) may lack, or have twice, messages that were published from {first} to {last}"
        );
        tracing::error!(reason, "check the views");
        self.telemetry.metrics.unfed_views.add(1, &[]);
        self.telemetry.health.warn(reason);
    }
}
