-- Circuit breakers: services that callers should leave alone for a moment.

CREATE TABLE service_calls (
  ts TIMESTAMP NOT NULL,
  service TEXT NOT NULL,
  success BOOLEAN NOT NULL,
  latency_ms DOUBLE NOT NULL CHECK (NOT isnan(latency_ms)),
  WATERMARK FOR ts AS (ts - INTERVAL '${service_calls_delay_seconds} seconds')
) WITH (
  connector = 'kafka', type = 'source', bootstrap_servers = '${kafka_brokers}',
  topic = 'service_calls', format = 'json', 'source.offset' = 'earliest'
);

CREATE VIEW health AS
SELECT hop(INTERVAL '${breaker_slide_seconds} seconds', INTERVAL '${breaker_window_seconds} seconds') AS window,
       service, count(*) AS calls, count(CASE WHEN NOT success THEN 1 END) AS failures,
       percentile(latency_ms, 99) AS p99_ms, max(CASE WHEN NOT success THEN ts END) AS last_failure,
       max(CASE WHEN latency_ms > ${breaker_p99_ms} THEN ts END) AS last_slow_call
FROM service_calls GROUP BY 1, 2;

-- Only a bad call in the last slide keeps a breaker open, so its key lapses and callers try again.
-- By then the calls that opened it have left the window.
CREATE VIEW verdicts AS
SELECT window, service, calls, failures, p99_ms,
       CASE
         WHEN failures >= ${breaker_failures}
              AND last_failure >= window.end - INTERVAL '${breaker_slide_seconds} seconds' THEN 'failure_count'
         WHEN calls >= ${breaker_min_calls} AND failures * 100 >= calls * ${breaker_failed_percent}
              AND last_failure >= window.end - INTERVAL '${breaker_slide_seconds} seconds' THEN 'failure_ratio'
         WHEN calls >= ${breaker_min_calls} AND p99_ms > ${breaker_p99_ms}
              AND last_slow_call >= window.end - INTERVAL '${breaker_slide_seconds} seconds' THEN 'p99_latency'
       END AS rule
FROM health;

CREATE VIEW opened AS
SELECT window.end AS window_end, rule, service, calls, failures, p99_ms,
       window.end + INTERVAL '${breaker_open_seconds} seconds' AS open_until
FROM verdicts WHERE rule IS NOT NULL;

CREATE TABLE open_breakers WITH (
  connector = 'kafka', type = 'sink', bootstrap_servers = '${kafka_brokers}',
  topic = 'open_breakers', format = 'json', 'sink.key_field' = 'service'
);

CREATE TABLE open_breakers_history WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'open_breakers');

CREATE TABLE breaker_keys WITH (
  connector = 'redis', address = '${redis_url}', format = 'json', target = 'string',
  'target.key' = 'breaker:{service}',
  'target.expiry_column' = 'open_until'
);

INSERT INTO open_breakers SELECT * FROM opened;
INSERT INTO open_breakers_history SELECT * FROM opened;
INSERT INTO breaker_keys SELECT * FROM opened;
