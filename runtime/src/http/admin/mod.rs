//! The admin port, on loopback only, and the client that `status`, `pause` and `resume` use.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::State;
use axum::routing::{get, put};
use axum::{Json, Router};
use reqwest::Method;
use rowmill_engine::control::{Control, Status};

use crate::config::Config;

const DEFAULT_PORT: u16 = 7695;

pub fn address(config: &Config) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, config.admin.port.unwrap_or(DEFAULT_PORT)).into()
}

/// Changes use PUT, which a web page cannot send to another origin unasked.
pub(super) fn routes(control: Arc<Control>) -> Router {
    let set_paused = |paused: bool| {
        put(async move |State(control): State<Arc<Control>>| {
            if control.paused.send_replace(paused) != paused {
                tracing::info!("{}", if paused { "paused" } else { "resumed" });
            }
            Json(control.status())
        })
    };
    Router::new()
        .route("/status", get(async |State(control): State<Arc<Control>>| Json(control.status())))
        .route("/pause", set_paused(true))
        .route("/resume", set_paused(false))
        .with_state(control)
}

/// `action` is `status`, `pause` or `resume`.
pub async fn ask(config: &Config, action: &str) -> Result<Status> {
    let address = address(config);
    let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(5)).build()?;
    let method = if action == "status" { Method::GET } else { Method::PUT };
    let answer = async {
        let response = client.request(method, format!("http://{address}/{action}")).send().await?;
        anyhow::Ok(serde_json::from_slice(&response.error_for_status()?.bytes().await?)?)
    };
    answer.await.with_context(|| {
        format!("no rowmill answers on {address}; run this beside it, with the same admin.port")
    })
}
