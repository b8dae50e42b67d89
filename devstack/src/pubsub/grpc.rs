//! The methods over gRPC.

use std::future::ready;

use hyper::body::Incoming;
use hyper::{Request, Response};
use tonic::Status;
use tonic::body::Body;

use super::proto::ResourceName;
use super::service::Caller;
use super::stream;
use crate::grpc::unary;

pub async fn serve(caller: Caller, request: Request<Incoming>) -> Response<Body> {
    let path = request.uri().path().to_owned();
    macro_rules! answer {
        ($method:expr) => {
            unary(request, |input| ready($method(input))).await
        };
    }
    match path.strip_prefix("/google.pubsub.v1.").unwrap_or(&path) {
        "Publisher/CreateTopic" => answer!(|it| caller.create_topic(it)),
        "Publisher/GetTopic" => answer!(|it: ResourceName| caller.get_topic(&it.name)),
        "Publisher/ListTopicSubscriptions" => {
            answer!(|it: ResourceName| caller.list_subscriptions(&it.name))
        }
        "Publisher/Publish" => answer!(|it| caller.publish(it)),
        "Subscriber/CreateSubscription" => answer!(|it| caller.create_subscription(it)),
        "Subscriber/GetSubscription" => {
            answer!(|it: ResourceName| caller.get_subscription(&it.name))
        }
        "Subscriber/Pull" => unary(request, |it| caller.pull(it)).await,
        "Subscriber/StreamingPull" => stream::serve(caller, request).await,
        "Subscriber/Acknowledge" => answer!(|it| caller.acknowledge(it)),
        "Subscriber/ModifyAckDeadline" => answer!(|it| caller.modify_ack_deadline(it)),
        "SchemaService/CreateSchema" => answer!(|it| caller.create_schema(it)),
        "SchemaService/CommitSchema" => answer!(|it| caller.commit_schema(it)),
        "SchemaService/GetSchema" => answer!(|it| caller.get_schema(it)),
        "/google.iam.v1.IAMPolicy/TestIamPermissions" => {
            answer!(|it| Ok(caller.test_permissions(it)))
        }
        _ => Status::unimplemented(format!("the devstack has no {path}")).into_http(),
    }
}
