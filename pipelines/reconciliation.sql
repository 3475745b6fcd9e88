-- Reconciliation: does the platform's record of each operation agree with the business's?

CREATE TABLE business_ops (
  ts TIMESTAMP NOT NULL,
  tag TEXT NOT NULL,
  op_id TEXT NOT NULL,
  amount BIGINT NOT NULL,
  status TEXT NOT NULL,
  WATERMARK FOR ts AS (ts - INTERVAL '${ops_delay_seconds} seconds')
) WITH (
  connector = 'kafka', type = 'source', bootstrap_servers = '${kafka_brokers}',
  topic = 'business_ops', format = 'json', 'source.offset' = 'earliest'
);

CREATE TABLE platform_ops (
  ts TIMESTAMP NOT NULL,
  tag TEXT NOT NULL,
  op_id TEXT NOT NULL,
  execution_id TEXT NOT NULL,  -- tells a second execution from a record sent twice
  amount BIGINT NOT NULL,
  status TEXT NOT NULL,
  WATERMARK FOR ts AS (ts - INTERVAL '${ops_delay_seconds} seconds')
) WITH (
  connector = 'kafka', type = 'source', bootstrap_servers = '${kafka_brokers}',
  topic = 'platform_ops', format = 'json', 'source.offset' = 'earliest'
);

CREATE VIEW records AS
SELECT ts, tag, op_id, ts AS business_ts, CAST(NULL AS TIMESTAMP) AS platform_ts,
       CAST(NULL AS TEXT) AS execution_id, amount, lower(status) AS status
FROM business_ops
UNION ALL
SELECT ts, tag, op_id, CAST(NULL AS TIMESTAMP) AS business_ts, ts AS platform_ts,
       execution_id, amount, lower(status) AS status
FROM platform_ops;

-- A session has no boundary for a pair to straddle. It ends once the tolerance has passed since
-- its last record, which makes its state final. Each side's latest record is the one that counts.
CREATE VIEW operations AS
SELECT session(INTERVAL '${reconcile_tolerance_seconds} seconds') AS window, tag, op_id,
       min(business_ts) AS requested_at, min(platform_ts) AS executed_at,
       count(DISTINCT execution_id) AS executions,
       last_value(amount ORDER BY business_ts NULLS FIRST) AS business_amount,
       last_value(status ORDER BY business_ts NULLS FIRST) AS business_status,
       last_value(amount ORDER BY platform_ts NULLS FIRST) AS platform_amount,
       last_value(status ORDER BY platform_ts NULLS FIRST) AS platform_status
FROM records GROUP BY 1, 2, 3;

-- The first line that applies decides, costliest fault first.
CREATE VIEW states AS
SELECT window.end AS window_end, tag, op_id,
       CASE
         WHEN executions > 1 THEN 'executed_twice'
         WHEN requested_at IS NULL THEN 'missing_in_business'
         WHEN executed_at IS NULL THEN 'missing_in_platform'
         WHEN business_amount <> platform_amount THEN 'different_amount'
         WHEN business_status <> platform_status THEN 'different_status'
         ELSE 'matched'
       END AS state,
       CASE WHEN requested_at IS NOT NULL THEN business_amount END AS business_amount,
       CASE WHEN executed_at IS NOT NULL THEN platform_amount END AS platform_amount,
       (CAST(executed_at AS BIGINT) - CAST(requested_at AS BIGINT)) / 1000000 AS delay_ms
FROM operations;

CREATE TABLE reconciliations WITH (
  connector = 'kafka', type = 'sink', bootstrap_servers = '${kafka_brokers}',
  topic = 'reconciliations', format = 'json', 'sink.key_field' = 'op_id'
);

CREATE TABLE reconciliations_history WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'reconciliations');

CREATE TABLE repairs WITH (
  connector = 'kafka', type = 'sink', bootstrap_servers = '${kafka_brokers}',
  topic = 'repairs', format = 'json', 'sink.key_field' = 'op_id'
);

INSERT INTO reconciliations SELECT * FROM states;
INSERT INTO reconciliations_history SELECT * FROM states;
INSERT INTO repairs SELECT * FROM states WHERE state <> 'matched';
