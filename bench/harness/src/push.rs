//! Sends messages as Pub/Sub's push does. The HTTP is written out, to leave the CPU to rowmill.

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use rowmill_devstack::pubsub::Message;
use rowmill_devstack::{Consumer, wait_until};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::stack::Stack;

/// Each request waits for its insert, so this is about the most messages in `flush.max_delay`.
const CONNECTIONS: usize = 4000;

pub fn requests(subscription: &str, messages: &[Message]) -> Vec<String> {
    let request = |(number, message): (usize, &Message)| {
        let (id, time) = (number.to_string(), "2026-03-14T09:26:53.589Z");
        let message = json!({
            "data": BASE64_STANDARD.encode(&message.data),
            "messageId": id, "message_id": id, "publishTime": time, "publish_time": time,
        });
        let body = json!({ "message": message, "subscription": subscription }).to_string();
        format!(
            "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n\
             Content-Length: {}\r\n\r\n{body}",
            body.len()
        )
    };
    messages.iter().enumerate().map(request).collect()
}

/// Returns once rowmill is ready.
pub async fn start(stack: &Stack) -> Result<(Consumer, SocketAddr)> {
    // The usual limit is too low for the connections. rowmill inherits this one.
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files)?;
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let rowmill = stack.spawn(&[("PORT", &address.port().to_string())])?;
    let client = reqwest::Client::builder().no_proxy().build()?;
    wait_until("rowmill is ready", async || {
        let answer = client.get(format!("http://{address}/ready")).send().await;
        answer.is_ok_and(|answer| answer.status().is_success())
    })
    .await?;
    Ok((rowmill, address))
}

pub async fn connect(address: SocketAddr) -> Result<Vec<TcpStream>> {
    let mut connections = Vec::new();
    for _ in 0..CONNECTIONS {
        connections.push(TcpStream::connect(address).await?);
    }
    Ok(connections)
}

/// Each connection sends the next request as soon as its last one is acked.
pub async fn send(connections: Vec<TcpStream>, requests: Vec<String>) -> Result<()> {
    let (requests, mut senders) = (Arc::new(Mutex::new(requests.into_iter())), JoinSet::new());
    for mut connection in connections {
        let requests = requests.clone();
        let next = move || requests.lock().ok()?.next();
        senders.spawn(async move {
            while let Some(request) = next() {
                connection.write_all(request.as_bytes()).await?;
                let mut answer = Vec::with_capacity(256);
                while !answer.ends_with(b"\r\n\r\n") && connection.read_buf(&mut answer).await? > 0
                {
                }
                let answer = String::from_utf8_lossy(&answer);
                ensure!(answer.starts_with("HTTP/1.1 204"), "a push was answered with {answer:?}");
            }
            // Kept open until all are done, so that closing is not measured.
            Ok(connection)
        });
    }
    senders.join_all().await.into_iter().try_for_each(|sent| sent.map(drop))
}
