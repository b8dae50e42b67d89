//! Made-up events of a web shop, about 480 bytes each as JSON, and a table for them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use apache_avro::Schema;
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use uuid::Uuid;

pub const AVRO_SCHEMA: &str = include_str!("event.avsc");

pub const COLUMNS: &str = "event_id UUID, ts DateTime64(3, 'UTC'), user_id UInt64, \
    session_id String, event LowCardinality(String), url String, referrer Nullable(String), \
    country LowCardinality(String), user_agent String, duration_ms UInt32, price Float64, \
    is_mobile Bool, tags Array(String), props Map(String, String)";

/// The columns, projection and fence that exactly-once delivery needs in a table.
pub const IDENTITY: &str = "_message_id String, _row_index UInt32, \
    _publish_time DateTime64(3, 'UTC'), PROJECTION rowmill_identity \
    (SELECT _publish_time, _message_id, _row_index ORDER BY _publish_time), \
    CONSTRAINT rowmill_fence CHECK NOT startsWith(getSetting('log_comment'), 'rowmill-until:') \
    OR toUnixTimestamp(nowInBlock()) < toUInt64OrZero(substring(getSetting('log_comment'), 15))";

pub fn create_table(name: &str) -> String {
    format!("CREATE TABLE {name} ({COLUMNS}) ENGINE = MergeTree ORDER BY ts")
}

pub fn create_exactly_once_table(name: &str) -> String {
    format!(
        "CREATE TABLE {name} ({COLUMNS}, {IDENTITY}) ENGINE = MergeTree ORDER BY ts \
         SETTINGS non_replicated_deduplication_window = 1000"
    )
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Event {
    pub event_id: Uuid,
    pub ts: Timestamp,
    pub user_id: u64,
    pub session_id: String,
    pub event: String,
    pub url: String,
    pub referrer: Option<String>,
    pub country: String,
    pub user_agent: String,
    pub duration_ms: u32,
    pub price: f64,
    pub is_mobile: bool,
    pub tags: Vec<String>,
    pub props: BTreeMap<String, String>,
}

/// An endless series of events, the same for the same seed.
pub fn generate(seed: u64) -> impl Iterator<Item = Event> {
    const START: Timestamp = Timestamp::constant(1_772_355_600, 0);
    let mut rng = Rng::with_seed(seed);
    (0..).map(move |index| Event::random(&mut rng, START + SignedDuration::from_millis(13 * index)))
}

const KINDS: &[&str] = &["page_view", "search", "add_to_basket", "checkout", "review"];
const AISLES: &[&str] = &["flour", "millstones", "sieves", "baking-tins", "starters", "books"];
const COUNTRIES: &[&str] = &["nl", "de", "us", "br", "jp", "ke", "in", "nz"];
const TAGS: &[&str] = &["organic", "sale", "new", "bulk", "gift", "stone-ground"];
const REFERRERS: &[&str] =
    &["https://search.example/?q=rye+flour", "https://recipes.example/sourdough"];
const USER_AGENTS: &[&str] = &[
    "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Mozilla/5.0 (Android 15; Mobile; rv:140.0) Gecko/140.0 Firefox/140.0",
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 14_5) AppleWebKit/605.1.15 Version/18.0 Safari/605.1.15",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148",
];

impl Event {
    fn random(rng: &mut Rng, ts: Timestamp) -> Self {
        let pick = |rng: &mut Rng, choices: &[&str]| choices[rng.usize(..choices.len())].to_owned();
        let (aisle, item, campaign) = (pick(rng, AISLES), rng.u32(..100_000), rng.u32(..40));
        Self {
            event_id: uuid::Builder::from_random_bytes(rng.u128(..).to_le_bytes()).into_uuid(),
            ts,
            user_id: rng.u64(1..50_000_000),
            session_id: format!("{:016x}", rng.u64(..)),
            event: pick(rng, KINDS),
            url: format!("https://shop.example/{aisle}/{item}?campaign={campaign}"),
            referrer: (rng.u8(..4) > 0).then(|| pick(rng, REFERRERS)),
            country: pick(rng, COUNTRIES),
            user_agent: pick(rng, USER_AGENTS),
            duration_ms: rng.u32(..90_000),
            price: f64::from(rng.u32(..30_000)) / 100.0,
            is_mobile: rng.bool(),
            tags: (0..rng.usize(..4)).map(|_| pick(rng, TAGS)).collect(),
            props: BTreeMap::from([
                ("layout".to_owned(), pick(rng, &["grid", "list"])),
                ("release".to_owned(), format!("4.{}.{}", rng.u8(..20), rng.u8(..10))),
            ]),
        }
    }

    pub fn json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an event is valid JSON")
    }

    /// A bare binary datum of [`AVRO_SCHEMA`], as a topic with the BINARY encoding carries it.
    pub fn avro(&self) -> Vec<u8> {
        static SCHEMA: LazyLock<Schema> =
            LazyLock::new(|| Schema::parse_str(AVRO_SCHEMA).expect("the schema is valid"));
        let event = self.clone();
        let fields = [
            ("event_id", Value::Uuid(event.event_id)),
            ("ts", Value::TimestampMillis(event.ts.as_millisecond())),
            ("user_id", Value::Long(event.user_id as i64)),
            ("session_id", event.session_id.into()),
            ("event", event.event.into()),
            ("url", event.url.into()),
            ("referrer", event.referrer.into()),
            ("country", event.country.into()),
            ("user_agent", event.user_agent.into()),
            ("duration_ms", Value::Int(event.duration_ms as i32)),
            ("price", event.price.into()),
            ("is_mobile", event.is_mobile.into()),
            ("tags", Value::Array(event.tags.into_iter().map(Value::String).collect())),
            ("props", Value::Map(event.props.into_iter().map(|(k, v)| (k, v.into())).collect())),
        ];
        let record = Value::Record(fields.map(|(name, value)| (name.to_owned(), value)).into());
        GenericDatumWriter::builder(&SCHEMA)
            .build()
            .and_then(|writer| writer.write_value_to_vec(record))
            .expect("an event fits its schema")
    }
}
