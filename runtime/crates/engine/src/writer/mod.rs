//! Stores a batch exactly once, whatever fails, and then gives each message its verdict.

mod batch;
#[cfg(test)]
mod tests;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::KeyValue;
use tokio::sync::mpsc;
use tokio::time::Instant;

use self::batch::{Batch, Resend};
use self::verdict::Verdicts;
use crate::dead_letter::RejectedChunk;
use crate::failure::{Cause, Failure};
use crate::mill::{Behaviour, Destination, MilledChunk, Workers};
use crate::retry::Retry;
use crate::store::{Insert, InsertFailure, ServerId, Store, Unsettled};
use crate::telemetry::Telemetry;

/// After this long, the server may have forgotten a token because of other replicas' inserts.
const TOKEN_MEMORY: Duration = Duration::from_secs(300);

pub struct Writer<S> {
    pub store: S,
    pub workers: Workers,
    pub dead_letters: mpsc::UnboundedSender<RejectedChunk>,
    pub telemetry: Telemetry,
}

impl<S: Store> Writer<S> {
    /// Where the server rejects rows, halves the batch until their messages stand alone.
    pub async fn store(&self, chunks: Vec<MilledChunk>) {
        let metrics = &self.telemetry.metrics;
        let verdicts = Verdicts { dead_letters: &self.dead_letters, metrics };
        let mut batches = vec![Batch::new(chunks, metrics.clone())];
        while let Some(mut batch) = batches.pop() {
            if let Some(copies) = batch.earlier_copies() {
                if batch.is_ordered() {
                    // Leaving either copy out could put a key's messages out of order.
                    batches.extend(batch.halves());
                    continue;
                }
                batch.give_up(copies);
            }
            match self.write(&mut batch).await {
                Ok(()) => verdicts.accept(batch),
                Err(failure) if batch.message_count() == 1 => verdicts.reject(batch, &failure),
                Err(_) => batches.extend(batch.halves()),
            }
        }
    }

    /// Fails only where the rows are at fault.
    async fn write(&self, batch: &mut Batch) -> Result<(), Failure> {
        let mut retry = Retry::new(&self.telemetry, "write to ClickHouse");
        loop {
            match self.attempt(batch).await {
                Ok(rejected) => return rejected.map_or(Ok(()), Err),
                Err(failure) => retry.after(&failure.without_values()).await,
            }
        }
    }

    /// Returns the server's complaint, if it rejects some of the rows.
    async fn attempt(&self, batch: &mut Batch) -> Result<Option<Failure>, Failure> {
        if let Some(earlier) = &batch.unsettled {
            self.store.settle(earlier).await?;
            batch.unsettled = None;
        }
        if let Some(pause) = batch.pause.take() {
            tokio::time::sleep(pause).await;
        }
        let server = self.store.server();
        // Rows and dead letters that were made for an older definition are made again.
        self.store.read_tables(server).await?;
        loop {
            let tables = self.store.destinations();
            batch.mill_again_where_stale(&self.workers, &tables).await;
            if self.store.prepare(server, &batch.chunks).await? {
                continue;
            }
            let Some(name) = batch.next_table() else {
                return self.store.complete(server, &batch.chunks).await.map(|()| None);
            };
            let table = tables
                .get(&name)
                .ok_or_else(|| Failure::new(Cause::TableChanged, "a table is gone"))?;
            if !can_be_asked(table) && self.has_restarted(server, &name, batch).await? {
                batch.renew_token();
            }
            if self.leave_out_held(server, table, batch).await? {
                continue;
            }
            let leased_until = Instant::now() + self.store.longest_insert() * 6 / 5;
            let is_repeat = batch.token_used_since(&name).is_some();
            batch.use_token(&name);
            match self.insert(server, &name, batch, leased_until).await {
                // A server that was killed may know the token and lack the rows.
                Ok(()) if is_repeat && !self.has_stored(server, table, batch).await? => {
                    report_dropped_resend(table);
                    batch.resend = None;
                    batch.renew_token();
                }
                Ok(()) => {
                    self.report_stored(&name, batch);
                    batch.mark_stored(name);
                }
                Err(InsertFailure { failure, .. }) if failure.cause == Cause::Rows => {
                    return Ok(Some(failure));
                }
                Err(InsertFailure { failure, unsettled }) => {
                    if table.behaviour.is_load_balanced {
                        batch.pause = unsettled.as_ref().map(Unsettled::time_left);
                    }
                    batch.unsettled = unsettled;
                    plan_retry(table.behaviour, &failure, batch);
                    return Err(failure);
                }
            }
        }
    }

    /// Whether the rows are stored, after an OK on a token that was used before.
    async fn has_stored(
        &self,
        server: ServerId,
        table: &Destination,
        batch: &Batch,
    ) -> Result<bool, Failure> {
        let name = &table.name;
        if !can_be_asked(table) {
            return Ok(!self.has_restarted(server, name, batch).await?);
        }
        let messages: Vec<_> = batch.messages_for(name).map(|(_, message)| message).collect();
        let before: usize = messages.iter().map(|each| batch.held.rows(name, each).len()).sum();
        let now = self.store.held_rows(server, name, &messages).await?;
        Ok(now.iter().map(|(_, rows)| rows.len()).sum::<usize>() == before + batch.rows_for(name))
    }

    /// Whether the server may have been killed since the table was first sent the batch's token.
    async fn has_restarted(
        &self,
        server: ServerId,
        table: &Arc<str>,
        batch: &Batch,
    ) -> Result<bool, Failure> {
        let Some(since) = batch.token_used_since(table) else { return Ok(false) };
        Ok(!self.store.has_run_since(server, since).await?)
    }

    /// Asks the table which rows it has. Returns whether the batch changed.
    async fn leave_out_held(
        &self,
        server: ServerId,
        table: &Destination,
        batch: &mut Batch,
    ) -> Result<bool, Failure> {
        let name = &table.name;
        let resends = |resend: &Resend| {
            table.behaviour.deduplicates
                && resend.token == batch.token
                && (resend.is_certain || resend.since.elapsed() < TOKEN_MEMORY)
        };
        if !table.behaviour.has_identity || batch.resend.as_ref().is_some_and(resends) {
            return Ok(false);
        }
        let (chunks, messages): (Vec<_>, Vec<_>) = batch.messages_for(name).unzip();
        let mut held = self.store.held_rows(server, name, &messages).await?;
        held.retain(|(position, rows)| batch.held.rows(name, messages[*position]) != rows);
        let held: Vec<_> = held
            .into_iter()
            .map(|(position, rows)| (chunks[position], messages[position].clone(), rows))
            .collect();
        if held.is_empty() {
            return Ok(false);
        }
        if batch.resend.take().is_some() {
            self.report_unfed_views(table, held.len());
        }
        held.into_iter()
            .for_each(|(milled, message, rows)| batch.mark_held(milled, name, &message, rows));
        Ok(true)
    }

    async fn insert(
        &self,
        server: ServerId,
        name: &str,
        batch: &Batch,
        leased_until: Instant,
    ) -> Result<(), InsertFailure> {
        let frames: Vec<_> = batch.blocks_for(name).map(|block| block.frames.clone()).collect();
        let token = format!("{}-{name}", batch.token);
        let insert = Insert { table: name, frames: &frames, token: &token, over_by: leased_until };
        self.store.insert(server, insert).await
    }

    fn report_stored(&self, name: &str, batch: &Batch) {
        let (metrics, rows) = (&self.telemetry.metrics, batch.rows_for(name));
        metrics.rows.add(rows as u64, &[KeyValue::new("db.collection.name", name.to_owned())]);
        metrics.batch_rows.record(rows as f64, &[]);
        let bytes: usize = batch.blocks_for(name).map(|block| block.frames.len()).sum();
        metrics.batch_bytes.record(bytes as f64, &[]);
    }

    fn report_unfed_views(&self, table: &Destination, messages: usize) {
        if !table.behaviour.feeds_views {
            return;
        }
        self.telemetry.metrics.unfed_views.add(1, &[]);
        tracing::error!(
            table = &*table.name,
            messages,
            "a failed insert cannot be repeated without doubling rows: the table's materialized views may lack these messages"
        );
    }
}

/// Asking would miss the rows that were replaced, and sending those again would undo that.
fn can_be_asked(table: &Destination) -> bool {
    table.behaviour.has_identity && !table.behaviour.replaces
}

/// A failed insert may have stored its rows without feeding the table's views or reaching its
/// quorum. Leaving those rows out would hide that, so the same block goes again under the same token.
fn plan_retry(table: Behaviour, failure: &Failure, batch: &mut Batch) {
    let must_resend = table.feeds_views || table.needs_confirmation;
    if must_resend {
        let is_certain = failure.in_view;
        let since = batch.resend.as_ref().map_or_else(Instant::now, |resend| resend.since);
        if is_certain && !table.has_identity && !table.deduplicates {
            // Nothing stops each attempt from storing the rows once more, so the attempts grow rare.
            batch.pause = Some(since.elapsed().max(Duration::from_secs(5)));
        }
        let was_certain = batch.resend.as_ref().is_some_and(|resend| resend.is_certain);
        let is_certain = is_certain || was_certain;
        batch.resend = Some(Resend { token: batch.token, since, is_certain });
    }
    // Neither the table nor its shards' servers could be asked about a repeat.
    if !table.has_identity && table.is_distributed {
        batch.renew_token();
    }
}

fn report_dropped_resend(table: &Destination) {
    tracing::warn!(
        table = &*table.name,
        "the server confirmed a repeated insert but may lack its rows, so they go again"
    );
    if table.behaviour.feeds_views {
        tracing::error!(
            table = &*table.name,
            "the table's materialized views may get those rows twice"
        );
    }
}
