//! A running process's side of the admin port.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use rowmill_engine::control::Control;
use rowmill_engine::status::Status;

use super::protocol::{Action, Answer, Identity, Report, Request};

/// Changes use PUT, which a web page cannot send to another origin unasked.
pub fn routes(identity: Identity, control: Arc<Control>) -> Router {
    let pipeline = Arc::new(Pipeline { identity, control });
    let asked = pipeline.clone();
    let act = async move |Json(request): Json<Request>| {
        if !request.pipeline.describes(&asked.identity) {
            return (StatusCode::CONFLICT, asked.answer());
        }
        asked.perform(request.action);
        (StatusCode::OK, asked.answer())
    };
    Router::new().route("/status", get(async move || pipeline.answer())).route("/action", put(act))
}

struct Pipeline {
    identity: Identity,
    control: Arc<Control>,
}

impl Pipeline {
    fn perform(&self, action: Action) {
        match action {
            Action::Status => {}
            Action::Pause => self.set_paused(true),
            Action::Resume => self.set_paused(false),
            Action::Release => self.control.release.notify_one(),
        }
    }

    fn set_paused(&self, paused: bool) {
        if self.control.paused.send_replace(paused) != paused {
            tracing::info!("{}", if paused { "paused" } else { "resumed" });
        }
    }

    fn answer(&self) -> Json<Answer> {
        let (identity, status) = (self.identity.clone(), Status::of(&self.control));
        let report = Report { identity, process_id: std::process::id(), status };
        Json(Answer { pipelines: vec![report] })
    }
}
