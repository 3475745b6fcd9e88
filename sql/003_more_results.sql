-- The results of the seven further jobs, kept like those in 001_results.sql.

CREATE TABLE IF NOT EXISTS cache_alerts (
  window_end DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
  rule LowCardinality(String),
  cache LowCardinality(String),
  key String,
  value Float64
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(window_end)
ORDER BY (window_end, rule, cache, key)
SETTINGS non_replicated_deduplication_window = 1000;

CREATE TABLE IF NOT EXISTS throttles (
  window_end DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
  rule LowCardinality(String),
  client String,
  requests Int64,
  throttle_until DateTime64(3, 'UTC')
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(window_end)
ORDER BY (window_end, rule, client)
SETTINGS non_replicated_deduplication_window = 1000;

CREATE TABLE IF NOT EXISTS open_breakers (
  window_end DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
  rule LowCardinality(String),
  service LowCardinality(String),
  calls Int64,
  failures Int64,
  p99_ms Float64,
  open_until DateTime64(3, 'UTC')
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(window_end)
ORDER BY (window_end, service)
SETTINGS non_replicated_deduplication_window = 1000;

CREATE TABLE IF NOT EXISTS reconciliations (
  window_end DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
  tag LowCardinality(String),
  op_id String,
  state LowCardinality(String),
  business_amount Nullable(Int64),
  platform_amount Nullable(Int64),
  delay_ms Nullable(Int64),
  INDEX by_op op_id TYPE bloom_filter GRANULARITY 1
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(window_end)
ORDER BY (window_end, tag, op_id)
SETTINGS non_replicated_deduplication_window = 1000;

CREATE TABLE IF NOT EXISTS task_alerts (
  window_end DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
  rule LowCardinality(String),
  kind LowCardinality(String),
  task_id String,
  step String
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(window_end)
ORDER BY (window_end, rule, kind, task_id, step)
SETTINGS non_replicated_deduplication_window = 1000;

CREATE TABLE IF NOT EXISTS step_times (
  window_end DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
  kind LowCardinality(String),
  task_id String,
  step LowCardinality(String),
  took_ms Int64
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(window_end)
ORDER BY (window_end, kind, task_id, step)
SETTINGS non_replicated_deduplication_window = 1000;

CREATE TABLE IF NOT EXISTS answer_stats (
  window_end DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
  question_id String,
  answers Int64,
  correct_share Float64,
  choices String
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(window_end)
ORDER BY (question_id, window_end)
SETTINGS non_replicated_deduplication_window = 1000;

CREATE TABLE IF NOT EXISTS depth_updates (
  window_end DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
  symbol LowCardinality(String),
  kind LowCardinality(String),
  prev_seq Nullable(Int64),
  seq Int64,
  bids String CODEC(ZSTD),
  asks String CODEC(ZSTD)
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(window_end)
ORDER BY (symbol, window_end)
SETTINGS non_replicated_deduplication_window = 1000;
