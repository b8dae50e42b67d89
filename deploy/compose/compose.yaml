# A whole pipeline on one machine, for trying rowmill out. See docs/deploy.md.
# Nothing here is protected, so every port is published on loopback only.
name: rowmill

services:
  rowmill:
    build: ../..
    environment:
      PUBSUB_EMULATOR_HOST: pubsub:8085
      ROWMILL_SOURCE_SUBSCRIPTION: projects/local/subscriptions/events
      ROWMILL_TRANSFORM_MODULE: passthrough
      ROWMILL_CLICKHOUSE_URL: http://clickhouse:8123
      ROWMILL_CLICKHOUSE_USER: rowmill
      ROWMILL_CLICKHOUSE_PASSWORD: rowmill
      ROWMILL_CLICKHOUSE_TABLE: events
      ROWMILL_DEAD_LETTER_TABLE: events_dead
      ROWMILL_LOG_FORMAT: text
      OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
      OTEL_METRIC_EXPORT_INTERVAL: "5000"
    depends_on:
      topic: { condition: service_completed_successfully }
      clickhouse: { condition: service_started }
      collector: { condition: service_started }

  pubsub:
    image: gcr.io/google.com/cloudsdktool/google-cloud-cli:emulators
    command: gcloud beta emulators pubsub start --project=local --host-port=0.0.0.0:8085
    ports: ["127.0.0.1:8085:8085"]

  # Creates the topic and its subscription, then ends.
  topic:
    image: curlimages/curl:8.11.1
    entrypoint: [sh, -ec]
    command:
      - |
        put() { curl -sS --retry 60 --retry-delay 1 --retry-all-errors -X PUT --json "$$2" "http://pubsub:8085/v1/projects/local/$$1"; }
        put topics/events '{}'
        put subscriptions/events '{"topic": "projects/local/topics/events"}'
    depends_on: [pubsub]

  clickhouse:
    image: clickhouse/clickhouse-server:25.8
    environment:
      CLICKHOUSE_USER: rowmill
      CLICKHOUSE_PASSWORD: rowmill
    volumes: ["./events.sql:/docker-entrypoint-initdb.d/events.sql:ro"]
    ports: ["127.0.0.1:8123:8123"]

  collector:
    image: otel/opentelemetry-collector-contrib:0.135.0
    volumes: ["./collector.yaml:/etc/otelcol-contrib/config.yaml:ro"]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/rowmill.json
    volumes:
      - ./grafana-datasource.yaml:/etc/grafana/provisioning/datasources/rowmill.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/rowmill.yaml:ro
      - ../monitoring/dashboard.json:/etc/dashboards/rowmill.json:ro
    ports: ["127.0.0.1:3000:3000"]
