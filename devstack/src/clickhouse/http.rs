use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use hyper::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use hyper::{Request, Response};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tonic::body::Body;

/// Sends one request on a connection of its own, and reads the whole answer.
pub async fn send(mut request: Request<Bytes>) -> Result<Response<Bytes>> {
    let length = request.body().len();
    request.headers_mut().remove(TRANSFER_ENCODING);
    request.headers_mut().insert(CONTENT_LENGTH, length.into());
    exchange(request.map(|body| Body::new(Full::new(body)))).await
}

/// Sends all of the body at once, but marks its end only after `stall`.
pub async fn send_stalling(
    mut request: Request<Bytes>,
    stall: Duration,
) -> Result<Response<Bytes>> {
    request.headers_mut().remove(CONTENT_LENGTH);
    exchange(request.map(|body| {
        let pause = stream::once(tokio::time::sleep(stall)).flat_map(|()| stream::empty());
        let frames = stream::iter([Ok::<_, Infallible>(Frame::data(body))]).chain(pause);
        Body::new(StreamBody::new(frames))
    }))
    .await
}

async fn exchange(request: Request<Body>) -> Result<Response<Bytes>> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let (mut head, body) = client.request(request).await?.into_parts();
    // The proxy may rewrite the body, and frames it anew.
    head.headers.remove(CONTENT_LENGTH);
    head.headers.remove(TRANSFER_ENCODING);
    Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
}
