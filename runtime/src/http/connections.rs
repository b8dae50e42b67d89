//! Serves HTTP/1 and cleartext HTTP/2 on one port, as Cloud Run probes by one and pushes by the other.
//!
//! `axum::serve` does too, but its limits for HTTP/2 are fixed, and too low for push.

use axum::Router;
use axum::serve::Listener;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Each pushed message waits for its batch, so one connection must carry all the requests that
/// Cloud Run may give an instance.
const MAX_STREAMS: u32 = 1000;
/// An unwrapped message's attributes are headers: up to 100, of 1,280 bytes each.
const MAX_HEADER_BYTES: u32 = 256 << 10;

/// Ends once `closing` is cancelled and the requests under way are answered.
pub async fn serve(mut listener: TcpListener, routes: Router, closing: CancellationToken) {
    let connections = TaskTracker::new();
    while let Some((socket, _)) = closing.run_until_cancelled(Listener::accept(&mut listener)).await
    {
        connections.spawn(converse(socket, routes.clone(), closing.clone()));
    }
    drop(listener);
    connections.close();
    connections.wait().await;
}

async fn converse(socket: TcpStream, routes: Router, closing: CancellationToken) {
    // Answers are small, and on a shared connection each would wait for the last one's ack.
    _ = socket.set_nodelay(true);
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http2().max_concurrent_streams(MAX_STREAMS).max_header_list_size(MAX_HEADER_BYTES);
    let connection =
        builder.serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes));
    let mut connection = std::pin::pin!(connection);
    if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}
