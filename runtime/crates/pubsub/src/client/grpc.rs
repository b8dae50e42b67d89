//! A gRPC call on tonic's channel. Each response gets a buffer of exactly its size, which its
//! messages then keep: tonic's own reader would have them keep one of up to twice that.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::{HeaderMap, StatusCode};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tonic::body::Body;
use tonic::client::GrpcService;
use tonic::transport::Channel;
use tonic::{Code, Status};

use super::failure::from_http;

const CONTENT_TYPE: &str = "application/grpc";
/// Whether a message is compressed, which we never offer, and its length.
const PREFIX_BYTES: usize = 5;
const MAX_RESPONSE_BYTES: usize = 64 << 20;

/// The request that `write` appends, as it goes on the wire.
pub fn request(capacity: usize, write: impl FnOnce(&mut Vec<u8>)) -> Bytes {
    let mut out = Vec::with_capacity(PREFIX_BYTES + capacity);
    out.extend([0; PREFIX_BYTES]);
    write(&mut out);
    let length = (out.len() - PREFIX_BYTES) as u32;
    out[1..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
    out.into()
}

pub fn encode(message: &impl prost::Message) -> Bytes {
    request(message.encoded_len(), |out| message.encode_raw(out))
}

pub async fn call(
    mut channel: Channel,
    method: &str,
    headers: HeaderMap,
    requests: impl Stream<Item = Bytes> + Send + 'static,
) -> Result<Responses, Status> {
    let body = StreamBody::new(requests.map(|bytes| Ok::<_, Infallible>(Frame::data(bytes))));
    let mut request = http::Request::post(method)
        .version(http::Version::HTTP_2)
        .header("content-type", CONTENT_TYPE)
        .header("te", "trailers")
        .body(Body::new(body))
        .map_err(|error| Status::internal(error.to_string()))?;
    request.headers_mut().extend(headers);
    let ready = std::future::poll_fn(|context| channel.poll_ready(context)).await;
    ready.map_err(|error| Status::unavailable(error.to_string()))?;
    let response = channel.call(request).await.map_err(|error| Status::from_error(error.into()))?;
    let kind = response.headers().get("content-type");
    let is_grpc = kind.is_some_and(|kind| kind.as_bytes().starts_with(CONTENT_TYPE.as_bytes()));
    match (Status::from_header_map(response.headers()), response.status()) {
        (Some(status), _) if status.code() != Code::Ok => Err(status),
        (_, StatusCode::OK) if is_grpc => Ok(Responses::new(response.into_body())),
        (_, http_status) => Err(from_http(http_status.as_u16())),
    }
}

pub struct Responses {
    body: Body,
    unread: Bytes,
    /// The next response so far, with its prefix.
    partial: Vec<u8>,
}

impl Responses {
    fn new(body: Body) -> Self {
        Self { body, unread: Bytes::new(), partial: Vec::new() }
    }

    /// `None` once the server has said that the call succeeded. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Status> {
        let Some(length) = self.next_length().await? else { return Ok(None) };
        self.fill(PREFIX_BYTES + length).await?;
        Ok(Some(Bytes::from(std::mem::take(&mut self.partial)).slice(PREFIX_BYTES..)))
    }

    /// Waits for the next response to begin, and does not read it yet.
    pub async fn next_length(&mut self) -> Result<Option<usize>, Status> {
        self.fill(PREFIX_BYTES).await?;
        match *self.partial {
            [] => Ok(None),
            [0, a, b, c, d, ..] => match u32::from_be_bytes([a, b, c, d]) as usize {
                length @ ..=MAX_RESPONSE_BYTES => Ok(Some(length)),
                length => Err(Status::out_of_range(format!("a response has {length} bytes"))),
            },
            _ => Err(Status::internal("a response is compressed")),
        }
    }

    /// Succeeds with nothing read if the call has ended well.
    async fn fill(&mut self, size: usize) -> Result<(), Status> {
        while let missing @ 1.. = size.saturating_sub(self.partial.len()) {
            if self.unread.is_empty() {
                let frame = self.body.frame().await.ok_or_else(cut_off)??;
                match frame.into_data() {
                    Ok(data) => self.unread = data,
                    Err(last) => return self.end(last.trailers_ref()),
                }
            }
            self.partial.reserve_exact(missing);
            self.partial.extend_from_slice(&self.unread.split_to(missing.min(self.unread.len())));
        }
        Ok(())
    }

    /// The response of a call that has only one.
    pub async fn only(mut self) -> Result<Bytes, Status> {
        let response = self.next().await?.ok_or_else(cut_off)?;
        while self.next().await?.is_some() {}
        Ok(response)
    }

    fn end(&self, trailers: Option<&HeaderMap>) -> Result<(), Status> {
        match trailers.and_then(Status::from_header_map) {
            Some(status) if status.code() != Code::Ok => Err(status),
            Some(_) if self.partial.is_empty() => Ok(()),
            _ => Err(cut_off()),
        }
    }
}

fn cut_off() -> Status {
    Status::unavailable("the answer was cut off")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn responses(wire: &[u8], frame_bytes: usize, status: Option<&str>) -> Responses {
        let data = wire.chunks(frame_bytes).map(|bytes| Frame::data(Bytes::copy_from_slice(bytes)));
        let trailers = status.map(|code| {
            let status = (http::HeaderName::from_static("grpc-status"), code.parse().unwrap());
            Frame::trailers(HeaderMap::from_iter([status]))
        });
        let frames: Vec<_> = data.chain(trailers).map(Ok::<_, Infallible>).collect();
        Responses::new(Body::new(StreamBody::new(futures_util::stream::iter(frames))))
    }

    fn framed(text: &str) -> Bytes {
        request(0, |out| out.extend(text.bytes()))
    }

    #[tokio::test]
    async fn frames_may_end_anywhere() {
        let sent = ["first", "", "third and last"];
        let wire = sent.map(framed).concat();
        for frame_bytes in 1..=wire.len() {
            let mut responses = responses(&wire, frame_bytes, Some("0"));
            for text in sent {
                assert_eq!(responses.next().await.unwrap().unwrap(), text);
            }
            assert_eq!(responses.next().await.unwrap(), None);
        }
    }

    #[tokio::test]
    async fn only_a_whole_answer_with_its_status_is_a_success() {
        let whole = framed("answer");
        let code = async |wire, status| responses(wire, 4, status).only().await.unwrap_err().code();
        assert_eq!(code(&whole, Some("7")).await, Code::PermissionDenied);
        assert_eq!(code(&whole, None).await, Code::Unavailable);
        assert_eq!(code(&whole[..8], Some("0")).await, Code::Unavailable);
        assert_eq!(code(&[], Some("0")).await, Code::Unavailable);
        assert_eq!(code(&[0, 255, 0, 0, 0], Some("0")).await, Code::OutOfRange);
    }
}
