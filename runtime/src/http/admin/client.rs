//! A command's side of the admin port: finds the processes that run its pipeline, and asks them.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::join_all;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder};

use super::protocol::{Action, Answer, Identity, Report, Request, addresses};
use crate::config::Config;

const PATIENCE: Duration = Duration::from_secs(5);

/// Acts on each process of this host that runs the config's pipeline, and says how they are then.
/// With a config that names none, `Status` is for all, and a change needs there to be only one.
pub async fn ask(config: &Config, action: Action) -> Result<Answer> {
    ask_at(&addresses(config), &Identity::of(config), action).await
}

async fn ask_at(addresses: &[SocketAddr], wanted: &Identity, action: Action) -> Result<Answer> {
    let client = Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build()?;
    let running = find(&client, addresses).await;
    ensure!(
        !running.is_empty(),
        "no rowmill answers on {}; run this beside it, with the same admin.port",
        addresses[0]
    );
    let (found, others): (Vec<_>, Vec<_>) =
        running.into_iter().partition(|(_, report)| wanted.describes(&report.identity));
    let Some((_, first)) = found.first() else {
        bail!(
            "no process that answers here runs {wanted}, so nothing is changed. \
             If one does run it, give this command the same admin.port. These answer:{}",
            list(&others)
        );
    };
    if action == Action::Status {
        return Ok(Answer { pipelines: found.into_iter().map(|(_, report)| report).collect() });
    }
    ensure!(
        found.iter().all(|(_, report)| report.identity == first.identity),
        "several pipelines run here, so nothing is changed. Name one with --config:{}",
        list(&found)
    );

    // The process checks the name too, as the port may have changed hands.
    let body = serde_json::to_string(&Request { action, pipeline: first.identity.clone() })?;
    let changes = found.iter().map(async |(address, report)| {
        let request = client.put(format!("http://{address}/action")).body(body.clone());
        let answer = send(request.header(CONTENT_TYPE, "application/json")).await;
        answer.with_context(|| format!("process {} did not confirm it", report.process_id))
    });
    let mut pipelines = Vec::new();
    for answer in join_all(changes).await {
        pipelines.extend(answer?.pipelines);
    }
    pipelines.retain(|report| report.identity == first.identity);
    Ok(Answer { pipelines })
}

/// Only reads, so that nothing but a rowmill that has named its pipeline is ever sent a change.
async fn find(client: &Client, addresses: &[SocketAddr]) -> Vec<(SocketAddr, Report)> {
    let asked = addresses.iter().map(|it| send(client.get(format!("http://{it}/status"))));
    let mut running = Vec::new();
    for (address, answer) in addresses.iter().zip(join_all(asked).await) {
        match answer {
            Ok(answer) => running.extend(answer.pipelines.into_iter().map(|it| (*address, it))),
            Err(error) if error.downcast_ref().is_some_and(reqwest::Error::is_connect) => {}
            Err(_) => tracing::warn!(
                "what listens on {address} is left out: it hangs, or is not this version of rowmill"
            ),
        }
    }
    running
}

async fn send(request: RequestBuilder) -> Result<Answer> {
    let response = request.send().await?.error_for_status()?;
    Ok(serde_json::from_slice(&response.bytes().await?)?)
}

fn list(running: &[(SocketAddr, Report)]) -> String {
    let line = |(address, report): &(_, Report)| {
        format!("\n  process {} on {address} runs {}", report.process_id, report.identity)
    };
    running.iter().map(line).collect::<Vec<_>>().concat()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rowmill_engine::budget::Budget;
    use rowmill_engine::control::Control;
    use rowmill_engine::telemetry::Telemetry;
    use tokio::net::TcpListener;

    use super::super::server::routes;
    use super::*;

    fn named(name: &str) -> Identity {
        Identity { name: name.into(), ..Identity::default() }
    }

    async fn serve(routes: axum::Router) -> Result<SocketAddr> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(address)
    }

    #[tokio::test]
    async fn among_several_processes_only_the_named_pipelines_are_changed() -> Result<()> {
        let stranger = serve(axum::Router::new()).await?;
        let (mut addresses, mut controls) = (vec![stranger], Vec::<Arc<Control>>::new());
        for name in ["orders", "clicks", "clicks"] {
            let telemetry = Telemetry::unexported();
            let control = Control::new(Budget::new(1), PATIENCE, Default::default(), telemetry);
            addresses.push(serve(routes(named(name), control.clone())).await?);
            controls.push(control);
        }
        let paused = || controls.iter().map(|it| *it.paused.borrow()).collect::<Vec<_>>();
        let ask = async |name, action| ask_at(&addresses, &named(name), action).await;

        assert_eq!(ask("", Action::Status).await?.pipelines.len(), 3);
        assert_eq!(ask("orders", Action::Status).await?.pipelines.len(), 1);
        for name in ["", "views"] {
            let refusal = ask(name, Action::Pause).await.unwrap_err().to_string();
            assert!(refusal.contains("runs orders") && refusal.contains("runs clicks"));
        }
        assert_eq!(paused(), [false; 3]);
        assert_eq!(ask("clicks", Action::Pause).await?.pipelines.len(), 2);
        assert_eq!(paused(), [false, true, true]);
        Ok(())
    }

    #[test]
    fn a_port_that_is_set_has_no_spares() {
        let mut config = Config::default();
        let ports = |config: &_| addresses(config).iter().map(SocketAddr::port).collect::<Vec<_>>();
        assert_eq!((&ports(&config)[..2], ports(&config).len()), (&[7695, 27695][..], 16));
        config.admin.port = Some(7695);
        assert_eq!(ports(&config), [7695]);
    }
}
