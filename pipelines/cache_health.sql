-- Cache health: caches that no longer shield their store, and keys known not to exist.

CREATE TABLE cache_lookups (
  ts TIMESTAMP NOT NULL,
  cache TEXT NOT NULL,
  key TEXT NOT NULL,
  outcome TEXT NOT NULL,  -- hit, miss, or absent from the store too
  expired BOOLEAN,        -- on a miss: the entry was there until its time ran out
  CHECK (lower(outcome) IN ('hit', 'miss', 'absent')),
  WATERMARK FOR ts AS (ts - INTERVAL '${cache_lookups_delay_seconds} seconds')
) WITH (
  connector = 'kafka', type = 'source', bootstrap_servers = '${kafka_brokers}',
  topic = 'cache_lookups', format = 'json', 'source.offset' = 'earliest'
);

CREATE VIEW lookups AS
SELECT ts, cache, key, lower(outcome) AS outcome, expired FROM cache_lookups;

-- A ratio of a handful of lookups means nothing.
CREATE VIEW busy_caches AS
SELECT window, cache, total, hits
FROM (
  SELECT hop(INTERVAL '${cache_ratio_slide_seconds} seconds', INTERVAL '${cache_ratio_window_seconds} seconds') AS window,
         cache, count(*) AS total, count(CASE WHEN outcome = 'hit' THEN 1 END) AS hits,
         max(CASE WHEN outcome <> 'hit' THEN ts END) AS last_seen
  FROM lookups GROUP BY 1, 2
)
WHERE total >= ${cache_min_lookups} AND last_seen >= window.end - INTERVAL '${cache_ratio_slide_seconds} seconds';

-- The cache is too small, or its entries too short-lived.
CREATE VIEW low_hit_ratio AS
SELECT window.end AS window_end, 'low_hit_ratio' AS rule, cache, '' AS key, 100.0 * hits / total AS value
FROM busy_caches WHERE hits * 100 < total * ${cache_min_hit_percent};

-- Nearly everything goes through to the store, as when someone asks for made-up keys.
CREATE VIEW penetration AS
SELECT window.end AS window_end, 'penetration' AS rule, cache, '' AS key, 100.0 * (total - hits) / total AS value
FROM busy_caches WHERE (total - hits) * 100 >= total * ${cache_penetration_percent};

-- A popular key has dropped out, and every caller loads it at once.
CREATE VIEW stampede AS
SELECT window.end AS window_end, 'stampede' AS rule, cache, key, CAST(misses AS DOUBLE) AS value
FROM (
  SELECT hop(INTERVAL '${cache_burst_slide_seconds} seconds', INTERVAL '${cache_burst_window_seconds} seconds') AS window,
         cache, key, count(*) AS misses, max(ts) AS last_seen
  FROM lookups WHERE outcome = 'miss' GROUP BY 1, 2, 3
)
WHERE misses >= ${cache_stampede_misses} AND last_seen >= window.end - INTERVAL '${cache_burst_slide_seconds} seconds';

-- Keys that were written together with one lifetime expire together.
CREATE VIEW mass_expiry AS
SELECT window.end AS window_end, 'mass_expiry' AS rule, cache, '' AS key, CAST(keys AS DOUBLE) AS value
FROM (
  SELECT hop(INTERVAL '${cache_burst_slide_seconds} seconds', INTERVAL '${cache_burst_window_seconds} seconds') AS window,
         cache, count(DISTINCT key) AS keys, max(ts) AS last_seen
  FROM lookups WHERE outcome = 'miss' AND expired GROUP BY 1, 2
)
WHERE keys >= ${cache_expired_keys} AND last_seen >= window.end - INTERVAL '${cache_burst_slide_seconds} seconds';

CREATE VIEW alerts AS
SELECT * FROM low_hit_ratio
UNION ALL SELECT * FROM penetration
UNION ALL SELECT * FROM stampede
UNION ALL SELECT * FROM mass_expiry;

-- A key that was found even once in the window may just have been created, so it is not marked.
CREATE VIEW known_absent AS
SELECT window.end AS window_end, cache, key, total AS lookups
FROM (
  SELECT hop(INTERVAL '${cache_burst_slide_seconds} seconds', INTERVAL '${cache_burst_window_seconds} seconds') AS window,
         cache, key, count(*) AS total, count(CASE WHEN outcome = 'absent' THEN 1 END) AS absences,
         max(ts) AS last_seen
  FROM lookups GROUP BY 1, 2, 3
)
WHERE absences = total AND total >= ${cache_absent_lookups}
  AND last_seen >= window.end - INTERVAL '${cache_burst_slide_seconds} seconds';

CREATE TABLE cache_alerts WITH (
  connector = 'kafka', type = 'sink', bootstrap_servers = '${kafka_brokers}',
  topic = 'cache_alerts', format = 'json', 'sink.key_field' = 'cache'
);

CREATE TABLE cache_alerts_history WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'cache_alerts');

CREATE TABLE absent_keys WITH (
  connector = 'redis', address = '${redis_url}', format = 'json', target = 'string',
  'target.key' = 'absent:{cache}:{key}',
  'target.expiry_column' = 'window_end', 'target.ttl_secs' = '${cache_absent_ttl_seconds}'
);

INSERT INTO cache_alerts SELECT * FROM alerts;
INSERT INTO cache_alerts_history SELECT * FROM alerts;
INSERT INTO absent_keys SELECT * FROM known_absent;
