-- Rate limits: clients that send too much, from the access log.

-- The dialect demands a time that is NOT NULL, so an unreadable one is written as the epoch.
-- Such a line goes to dead_letters.
CREATE TABLE access_log (
  value TEXT NOT NULL,
  ts TIMESTAMP NOT NULL GENERATED ALWAYS AS (
    CAST(coalesce(to_timestamp_millis(log_time(log_line(value))), TIMESTAMP '1970-01-01 00:00:00') AS TIMESTAMP)
  ) STORED,
  WATERMARK FOR ts AS (
    CAST(coalesce(to_timestamp_millis(log_time(log_line(value))), TIMESTAMP '1970-01-01 00:00:00') AS TIMESTAMP)
    - INTERVAL '${access_log_delay_seconds} seconds'
  )
) WITH (
  connector = 'kafka', type = 'source', bootstrap_servers = '${kafka_brokers}',
  topic = 'access_log', format = 'raw_string', 'source.offset' = 'earliest'
);

-- An IPv6 client can rotate through its /64, so the network is what is limited.
CREATE VIEW requests AS
SELECT ts, ip_network(log_client(log_line(value))) AS client FROM access_log;

-- Counts start anew each window, so a burst across the boundary can pass at twice the limit.
CREATE VIEW fixed_window AS
SELECT window.end AS window_end, 'fixed_window' AS rule, client, requests,
       window.end + INTERVAL '${throttle_seconds} seconds' AS throttle_until
FROM (
  SELECT tumble(INTERVAL '${rate_window_seconds} seconds') AS window, client, count(*) AS requests
  FROM requests WHERE client IS NOT NULL GROUP BY 1, 2
)
WHERE requests > ${rate_fixed_limit};

-- Catches that burst, and within a slide rather than at the window's end.
CREATE VIEW sliding_window AS
SELECT window.end AS window_end, 'sliding_window' AS rule, client, requests,
       window.end + INTERVAL '${throttle_seconds} seconds' AS throttle_until
FROM (
  SELECT hop(INTERVAL '${rate_slide_seconds} seconds', INTERVAL '${rate_window_seconds} seconds') AS window,
         client, count(*) AS requests, max(ts) AS last_seen
  FROM requests WHERE client IS NOT NULL GROUP BY 1, 2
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
