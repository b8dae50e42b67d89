//! Leases on pulled messages: extended while a chunk is held, then acked or handed back.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use rowmill_engine::chunk::{Receipt, extract};
use rowmill_engine::telemetry::Metrics;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

use super::acks::Acks;
use crate::client::Client;

/// Half of the shortest deadline that a delivery can come with.
const FIRST_RENEWAL: Duration = Duration::from_secs(5);
/// After this long, an ack is given up and its message left to be delivered again.
const ACK_PATIENCE: Duration = Duration::from_secs(600);

/// Keeps all the leases of one subscription.
pub struct Leases {
    acks: Arc<Acks>,
    metrics: Arc<Metrics>,
    pub length: Duration,
    /// Whether Pub/Sub says which leases are lost. Responses announce it.
    pub exactly_once: AtomicBool,
    terms: Mutex<Vec<Weak<Mutex<Term>>>>,
    /// Acks and hand-backs under way, which shutdown waits for.
    calls: TaskTracker,
}

/// The state of one lease, shared between its owner and its renewals.
struct Term {
    ack_ids: Arc<Vec<Bytes>>,
    /// `None` while a renewal is under way.
    renew_at: Option<Instant>,
    /// Until when Pub/Sub has promised these messages to nobody else.
    confirmed_until: Instant,
}

struct Lease {
    leases: Arc<Leases>,
    term: Arc<Mutex<Term>>,
}

impl Leases {
    pub fn start(
        client: Client,
        subscription: String,
        length: Duration,
        calls: TaskTracker,
    ) -> Arc<Self> {
        let leases = Arc::new(Self {
            metrics: client.telemetry.metrics.clone(),
            acks: Acks::new(client, subscription),
            // Pub/Sub counts in whole seconds.
            length: Duration::from_secs(length.as_secs()),
            exactly_once: false.into(),
            terms: Mutex::default(),
            calls,
        });
        tokio::spawn(Self::keep(Arc::downgrade(&leases)));
        leases
    }

    pub fn hold(self: &Arc<Self>, ack_ids: Vec<Bytes>) -> Box<dyn Receipt> {
        let (now, ack_ids) = (Instant::now(), Arc::new(ack_ids));
        self.register(Term { ack_ids, renew_at: Some(now + FIRST_RENEWAL), confirmed_until: now })
    }

    fn register(self: &Arc<Self>, term: Term) -> Box<dyn Receipt> {
        let term = Arc::new(Mutex::new(term));
        self.terms.lock().unwrap().push(Arc::downgrade(&term));
        Box::new(Lease { leases: self.clone(), term })
    }

    /// Renews leases as they fall due, for as long as any may exist.
    async fn keep(leases: Weak<Self>) {
        while let Some(leases) = leases.upgrade() {
            let now = Instant::now();
            leases.terms.lock().unwrap().retain(|term| {
                let Some(term) = term.upgrade() else { return false };
                if term.lock().unwrap().renew_at.take_if(|at| *at <= now).is_some() {
                    let leases = leases.clone();
                    tokio::spawn(async move {
                        // Given up after a while, in case the messages are no longer held.
                        let renewed = timeout(leases.length / 2, leases.renew(&term)).await;
                        let pause =
                            if renewed.is_ok() { leases.length / 3 } else { Duration::ZERO };
                        term.lock().unwrap().renew_at = Some(Instant::now() + pause);
                    });
                }
                true
            });
            drop(leases);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Returns the ids whose leases are lost.
    async fn renew(&self, term: &Mutex<Term>) -> Vec<Bytes> {
        let (asked, ack_ids) = (Instant::now(), term.lock().unwrap().ack_ids.clone());
        let lost = self.acks.settle(&ack_ids, Some(self.length.as_secs() as i32)).await;
        if lost.is_empty() {
            term.lock().unwrap().confirmed_until = asked + self.length;
        }
        lost
    }
}

/// A copy that does not keep the ids' whole response in memory.
fn detach(ack_ids: &[Bytes]) -> Arc<Vec<Bytes>> {
    let mut joined = Bytes::from(ack_ids.concat());
    Arc::new(ack_ids.iter().map(|id| joined.split_to(id.len())).collect())
}

impl Lease {
    fn end(self, seconds: Option<i32>) {
        let Self { leases, term } = self;
        let ack_ids = detach(&term.lock().unwrap().ack_ids);
        term.lock().unwrap().ack_ids = ack_ids.clone();
        // An ack may have to wait, as behind a dead letter of its ordering key. Its lease goes on.
        let renewed = seconds.is_none().then_some(term);
        leases.calls.clone().spawn(async move {
            let refused = timeout(ACK_PATIENCE, leases.acks.settle(&ack_ids, seconds)).await;
            drop(renewed);
            let failed = refused.map_or(ack_ids.len(), |refused| refused.len());
            if failed > 0 && seconds.is_none() {
                leases.metrics.failed_acks.add(failed as u64, &[]);
                tracing::warn!(
                    messages = failed,
                    "acks came too late; Pub/Sub will deliver these messages again"
                );
            }
        });
    }
}

impl Receipt for Lease {
    fn take(&mut self, positions: &[usize]) -> Box<dyn Receipt> {
        let mut term = self.term.lock().unwrap();
        let taken = extract(Arc::make_mut(&mut term.ack_ids), positions);
        let ack_ids = detach(&taken);
        let renew_at = term.renew_at.or_else(|| Some(Instant::now()));
        let taken = Term { ack_ids, renew_at, confirmed_until: term.confirmed_until };
        drop(term);
        self.leases.register(taken)
    }

    fn ack(self: Box<Self>) {
        self.end(None);
    }

    fn hand_back(self: Box<Self>) {
        self.end(Some(0));
    }

    fn confirm(&self, at_least: Duration) -> BoxFuture<'_, Vec<usize>> {
        Box::pin(async move {
            let is_short = || self.term.lock().unwrap().confirmed_until < Instant::now() + at_least;
            while self.leases.exactly_once.load(Ordering::Relaxed) && is_short() {
                let lost: foldhash::HashSet<_> =
                    self.leases.renew(&self.term).await.into_iter().collect();
                if !lost.is_empty() {
                    let ack_ids = &self.term.lock().unwrap().ack_ids;
                    return (0..ack_ids.len())
                        .filter(|position| lost.contains(&ack_ids[*position]))
                        .collect();
                }
                if is_short() {
                    tracing::warn!(
                        "Pub/Sub renews leases too slowly for them to outlast an insert; if this goes on, raise clickhouse.insert_timeout"
                    );
                }
            }
            Vec::new()
        })
    }
}
