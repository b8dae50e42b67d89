//! Three replicas, a fan-out transform and a materialized view, under seeded faults that overlap.
//! The subscription is a plain one, and the server is killed too.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::{try_join, try_join_all};
use rowmill_devstack::clickhouse::{Exception, Faults, Proxy, Version};
use rowmill_devstack::pubsub;
use tokio::time::sleep;

use super::{PAST_THE_LEASE, exactly_once, fan_out, stack_with_view, start};
use crate::support::{Result, Rowmill, Stack};

const REPLICAS: usize = 3;
/// One message in so many is rejected by the transform.
const BAD_EVERY: u64 = 200;
/// A message gives from one to so many rows.
const MOST_ROWS: u64 = 4;

#[derive(Clone, Copy, Debug)]
enum ReplicaFault {
    KillWithInsertRunning,
    Kill,
    Terminate,
    FreezePastTheLease,
    LostReply,
    ClickHouseDown,
    TooManyParts,
}

#[derive(Clone, Copy, Debug)]
enum SharedFault {
    ServerKill,
    EarlyRedelivery,
    LostAcks,
    FailingAcks,
    StreamReset,
    DeadLetterTopicDown,
    NoRenewalsPastTheLease,
}

/// Each fault with its weight. The slow ones are rare.
const REPLICA_FAULTS: [(ReplicaFault, usize); 7] = [
    (ReplicaFault::KillWithInsertRunning, 4),
    (ReplicaFault::Kill, 1),
    (ReplicaFault::Terminate, 1),
    (ReplicaFault::FreezePastTheLease, 1),
    (ReplicaFault::LostReply, 9),
    (ReplicaFault::ClickHouseDown, 8),
    (ReplicaFault::TooManyParts, 6),
];
const SHARED_FAULTS: [(SharedFault, usize); 7] = [
    (SharedFault::ServerKill, 3),
    (SharedFault::EarlyRedelivery, 25),
    (SharedFault::LostAcks, 25),
    (SharedFault::FailingAcks, 25),
    (SharedFault::StreamReset, 20),
    (SharedFault::DeadLetterTopicDown, 15),
    (SharedFault::NoRenewalsPastTheLease, 1),
];

#[tokio::test]
async fn each_row_is_stored_once_through_every_kind_of_fault() -> Result<()> {
    run(1, 24).await
}

#[tokio::test]
#[ignore = "takes about ten minutes: cargo xtask faults"]
async fn each_row_is_stored_once_through_a_thousand_faults() -> Result<()> {
    run(std::env::var("FAULT_SEED").map_or(Ok(1), |seed| seed.parse())?, 1000).await
}

async fn run(seed: u64, faults: usize) -> Result<()> {
    let (stack, mut rng, started) =
        (stack_with_view(Version::Local).await?, Rng::with_seed(seed), Instant::now());
    let of_replicas = plan(&REPLICA_FAULTS, faults / 2, &mut rng);
    let of_services = plan(&SHARED_FAULTS, faults - of_replicas.len(), &mut rng);
    let mut replicas = try_join_all((0..REPLICAS).map(|_| Replica::start(&stack))).await?;

    let lanes = replicas.iter_mut().zip(of_replicas.chunks(of_replicas.len().div_ceil(REPLICAS)));
    let lanes = try_join_all(lanes.map(|(replica, faults)| replica.suffer(faults, rng.fork())));
    let published = Cell::new(0);
    tokio::select! {
        result = try_join(lanes, disturb_services(&stack, &of_services, rng)) => drop(result?),
        result = publish(&stack, &published) => result?,
    }
    stack.settle(&mut replicas[0].process).await?;
    for Replica { process, proxy, .. } in &mut replicas {
        process.until("no insert runs", async || proxy.traffic().inserts_running == 0).await?;
    }

    let mut tally = BTreeMap::<_, usize>::new();
    let names = of_replicas.iter().map(|fault| format!("{fault:?}"));
    for name in names.chain(of_services.iter().map(|fault| format!("{fault:?}"))) {
        *tally.entry(name).or_default() += 1;
    }
    println!("seed {seed}, {:.0?}: {tally:#?}\n{:#?}", started.elapsed(), stack.counters());
    assert!(stack.counters().redeliveries > 0);
    let logs: String =
        replicas.iter().map(|it| it.earlier_logs.clone() + &it.process.log()).collect();
    verify(&stack, published.get(), &logs).await
}

/// Every kind once and the rest by weight, in a random order.
fn plan<T: Copy>(kinds: &[(T, usize)], count: usize, rng: &mut Rng) -> Vec<T> {
    let deck: Vec<_> = kinds.iter().flat_map(|(kind, weight)| vec![*kind; *weight]).collect();
    let drawn = std::iter::repeat_with(|| deck[rng.usize(..deck.len())]);
    let mut faults: Vec<_> = kinds.iter().map(|(kind, _)| *kind).chain(drawn).take(count).collect();
    rng.shuffle(&mut faults);
    faults
}

fn message(id: u64) -> String {
    let rows = if id.is_multiple_of(BAD_EVERY) { 0 } else { 1 + id % MOST_ROWS };
    format!(r#"{{"n":0,"rows":{rows},"id":{id}}}"#)
}

/// Goes on until it is dropped.
async fn publish(stack: &Stack, count: &Cell<u64>) -> Result<()> {
    loop {
        // Less while the replicas are behind, so that a slow machine is not swamped.
        let first =
            count.replace(count.get() + if stack.counters().backlog < 1000 { 10 } else { 1 });
        stack.publish((first..count.get()).map(message))?;
        sleep(Duration::from_millis(50)).await;
    }
}

/// SQL for whether a warning about the view covers a row of `events`.
fn is_warned_of(logs: &str) -> String {
    let ranges = logs.split("published from ").skip(1).filter_map(|rest| {
        let (first, rest) = rest.split_once(" to ")?;
        let last = &rest[..=rest.find('Z')?];
        let [first, last] =
            [first, last].map(|time| format!("parseDateTime64BestEffort('{time}', 3)"));
        Some(format!(" OR _publish_time BETWEEN {first} AND {last}"))
    });
    format!("0{}", BTreeSet::from_iter(ranges).into_iter().collect::<String>())
}

async fn verify(stack: &Stack, messages: u64, logs: &str) -> Result<()> {
    let expected = format!(
        "SELECT number AS id, toUInt32(arrayJoin(range(1 + id % {MOST_ROWS}))) AS n
        FROM numbers({messages}) WHERE id % {BAD_EVERY} != 0"
    );
    let warned_of = format!("SELECT id FROM events WHERE {}", is_warned_of(logs));
    for (table, excused) in [("events", "0".into()), ("copies", format!("id IN ({warned_of})"))] {
        let query = format!(
            "SELECT countIf(surplus < 0), countIf(surplus > 0), countIf(surplus != 0 AND NOT ({excused})) FROM (
                SELECT id, sum(sign) AS surplus
                FROM (SELECT id, n, 1 AS sign FROM {table} UNION ALL SELECT id, n, -1 FROM ({expected}))
                GROUP BY id, n)"
        );
        let rows = stack.sql(&format!("SELECT count() FROM {table}")).await?;
        let wrong = stack.sql(&query).await?;
        println!(
            "{table}: {rows} rows of {messages} messages; missing, doubled, and unwarned: {wrong}"
        );
        assert!(wrong.ends_with("\t0"));
    }
    let letters = stack.dead_letters().await?;
    let dead: BTreeSet<_> = letters.iter().map(|letter| letter.data.to_vec()).collect();
    println!("{} dead letters for {} messages", letters.len(), dead.len());
    let bad = (0..messages).step_by(BAD_EVERY as usize).map(|id| message(id).into_bytes());
    assert_eq!(dead, bad.collect());
    Ok(())
}

async fn disturb_services(stack: &Stack, faults: &[SharedFault], mut rng: Rng) -> Result<()> {
    for fault in faults {
        let mut length = Duration::from_millis(rng.u64(200..1200));
        let mut switches = pubsub::Faults::default();
        match fault {
            SharedFault::ServerKill => {
                let server = stack.database.server()?;
                server.kill().await?;
                server.start().await?;
            }
            SharedFault::EarlyRedelivery => stack.pubsub.expire_leases(),
            SharedFault::LostAcks => switches.forget_acks = 0.3,
            SharedFault::FailingAcks => switches.fail_acks = 0.3,
            SharedFault::StreamReset => stack.pubsub.reset_streams(),
            SharedFault::DeadLetterTopicDown => switches.refuse_publish = true,
            SharedFault::NoRenewalsPastTheLease => {
                switches.deny_deadline_changes = true;
                length = PAST_THE_LEASE;
            }
        }
        stack.pubsub.set_faults(|faults| *faults = switches);
        sleep(length).await;
    }
    stack.pubsub.set_faults(|faults| *faults = Default::default());
    Ok(())
}

/// With a proxy of its own, so that a fault can wait for this replica's insert.
struct Replica<'a> {
    stack: &'a Stack,
    proxy: Proxy,
    process: Rowmill,
    earlier_logs: String,
}

impl<'a> Replica<'a> {
    async fn start(stack: &'a Stack) -> Result<Self> {
        let proxy = Proxy::start(stack.database.url()).await?;
        Ok(Self {
            process: Self::spawn(stack, &proxy).await?,
            stack,
            proxy,
            earlier_logs: String::new(),
        })
    }

    async fn spawn(stack: &Stack, proxy: &Proxy) -> Result<Rowmill> {
        let config = format!(
            "clickhouse.url = '{}'\nsource.streams = 2\nflush.max_delay = '500ms'\n{}",
            proxy.url(),
            fan_out(stack)?
        );
        start(stack, &exactly_once(&config)).await
    }

    async fn suffer(&mut self, faults: &[ReplicaFault], mut rng: Rng) -> Result<()> {
        for fault in faults {
            let moment = Duration::from_millis(rng.u64(100..1000));
            match fault {
                ReplicaFault::KillWithInsertRunning => {
                    self.at_next_insert(|faults| faults.hold_next_insert = Some(2 * moment))
                        .await?;
                    self.restart("KILL").await?;
                }
                ReplicaFault::Kill => {
                    sleep(moment).await;
                    self.restart("KILL").await?;
                }
                ReplicaFault::Terminate => {
                    sleep(moment).await;
                    self.restart("TERM").await?;
                }
                ReplicaFault::FreezePastTheLease => {
                    sleep(moment).await;
                    self.process.signal("STOP").await?;
                    sleep(PAST_THE_LEASE).await;
                    self.process.signal("CONT").await?;
                }
                ReplicaFault::LostReply => {
                    self.at_next_insert(|faults| faults.lose_insert_replies = 1).await?;
                }
                ReplicaFault::ClickHouseDown => {
                    self.proxy.set_faults(|faults| faults.down = true);
                    sleep(moment).await;
                }
                ReplicaFault::TooManyParts => {
                    let error = Some(Exception::too_many_parts());
                    self.proxy.set_faults(|faults| faults.fail_inserts = error);
                    sleep(moment).await;
                }
            }
            self.proxy.set_faults(|faults| *faults = Faults::default());
        }
        Ok(())
    }

    /// Returns once an insert has met the fault.
    async fn at_next_insert(&mut self, fault: impl FnOnce(&mut Faults)) -> Result<()> {
        self.proxy.set_faults(fault);
        let before = self.proxy.traffic().inserts;
        self.process.until("an insert begins", async || self.proxy.traffic().inserts > before).await
    }

    async fn restart(&mut self, signal: &str) -> Result<()> {
        self.process.signal(signal).await?;
        self.process.exit().await?;
        self.earlier_logs += &self.process.log();
        self.process = Self::spawn(self.stack, &self.proxy).await?;
        Ok(())
    }
}
