-- Depth: order-book changes, merged per price level into one update per symbol and interval.

CREATE TABLE depth (
  ts TIMESTAMP NOT NULL,
  symbol TEXT NOT NULL,
  kind TEXT NOT NULL CHECK (lower(kind) IN ('snapshot', 'delta')),
  prev_seq BIGINT,     -- of a delta: the seq of the message before it
  seq BIGINT NOT NULL,
  bids TEXT[][],       -- [price, quantity] pairs; a quantity of 0 removes the level
  asks TEXT[][],
  WATERMARK FOR ts AS (ts - INTERVAL '${depth_delay_ms} milliseconds')
) WITH (
  connector = 'kafka', type = 'source', bootstrap_servers = '${kafka_brokers}',
  topic = 'depth', format = 'json', 'source.offset' = 'earliest'
);

-- A row for each level, and one for each message, since one without levels still extends the chain.
-- Prices stay text throughout, so they are exact.
CREATE VIEW parts AS
SELECT ts, symbol, seq, 'bid' AS side, plain_decimal(level[1]) AS price, plain_decimal(level[2]) AS quantity,
       CAST(NULL AS BIGINT) AS prev_seq, CAST(NULL AS BIGINT) AS snapshot_seq
FROM (SELECT ts, symbol, seq, unnest(bids) AS level FROM depth)
UNION ALL
SELECT ts, symbol, seq, 'ask' AS side, plain_decimal(level[1]) AS price, plain_decimal(level[2]) AS quantity,
       CAST(NULL AS BIGINT) AS prev_seq, CAST(NULL AS BIGINT) AS snapshot_seq
FROM (SELECT ts, symbol, seq, unnest(asks) AS level FROM depth)
UNION ALL
SELECT ts, symbol, seq, 'message', CAST(seq AS TEXT), '', coalesce(prev_seq, -1),
       CASE WHEN lower(kind) = 'snapshot' THEN seq END
FROM depth;

CREATE VIEW latest AS
SELECT tumble(INTERVAL '${depth_interval_ms} milliseconds') AS window, symbol, side, price,
       last_value(quantity ORDER BY seq) AS quantity, max(seq) AS seq,
       min(prev_seq) AS prev_seq, max(snapshot_seq) AS snapshot_seq
FROM parts GROUP BY 1, 2, 3, 4;

-- A snapshot replaces the whole book, and with it whatever came before it in the interval.
-- Each level starts with the count of its price's whole digits, so that levels sort by price as text.
CREATE VIEW current AS
SELECT window, symbol, side, price, seq, prev_seq, snapshot_at,
       price IS NULL OR quantity IS NULL AS is_unreadable,
       CASE WHEN snapshot_at IS NULL OR quantity <> '0' THEN concat(
         lpad(CAST(character_length(split_part(price, '.', 1)) AS TEXT), 9, '0'), '["', price, '","', quantity, '"]'
       ) END AS level
FROM (SELECT *, max(snapshot_seq) OVER (PARTITION BY window, symbol) AS snapshot_at FROM latest)
WHERE seq >= coalesce(snapshot_at, seq);

-- A missing message or an unreadable level makes the update a `gap`: no book can be trusted from
-- then until the next snapshot. A gap between two updates shows in their prev_seq and seq.
CREATE VIEW updates AS
SELECT window.end AS window_end, symbol,
       CASE WHEN is_broken THEN 'gap' WHEN snapshot_at IS NULL THEN 'delta' ELSE 'snapshot' END AS kind,
       CASE WHEN snapshot_at IS NULL THEN prev_seq END AS prev_seq, seq,
       concat('[', CASE WHEN NOT is_broken THEN regexp_replace(bids, '[0-9]+\[', '[', 'g') END, ']') AS bids,
       concat('[', CASE WHEN NOT is_broken THEN regexp_replace(asks, '[0-9]+\[', '[', 'g') END, ']') AS asks
FROM (
  SELECT window, symbol, max(snapshot_at) AS snapshot_at, min(prev_seq) AS prev_seq, max(seq) AS seq,
         missing_links(prev_seq, seq) > 0 OR bool_or(is_unreadable) AS is_broken,
         array_to_string(array_sort(array_agg(CASE WHEN side = 'bid' THEN level END), 'DESC'), ',') AS bids,
         array_to_string(array_sort(array_agg(CASE WHEN side = 'ask' THEN level END)), ',') AS asks
  FROM current GROUP BY 1, 2
);

-- Updates form a chain and are final, so no sink has a grace.
CREATE TABLE depth_updates (
  window_end TIMESTAMP NOT NULL, symbol TEXT NOT NULL, kind TEXT NOT NULL, prev_seq BIGINT,
  seq BIGINT NOT NULL, bids JSON NOT NULL, asks JSON NOT NULL
) WITH (
  connector = 'kafka', type = 'sink', bootstrap_servers = '${kafka_brokers}',
  topic = 'depth_updates', format = 'json', 'sink.key_field' = 'symbol', grace = '0 seconds'
);

CREATE TABLE depth_updates_history WITH (
  connector = 'clickhouse', url = '${clickhouse_url}', table = 'depth_updates', grace = '0 seconds'
);

-- `weir serve` reads the latest update, and follows each prev_seq back to the last one that it saw.
CREATE TABLE depth_links WITH (
  connector = 'redis', address = '${redis_url}', format = 'json', target = 'string',
  'target.key' = 'depth:v1:{seq}:{symbol}',
  'target.expiry_column' = 'window_end', 'target.ttl_secs' = '${depth_ttl_seconds}', grace = '0 seconds'
);

CREATE TABLE depth_latest WITH (
  connector = 'redis', address = '${redis_url}', format = 'json', target = 'string',
  'target.key' = 'depth:v1:latest:{symbol}',
  'target.expiry_column' = 'window_end', 'target.ttl_secs' = '${depth_ttl_seconds}', grace = '0 seconds'
);

INSERT INTO depth_updates SELECT * FROM updates;
INSERT INTO depth_updates_history SELECT * FROM updates;
INSERT INTO depth_links SELECT * FROM updates;
INSERT INTO depth_latest SELECT * FROM updates;
