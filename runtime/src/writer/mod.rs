//! Stores a batch exactly once, whatever fails, and then gives each message its verdict.

mod part;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use opentelemetry::KeyValue;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::Instrument;

use self::part::{Part, Resend};
use crate::catalog::Catalog;
use crate::clickhouse::{Client, InsertFailure, Server, Table, Unsettled};
use crate::dead_letter::Rejected;
use crate::failure::{Cause, Failure, Retry};
use crate::mill::{Piece, Workers};
use crate::telemetry::{METRICS, spans};

/// After this long, the server may have forgotten a token because of other replicas' inserts.
const TOKEN_MEMORY: Duration = Duration::from_secs(300);

pub struct Writer {
    pub client: Arc<Client>,
    pub catalog: Catalog,
    pub workers: Workers,
    pub dead_letters: mpsc::UnboundedSender<Rejected>,
}

impl Writer {
    /// Where the server rejects rows, halves the batch until their messages stand alone.
    pub async fn store(&self, pieces: Vec<Piece>) {
        let mut parts = vec![Part::new(pieces)];
        while let Some(mut part) = parts.pop() {
            if let Some(copies) = part.earlier_copies() {
                if part.is_ordered() {
                    // Leaving either copy out could put a key's messages out of order.
                    parts.extend(part.halves());
                    continue;
                }
                part.give_up(copies);
            }
            match self.write(&mut part).await {
                Ok(()) => verdict::accept(part, &self.dead_letters),
                Err(failure) if part.message_count() == 1 => {
                    verdict::reject(part, &failure, &self.dead_letters)
                }
                Err(_) => parts.extend(part.halves()),
            }
        }
    }

    /// Fails only where the rows are at fault.
    async fn write(&self, part: &mut Part) -> Result<(), Failure> {
        let mut retry = Retry::new("write to ClickHouse");
        loop {
            match self.attempt(part).await {
                Ok(rejected) => return rejected.map_or(Ok(()), Err),
                Err(failure) => retry.after(&failure.without_values()).await,
            }
        }
    }

    /// Returns the server's complaint, if it rejects some of the rows.
    async fn attempt(&self, part: &mut Part) -> Result<Option<Failure>, Failure> {
        if let Some(earlier) = &part.unsettled {
            self.client.settle(earlier).await?;
            part.unsettled = None;
        }
        if let Some(pause) = part.pause.take() {
            tokio::time::sleep(pause).await;
        }
        let server = self.client.server();
        // Rows and dead letters that were made for an older definition are made again.
        let mut tables = self.catalog.refresh(server).await?;
        loop {
            part.mill_again_where_stale(&self.workers, &tables.destinations).await;
            if self.catalog.reconcile(server, &part.pieces).await? {
                tables = self.catalog.current();
                continue;
            }
            let Some(name) = part.next_table() else {
                return self.catalog.correct(server, &part.pieces).await.map(|()| None);
            };
            let table = tables
                .get(&name)
                .ok_or_else(|| Failure::new(Cause::TableChanged, "a table is gone"))?;
            if self.leave_out_held(server, table, &name, part).await? {
                continue;
            }
            let Some(leased_until) = self.confirm_leases(table, part).await else { continue };
            if part.unproven.take().is_some_and(|unproven| unproven == name) {
                report_dropped_resend(table);
            }
            let is_repeat = part.use_token(&name);
            match self.insert(server, table, &name, part, leased_until).await {
                // A server that was killed may know the token and lack the rows.
                Ok(()) if is_repeat => part.ask_again(name),
                Ok(()) => part.mark_stored(name),
                Err(InsertFailure { failure, .. }) if failure.cause == Cause::Rows => {
                    return Ok(Some(failure));
                }
                Err(InsertFailure { failure, unsettled }) => {
                    if table.definition.is_in_cloud() {
                        // Behind its load balancer, a free query id says nothing of other servers.
                        part.pause = unsettled.as_ref().map(Unsettled::time_left);
                    }
                    part.unsettled = unsettled;
                    let must_resend =
                        !table.definition.views.is_empty() || self.client.has_quorum();
                    if must_resend {
                        plan_resend(table, &failure, part);
                    }
                    // A repeat must be proven by asking, which cannot find a row that was replaced.
                    let replaces = table.definition.family() == "ReplacingMergeTree";
                    if table.identity.is_none() || replaces && !must_resend {
                        part.renew_token();
                    }
                    return Err(failure);
                }
            }
        }
    }

    /// Asks the table which rows it has. Returns whether the part changed.
    async fn leave_out_held(
        &self,
        server: Server<'_>,
        table: &Table,
        name: &Arc<str>,
        part: &mut Part,
    ) -> Result<bool, Failure> {
        let resends = |resend: &Resend| {
            table.definition.deduplicates
                && resend.token == part.token
                && (resend.is_certain || resend.since.elapsed() < TOKEN_MEMORY)
        };
        if table.identity.is_none() || part.resend.as_ref().is_some_and(resends) {
            return Ok(false);
        }
        let (pieces, messages): (Vec<_>, Vec<_>) = part.messages_for(name).unzip();
        let mut held = table.held_rows(server, &messages).await?;
        held.retain(|(position, rows)| part.held.rows(name, messages[*position]) != rows);
        let held: Vec<_> = held
            .into_iter()
            .map(|(position, rows)| (pieces[position], messages[position].clone(), rows))
            .collect();
        if held.is_empty() {
            return Ok(false);
        }
        if part.resend.take().is_some() {
            report_unfed_views(table, held.len());
        }
        held.into_iter()
            .for_each(|(piece, message, rows)| part.mark_held(piece, name, &message, rows));
        Ok(true)
    }

    /// Until when the leases are sure to last, which is long enough for an insert. Where some are
    /// lost, leaves those messages out instead.
    async fn confirm_leases(&self, table: &Table, part: &mut Part) -> Option<Instant> {
        let needed = self.client.longest_insert();
        loop {
            let asked = Instant::now();
            // With some to spare, so that the first is still good when the last is confirmed.
            let spare = needed / 5;
            let lost = join_all(
                part.pieces.iter().map(|piece| piece.chunk.receipt.confirm(needed + spare)),
            )
            .await;
            let count: usize = lost.iter().map(Vec::len).sum();
            if count > 0 {
                tracing::warn!(
                    messages = count,
                    "leases ran out, so these messages are left to their next delivery"
                );
                if part.resend.is_some() {
                    report_unfed_views(table, count);
                }
                part.give_up(lost);
                return None;
            }
            if asked.elapsed() < spare {
                return Some(asked + needed + spare);
            }
        }
    }

    async fn insert(
        &self,
        server: Server<'_>,
        table: &Table,
        name: &str,
        part: &Part,
        leased_until: Instant,
    ) -> Result<(), InsertFailure> {
        let frames: Vec<_> = part.blocks_for(name).map(|block| block.frames.clone()).collect();
        let started = Instant::now();
        let token = format!("{}-{name}", part.token);
        let span = spans::insert(&self.client.database, name);
        let insert = server.insert_before(leased_until, &table.insert_statement, &frames, &token);
        let result = insert.instrument(span.clone()).await;
        span.record("otel.status_code", result.is_err().then_some("error"));
        let mut labels = vec![
            KeyValue::new("db.system.name", "clickhouse"),
            KeyValue::new("db.namespace", self.client.database.clone()),
            KeyValue::new("db.collection.name", name.to_owned()),
            KeyValue::new("db.operation.name", "INSERT"),
        ];
        if let Err(InsertFailure { failure, .. }) = &result {
            labels.push(KeyValue::new("error.type", format!("{:?}", failure.cause)));
        } else {
            let rows: usize = part.blocks_for(name).map(|block| block.rows).sum();
            METRICS.rows.add(rows as u64, &labels[2..3]);
            METRICS.batch_rows.record(rows as f64, &[]);
            METRICS.batch_bytes.record(frames.iter().map(|frame| frame.len() as f64).sum(), &[]);
        }
        METRICS.insert_time.record(started.elapsed().as_secs_f64(), &labels);
        result
    }
}

/// A failed insert may have stored its rows without feeding the table's views or reaching its
/// quorum. Leaving those rows out would hide that, so the same block goes again under the same token.
fn plan_resend(table: &Table, failure: &Failure, part: &mut Part) {
    let is_certain = failure.cause == Cause::View;
    let since = part.resend.as_ref().map_or_else(Instant::now, |resend| resend.since);
    if is_certain && table.identity.is_none() {
        // Nothing stops each attempt from storing the rows once more, so the attempts grow rare.
        part.pause = Some(since.elapsed().max(Duration::from_secs(5)));
    }
    let is_certain = is_certain || part.resend.as_ref().is_some_and(|resend| resend.is_certain);
    part.resend = Some(Resend { token: part.token, since, is_certain });
}

fn report_unfed_views(table: &Table, messages: usize) {
    if table.definition.views.is_empty() {
        return;
    }
    METRICS.unfed_views.add(1, &[]);
    tracing::error!(
        table = table.sql_name,
        messages,
        "a failed insert cannot be repeated without doubling rows: the table's materialized views may lack these messages"
    );
}

fn report_dropped_resend(table: &Table) {
    tracing::warn!(
        table = table.sql_name,
        "the server confirmed a repeated insert but lacks some of its rows, so those go again"
    );
    if !table.definition.views.is_empty() {
        tracing::error!(
            table = table.sql_name,
            "the table's materialized views may get those rows twice"
        );
    }
}
