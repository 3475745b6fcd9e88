-- bench/pipelines/nexmark_q5.sql in Flink's dialect.

CREATE TABLE bids (
  ts TIMESTAMP_LTZ(3), auction BIGINT, bidder BIGINT, price BIGINT,
  WATERMARK FOR ts AS ts - INTERVAL '2' SECOND
) WITH (${json_source}, 'topic' = 'bids');

CREATE TABLE hot_items (window_end TIMESTAMP(3), auction BIGINT, bids BIGINT)
WITH (${sink}, 'topic' = 'hot_items');

CREATE VIEW bids_per_auction AS
SELECT window_start, window_end, auction, count(*) AS bids
FROM HOP(TABLE bids, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
GROUP BY window_start, window_end, auction;

-- Auctions do tie, and Flink has no rank() over a window.
INSERT INTO hot_items
SELECT counted.window_end, auction, bids
FROM bids_per_auction AS counted
JOIN (SELECT window_start, window_end, max(bids) AS most FROM bids_per_auction GROUP BY window_start, window_end) AS top
  ON counted.window_start = top.window_start AND counted.window_end = top.window_end AND bids = most;
