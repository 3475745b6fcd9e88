-- bench/pipelines/nexmark_q7.sql in Flink's dialect.

CREATE TABLE bids (
  ts TIMESTAMP_LTZ(3), auction BIGINT, bidder BIGINT, price BIGINT,
  WATERMARK FOR ts AS ts - INTERVAL '2' SECOND
) WITH (${json_source}, 'topic' = 'bids');

CREATE TABLE highest_bids (window_end TIMESTAMP(3), auction BIGINT, bidder BIGINT, price BIGINT)
WITH (${sink}, 'topic' = 'highest_bids');

-- A top-1 keeps one row per window where a join would keep them all. It would miss a tie for the
-- highest price, which the comparison of results would show.
INSERT INTO highest_bids
SELECT window_end, auction, bidder, price
FROM (
  SELECT *, row_number() OVER (PARTITION BY window_start, window_end ORDER BY price DESC) AS place
  FROM TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '10' SECOND)
)
WHERE place = 1;
