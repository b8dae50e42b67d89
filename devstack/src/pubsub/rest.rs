//! The methods that only read, over REST with JSON.

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::{Method, Request, Response, Uri};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};
use tonic::body::Body;
use tonic::{Code, Status};

use super::proto::{
    GetSchemaRequest, Schema, SchemaType, SchemaView, Subscription, Target,
    TestIamPermissionsRequest, Topic,
};
use super::service::Caller;

pub const PREFIX: &str = "/v1/";

pub async fn serve(caller: Caller, request: Request<Incoming>) -> Result<Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let (status, json) = match call(&caller, &head.method, &head.uri, &body) {
        Ok(answer) => (200, without_defaults(answer)),
        Err(status) => error(&status),
    };
    Ok(Response::builder()
        .status(status)
        .header(CONTENT_TYPE, "application/json; charset=UTF-8")
        .body(Body::new(Full::new(Bytes::from(json.to_string()))))?)
}

fn call(caller: &Caller, method: &Method, uri: &Uri, body: &[u8]) -> Result<Value, Status> {
    let path = percent_decode_str(&uri.path()[PREFIX.len()..]).decode_utf8_lossy();
    let (name, verb) = path.split_once(':').unwrap_or((&path, ""));
    let segments: Vec<_> = name.split('/').collect();
    match (method.as_str(), &segments[..], verb) {
        ("GET", ["projects", _, "topics", _], "") => caller.get_topic(name).map(topic),
        ("GET", ["projects", _, "topics", _, "subscriptions"], "") => {
            let listed = caller.list_subscriptions(&segments[..4].join("/"))?;
            Ok(json!({ "subscriptions": listed.subscriptions }))
        }
        ("GET", ["projects", _, "subscriptions", _], "") => {
            caller.get_subscription(name).map(subscription)
        }
        ("GET", ["projects", _, "schemas", _], "") => {
            let request = GetSchemaRequest { name: name.to_owned(), view: view(uri)?.into() };
            caller.get_schema(request).map(schema)
        }
        ("POST", ["projects", _, "topics" | "subscriptions", _], "testIamPermissions") => {
            let Question { permissions } = serde_json::from_slice(body)
                .map_err(|error| Status::invalid_argument(format!("Invalid JSON: {error}")))?;
            let request = TestIamPermissionsRequest { resource: name.to_owned(), permissions };
            Ok(json!({ "permissions": caller.test_permissions(request).permissions }))
        }
        _ => Err(Status::unimplemented(format!("the devstack has no {method} {uri}"))),
    }
}

#[derive(Deserialize)]
struct Question {
    #[serde(default)]
    permissions: Vec<String>,
}

/// Clients give an enum by its name or by its number.
fn view(uri: &Uri) -> Result<SchemaView, Status> {
    let mut parameters = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    match parameters.find(|(name, _)| name == "view").unwrap_or_default().1.as_ref() {
        "" | "0" | "SCHEMA_VIEW_UNSPECIFIED" => Ok(SchemaView::Unspecified),
        "1" | "BASIC" => Ok(SchemaView::Basic),
        "2" | "FULL" => Ok(SchemaView::Full),
        other => Err(Status::invalid_argument(format!("Invalid value at 'view': {other}"))),
    }
}

fn topic(topic: Topic) -> Value {
    let settings = (topic.schema_settings)
        .map(|it| json!({ "schema": it.schema, "encoding": it.encoding().name() }));
    json!({ "name": topic.name, "schemaSettings": settings })
}

fn subscription(subscription: Subscription) -> Value {
    let part = |key: &str, target: Option<Target>| target.map(|it| json!({ key: it.name }));
    json!({
        "name": subscription.name,
        "topic": subscription.topic,
        "ackDeadlineSeconds": subscription.ack_deadline_seconds,
        "enableMessageOrdering": subscription.enable_message_ordering,
        "enableExactlyOnceDelivery": subscription.enable_exactly_once_delivery,
        "detached": subscription.detached,
        "pushConfig": part("pushEndpoint", subscription.push_config),
        "deadLetterPolicy": part("deadLetterTopic", subscription.dead_letter_policy),
        "bigqueryConfig": part("table", subscription.bigquery_config),
        "cloudStorageConfig": part("bucket", subscription.cloud_storage_config),
    })
}

fn schema(schema: Schema) -> Value {
    let kind = match schema.r#type() {
        SchemaType::Unspecified => "",
        SchemaType::ProtocolBuffer => "PROTOCOL_BUFFER",
        SchemaType::Avro => "AVRO",
    };
    json!({
        "name": schema.name,
        "type": kind,
        "definition": schema.definition,
        "revisionId": schema.revision_id,
    })
}

/// Protobuf's JSON leaves out the fields that have their default value.
fn without_defaults(mut message: Value) -> Value {
    let defaults = [Value::Null, json!(false), json!(""), json!([])];
    if let Some(fields) = message.as_object_mut() {
        fields.retain(|_, value| !defaults.contains(value));
    }
    message
}

fn error(status: &Status) -> (u16, Value) {
    let (code, name) = match status.code() {
        Code::InvalidArgument => (400, "INVALID_ARGUMENT"),
        Code::PermissionDenied => (403, "PERMISSION_DENIED"),
        Code::NotFound => (404, "NOT_FOUND"),
        Code::Unimplemented => (501, "UNIMPLEMENTED"),
        Code::Unavailable => (503, "UNAVAILABLE"),
        _ => (500, "INTERNAL"),
    };
    (code, json!({ "error": { "code": code, "message": status.message(), "status": name } }))
}
