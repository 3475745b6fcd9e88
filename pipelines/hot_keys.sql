-- Hot keys: the most requested URLs of the last few seconds, so that caches can spread them.

-- `line` is the record in the common log format, whatever it came in. No proxy is trusted, since
-- who asked does not matter here. A failed request is no hit, so it needs no method or target.
CREATE TABLE access_log (
  value TEXT NOT NULL,
  line TEXT GENERATED ALWAYS AS (
    log_line(value, checked_log_format('${log_format}', 'method, target, status'), '')
  ) STORED,
  ts TIMESTAMP GENERATED ALWAYS AS (to_timestamp_millis(log_time(line))) STORED,
  request TEXT GENERATED ALWAYS AS (log_request(line)) STORED,
  status INT GENERATED ALWAYS AS (log_status(line)) STORED,
  CONSTRAINT has_status CHECK (status IS NOT NULL),
  CONSTRAINT has_method CHECK (status >= ${hot_status_below} OR request NOT LIKE '-%'),
  CONSTRAINT has_target CHECK (status >= ${hot_status_below} OR request LIKE '% %'),
  WATERMARK FOR ts AS (ts - INTERVAL '${access_log_delay_seconds} seconds')
) WITH (
  connector = 'kafka', type = 'source', bootstrap_servers = '${kafka_brokers}',
  topic = 'access_log', format = 'raw_string', 'source.offset' = 'earliest'
);

CREATE VIEW requests AS
SELECT request, status FROM access_log;

-- Only reads that worked are worth caching.
CREATE VIEW hits AS
SELECT cache_key(request, '${hot_key_params}') AS key
FROM requests
WHERE (request LIKE 'GET %' OR request LIKE 'HEAD %') AND status < ${hot_status_below};

CREATE VIEW hot AS
SELECT window, key, hits
FROM (
  SELECT hop(INTERVAL '${hot_slide_seconds} seconds', INTERVAL '${hot_window_seconds} seconds') AS window,
         key, count(*) AS hits
  FROM hits WHERE key IS NOT NULL GROUP BY 1, 2
)
WHERE hits >= ${hot_min_hits};

-- One cache copy can serve only so many hits, so hotter keys get more replicas.
CREATE VIEW ranking AS
SELECT window.end AS window_end, key, hits, CAST(position AS BIGINT) AS rank,
       least(CAST(ceil(hits / CAST(${hot_hits_per_replica} AS DOUBLE)) AS BIGINT), ${hot_max_replicas}) AS replicas
FROM (
  SELECT window, key, hits, row_number() OVER (PARTITION BY window ORDER BY hits DESC, key) AS position
  FROM hot
)
WHERE position <= ${hot_top};

CREATE TABLE hot_keys (
  window_end TIMESTAMP NOT NULL, key TEXT NOT NULL, hits BIGINT NOT NULL,
  rank BIGINT NOT NULL, replicas BIGINT NOT NULL
) WITH (
  connector = 'kafka', type = 'sink', bootstrap_servers = '${kafka_brokers}',
  topic = 'hot_keys', format = 'json', 'sink.key_field' = 'key'
);

CREATE TABLE hot_keys_history WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'hot_keys');

CREATE TABLE hot_keys_latest WITH (
  connector = 'redis', address = '${redis_url}', format = 'json', target = 'string',
  'target.key' = 'hot:key:{key}',
  'target.expiry_column' = 'window_end', 'target.ttl_secs' = '${hot_ttl_seconds}'
);

CREATE TABLE hot_keys_top WITH (
  connector = 'redis', address = '${redis_url}', target = 'sorted_set',
  'target.key' = 'hot:top', 'target.member_column' = 'key', 'target.score_column' = 'hits',
  'target.expiry_column' = 'window_end', 'target.ttl_secs' = '${hot_ttl_seconds}'
);

INSERT INTO hot_keys SELECT * FROM ranking;
INSERT INTO hot_keys_history SELECT * FROM ranking;
INSERT INTO hot_keys_latest SELECT * FROM ranking;
INSERT INTO hot_keys_top SELECT * FROM ranking;
