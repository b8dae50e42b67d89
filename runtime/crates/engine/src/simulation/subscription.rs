//! A model of a subscription that gives any message to any replica at any time, even after its ack.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rowmill_rows::message::Message;

use super::cluster::{Cluster, ROWS_PER_MESSAGE, is_poison};
use crate::chunk::{Receipt, extract};

#[derive(Default)]
pub struct Subscription {
    pub acked: BTreeSet<u32>,
    pub dead_letters: BTreeSet<u32>,
    /// Whether a message was acked before it was stored or a dead letter.
    pub has_lost: bool,
}

pub fn rows_of(message: u32) -> Range<u32> {
    let first = message * ROWS_PER_MESSAGE;
    first..first + 1 + message % 3
}

/// It is published `number` seconds after 1970.
pub fn message(number: u32) -> Message {
    let data: String = rows_of(number).map(|row| format!("{{\"n\":{row}}}\n")).collect();
    let publish_time_nanos = i64::from(number) * 1_000_000_000;
    Message {
        data: data.into(),
        id: number.to_string().into(),
        publish_time_nanos,
        ..Message::default()
    }
}

pub fn number_of(message: &Message) -> u32 {
    (message.publish_time_nanos / 1_000_000_000) as u32
}

pub struct Delivery {
    pub messages: Vec<u32>,
    pub subscription: Arc<Mutex<Subscription>>,
    pub cluster: Cluster,
}

impl Receipt for Delivery {
    fn take(&mut self, positions: &[usize]) -> Box<dyn Receipt> {
        let (subscription, cluster) = (self.subscription.clone(), self.cluster.clone());
        Box::new(Self { messages: extract(&mut self.messages, positions), subscription, cluster })
    }

    fn ack(self: Box<Self>) {
        let (mut subscription, state) = (self.subscription.lock().unwrap(), self.cluster.state());
        for message in self.messages {
            let is_safe = match is_poison(message) {
                true => subscription.dead_letters.contains(&message),
                false => rows_of(message).all(|row| state.all_rows().any(|stored| stored == row)),
            };
            subscription.has_lost |= !is_safe;
            if !state.goes_wrong(10) {
                subscription.acked.insert(message);
            }
        }
    }
}
