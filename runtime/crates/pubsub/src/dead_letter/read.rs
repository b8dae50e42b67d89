//! A subscription to the dead-letter topic. Letters are held while they are read, so that each
//! comes once, and are then handed back.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use rowmill_engine::chunk::{Receipt, extract};
use rowmill_engine::dead_letter::{DeadLetter, LetterKey, letter_key};
use rowmill_engine::failure::Failure;
use rowmill_rows::message::Message;
use tokio_util::task::TaskTracker;

use super::restore::{Fragment, restore};
use crate::client::Client;
use crate::pull::Leases;

/// Pub/Sub never says that a subscription is empty, so it counts as that after some idle pulls.
const PULL_PATIENCE: Duration = Duration::from_secs(3);
const IDLE_PULLS: usize = 3;

pub struct SubscriptionLetters {
    client: Client,
    name: String,
    leases: Arc<Leases>,
    calls: TaskTracker,
    /// Each page's receipt, with the key of each message in it.
    pages: Vec<(Vec<LetterKey>, Box<dyn Receipt>)>,
    /// Letters that came in several messages, until all are here.
    incomplete: HashMap<LetterKey, Vec<(Fragment, Message)>>,
    seen: HashSet<LetterKey>,
    started: Timestamp,
}

impl SubscriptionLetters {
    pub fn new(client: Client, name: String) -> Self {
        let calls = TaskTracker::new();
        let leases = Leases::start(client.clone(), name.clone(), calls.clone());
        let (pages, incomplete, seen) = Default::default();
        Self { client, name, leases, calls, pages, incomplete, seen, started: Timestamp::now() }
    }

    pub async fn next_page(&mut self) -> Result<Option<Vec<DeadLetter>>> {
        let mut idle = 0;
        while idle < IDLE_PULLS {
            let pulled =
                tokio::time::timeout(PULL_PATIENCE, self.client.subscriber.pull(&self.name)).await;
            let deliveries = pulled.unwrap_or(Ok(Default::default())).map_err(Failure::from)?;
            let (mut keys, mut letters, mut has_old) = (Vec::new(), Vec::new(), false);
            let ack_ids = deliveries.ack_ids.iter().map(|id| Bytes::copy_from_slice(id));
            let receipt = self.leases.hold(&deliveries.messages, ack_ids.collect(), Arc::default());
            for carrier in deliveries.messages {
                let (letter, fragment) = read(carrier);
                keys.push(letter_key(&letter.message, &letter.subscription));
                if letter.failed_at <= self.started {
                    has_old = true;
                    letters.extend(self.complete(letter, fragment));
                }
            }
            self.pages.push((keys, receipt));
            if has_old {
                return Ok(Some(letters));
            }
            idle += 1;
        }
        Ok(None)
    }

    /// The whole letter, the first time that all of it is here.
    fn complete(
        &mut self,
        mut letter: DeadLetter,
        fragment: Option<Fragment>,
    ) -> Option<DeadLetter> {
        let key = letter_key(&letter.message, &letter.subscription);
        if let Some(fragment) = fragment {
            let fragments = self.incomplete.entry(key.clone()).or_default();
            fragments.push((fragment, letter.message));
            letter.message = Fragment::join(fragments)?;
            self.incomplete.remove(&key);
        }
        self.seen.insert(key).then_some(letter)
    }

    pub fn ack(&mut self, keys: &[LetterKey]) {
        let keys: HashSet<_> = keys.iter().collect();
        for (page, receipt) in &mut self.pages {
            let positions: Vec<_> =
                (0..page.len()).filter(|at| keys.contains(&page[*at])).collect();
            if !positions.is_empty() {
                extract(page, &positions);
                receipt.take(&positions).ack();
            }
        }
        self.pages.retain(|(keys, _)| !keys.is_empty());
    }

    pub async fn hand_back(self) {
        self.pages.into_iter().for_each(|(_, receipt)| receipt.hand_back());
        self.calls.close();
        self.calls.wait().await;
    }
}

/// A message that something else put on the topic stands for itself.
fn read(carrier: Message) -> (DeadLetter, Option<Fragment>) {
    let text =
        |key| String::from_utf8_lossy(carrier.attributes.get(key).unwrap_or_default()).into_owned();
    let (message, fragment) = restore(&carrier);
    let letter = DeadLetter {
        message,
        subscription: text("rowmill_subscription"),
        stage: text("rowmill_stage"),
        column: text("rowmill_column"),
        error: text("errorMessage"),
        failed_at: text("failedAt")
            .parse()
            .or(Timestamp::from_nanosecond(carrier.publish_time_nanos.into()))
            .unwrap_or_default(),
        ..DeadLetter::default()
    };
    (letter, fragment)
}
