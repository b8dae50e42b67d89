//! Runs the mill on threads of its own, so that I/O never waits for it.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Instant;

use opentelemetry::KeyValue;
use tokio::sync::oneshot;

use super::output::Output;
use super::recipe::{Limits, RUN_BYTES, Recipe};
use super::run::Mill;
use crate::budget::{Budget, Reservation};
use crate::chunk::Chunk;
use crate::telemetry::Telemetry;

/// Room for the deepest message in an unoptimised build, and for a guest's stack.
const STACK_BYTES: usize = 16 << 20;

/// Messages, together with what they became.
pub struct MilledChunk {
    pub chunk: Chunk,
    pub output: Output,
    pub recipe: Recipe,
    rows_memory: Reservation,
}

impl MilledChunk {
    /// The rows and the messages that are kept for them.
    pub fn bytes(&self) -> usize {
        self.chunk.bytes() + self.output.blocks.iter().map(|block| block.bytes).sum::<usize>()
    }

    /// Moves messages to a chunk of their own. Both must then be milled again.
    pub fn take_unmilled(&mut self, positions: &[usize]) -> Self {
        let (chunk, rows_memory) = (self.chunk.take(positions), self.rows_memory.split_off(0));
        Self { chunk, output: Output::default(), recipe: self.recipe.clone(), rows_memory }
    }
}

type Job = (Chunk, Recipe, oneshot::Sender<(Chunk, Vec<Output>)>);

#[derive(Clone)]
pub struct Workers {
    jobs: mpsc::Sender<Job>,
    budget: Budget,
    pub count: usize,
}

impl Workers {
    pub fn start(limits: Limits, budget: Budget, telemetry: &Telemetry) -> std::io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let queue = Arc::new(Mutex::new(queue));
        // Each may hold a few runs' rows, which the budget must have room for.
        let count =
            std::thread::available_parallelism()?.get().min(1 + budget.share() / RUN_BYTES / 2);
        for _ in 0..count {
            let (queue, telemetry) = (queue.clone(), telemetry.clone());
            std::thread::Builder::new().name("mill".into()).stack_size(STACK_BYTES).spawn(
                move || {
                    let mut mill = Mill::new(limits, telemetry.clone());
                    let labels = [
                        KeyValue::new("messaging.system", "gcp_pubsub"),
                        KeyValue::new("messaging.operation.name", "process"),
                    ];
                    let next = || queue.lock().unwrap().recv().ok();
                    for (chunk, recipe, reply) in std::iter::from_fn(next) {
                        let started = Instant::now();
                        let output = mill.run(&chunk.messages, &recipe);
                        telemetry
                            .metrics
                            .process_time
                            .record(started.elapsed().as_secs_f64(), &labels);
                        _ = reply.send((chunk, output));
                    }
                },
            )?;
        }
        Ok(Self { jobs, budget, count })
    }

    /// Starts at once. Gives the chunks made from the chunk's front, and the rest if that was not all.
    pub fn mill(
        &self,
        chunk: Chunk,
        recipe: Recipe,
    ) -> impl Future<Output = (Vec<MilledChunk>, Option<Chunk>)> + use<> {
        let (reply, answer) = oneshot::channel();
        _ = self.jobs.send((chunk, recipe.clone(), reply));
        let budget = self.budget.clone();
        async move {
            let (chunk, results) = answer.await.expect("a worker never ends before the pipeline");
            let (mut chunks, mut rest) = (Vec::new(), Some(chunk));
            for output in results {
                let Some(unmilled) = rest.take() else { break };
                let chunk;
                (chunk, rest) = unmilled.split(output.fingerprints.len());
                let rows_memory =
                    budget.reserve(output.blocks.iter().map(|block| block.frames.len()).sum());
                chunks.push(MilledChunk { chunk, output, recipe: recipe.clone(), rows_memory });
            }
            (chunks, rest.filter(|chunk| !chunk.messages.is_empty()))
        }
    }

    pub async fn mill_all(&self, chunk: Chunk, recipe: &Recipe) -> Vec<MilledChunk> {
        let (mut all, mut rest) = (Vec::new(), Some(chunk));
        while let Some(chunk) = rest {
            let chunks;
            (chunks, rest) = self.mill(chunk, recipe.clone()).await;
            all.extend(chunks);
        }
        all
    }
}
