//! Asks IAM what the credentials may do, without doing it.

use prost::Message;
use rowmill_engine::failure::Failure;
use tonic::Code;

use crate::client::Client;

#[derive(Clone, PartialEq, Message)]
struct Question {
    #[prost(string, tag = "1")]
    resource: String,
    #[prost(string, repeated, tag = "2")]
    permissions: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
struct Answer {
    #[prost(string, repeated, tag = "1")]
    permissions: Vec<String>,
}

impl Client {
    pub async fn is_permitted(&self, resource: &str, permission: &str) -> Result<bool, Failure> {
        let question = Question { resource: resource.into(), permissions: vec![permission.into()] };
        match self
            .call("/google.iam.v1.IAMPolicy/TestIamPermissions", resource, "any role", question)
            .await
        {
            Ok(Answer { permissions }) => Ok(!permissions.is_empty()),
            // Emulators have no IAM, and permit everything.
            Err(failure) if failure.status.code() == Code::Unimplemented => Ok(true),
            Err(failure) => Err(failure.into()),
        }
    }
}
