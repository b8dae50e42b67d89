//! Acks and deadline changes: gathered into full requests, and repeated until each id has a verdict.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashSet;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, join_all};
use rowmill_engine::retry::Retry;
use tonic::Code;
use tonic_types::StatusExt;

use crate::client::Client;

/// A request may be 512 KB, and an ack id up to about 500 bytes.
const IDS_PER_REQUEST: usize = 1000;
/// A batch's chunks all call at once, and on a quiet subscription each has only a few ids.
const GATHERING: Duration = Duration::from_millis(1);
/// Before ids go again that failed in a request in which others did not.
const STRAGGLER_PAUSE: Duration = Duration::from_millis(10);

/// Gives the ids that Pub/Sub refuses for good. It ends early if nobody waits for it any more.
type Call = Shared<BoxFuture<'static, Arc<HashSet<Bytes>>>>;

pub struct Acks {
    client: Client,
    subscription: String,
    /// The calls that still take ids, by the deadline that they set.
    gathering: Mutex<BTreeMap<Option<i32>, Gathering>>,
}

struct Gathering {
    ack_ids: Vec<Arc<Vec<Bytes>>>,
    call: Call,
}

impl Acks {
    pub fn new(client: Client, subscription: String) -> Arc<Self> {
        Arc::new(Self { client, subscription, gathering: Mutex::default() })
    }

    /// Acks, or with `seconds` sets the deadline. Returns how many ids Pub/Sub refuses for good.
    pub async fn settle(
        self: &Arc<Self>,
        ack_ids: &Arc<Vec<Bytes>>,
        seconds: Option<i32>,
    ) -> usize {
        let call = {
            let mut all = self.gathering.lock().unwrap();
            let gathering = all.entry(seconds).or_insert_with(|| Gathering {
                ack_ids: Vec::new(),
                call: self.clone().send_gathered(seconds).boxed().shared(),
            });
            gathering.ack_ids.push(ack_ids.clone());
            gathering.call.clone()
        };
        let refused = call.await;
        ack_ids.iter().filter(|id| refused.contains(*id)).count()
    }

    async fn send_gathered(self: Arc<Self>, seconds: Option<i32>) -> Arc<HashSet<Bytes>> {
        tokio::time::sleep(GATHERING).await;
        let gathered = self.gathering.lock().unwrap().remove(&seconds);
        let lists = gathered.map(|gathered| gathered.ack_ids).unwrap_or_default();
        let ack_ids: Vec<_> = lists.iter().flat_map(|ids| ids.iter().map(|id| &**id)).collect();
        let requests = ack_ids.chunks(IDS_PER_REQUEST).map(|ids| self.send(ids, seconds));
        let refused = join_all(requests).await.into_iter().flatten();
        Arc::new(refused.map(Bytes::copy_from_slice).collect())
    }

    async fn send<'a>(&self, ack_ids: &[&'a [u8]], seconds: Option<i32>) -> Vec<&'a [u8]> {
        let mut retry = Retry::new(
            &self.client.telemetry,
            if seconds.is_some() { "change a lease" } else { "ack" },
        );
        let (mut pending, mut refused) = (std::borrow::Cow::Borrowed(ack_ids), Vec::new());
        // A lease that is renewed is no progress.
        let streak = seconds.is_none().then_some(&self.client.telemetry.health.acks);
        let note = |got_through| match streak {
            Some(streak) if got_through => streak.succeeded(),
            Some(streak) => streak.failed(),
            None => {}
        };
        while !pending.is_empty() {
            let sent = self.client.subscriber.settle(&self.subscription, &pending, seconds).await;
            let Err(failure) = sent else {
                note(true);
                break;
            };
            let verdicts = failure
                .status
                .get_details_error_info()
                .map(|info| info.metadata)
                .unwrap_or_default();
            let verdict = |id: &[u8], kind| {
                str::from_utf8(id)
                    .ok()
                    .and_then(|id| verdicts.get(id))
                    .is_some_and(|verdict| verdict.starts_with(kind))
            };
            // An ack that waits behind a held message of its key is not one that fails.
            if !pending.iter().any(|id| verdict(id, "TRANSIENT_FAILURE_UNORDERED")) {
                note(false);
            }
            let (pending, before) = (pending.to_mut(), refused.len());
            refused.extend(pending.extract_if(.., |id| verdict(id, "PERMANENT")));
            if refused.len() > before {
                // Google's clients disagree on whether the other ids took effect, so they go again.
                continue;
            }
            if pending.iter().any(|id| verdict(id, "TRANSIENT")) {
                if pending.extract_if(.., |id| !verdict(id, "TRANSIENT")).count() > 0 {
                    note(true);
                    // Backing off while ids get through could take longer than their leases.
                    tokio::time::sleep(STRAGGLER_PAUSE).await;
                    continue;
                }
            } else if failure.status.code() == Code::InvalidArgument {
                refused.append(pending);
                break;
            }
            retry.after(&failure.into()).await;
        }
        refused
    }
}
