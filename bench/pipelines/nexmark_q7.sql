-- Nexmark q7, highest bid: the bids at the highest price of every 10 seconds.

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

CREATE TABLE highest_bids (
  window_end TIMESTAMP NOT NULL, auction BIGINT NOT NULL, bidder BIGINT NOT NULL, price BIGINT NOT NULL
) WITH (
  connector = 'kafka', type = 'sink', bootstrap_servers = '${kafka_brokers}',
  topic = 'highest_bids', format = 'json'
);

-- Only a bidder's best offer in an auction can be the highest of all.
CREATE VIEW best_offers AS
SELECT tumble(INTERVAL '10 seconds') AS window, auction, bidder, max(price) AS price
FROM bids GROUP BY 1, 2, 3;

INSERT INTO highest_bids
SELECT window.end AS window_end, auction, bidder, price
FROM (
  SELECT window, auction, bidder, price, rank() OVER (PARTITION BY window ORDER BY price DESC) AS position
  FROM best_offers
)
WHERE position = 1;
