//! Pub/Sub's predefined roles, with those of their permissions that a call here can need.

use std::collections::HashSet;
use std::str::FromStr;

use anyhow::bail;

pub const CONSUME: &str = "pubsub.subscriptions.consume";
pub const GET_SCHEMA: &str = "pubsub.schemas.get";
pub const GET_SUBSCRIPTION: &str = "pubsub.subscriptions.get";
pub const GET_TOPIC: &str = "pubsub.topics.get";
pub const PUBLISH: &str = "pubsub.topics.publish";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Publisher,
    Subscriber,
    Viewer,
}

impl Role {
    fn permissions(self) -> &'static [&'static str] {
        match self {
            Self::Publisher => &[PUBLISH],
            Self::Subscriber => &[CONSUME],
            Self::Viewer => &[GET_SCHEMA, GET_SUBSCRIPTION, GET_TOPIC],
        }
    }
}

impl FromStr for Role {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> anyhow::Result<Self> {
        Ok(match name {
            "pubsub.publisher" => Self::Publisher,
            "pubsub.subscriber" => Self::Subscriber,
            "pubsub.viewer" => Self::Viewer,
            _ => bail!("the devstack has no role {name}"),
        })
    }
}

/// What every client may do, other than the server's own.
#[derive(Default)]
pub struct Policy {
    pub enforced: bool,
    /// Each role with the resource that it is granted on.
    pub bindings: HashSet<(Role, String)>,
}

impl Policy {
    pub fn permits(&self, permission: &str, resource: &str) -> bool {
        let gives = |(role, on): &(Role, String)| {
            on == resource && role.permissions().contains(&permission)
        };
        !self.enforced || self.bindings.iter().any(gives)
    }
}
