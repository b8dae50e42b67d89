//! Whether a subscription, as Pub/Sub describes it, will give rowmill all of its messages.

use anyhow::{Result, bail, ensure};
use google_cloud_pubsub::model::Subscription;

pub fn check(
    name: &str,
    details: &Subscription,
    takes_pushes: bool,
    allows_dead_letter_policy: bool,
) -> Result<()> {
    ensure!(
        !details.detached,
        "{name} is detached from its topic, so it will never have a message: create another"
    );
    // Pub/Sub may describe a way of delivery that is not in use, as an empty object.
    let exports = [
        ("BigQuery", details.bigquery_config.as_ref().map(|it| &it.table)),
        ("Cloud Storage", details.cloud_storage_config.as_ref().map(|it| &it.bucket)),
        ("Bigtable", details.bigtable_config.as_ref().map(|it| &it.table)),
    ];
    for (service, target) in exports {
        if target.is_some_and(|target| !target.is_empty()) {
            bail!(
                "{name} exports its messages to {service}: give rowmill a subscription of its own"
            );
        }
    }
    ensure!(
        takes_pushes || details.push_config.as_ref().is_none_or(|it| it.push_endpoint.is_empty()),
        "{name} is a push subscription, which cannot be pulled: use a pull subscription, or add \
         [push] to the config if it pushes to rowmill"
    );
    let policy = details.dead_letter_policy.as_ref();
    if !allows_dead_letter_policy && policy.is_some_and(|it| !it.dead_letter_topic.is_empty()) {
        bail!(dead_letter_policy(name));
    }
    Ok(())
}

pub fn dead_letter_policy(name: &str) -> String {
    format!(
        "{name} has a dead-letter policy of its own, by which Pub/Sub takes healthy messages away \
         during an outage: run `gcloud pubsub subscriptions update {name} \
         --clear-dead-letter-policy`, or accept that with source.allow_dead_letter_policy = true"
    )
}
