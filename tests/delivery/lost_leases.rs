//! An exactly-once subscription names each ack id that it refuses, in trailers that can be long.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use super::{EXACTLY_ONCE, MERGE_TREE, assert_once, begin_insert, stack};
use crate::support::{Result, Rowmill};

/// HTTP/2's SETTINGS_MAX_FRAME_SIZE.
const FRAMES_OF_1_MIB: [u8; 6] = [0, 5, 0, 0x10, 0, 0];
const FRAMES_OF_16_KIB: [u8; 6] = [0, 5, 0, 0, 0x40, 0];

/// Has the server send small frames whatever the client offers, as any server or proxy may.
async fn with_small_frames(server: String) -> Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let relay = async |mut client: TcpStream, server: String| {
        // The preface and the settings are within this, and any request is longer.
        let mut start = [0; 80];
        client.read_exact(&mut start).await?;
        if let Some(at) = start.windows(6).position(|setting| setting == FRAMES_OF_1_MIB) {
            start[at..at + 6].copy_from_slice(&FRAMES_OF_16_KIB);
        }
        let mut server = TcpStream::connect(server).await?;
        server.write_all(&start).await?;
        copy_bidirectional(&mut client, &mut server).await
    };
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(relay(client, server.clone()));
        }
    });
    Ok(address)
}

#[tokio::test]
async fn a_thousand_refused_acks_are_given_up() -> Result<()> {
    let stack = stack(EXACTLY_ONCE, MERGE_TREE).await?;
    let relay = with_small_frames(stack.pubsub.host().into()).await?;
    let mut command = stack.command(&["run"], "source.streams = 1")?;
    let mut rowmill = Rowmill::spawn(command.env("PUBSUB_EMULATOR_HOST", relay.to_string()))?;
    rowmill.until_logged("pulling").await?;
    begin_insert(&stack, &mut rowmill, 0..1000, Duration::from_secs(2)).await?;
    stack.pubsub.withhold(&stack.subscription, true)?;
    stack.pubsub.expire_leases();
    rowmill.until_logged("acks came too late").await?;

    stack.pubsub.withhold(&stack.subscription, false)?;
    stack.settle(&mut rowmill).await?;
    assert_once(&stack, "events", 1000).await
}
