//! Liveness, readiness and Prometheus metrics. Anyone may ask, so the answers give no reasons.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use rowmill_engine::control::{Control, State};

pub fn routes(control: Arc<Control>, metrics: Registry) -> Router {
    let probe = |passes: fn(State) -> bool| {
        let control = control.clone();
        get(async move || {
            let state = control.state();
            let code = if passes(state) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
            (code, format!("{state:?}\n").to_lowercase())
        })
    };
    let scrape = async move || {
        (
            [(CONTENT_TYPE, TEXT_FORMAT)],
            TextEncoder.encode_to_string(&metrics.gather()).unwrap_or_default(),
        )
    };
    Router::new()
        // A restart does not mend an outage, so only being stuck fails this one.
        .route("/live", probe(|state| state != State::Stuck))
        .route("/ready", probe(|state| state == State::Running))
        .route("/metrics", get(scrape))
}
