//! What Pub/Sub's errors mean, and how the operator can mend them.

use rowmill_engine::failure::{Cause, Failure};
use tonic::{Code, Status};

pub const PUBLISHER: &str = "roles/pubsub.publisher";
pub const SUBSCRIBER: &str = "roles/pubsub.subscriber";
pub const VIEWER: &str = "roles/pubsub.viewer";

/// A call that failed, with what is needed to tell the operator how to mend it.
#[derive(Debug)]
pub struct CallFailure {
    pub status: Status,
    pub resource: String,
    /// The IAM role that allows the call.
    pub role: &'static str,
}

impl CallFailure {
    pub fn of(resource: &str, role: &'static str) -> impl FnOnce(Status) -> Self {
        move |status| Self { status, resource: resource.into(), role }
    }
}

impl From<CallFailure> for Failure {
    fn from(CallFailure { status, resource, role }: CallFailure) -> Self {
        let text = status.message();
        match status.code() {
            Code::NotFound => Self::operator(format!(
                "{resource} does not exist: create it, or correct its name in the config"
            )),
            Code::PermissionDenied => Self::operator(format!(
                "no permission on {resource}: grant the service account {role} on it ({text})"
            )),
            Code::Unauthenticated => Self::operator(format!(
                "Pub/Sub has no valid credentials ({text}): set GOOGLE_APPLICATION_CREDENTIALS, run \
                 `gcloud auth application-default login`, or set PUBSUB_EMULATOR_HOST for an emulator"
            )),
            Code::InvalidArgument | Code::FailedPrecondition | Code::Unimplemented => {
                Self::operator(format!("{resource}: {text}"))
            }
            code => Self::new(Cause::Passing, format!("{resource}: {code:?}: {text}")),
        }
    }
}
