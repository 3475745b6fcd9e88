-- Nexmark q5, hot items: the auctions with the most bids in the last 10 seconds, every 2 seconds.

CREATE TABLE bids (
  ts TIMESTAMP NOT NULL,
  auction BIGINT NOT NULL,
  bidder BIGINT NOT NULL,
  price BIGINT NOT NULL,
  WATERMARK FOR ts AS (ts - INTERVAL '2 seconds')
) WITH (
  connector = 'kafka', type = 'source', bootstrap_servers = '${kafka_brokers}',
  topic = 'bids', format = 'json', 'source.offset' = 'earliest'
);

CREATE TABLE hot_items (window_end TIMESTAMP NOT NULL, auction BIGINT NOT NULL, bids BIGINT NOT NULL) WITH (
  connector = 'kafka', type = 'sink', bootstrap_servers = '${kafka_brokers}',
  topic = 'hot_items', format = 'json'
);

CREATE VIEW bids_per_auction AS
SELECT hop(INTERVAL '2 seconds', INTERVAL '10 seconds') AS window, auction, count(*) AS bids
FROM bids GROUP BY 1, 2;

INSERT INTO hot_items
SELECT window.end AS window_end, auction, bids
FROM (
  SELECT window, auction, bids, rank() OVER (PARTITION BY window ORDER BY bids DESC) AS position
  FROM bids_per_auction
)
WHERE position = 1;
