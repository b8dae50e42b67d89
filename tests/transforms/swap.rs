//! The module's file changes while messages flow.

use std::fs;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::{EXACTLY_ONCE, config_for, create_table};
use crate::support::{IDENTITY, PATIENCE, Result, Stack, attribute, module};

const REFUSED: &str = "refused the new transform";

fn hash(module: &[u8]) -> String {
    Sha256::digest(module)[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[tokio::test]
async fn a_good_module_is_swapped_in_and_a_bad_one_is_refused_once() -> Result<()> {
    let stack = Stack::exactly_once().await?;
    create_table(&stack, "events", &format!("id UInt64, n UInt8, {IDENTITY}")).await?;
    // The old module keeps a message's `n`, and the new one makes it 0.
    let (old, new) = (fs::read(module("passthrough"))?, fs::read(module("misbehave"))?);
    let file = stack.folder.path().join("live.wasm");
    fs::write(&file, &old)?;
    let config = format!("{EXACTLY_ONCE}{}", config_for(&file));
    let (mut rowmill, metrics) = stack.run_with_metrics(&config).await?;
    let mut published = 0;

    for (bytes, logged, in_use) in [
        (Some(&old[..]), "pulling", &old),
        (Some(&new[..new.len() / 2]), "not a valid core module", &old),
        (None, "cannot read transform.module", &old),
        (Some(&new[..]), "swapped in", &new),
    ] {
        match bytes {
            Some(bytes) if bytes == old => {}
            Some(bytes) => fs::write(&file, bytes)?,
            None => fs::remove_file(&file)?,
        }
        let mut publish = || {
            stack
                .publish((published..published + 20).map(|id| format!(r#"{{"id":{id},"n":1}}"#)))?;
            published += 20;
            Result::<()>::Ok(())
        };
        let started = Instant::now();
        while !rowmill.log().contains(logged) {
            assert!(started.elapsed() < PATIENCE, "{logged:?} is never logged");
            publish()?;
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        publish()?;
        stack.publish(["not JSON"])?;
        stack.settle(&mut rowmill).await?;
        let newest = stack.sql("SELECT argMax(n, id) FROM events").await?;
        assert_eq!(newest, if *in_use == old { "1" } else { "0" });
        let in_use = hash(in_use);
        assert_eq!(attribute(&stack.dead_letters().await?[0], "rowmill_module"), in_use);
        let gauge = || metrics.value("rowmill.transform.module", &[("module", &in_use)]);
        rowmill.until("the gauge names the module", async || gauge() == Some(1.0)).await?;
    }

    let counts = stack.sql("SELECT count(), uniqExact(id) FROM events").await?;
    assert_eq!(counts, format!("{published}\t{published}"));
    assert_eq!(rowmill.log().matches(REFUSED).count(), 2);
    Ok(())
}
