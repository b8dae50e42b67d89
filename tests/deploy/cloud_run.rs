//! The Terraform module, planned against the schema of Google's provider. The provider is mocked,
//! so it is given no credentials and calls nothing.

use std::collections::BTreeMap;
use std::fs;

use anyhow::ensure;
use rowmill_devstack::{python, repository};
use serde_json::Value;
use tokio::process::Command;

use super::prometheus::Prometheus;
use super::{file, items, output, text, tool};
use crate::support::{Result, Rowmill};

/// The resources that each run of `tests/plans.tftest.hcl` would create, and the provider's schema
/// of a subscription.
async fn plans() -> Result<(BTreeMap<String, Value>, Value)> {
    let provider = repository().join(".tools/terraform-provider-google/plugins");
    ensure!(provider.exists(), "{} is not installed: run `cargo xtask setup`", provider.display());
    // File by file, so that a user's own state and variables stay out of it.
    let copy = tempfile::tempdir()?;
    for folder in ["cloud-run", "cloud-run/tests", "monitoring"] {
        fs::create_dir(copy.path().join(folder))?;
        for entry in fs::read_dir(file(folder))? {
            let path = entry?.path();
            let kind = path.extension().unwrap_or_default();
            if ["tf", "hcl", "yaml", "json"].iter().any(|wanted| kind == *wanted) {
                // The provider is installed under its name in Terraform's registry.
                let content = fs::read_to_string(&path)?
                    .replace("\"hashicorp/", "\"registry.terraform.io/hashicorp/");
                fs::write(copy.path().join(folder).join(path.file_name().unwrap()), content)?;
            }
        }
    }
    let tofu = |words: &[&str]| {
        let mut command = tool("opentofu", "tofu");
        command.args(words).current_dir(copy.path().join("cloud-run"));
        command.env("TF_CLI_CONFIG_FILE", "/dev/null");
        command
    };
    output(&mut tofu(&["fmt", "-check", "-recursive"])).await?;
    output(tofu(&["init", "-plugin-dir"]).arg(provider)).await?;
    let example = file("cloud-run/terraform.tfvars.example");
    let report = output(tofu(&["test", "-json", "-verbose", "-var-file"]).arg(example)).await?;

    let mut plans = BTreeMap::new();
    for line in report.lines() {
        let line: Value = serde_json::from_str(line)?;
        if let Some(resources) = line.pointer("/test_plan/planned_values/root_module/resources") {
            plans.insert(text(&line["@testrun"]).into(), resources.clone());
        }
    }
    let schemas: Value =
        serde_json::from_str(&output(&mut tofu(&["providers", "schema", "-json"])).await?)?;
    let google = &schemas["provider_schemas"]["registry.terraform.io/hashicorp/google"];
    Ok((plans, google["resource_schemas"]["google_pubsub_subscription"]["block"].clone()))
}

/// The first apply resets each setting of an imported subscription that the module does not ignore.
fn check_import(schema: &Value) -> Result<()> {
    let module = fs::read_to_string(file("cloud-run/subscription.tf"))?;
    let (_, ignored) = module.split_once("ignore_changes = [").expect("it ignores some");
    let settings = ["attributes", "block_types"].map(|kind| schema[kind].as_object().unwrap());
    let mut reset: Vec<_> = (settings.into_iter().flatten())
        .filter(|(name, it)| it["computed"] != true && !ignored.contains(&format!(" {name},")))
        .map(|(name, _)| name.as_str())
        .collect();
    reset.sort_unstable();
    assert_eq!(
        reset.join(" "),
        "dead_letter_policy enable_exactly_once_delivery expiration_policy name push_config timeouts topic"
    );
    Ok(())
}

fn of_type<'a>(plan: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    items(plan).iter().filter(move |it| it["type"] == kind).map(|it| &it["values"])
}

fn only<'a>(plan: &'a Value, kind: &'a str) -> &'a Value {
    let [resource] = of_type(plan, kind).collect::<Vec<_>>()[..] else { panic!("not one {kind}") };
    resource
}

/// Each as `KIND ROLE`.
fn grants(plan: &Value) -> Vec<String> {
    let grants = items(plan).iter().filter_map(|resource| {
        let kind = text(&resource["type"]).strip_prefix("google_")?.strip_suffix("_iam_member")?;
        Some(format!("{kind} {}", text(&resource["values"]["role"])))
    });
    grants.collect()
}

/// Gives the container's variables to `rowmill check`, with its secret where the volume puts it.
async fn checked_variables(workload: &Value) -> Result<BTreeMap<&str, &str>> {
    let template = &workload["template"][0];
    let container = &template["containers"][0];
    let variables: BTreeMap<_, _> =
        items(&container["env"]).iter().map(|it| (text(&it["name"]), text(&it["value"]))).collect();
    let folder = text(&container["volume_mounts"][0]["mount_path"]);
    let secret = text(&template["volumes"][0]["secret"][0]["items"][0]["path"]);
    assert_eq!(variables["ROWMILL_CLICKHOUSE_PASSWORD_FILE"], format!("{folder}/{secret}"));

    let password = tempfile::NamedTempFile::new()?;
    let mut check = Rowmill::command();
    check.args(["check", "--offline"]).envs(&variables);
    output(check.env("ROWMILL_CLICKHOUSE_PASSWORD_FILE", password.path())).await?;
    Ok(variables)
}

/// To the provider, the dashboard and the queries are only text.
async fn check_monitoring(plan: &Value) -> Result<()> {
    let dashboard = text(&only(plan, "google_monitoring_dashboard")["dashboard_json"]);
    let parse = "import sys; from google.cloud.monitoring_dashboard_v1 import Dashboard; Dashboard.from_json(sys.argv[1])";
    output(Command::new(python("deploy")?).args(["-c", parse, dashboard])).await?;

    let dashboard: Value = serde_json::from_str(dashboard)?;
    let charts = (items(&dashboard["gridLayout"]["widgets"]).iter())
        .flat_map(|widget| items(&widget["xyChart"]["dataSets"]))
        .map(|line| text(&line["timeSeriesQuery"]["prometheusQuery"]));
    let alerts: Vec<_> = of_type(plan, "google_monitoring_alert_policy")
        .map(|it| text(&it["conditions"][0]["condition_prometheus_query_language"][0]["query"]))
        .collect();
    let prometheus = Prometheus::start(&[]).await?;
    assert_eq!(alerts.len(), prometheus.rules().await?.len() + 1, "the rules and the backlog");
    for query in charts.chain(alerts) {
        let is_scoped = query.contains(r#"job="rowmill""#) || query.contains("subscription_id=");
        assert!(is_scoped && !query.contains("job=~"), "{query} would mix pipelines");
        prometheus.query(query).await?;
    }
    Ok(())
}

#[tokio::test]
async fn both_modes_plan_a_pipeline_that_rowmill_accepts() -> Result<()> {
    let (plans, subscription_schema) = plans().await?;
    let (pull, push) = (&plans["pull"], &plans["push"]);
    check_import(&subscription_schema)?;
    for plan in [pull, push] {
        assert_ne!(only(plan, "google_pubsub_subscription")["enable_exactly_once_delivery"], true);
    }

    checked_variables(only(pull, "google_cloud_run_v2_worker_pool")).await?;
    assert_eq!(only(pull, "google_pubsub_subscription")["ack_deadline_seconds"], 60);
    assert_eq!(
        grants(pull),
        [
            "project roles/cloudtrace.agent",
            "project roles/monitoring.metricWriter",
            "pubsub_schema roles/pubsub.viewer",
            "pubsub_subscription roles/pubsub.subscriber",
            "pubsub_subscription roles/pubsub.viewer",
            "pubsub_topic roles/pubsub.viewer",
            "secret_manager_secret roles/secretmanager.secretAccessor",
        ]
    );

    let variables = checked_variables(only(push, "google_cloud_run_v2_service")).await?;
    let container = &only(push, "google_cloud_run_v2_service")["template"][0]["containers"][0];
    assert_eq!(container["ports"][0]["name"], "h2c");
    let target = &only(push, "google_pubsub_subscription")["push_config"][0];
    assert_eq!(target["push_endpoint"], "https://rowmill-123.europe-west1.run.app");
    assert_eq!(target["oidc_token"][0]["audience"], variables["ROWMILL_PUSH_AUDIENCE"]);
    assert!(grants(push).contains(&"pubsub_topic roles/pubsub.publisher".into()));
    assert!(!grants(push).contains(&"pubsub_subscription roles/pubsub.subscriber".into()));

    check_monitoring(pull).await
}

#[test]
fn no_file_asks_for_an_exactly_once_subscription() -> Result<()> {
    for folder in ["cloud-run", "compose"] {
        for entry in fs::read_dir(file(folder))? {
            let path = entry?.path();
            if path.extension().is_some_and(|kind| kind == "tf" || kind == "yaml") {
                let content = fs::read_to_string(&path)?.to_lowercase().replace(['_', '-'], "");
                assert!(!content.contains("enableexactlyonce"), "{}", path.display());
            }
        }
    }
    Ok(())
}
