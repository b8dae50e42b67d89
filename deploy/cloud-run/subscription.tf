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

  # Replacing it would discard its backlog.
  lifecycle {
    prevent_destroy = true
    ignore_changes  = [filter, enable_message_ordering, message_retention_duration, retain_acked_messages]
  }
}
