//! The original of a dead letter on a topic.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rowmill_rows::message::{Attributes, Message};

use super::encode::{ATTRIBUTES_PART, PACKED, PART, RENAMED, is_ours};

/// What one message holds of a dead letter that needed several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fragment {
    Data { number: usize, of: usize },
    Attributes,
}

/// Where the letter came in fragments, the message's data is that fragment's.
pub fn restore(letter: &Message) -> (Message, Option<Fragment>) {
    let text = |key| letter.attributes.get(key).and_then(|value| str::from_utf8(value).ok());
    let published = text("rowmill_publish_time").and_then(|time| time.parse::<Timestamp>().ok());
    let (Some(id), Some(published)) = (text("rowmill_message_id"), published) else {
        return (letter.clone(), None);
    };

    let mut attributes = Vec::new();
    let mut packed = BTreeMap::new();
    for (key, value) in letter.attributes.iter() {
        if let Some(original) = key.strip_prefix(RENAMED.as_bytes()) {
            attributes.push((original, value));
        } else if key.starts_with(PACKED.as_bytes()) {
            packed.insert(key, value);
        } else if !is_ours(key) {
            attributes.push((key, value));
        }
    }
    let unpacked = unpack(&packed.into_values().collect::<Vec<_>>().concat());
    let fragment = text(PART).and_then(|fragment| match fragment.split_once('/') {
        Some((number, of)) => {
            Some(Fragment::Data { number: number.parse().ok()?, of: of.parse().ok()? })
        }
        None => (fragment == ATTRIBUTES_PART).then_some(Fragment::Attributes),
    });
    let original = Message {
        data: letter.data.clone(),
        attributes: attributes.into_iter().chain(unpacked.iter()).collect(),
        id: id.to_owned().into(),
        publish_time_nanos: published.as_nanosecond() as i64,
        ordering_key: text("rowmill_ordering_key").unwrap_or_default().to_owned().into(),
        ..Message::default()
    };
    (original, fragment)
}

impl Fragment {
    /// The whole original, if every fragment is there.
    pub fn join(fragments: &[(Self, Message)]) -> Option<Message> {
        let find = |wanted| {
            fragments.iter().find(|(fragment, _)| *fragment == wanted).map(|(_, message)| message)
        };
        let of = fragments.iter().find_map(|(fragment, _)| {
            if let Self::Data { of, .. } = fragment { Some(*of) } else { None }
        })?;
        let data = (1..=of).map(|number| Some(&*find(Self::Data { number, of })?.data));
        let (data, last) =
            (data.collect::<Option<Vec<_>>>()?.concat().into(), find(Self::Attributes)?);
        Some(Message { data, attributes: unpack(&last.data), ..last.clone() })
    }
}

fn unpack(json: &[u8]) -> Attributes {
    let map: BTreeMap<String, String> = serde_json::from_slice(json).unwrap_or_default();
    map.into_iter().collect()
}
