//! One seed's run: replicas that are killed, frozen and stopped, and then the verdict.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::pin::pin;
use std::rc::Rc;
use std::sync::{Arc, LazyLock, Mutex};
use std::task::Poll;
use std::time::Duration;

use jiff::Timestamp;
use rowmill_rows::columns::{Calendar, Plan};
use rowmill_rows::create_table;
use rowmill_sandbox::CurrentModule;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::cluster::{Cluster, Kind, ROWS_PER_MESSAGE, is_poison, up_to};
use super::connection::{Bug, Connection};
use super::subscription::{Delivery, Subscription, message, number_of, rows_of};
use crate::budget::Budget;
use crate::chunk::Chunk;
use crate::flush::FlushConfig;
use crate::mill::{Behaviour, Destination, Destinations};
use crate::pipeline::Pipeline;
use crate::telemetry::Telemetry;

/// All must be acked this long after the last fault.
const PATIENCE: Duration = Duration::from_secs(900);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    Lost,
    Doubled,
    WronglyBlamed,
    /// The view differs from the table for a message that no warning covers.
    SilentlyWrongView,
    Stalled,
}

struct World {
    cluster: Cluster,
    subscription: Arc<Mutex<Subscription>>,
    destinations: Arc<Destinations>,
    messages: u32,
    bug: Option<Bug>,
    /// Of every process so far.
    telemetry: RefCell<Vec<Telemetry>>,
}

struct Replica {
    input: mpsc::Sender<Chunk>,
    budget: Budget,
    give_up: CancellationToken,
    frozen_until: Rc<Cell<Instant>>,
    task: JoinHandle<()>,
}

pub fn run(seed: u64, bug: Option<Bug>) -> Result<(), Violation> {
    fastrand::seed(seed);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let (tasks, world) = (LocalSet::new(), World::new(bug));
        let has_ended = tasks.run_until(world.disturb()).await;
        // Requests may still be on their way.
        tasks.await;
        world.verdict().and(has_ended)
    })
}

impl World {
    fn new(bug: Option<Bug>) -> Self {
        static PLAN: LazyLock<Arc<Plan>> = LazyLock::new(|| {
            let columns =
                create_table::parse("CREATE TABLE t (n UInt8)").unwrap().remove(0).columns;
            Arc::new(Plan::new(&columns, &Calendar::narrow_utc(), &Default::default()).unwrap())
        });
        let cluster = Cluster::random(Instant::now() + Duration::from_secs(fastrand::u64(2..30)));
        let behaviour = Behaviour {
            has_identity: true,
            needs_claims: true,
            deduplicates: cluster.deduplicates,
            feeds_views: cluster.has_view,
            needs_confirmation: cluster.kind != Kind::Single,
            ..Behaviour::default()
        };
        let table = Destination { name: "t".into(), plan: PLAN.clone(), behaviour };
        let destinations = Arc::new(Destinations::undeclared(vec![table], Some("t")));
        let (subscription, telemetry) = Default::default();
        Self { cluster, subscription, destinations, messages: fastrand::u32(2..16), bug, telemetry }
    }

    /// Delivers messages and causes faults, until all is calm and acked.
    async fn disturb(&self) -> Result<(), Violation> {
        let mut replicas: Vec<_> = (0..fastrand::u8(2..4)).map(|_| self.start_replica()).collect();
        let calm_from = self.cluster.state().calm_from;
        while Instant::now() < calm_from {
            let at = fastrand::usize(..replicas.len());
            let server = fastrand::usize(..self.cluster.state().servers.len());
            match fastrand::u8(..24) {
                0 | 1 => std::mem::replace(&mut replicas[at], self.start_replica()).task.abort(),
                2 => std::mem::replace(&mut replicas[at], self.start_replica()).give_up.cancel(),
                3 | 4 => {
                    replicas[at].frozen_until.set(Instant::now() + up_to(Duration::from_secs(90)))
                }
                5 => self.cluster.state().kill(server),
                6 | 7 => self.cluster.state().step_clock(server),
                8 if fastrand::u8(..4) == 0 => self.cluster.state().jump_clocks_ahead(),
                _ => {
                    let is_sent = |number: &u32| {
                        fastrand::u8(..if self.is_acked(*number) { 12 } else { 3 }) == 0
                    };
                    let numbers: Vec<_> = (0..self.messages).filter(is_sent).collect();
                    let copies = if fastrand::u8(..4) == 0 { 2 } else { 1 };
                    (at..at + copies).for_each(|at| {
                        self.deliver(&replicas[at % replicas.len()], numbers.clone())
                    });
                }
            }
            sleep(up_to(Duration::from_millis(1500))).await;
        }
        let mut result = Ok(());
        loop {
            let unacked: Vec<_> =
                (0..self.messages).filter(|number| !self.is_acked(*number)).collect();
            if unacked.is_empty() && replicas.iter().all(|replica| replica.budget.used() == 0) {
                break;
            } else if calm_from.elapsed() > PATIENCE {
                result = Err(Violation::Stalled);
                break;
            }
            // A replica renews the leases of what it holds.
            if let Some(idle) = replicas.iter().find(|replica| replica.budget.used() == 0) {
                self.deliver(idle, unacked);
            }
            sleep(Duration::from_secs(10)).await;
        }
        replicas.iter().for_each(|replica| replica.task.abort());
        result
    }

    fn is_acked(&self, number: u32) -> bool {
        self.subscription.lock().unwrap().acked.contains(&number)
    }

    fn deliver(&self, replica: &Replica, numbers: Vec<u32>) {
        if !numbers.is_empty() {
            let messages = numbers.iter().copied().map(message).collect();
            let (subscription, cluster) = (self.subscription.clone(), self.cluster.clone());
            let receipt = Box::new(Delivery { messages: numbers, subscription, cluster });
            _ = replica.input.try_send(Chunk::new(
                messages,
                receipt,
                Arc::default(),
                &replica.budget,
            ));
        }
    }

    fn start_replica(&self) -> Replica {
        let (telemetry, budget) = (Telemetry::unexported(), Budget::new(1 << 20));
        self.telemetry.borrow_mut().push(telemetry.clone());
        let store = Connection {
            cluster: self.cluster.clone(),
            destinations: self.destinations.clone(),
            process: self.telemetry.borrow().len() as u32,
            server: Cell::new(fastrand::usize(..self.cluster.state().servers.len())),
            bug: self.bug,
        };
        let max_delay = up_to(Duration::from_secs(1));
        let flush =
            FlushConfig { max_rows: fastrand::usize(3..40), max_delay, ..FlushConfig::default() };
        let (pipeline, mut rejected) =
            Pipeline::new(store, CurrentModule::new(None), flush, budget.clone(), telemetry)
                .unwrap();
        let subscription = self.subscription.clone();
        let dead_letters = async move {
            while let Some(rejected) = rejected.recv().await {
                subscription
                    .lock()
                    .unwrap()
                    .dead_letters
                    .extend(rejected.chunk.messages.iter().map(number_of));
                rejected.chunk.receipt.ack();
            }
        };
        let ((input, chunks), give_up) = (mpsc::channel(64), CancellationToken::new());
        let process =
            futures_util::future::join(pipeline.run(chunks, give_up.clone()), dead_letters);
        let frozen_until = Rc::new(Cell::new(Instant::now()));
        let task = spawn_local(unless_frozen(process, frozen_until.clone()));
        Replica { input, budget, give_up, frozen_until, task }
    }

    fn verdict(&self) -> Result<(), Violation> {
        let (state, subscription) = (self.cluster.state(), self.subscription.lock().unwrap());
        let distinct: BTreeSet<_> = state.all_rows().collect();
        let is_once_in_view = |row| state.view.iter().filter(|fed| **fed == row).count() == 1;
        let stored =
            || subscription.acked.iter().filter(|it| !is_poison(**it)).flat_map(|it| rows_of(*it));
        if subscription.has_lost {
            Err(Violation::Lost)
        } else if distinct.len() < state.all_rows().count() {
            Err(Violation::Doubled)
        } else if !subscription.dead_letters.iter().all(|message| is_poison(*message)) {
            Err(Violation::WronglyBlamed)
        } else if self.cluster.has_view
            && !stored()
                .all(|row| is_once_in_view(row) || self.is_warned_of(row / ROWS_PER_MESSAGE))
        {
            Err(Violation::SilentlyWrongView)
        } else {
            Ok(())
        }
    }

    fn is_warned_of(&self, message: u32) -> bool {
        let telemetry = self.telemetry.borrow();
        telemetry.iter().flat_map(|it| it.health.warnings()).any(|warning| {
            let times: Vec<Timestamp> =
                warning.split(' ').filter_map(|word| word.parse().ok()).collect();
            (times[0].as_second()..=times[1].as_second()).contains(&message.into())
        })
    }
}

/// A frozen process does nothing, while its timers run out and its requests go on.
async fn unless_frozen(process: impl Future, frozen_until: Rc<Cell<Instant>>) {
    let (mut process, mut thaw) = (pin!(process), pin!(sleep_until(Instant::now())));
    let poll = std::future::poll_fn(|context| {
        if Instant::now() < frozen_until.get() {
            thaw.as_mut().reset(frozen_until.get());
            _ = thaw.as_mut().poll(context);
            return Poll::Pending;
        }
        process.as_mut().poll(context).map(drop)
    });
    poll.await;
}
