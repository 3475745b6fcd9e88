-- What reviewers decided. `through` is the window_end of the newest alert that a review covers.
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
