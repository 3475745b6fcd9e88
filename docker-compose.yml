# docker compose up                    the pipelines on the embedded engine
# docker compose --profile arroyo up   the same pipelines on Arroyo
#
# Every port is published on loopback only. See docs/compose.md.
name: weir

x-services: &services
  WEIR_KAFKA_BROKERS: kafka:19092
  WEIR_REDIS_URL: redis://redis:6379
  WEIR_CLICKHOUSE_URL: http://weir:${CLICKHOUSE_PASSWORD:-weir-on-this-machine}@clickhouse:8123/weir

x-grafana-login: &grafana-login
  CLICKHOUSE_GRAFANA_PASSWORD: ${CLICKHOUSE_GRAFANA_PASSWORD:-grafana-on-this-machine}

x-weir: &weir
  build: .
  environment: *services
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}

x-health: &health
  interval: 5s
  timeout: 10s
  retries: 12
  start_period: 1m

services:
  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: 48
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      <<: *health
      interval: 15s
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  redis:
    image: redis:8.2.2
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes"]
    ports: ["127.0.0.1:6379:6379"]
    volumes: [redis:/data]
    healthcheck:
      <<: *health
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]

  clickhouse:
    image: clickhouse/clickhouse-server:25.8.11.66
    restart: unless-stopped
    ports: ["127.0.0.1:8123:8123"]
    volumes:
      - ./deploy/clickhouse/grafana.xml:/etc/clickhouse-server/users.d/grafana.xml:ro
      - clickhouse:/var/lib/clickhouse
    environment:
      <<: *grafana-login
      CLICKHOUSE_USER: weir
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:-weir-on-this-machine}
    ulimits:
      nofile: 262144
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://clickhouse:8123/ping"]

  migrate:
    <<: *weir
    restart: "no"
    command: ["migrate"]
    depends_on:
      kafka: {condition: service_healthy}
      redis: {condition: service_healthy}
      clickhouse: {condition: service_healthy}

  traffic:
    <<: *weir
    command: ["generate", "--live"]

  pipelines:
    <<: *weir
    # The empty profile is active only while no other is, so the two engines do not start together.
    profiles: [""]
    command: ["run", "pipelines/hot_keys.sql", "pipelines/login_anomalies.sql", "pipelines/risk_checks.sql",
              "pipelines/index_prices.sql", "--metrics-listen", "0.0.0.0:9464"]
    volumes: [state:/project/state]
    stop_grace_period: 1m
    healthcheck: &ready
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:9464/ready"]

  serve:
    <<: *weir
    command: ["serve", "--listen", "0.0.0.0:8080"]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      <<: *services
      WEIR_PIPELINE_URLS: http://pipelines:9464
      WEIR_SERVE_READ_TOKEN: ${WEIR_SERVE_READ_TOKEN:-read-on-this-machine}
      WEIR_SERVE_CHECK_TOKEN: ${WEIR_SERVE_CHECK_TOKEN:-check-on-this-machine}
      WEIR_SERVE_REVIEW_TOKEN: ${WEIR_SERVE_REVIEW_TOKEN:-review-on-this-machine}
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:8080/health"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/var/lib/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    environment:
      <<: *grafana-login
      GF_PLUGINS_PREINSTALL_SYNC: grafana-clickhouse-datasource@4.11.1
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-weir-on-this-machine}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    depends_on:
      migrate: {condition: service_completed_successfully}
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

  arroyo:
    # The plain image would download Rust and a C compiler for the UDFs, in every new container.
    image: ghcr.io/arroyosystems/arroyo-full:0.15.0
    profiles: [arroyo]
    restart: unless-stopped
    command: [--config, /etc/arroyo.toml, cluster]
    ports: ["127.0.0.1:5115:5115"]
    volumes:
      - ./deploy/arroyo/config.toml:/etc/arroyo.toml:ro
      - arroyo:/data
    environment:
      ARROYO__API__BIND_ADDRESS: 0.0.0.0
    stop_grace_period: 1m
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, "http://127.0.0.1:5115/api/v1/ping"]

  deploy:
    <<: *weir
    profiles: [arroyo]
    restart: on-failure:3
    command: ["deploy", "pipelines/hot_keys.sql", "pipelines/login_anomalies.sql", "pipelines/risk_checks.sql",
              "pipelines/index_prices.sql", "--arroyo", "http://arroyo:5115"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      arroyo: {condition: service_healthy}

  relay:
    <<: *weir
    profiles: [arroyo]
    command: ["relay", "pipelines/hot_keys.sql", "pipelines/login_anomalies.sql", "pipelines/risk_checks.sql",
              "pipelines/index_prices.sql", "--metrics-listen", "0.0.0.0:9464"]
    networks:
      # Prometheus and the console find it where they find the embedded engine.
      default: {aliases: [pipelines]}
    healthcheck:
      <<: *ready
      # The first deployment compiles the UDFs.
      start_period: 20m

volumes:
  arroyo:
  clickhouse:
  grafana:
  kafka:
  prometheus:
  redis:
  state:
