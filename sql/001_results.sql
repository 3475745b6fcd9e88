-- The results of the four jobs.
--
-- The deduplication window drops an insert that is retried. ReplacingMergeTree folds the rows of a
-- job that was started over, but only for readers that say FINAL, as the views in views.sql do.

-- Read by time range.
CREATE TABLE IF NOT EXISTS hot_keys (
  window_end DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
  key String CODEC(ZSTD),
  hits Int64,
  rank Int64,
  replicas Int64
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(window_end)
ORDER BY (window_end, key)
SETTINGS non_replicated_deduplication_window = 1000;

-- Read by time range, and by subject through the index.
CREATE TABLE IF NOT EXISTS login_alerts (
  window_end DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
  rule LowCardinality(String),
  subject_type LowCardinality(String),
  subject String,
  value Int64,
  restrict_until Nullable(DateTime64(3, 'UTC')),
  INDEX by_subject subject TYPE bloom_filter GRANULARITY 1
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(window_end)
ORDER BY (window_end, rule, subject_type, subject)
SETTINGS non_replicated_deduplication_window = 1000;

-- The same shape as login_alerts.
CREATE TABLE IF NOT EXISTS risk_alerts (
  window_end DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
  rule LowCardinality(String),
  subject_type LowCardinality(String),
  subject String,
  value Int64,
  restrict_until Nullable(DateTime64(3, 'UTC')),
  INDEX by_subject subject TYPE bloom_filter GRANULARITY 1
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(window_end)
ORDER BY (window_end, rule, subject_type, subject)
SETTINGS non_replicated_deduplication_window = 1000;

-- Read one symbol at a time.
CREATE TABLE IF NOT EXISTS index_prices (
  window_end DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
  symbol LowCardinality(String),
  price Float64 CODEC(ZSTD),
  sources Int64,
  clamped Int64
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(window_end)
ORDER BY (symbol, window_end)
SETTINGS non_replicated_deduplication_window = 1000;

-- Read one symbol at a time.
CREATE TABLE IF NOT EXISTS candles (
  window_start DateTime64(3, 'UTC') CODEC(Delta, ZSTD),
  exchange LowCardinality(String),
  symbol LowCardinality(String),
  open Float64,
  high Float64,
  low Float64,
  close Float64,
  volume Float64,
  quote_volume Float64,
  trades Int64
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(window_start)
ORDER BY (symbol, exchange, window_start)
SETTINGS non_replicated_deduplication_window = 1000;
