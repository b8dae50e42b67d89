//! What stands between rowmill and ClickHouse, and answers in its place.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::{MERGE_TREE, PLAIN, assert_once, events, stack, start};
use crate::support::{Result, Rowmill, assert_contains, http_client, serve};

const PAGE: &str = "<html>Please sign in</html>";

#[tokio::test]
async fn a_wrong_address_stops_the_start_and_a_gateways_outage_is_waited_out() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    let run_against = async |status: StatusCode| {
        let address = serve(Router::new().fallback(async move || (status, PAGE))).await?;
        stack.run(&format!("clickhouse.url = 'http://{address}'"))
    };
    let log = run_against(StatusCode::NOT_FOUND).await?.refusal().await?;
    assert_contains(&log, &["not ClickHouse's: HTTP 404", PAGE]);
    let mut waiting = run_against(StatusCode::BAD_GATEWAY).await?;
    waiting.until_logged("trying again reason=\"the answer is not ClickHouse's: HTTP 502").await
}

#[tokio::test]
async fn a_page_with_status_200_is_no_confirmed_insert() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    let (server, shows_page) = (stack.proxy.url().to_owned(), Arc::new(AtomicBool::new(false)));
    let shows = shows_page.clone();
    let gateway = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
        if shows.load(Ordering::Relaxed) && uri.query().unwrap().contains("query=INSERT") {
            return (StatusCode::OK, Bytes::from(PAGE));
        }
        let request = http_client().post(format!("{server}{uri}")).body(body);
        let answer =
            request.header("authorization", &headers["authorization"]).send().await.unwrap();
        (answer.status(), answer.bytes().await.unwrap())
    };
    let address = serve(Router::new().fallback(gateway)).await?;
    let mut rowmill = start(&stack, &format!("clickhouse.url = 'http://{address}'")).await?;
    shows_page.store(true, Ordering::Relaxed);
    stack.publish(events(0..100))?;
    rowmill.until_logged(PAGE).await?;
    assert_eq!(stack.counters().acked, 0);

    shows_page.store(false, Ordering::Relaxed);
    stack.settle(&mut rowmill).await?;
    assert_once(&stack, "events", 100).await
}

#[tokio::test]
async fn clickhouse_is_reached_through_the_proxy_that_a_variable_names() -> Result<()> {
    let stack = stack(PLAIN, MERGE_TREE).await?;
    let (listener, tunnels) =
        (TcpListener::bind("127.0.0.1:0").await?, Arc::new(AtomicUsize::new(0)));
    let (proxy, counted) = (listener.local_addr()?, tunnels.clone());
    let server = stack.proxy.url().trim_start_matches("http://").to_owned();
    let url = format!("clickhouse.url = 'http://{}'", server.replace("127.0.0.1", "localhost"));
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            counted.fetch_add(1, Ordering::Relaxed);
            tokio::spawn(tunnel(client, server.clone()));
        }
    });
    let mut command = stack.command(&["run"], &url)?;
    command.env("HTTP_PROXY", format!("http://{proxy}")).env("NO_PROXY", "127.0.0.1");
    stack.publish(events(0..100))?;
    stack.settle(&mut Rowmill::spawn(&mut command)?).await?;

    assert!(tunnels.load(Ordering::Relaxed) > 0);
    assert_once(&stack, "events", 100).await
}

/// Answers a CONNECT, whichever host it names.
async fn tunnel(client: TcpStream, server: String) -> Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await?;
    Ok(())
}
