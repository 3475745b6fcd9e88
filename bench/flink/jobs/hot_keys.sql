-- pipelines/hot_keys.sql in Flink's dialect.

CREATE TABLE access_log (
  line STRING,
  ts AS log_time(line),
  WATERMARK FOR ts AS ts - INTERVAL '${access_log_delay_seconds}' SECOND
) WITH (${source}, 'topic' = 'access_log', 'format' = 'raw');

CREATE TABLE hot_keys (window_end TIMESTAMP(3), `key` STRING, hits BIGINT, `rank` BIGINT, replicas BIGINT)
WITH (${sink}, 'topic' = 'hot_keys');

-- Flink would call a scalar function twice, for the filter and for the column.
CREATE VIEW hits AS
SELECT ts, `key`
FROM access_log, LATERAL TABLE(hit_key(line, '${hot_key_params}', ${hot_status_below})) AS hit(`key`);

CREATE VIEW hot AS
SELECT window_start, window_end, `key`, count(*) AS hits
FROM HOP(TABLE hits, DESCRIPTOR(ts), ${hot_slide_seconds:interval}, ${hot_window_seconds:interval})
GROUP BY window_start, window_end, `key`
HAVING count(*) >= ${hot_min_hits};

INSERT INTO hot_keys
SELECT window_end, `key`, hits, place,
       least(CAST(ceil(hits / CAST(${hot_hits_per_replica} AS DOUBLE)) AS BIGINT), ${hot_max_replicas})
FROM (
  SELECT *, row_number() OVER (PARTITION BY window_start, window_end ORDER BY hits DESC, `key`) AS place
  FROM hot
)
WHERE place <= ${hot_top};
