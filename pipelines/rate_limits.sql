-- Rate limits: clients that send too much, from the access log.

-- `line` is the record in the common log format, whatever it came in.
-- An IPv6 client can rotate through its /64, so the network is what is limited.
CREATE TABLE access_log (
  value TEXT NOT NULL,
  line TEXT GENERATED ALWAYS AS (
    log_line(value, checked_log_format('${log_format}', 'client'), checked_proxies('${trusted_proxies}'))
  ) STORED,
  ts TIMESTAMP GENERATED ALWAYS AS (to_timestamp_millis(log_time(line))) STORED,
  client TEXT GENERATED ALWAYS AS (ip_network(log_client(line))) STORED,
  CONSTRAINT has_client_address CHECK (client IS NOT NULL),
  WATERMARK FOR ts AS (ts - INTERVAL '${access_log_delay_seconds} seconds')
) WITH (
  connector = 'kafka', type = 'source', bootstrap_servers = '${kafka_brokers}',
  topic = 'access_log', format = 'raw_string', 'source.offset' = 'earliest'
);

CREATE VIEW requests AS
SELECT ts, client FROM access_log;

-- Counts start anew each window, so a burst across the boundary can pass at twice the limit.
CREATE VIEW fixed_window AS
SELECT window.end AS window_end, 'fixed_window' AS rule, client, requests,
       window.end + INTERVAL '${throttle_seconds} seconds' AS throttle_until
FROM (
  SELECT tumble(INTERVAL '${rate_window_seconds} seconds') AS window, client, count(*) AS requests
  FROM requests GROUP BY 1, 2
)
WHERE requests > ${rate_fixed_limit};

-- Catches that burst, and within a slide rather than at the window's end.
CREATE VIEW sliding_window AS
SELECT window.end AS window_end, 'sliding_window' AS rule, client, requests,
       window.end + INTERVAL '${throttle_seconds} seconds' AS throttle_until
FROM (
  SELECT hop(INTERVAL '${rate_slide_seconds} seconds', INTERVAL '${rate_window_seconds} seconds') AS window,
         client, count(*) AS requests, max(ts) AS last_seen
  FROM requests GROUP BY 1, 2
)
WHERE requests > ${rate_sliding_limit} AND last_seen >= window.end - INTERVAL '${rate_slide_seconds} seconds';

CREATE VIEW over_limit AS
SELECT * FROM fixed_window UNION ALL SELECT * FROM sliding_window;

CREATE TABLE throttles WITH (
  connector = 'kafka', type = 'sink', bootstrap_servers = '${kafka_brokers}',
  topic = 'throttles', format = 'json', 'sink.key_field' = 'client'
);

CREATE TABLE throttles_history WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'throttles');

CREATE TABLE throttle_keys WITH (
  connector = 'redis', address = '${redis_url}', format = 'json', target = 'string',
  'target.key' = 'throttle:{client}',
  'target.expiry_column' = 'throttle_until'
);

INSERT INTO throttles SELECT * FROM over_limit;
INSERT INTO throttles_history SELECT * FROM over_limit;
INSERT INTO throttle_keys SELECT * FROM over_limit;
