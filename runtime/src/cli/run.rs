//! `rowmill run`: checks everything, runs the pipeline, and drains it on a signal.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rowmill_clickhouse::Catalog;
use rowmill_engine::control::Control;
use rowmill_engine::flood::FloodRule;
use rowmill_engine::pipeline::Pipeline;
use rowmill_pubsub::Intake;
use rowmill_pubsub::push::Push;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::signals::stop_on_signal;
use crate::config::Config;
use crate::dead_letter::open_sinks;
use crate::exporters::Exporters;
use crate::http::Servers;
use crate::services::Services;
use crate::transform;

// Cloud Run kills 10 s after SIGTERM. From the signal, this long for inserts, and for acks:
const INSERTS_END: Duration = Duration::from_millis(7500);
const ACKS_END: Duration = Duration::from_millis(8700);
const LAST_EXPORT: Duration = Duration::from_millis(800);

pub async fn run(config: &Config) -> Result<()> {
    config.require_pipeline()?;
    keep_freed_memory();
    let (stop, exporters) = (stop_on_signal()?, Exporters::start(config.log_format)?);
    let control =
        Control::new(config.budget(), config.flush.max_delay, stop, exporters.telemetry());
    let push = config.push.as_ref().map(|push| Push::new(push, control.clone())).transpose()?;
    control.report_gauges();
    let servers = Servers::start(
        config,
        &control,
        exporters.prometheus.clone(),
        push.as_ref().map(Push::routes),
    )
    .await?;
    let work = async {
        work(config, &control, push.as_deref()).await?;
        servers.close().await;
        Ok(())
    };
    let result = tokio::select! {
        result = work => result,
        () = after(&control.stop, ACKS_END) => {
            tracing::warn!("out of time; Pub/Sub will deliver again what is not acked");
            Ok(())
        }
    };
    exporters.flush(LAST_EXPORT).await;
    result
}

async fn work(config: &Config, control: &Arc<Control>, push: Option<&Push>) -> Result<()> {
    let telemetry = &control.telemetry;
    let open = async {
        let module = transform::watch(config.transform.as_ref(), &telemetry.metrics).await?;
        let services = Services::connect(config, telemetry).await?;
        services.check_subscriptions(config).await?;
        let settings = config.catalog();
        let catalog = Catalog::open(services.clickhouse.clone(), settings).await?;
        services.check_declarer(config, &catalog)?;
        let (pipeline, rejected) = Pipeline::new(
            catalog,
            module,
            config.flush,
            control.budget.clone(),
            telemetry.clone(),
        )?;
        let (hold_above, release) = (config.dead_letter.hold_above, control.release.clone());
        let pipeline = pipeline.holding_floods(FloodRule { hold_above, release });
        let pubsub = async || Ok(services.pubsub.clone());
        let sinks = open_sinks(&config.dead_letter, &services.clickhouse, pubsub).await?;
        let dead_letters = sinks.send_all(rejected);
        anyhow::Ok((services.subscriptions, pipeline, dead_letters))
    };
    let Some(opened) = control.stop.run_until_cancelled(open).await else { return Ok(()) };
    let (subscriptions, pipeline, dead_letters) = opened?;

    let intake = Intake::new(&config.source, config.flush.max_delay, control.clone());
    let (chunks, input) = mpsc::channel(1);
    for subscription in &subscriptions {
        tracing::info!(
            subscription = subscription.name,
            "{}",
            if push.is_some() { "taking pushes" } else { "pulling" }
        );
    }
    match push {
        Some(push) => push.open(subscriptions, &intake, &chunks),
        None => subscriptions
            .into_iter()
            .for_each(|subscription| subscription.pull(&intake, chunks.clone())),
    }
    drop(chunks);

    let give_up = CancellationToken::new();
    let (signal, alarm) = (control.stop.clone(), give_up.clone());
    tokio::spawn(async move {
        after(&signal, INSERTS_END).await;
        alarm.cancel();
    });
    tokio::join!(pipeline.run(input, give_up), dead_letters);
    intake.finish().await?;
    let balance = telemetry.metrics.balance();
    tracing::info!(
        received = balance.received,
        stored = balance.stored,
        dropped = balance.dropped,
        dead_lettered = balance.all_dead_lettered(),
        "stopped"
    );
    Ok(())
}

async fn after(event: &CancellationToken, delay: Duration) {
    event.cancelled().await;
    sleep(delay).await;
}

/// glibc would give each batch's memory back to the kernel, and fault it in again for the next.
/// Freeing one large block makes it keep up to twice that much instead: see mallopt(3).
fn keep_freed_memory() {
    // A block over 32 MiB would have no such effect.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(31 << 20)));
}
