# It has no dead-letter policy: one would count a ClickHouse outage against healthy messages.
resource "google_pubsub_subscription" "source" {
  project = var.project
  name    = coalesce(var.subscription, var.name)
  topic   = var.topic
  # For push, this is also how long a request may take.
  ack_deadline_seconds = local.is_push ? 600 : 60

  expiration_policy {
    ttl = ""
  }

  dynamic "push_config" {
    for_each = google_service_account.pusher
    content {
      push_endpoint = local.push_url
      oidc_token {
        service_account_email = push_config.value.email
        audience              = local.push_url
      }
    }
  }

  lifecycle {
    # Replacing it would discard its backlog.
    prevent_destroy = true
    # An imported subscription keeps these. A message transform may be what removes private data.
    ignore_changes = [
      bigquery_config,
      cloud_storage_config,
      enable_message_ordering,
      filter,
      labels,
      message_retention_duration,
      message_transforms,
      retain_acked_messages,
      retry_policy,
      tags,
    ]
  }
}
