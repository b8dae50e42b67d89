//! Finds the messages whose rows the server rejects, and decides whether that is their fault.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::time::Instant;

use super::writer::{ACTION, Writer};
use crate::failure::{Cause, Failure};
use crate::lanes::{Batch, Share, Suspicion};
use crate::mill::Block;
use crate::retry::Retry;
use crate::store::{Rehearsal, ServerId, Store};

/// Once so many messages have failed alone and none has passed, the rest is taken to fail too.
const ENOUGH_TO_DESPAIR: usize = 16;

const REHEARSALS_AT_ONCE: usize = 4;

/// What the rehearsals of one batch have shown.
#[derive(Default)]
struct Findings {
    /// The messages that fail alone, by their hashes.
    failed: HashMap<u64, Failure>,
    others_pass: bool,
    is_self_contained: bool,
}

impl<S: Store> Writer<S> {
    /// Brings the batch's rows up to date, and creates or alters a table that they wait for.
    /// The messages that must go on waiting leave the batch.
    pub(super) async fn mill_again(&self, batch: &mut Batch) {
        let (Self { store, workers, verdicts, .. }, mut prepared) = (self, None);
        while let Err(waiting) = batch.mill_again(&store.destinations(), workers, verdicts).await {
            match prepared.clone() {
                None => prepared = Some(store.prepare(&Vec::from_iter(&waiting.notes)).await.err()),
                Some(failure) => {
                    let failure = failure.unwrap_or_else(|| Failure::operator(&waiting.reason));
                    self.hold_back(batch, &failure, |hash| waiting.hashes.contains(&hash), false);
                }
            }
        }
    }

    /// Returns whether the batch passes as it is. If not, the messages that fail have left it.
    pub(super) async fn rehearse(
        &self,
        server: ServerId,
        batch: &mut Batch,
    ) -> Result<bool, Failure> {
        let rehearsal = self.store.rehearsal(server, &batch.table).await?;
        let whole = match rehearsal.run(&batch.blocks().collect::<Vec<_>>()).await {
            Ok(broken) if broken.is_empty() => return Ok(true),
            Ok(mut broken) => broken.swap_remove(0).1,
            Err(failure) if failure.may_be_the_rows() => failure,
            Err(failure) => return Err(failure),
        };
        if self.has_changed(batch).await? {
            return Ok(false);
        }
        batch.record.note_rejection();
        let mut findings =
            Findings { is_self_contained: rehearsal.is_self_contained(), ..Findings::default() };
        // In no fixed order, or the same few messages could make each search despair.
        let mut shares: Vec<_> =
            batch.shares.iter().filter(|share| share.row_count() > 0).collect();
        fastrand::shuffle(&mut shares);
        for share in shares {
            if !self.search(&rehearsal, batch, share, &mut findings).await? {
                self.hold_back(batch, &whole, |_| true, false);
                return Ok(false);
            }
        }
        match findings.failed.is_empty() {
            true => self.shrink(batch, whole, &findings),
            false => self.judge(batch, &findings),
        }
        Ok(false)
    }

    /// An ALTER that comes between the mill and the server can pass for a bad row.
    async fn has_changed(&self, batch: &Batch) -> Result<bool, Failure> {
        self.store.read_tables(Instant::now()).await?;
        Ok(batch.is_outdated(&self.store.destinations()))
    }

    /// Finds those of the share's messages that fail alone. Returns `false` if it despairs.
    async fn search(
        &self,
        rehearsal: &S::Rehearsal,
        batch: &Batch,
        share: &Share,
        findings: &mut Findings,
    ) -> Result<bool, Failure> {
        if rehearsal.run(&Vec::from_iter(share.block())).await.is_ok_and(|broken| broken.is_empty())
        {
            findings.others_pass = true;
            return Ok(true);
        }
        let recipe = batch.recipe(share, &share.recipe.destinations);
        let outputs = self.workers.mill_each(share.chunk.messages.clone(), recipe).await;
        let each = share.hashes.iter().zip(&outputs).filter_map(|(hash, output)| {
            let block = output.blocks.iter().find(|it| it.table == batch.table && it.rows > 0)?;
            Some((*hash, block))
        });
        let (hashes, blocks): (Vec<_>, Vec<&Block>) = each.unzip();
        let mut open = Vec::from_iter((!blocks.is_empty()).then_some(0..blocks.len()));
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < REHEARSALS_AT_ONCE
                && let Some(range) = open.pop()
            {
                running.push(rehearsal.run(&blocks[range.clone()]).map(|result| (range, result)));
            }
            let Some((range, result)) = running.next().await else { return Ok(true) };
            match result {
                Ok(broken) => {
                    let before = findings.failed.len();
                    let broken =
                        broken.into_iter().map(|(at, why)| (hashes[range.start + at], why));
                    findings.failed.extend(broken);
                    findings.others_pass |= findings.failed.len() - before < range.len();
                }
                Err(failure) if !failure.may_be_the_rows() => return Err(failure),
                Err(failure) if range.len() == 1 => {
                    let is_certain = failure.cause == Cause::Rows
                        && (findings.is_self_contained && !failure.in_view
                            || self.others_pass(batch, share));
                    findings.failed.insert(hashes[range.start], failure);
                    if !is_certain
                        && !findings.others_pass
                        && findings.failed.len() >= ENOUGH_TO_DESPAIR
                    {
                        return Ok(false);
                    }
                }
                Err(_) => {
                    let middle = range.start.midpoint(range.end);
                    let mut halves = [range.start..middle, middle..range.end];
                    fastrand::shuffle(&mut halves);
                    open.extend(halves);
                }
            }
        }
    }

    /// After an insert has failed for some of its rows, or for their number.
    pub(super) async fn find_the_rows(
        &self,
        server: ServerId,
        batch: &mut Batch,
        failure: Failure,
    ) -> Result<(), Failure> {
        let mut findings = Findings::default();
        if !failure.is_past_limit() {
            batch.record.note_rejection();
            if self.has_changed(batch).await? || !self.rehearse(server, batch).await? {
                return Ok(());
            }
            findings.is_self_contained =
                self.store.rehearsal(server, &batch.table).await?.is_self_contained();
        }
        self.shrink(batch, failure, &findings);
        Ok(())
    }

    /// For a failure that no rehearsal lays at any message's door: smaller inserts will.
    fn shrink(&self, batch: &mut Batch, failure: Failure, findings: &Findings) {
        if let [hash] = *batch.hashes() {
            batch.record.lift_ceiling();
            let failed = HashMap::from_iter([(hash, failure)]);
            return self.judge(batch, &Findings { failed, others_pass: false, ..*findings });
        }
        batch.record.halve(batch.len(), failure.is_past_limit());
        tracing::info!(
            table = &*batch.table,
            reason = failure.without_values().message,
            "halving a batch"
        );
        let suspicion = self.suspicion(batch);
        batch
            .shares
            .iter_mut()
            .for_each(|share| _ = share.suspicion.get_or_insert(suspicion.clone()));
        batch.put_back();
    }

    /// A message is at fault only if its code is one for data or for size, it fails alone, and
    /// other rows pass. Where nothing but the row can be the cause, that needs no other rows.
    fn judge(&self, batch: &mut Batch, findings: &Findings) {
        let mut at_fault = HashMap::default();
        for share in &batch.shares {
            let others_were_stored = batch.has_stored_others(share);
            let others_pass = findings.others_pass || self.others_pass(batch, share);
            let is_stray = findings.failed.len() < ENOUGH_TO_DESPAIR && share.suspicion.is_none();
            for (hash, failure) in
                share.hashes.iter().filter_map(|it| findings.failed.get_key_value(it))
            {
                let is_at_fault = match failure.cause {
                    // A view that fails on every row is more likely broken than they are.
                    Cause::Rows => {
                        others_pass || findings.is_self_contained && (!failure.in_view || is_stray)
                    }
                    Cause::Argument => others_pass && findings.is_self_contained,
                    _ if !share.is_alone() => false,
                    Cause::TooSlow => others_were_stored,
                    Cause::TooBig => {
                        others_were_stored
                            || batch.holds_up_others(share) && batch.record.may_blame_alone()
                    }
                    _ => false,
                };
                at_fault.extend(is_at_fault.then_some((*hash, failure)));
            }
        }
        if !at_fault.is_empty() && self.is_flood(batch, |hash| at_fault.contains_key(&hash)) {
            at_fault.clear();
        }
        for share in batch.take(|hash| at_fault.contains_key(&hash)) {
            let rejection = |hash| at_fault[hash].rejection();
            self.verdicts.reject(
                share.chunk,
                share.hashes.iter().map(rejection).collect(),
                &share.recipe,
            );
        }
        let unproven = batch.hashes().iter().find_map(|hash| findings.failed.get(hash));
        if let Some(failure) = unproven {
            let is_alone = failure.is_past_limit() || batch.len() == 1;
            self.hold_back(batch, failure, |hash| findings.failed.contains_key(&hash), is_alone);
        }
    }

    /// The operator's release stands for that, as the held messages may leave no room for others.
    fn others_pass(&self, batch: &Batch, share: &Share) -> bool {
        batch.has_stored_others(share) || self.verdicts.flood.is_released()
    }

    /// Whether the messages at fault are held for now. Those of an earlier module go back to their
    /// source, to be milled by the new one.
    fn is_flood(&self, batch: &mut Batch, is_at_fault: impl Fn(u64) -> bool) -> bool {
        let (flood, hashes) = (&self.verdicts.flood, batch.hashes());
        let failed = batch.messages().zip(&*hashes).filter(|(_, hash)| is_at_fault(**hash));
        let failed: Vec<_> = failed.map(|(message, _)| message).collect();
        flood.note_judged(
            &batch.table,
            if batch.is_tallied { 0 } else { hashes.len() - failed.len() },
            failed,
        );
        batch.is_tallied = true;
        if flood.holds() {
            let module = self.recipe().module_hash();
            let earlier = batch.shares.extract_if(.., |share| share.recipe.module_hash() != module);
            earlier.for_each(|share| share.chunk.receipt.hand_back());
        }
        flood.holds()
    }

    /// Sets messages aside that fail, though not by their own fault as far as anyone can tell yet.
    fn hold_back(
        &self,
        batch: &mut Batch,
        failure: &Failure,
        fails: impl Fn(u64) -> bool,
        is_alone: bool,
    ) {
        let suspicion = self.suspicion(batch);
        let mut failure = failure.clone().without_values();
        if self.verdicts.flood.holds() {
            failure.message +=
                ". So many fail that they become dead letters only after `rowmill dlq release`";
        }
        let delay = suspicion.retry.borrow_mut().note(&failure);
        batch.set_aside(Instant::now() + delay, fails, |share| {
            let (flood, messages) = (&self.verdicts.flood, share.len());
            let suspicion = share.suspicion.get_or_insert(suspicion.clone());
            suspicion.flood = flood.holds().then(|| Rc::new(flood.hold_in_lane(messages)));
            // The server may have turned slow for all since the others were stored.
            if failure.cause == Cause::TooSlow && !suspicion.is_alone {
                suspicion.since = Instant::now();
            }
            suspicion.is_alone = is_alone;
        });
    }

    /// For the messages that have none yet. It goes on with the trouble that others have.
    fn suspicion(&self, batch: &Batch) -> Suspicion {
        let earlier =
            batch.shares.iter().find_map(|share| Some(share.suspicion.as_ref()?.retry.clone()));
        let retry =
            earlier.unwrap_or_else(|| Rc::new(RefCell::new(Retry::new(&self.telemetry, ACTION))));
        Suspicion { since: Instant::now(), is_alone: false, flood: None, retry }
    }
}
