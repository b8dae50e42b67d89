//! Runs the mill on threads of its own, so that I/O never waits for it.

use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::time::Instant;

use opentelemetry::KeyValue;
use rowmill_rows::message::Message;
use tokio::sync::oneshot;

use super::milled::MilledChunk;
use super::output::Output;
use super::recipe::{Limits, RUN_BYTES, Recipe};
use super::run::Mill;
use crate::budget::Budget;
use crate::chunk::Chunk;
use crate::telemetry::Telemetry;

/// Room for the deepest message in an unoptimised build, and for a guest's stack.
const STACK_BYTES: usize = 16 << 20;

type Job = Box<dyn FnOnce(&mut Mill) + Send>;

/// A queue of jobs, and the threads that take from it.
struct Pool(Box<dyn Fn(Job)>);

pub struct Workers {
    pool: Pool,
    /// For the messages that take the transform long, so that they hold up no others.
    slow: Pool,
    budget: Budget,
    telemetry: Telemetry,
    pub count: usize,
}

impl Pool {
    fn start(threads: usize, new_mill: impl Fn() -> Mill) -> std::io::Result<Self> {
        // A simulation's schedule must not depend on threads.
        if cfg!(test) {
            let mill = Mutex::new(new_mill());
            return Ok(Self(Box::new(move |job| job(&mut mill.lock().unwrap()))));
        }
        let (jobs, queue) = mpsc::channel::<Job>();
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..threads {
            let (queue, mut mill) = (queue.clone(), new_mill());
            let next = move || queue.lock().unwrap().recv().ok();
            let work = move || std::iter::from_fn(next).for_each(|job| job(&mut mill));
            std::thread::Builder::new().name("mill".into()).stack_size(STACK_BYTES).spawn(work)?;
        }
        Ok(Self(Box::new(move |job| _ = jobs.send(job))))
    }

    /// Starts at once.
    fn run<T: Send + 'static, F: FnOnce(&mut Mill) -> T + Send + 'static>(
        &self,
        job: F,
    ) -> impl Future<Output = T> + use<T, F> {
        let (reply, answer) = oneshot::channel();
        self.0(Box::new(move |mill| _ = reply.send(job(mill))));
        async { answer.await.expect("a worker never ends before the pipeline") }
    }
}

impl Workers {
    pub fn start(limits: Limits, budget: Budget, telemetry: &Telemetry) -> std::io::Result<Self> {
        static CORES: LazyLock<usize> =
            LazyLock::new(|| std::thread::available_parallelism().map_or(1, Into::into));
        // Each may hold a few runs' rows, which the budget must have room for.
        let count = CORES.min(1 + budget.share() / RUN_BYTES / 2);
        let new_mill = || Mill::new(limits, telemetry.clone());
        let (pool, slow) = (Pool::start(count, new_mill)?, Pool::start(1, new_mill)?);
        Ok(Self { pool, slow, budget, telemetry: telemetry.clone(), count })
    }

    /// Starts at once. Gives the chunks made from the chunk's front, and the rest if that was not all.
    pub fn mill(
        &self,
        recipe: Recipe,
        chunk: Chunk,
    ) -> impl Future<Output = (Vec<MilledChunk>, Option<Chunk>)> + use<> {
        self.mill_in(&self.pool, recipe, chunk)
    }

    pub async fn mill_all(&self, chunk: Chunk, recipe: &Recipe) -> Vec<MilledChunk> {
        self.mill_all_in(&self.pool, chunk, recipe).await
    }

    pub async fn mill_slowly(&self, chunk: Chunk, recipe: &Recipe) -> Vec<MilledChunk> {
        self.mill_all_in(&self.slow, chunk, recipe).await
    }

    /// An output for each message.
    pub async fn mill_each(&self, messages: Vec<Message>, recipe: Recipe) -> Vec<Output> {
        let each =
            move |mill: &mut Mill| messages.iter().map(|it| mill.run_one(it, &recipe)).collect();
        self.pool.run(each).await
    }

    async fn mill_all_in(&self, pool: &Pool, chunk: Chunk, recipe: &Recipe) -> Vec<MilledChunk> {
        let (mut all, mut rest) = (Vec::new(), Some(chunk));
        while let Some(chunk) = rest {
            let chunks;
            (chunks, rest) = self.mill_in(pool, recipe.clone(), chunk).await;
            all.extend(chunks);
        }
        all
    }

    fn mill_in(
        &self,
        pool: &Pool,
        recipe: Recipe,
        chunk: Chunk,
    ) -> impl Future<Output = (Vec<MilledChunk>, Option<Chunk>)> + use<> {
        let (metrics, budget) = (self.telemetry.metrics.clone(), self.budget.clone());
        let milling = pool.run(move |mill| {
            let started = Instant::now();
            let outputs = mill.run(&chunk.messages, &recipe);
            let labels = [
                KeyValue::new("messaging.system", "gcp_pubsub"),
                KeyValue::new("messaging.operation.name", "process"),
            ];
            metrics.process_time.record(started.elapsed().as_secs_f64(), &labels);
            (chunk, recipe, outputs)
        });
        async move {
            let (chunk, recipe, outputs) = milling.await;
            let (mut chunks, mut rest) = (Vec::new(), Some(chunk));
            for output in outputs {
                let Some(unmilled) = rest.take() else { break };
                let chunk;
                (chunk, rest) = unmilled.split(output.messages);
                let rows_memory =
                    budget.reserve(output.blocks.iter().map(|block| block.frames.len()).sum());
                chunks.push(MilledChunk { chunk, output, recipe: recipe.clone(), rows_memory });
            }
            (chunks, rest.filter(|chunk| !chunk.messages.is_empty()))
        }
    }
}
