CREATE TABLE IF NOT EXISTS reviews (
  reviewed_at DateTime64(3, 'UTC'),
  id String,
  subject_type LowCardinality(String),
  subject String,
  decision LowCardinality(String),
  through DateTime64(3, 'UTC'),
  reviewer String,
  note String,
  INDEX by_subject subject TYPE bloom_filter GRANULARITY 1
) ENGINE = ReplacingMergeTree
PARTITION BY toYYYYMM(reviewed_at)
ORDER BY (reviewed_at, id);

CREATE TABLE IF NOT EXISTS weir_list_edits (
  edited_at DateTime64(3, 'UTC'),
  id String,
  list LowCardinality(String),
  value String,
  action LowCardinality(String),
  expires_at Nullable(DateTime64(3, 'UTC')),
  note String,
  editor String
) ENGINE = ReplacingMergeTree
ORDER BY (list, edited_at, id);

CREATE TABLE IF NOT EXISTS weir_decisions (
  decided_at DateTime64(3, 'UTC') CODEC(Delta, LZ4),
  `check` LowCardinality(String),
  request String,
  allow Bool,
  reason LowCardinality(String),
  shadow_reason LowCardinality(String),
  retry_at Nullable(DateTime64(3, 'UTC')),
  inputs String,
  is_first UInt8
) ENGINE = ReplacingMergeTree(is_first)
PARTITION BY toYYYYMM(decided_at)
ORDER BY (decided_at, `check`, request);
