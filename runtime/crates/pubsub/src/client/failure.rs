//! What Pub/Sub's errors mean, and how the operator can mend them.

use std::borrow::Borrow;

use anyhow::Chain;
use google_cloud_auth::errors::CredentialsError;
use google_cloud_gax::client_builder;
use rowmill_engine::failure::{Cause, Failure};
use tonic::{Code, Status};

use super::connection::no_answer;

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

/// `None` if the credentials lack the role for the call.
pub fn if_permitted<T>(answer: Result<T, CallFailure>) -> Result<Option<T>, Failure> {
    match answer {
        Err(failure) if failure.status.code() == Code::PermissionDenied => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

/// The status that a call of our own would have had.
pub fn from_google(error: impl Borrow<google_cloud_pubsub::Error>) -> Status {
    let error = error.borrow();
    let status =
        error.status().map(|status| Status::new((status.code as i32).into(), &status.message));
    let credentials = Chain::new(error).find_map(|cause| cause.downcast_ref());
    match (status, error.http_status_code(), credentials) {
        (Some(status), ..) if status.code() != Code::Unknown => status,
        (_, Some(http_status), _) => from_http(http_status),
        (_, _, Some(credentials)) => from_credentials(credentials),
        _ if error.is_timeout() => no_answer(),
        _ if error.is_binding() => Status::invalid_argument("the name is malformed"),
        _ if error.is_deserialization() => Status::unavailable("the answer is not Pub/Sub's"),
        _ => Status::unavailable(root_cause(error)),
    }
}

pub fn from_builder(error: client_builder::Error) -> Status {
    Status::failed_precondition(format!("cannot make a client: {}", root_cause(&error)))
}

pub fn from_credentials(error: &CredentialsError) -> Status {
    match error.is_transient() {
        true => Status::unavailable(format!("no credentials: {error}")),
        false => Status::unauthenticated(error.to_string()),
    }
}

/// A proxy answers with an HTTP status alone. Its 404 does not mean that a resource is missing.
pub fn from_http(status: u16) -> Status {
    let code = match status {
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        404 | 501 => Code::Unimplemented,
        _ => Code::Unavailable,
    };
    Status::new(code, format!("the answer is not Pub/Sub's, but HTTP {status}"))
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    Chain::new(error).next_back().unwrap_or(error).to_string()
}
