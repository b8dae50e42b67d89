data "google_project" "this" {
  count      = local.is_push ? 1 : 0
  project_id = var.project
}

locals {
  # Known before the service exists, which cannot start until its subscription does.
  push_url = one([for number in data.google_project.this[*].number : "https://${var.name}-${number}.${var.region}.run.app"])
}

resource "google_service_account" "pusher" {
  count        = local.is_push ? 1 : 0
  project      = var.project
  account_id   = "${var.name}-push"
  display_name = "Signs Pub/Sub's requests to ${var.name}"
}

resource "google_cloud_run_v2_service_iam_member" "pusher" {
  count    = local.is_push ? 1 : 0
  project  = var.project
  location = var.region
  name     = google_cloud_run_v2_service.push[0].name
  role     = "roles/run.invoker"
  member   = "serviceAccount:${google_service_account.pusher[0].email}"
}

resource "google_cloud_run_v2_service" "push" {
  count               = local.is_push ? 1 : 0
  project             = var.project
  location            = var.region
  name                = var.name
  ingress             = "INGRESS_TRAFFIC_INTERNAL_ONLY"
  deletion_protection = false

  template {
    service_account       = terraform_data.account_with_roles.output
    execution_environment = "EXECUTION_ENVIRONMENT_GEN2"
    timeout               = "${google_pubsub_subscription.source.ack_deadline_seconds}s"
    # Cloud Run's maximum. It is also the most messages that one insert can hold.
    max_instance_request_concurrency = 1000

    scaling {
      min_instance_count = var.instances
      max_instance_count = var.max_instances
    }

    # Terraform cannot share blocks between resources: change pull.tf along with what follows.
    dynamic "containers" {
      for_each = local.containers
      iterator = it
      content {
        name       = it.value.name
        image      = it.value.image
        args       = it.value.args
        depends_on = it.value.after

        resources {
          limits = it.value.limits
          # Telemetry is sent between requests too.
          cpu_idle = false
        }

        dynamic "ports" {
          for_each = it.value.name == "rowmill" ? [it.value.port] : []
          content {
            # HTTP/1 would cap an instance at 800 requests a second. The port answers both.
            name           = "h2c"
            container_port = ports.value
          }
        }

        dynamic "env" {
          for_each = it.value.env
          content {
            name  = env.key
            value = env.value
          }
        }

        dynamic "volume_mounts" {
          for_each = it.value.mounts
          content {
            name       = volume_mounts.value
            mount_path = "/mnt/${volume_mounts.value}"
          }
        }

        startup_probe {
          period_seconds    = 2
          failure_threshold = 120
          http_get {
            path = it.value.started
            port = it.value.port
          }
        }

        dynamic "liveness_probe" {
          for_each = it.value.alive
          content {
            period_seconds  = 30
            timeout_seconds = 10
            http_get {
              path = liveness_probe.value
              port = it.value.port
            }
          }
        }
      }
    }

    volumes {
      name = "secret"
      secret {
        secret = var.password_secret
        items {
          path    = "password"
          version = "latest"
        }
      }
    }

    dynamic "volumes" {
      for_each = var.bucket[*]
      content {
        name = "bucket"
        gcs {
          bucket    = volumes.value
          read_only = true
        }
      }
    }

    dynamic "vpc_access" {
      for_each = var.subnetwork[*]
      content {
        egress = "PRIVATE_RANGES_ONLY"
        network_interfaces {
          subnetwork = vpc_access.value
        }
      }
    }
  }
}
