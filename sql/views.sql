-- What dashboards read: each result once. `weir migrate` replaces these views every time.

CREATE OR REPLACE VIEW hot_keys_view AS SELECT * FROM hot_keys FINAL;
CREATE OR REPLACE VIEW login_alerts_view AS SELECT * FROM login_alerts FINAL;
CREATE OR REPLACE VIEW risk_alerts_view AS SELECT * FROM risk_alerts FINAL;
CREATE OR REPLACE VIEW index_prices_view AS SELECT * FROM index_prices FINAL;
CREATE OR REPLACE VIEW candles_view AS SELECT * FROM candles FINAL;
CREATE OR REPLACE VIEW reviews_view AS SELECT * FROM reviews FINAL;

CREATE OR REPLACE VIEW alerts_view AS
SELECT * FROM login_alerts_view UNION ALL SELECT * FROM risk_alerts_view;

-- Candles of any length, as in SELECT * FROM candles_every(minutes = 15).
CREATE OR REPLACE VIEW candles_every AS
SELECT start AS window_start, exchange, symbol, first AS open, highest AS high, lowest AS low, last AS close,
       total_volume AS volume, total_quote_volume AS quote_volume, total_trades AS trades
FROM (
  SELECT toDateTime64(toStartOfInterval(window_start, toIntervalMinute({minutes:UInt32})), 3, 'UTC') AS start,
         exchange, symbol, argMin(open, window_start) AS first, max(high) AS highest, min(low) AS lowest,
         argMax(close, window_start) AS last, sum(volume) AS total_volume,
         sum(quote_volume) AS total_quote_volume, sum(trades) AS total_trades
  FROM candles FINAL
  GROUP BY symbol, exchange, start
);

-- A price belongs to the interval in which its window ended, so the one stamped 10:01:00 closes
-- the minute from 10:00.
CREATE OR REPLACE VIEW index_candles_every AS
SELECT toDateTime64(toStartOfInterval(subtractMilliseconds(window_end, 1), toIntervalMinute({minutes:UInt32})), 3, 'UTC')
         AS window_start,
       symbol, argMin(price, window_end) AS open, max(price) AS high, min(price) AS low,
       argMax(price, window_end) AS close
FROM index_prices FINAL
GROUP BY symbol, window_start;

CREATE OR REPLACE VIEW candles_1m AS SELECT * FROM candles_every(minutes = 1);
CREATE OR REPLACE VIEW candles_5m AS SELECT * FROM candles_every(minutes = 5);
CREATE OR REPLACE VIEW candles_1h AS SELECT * FROM candles_every(minutes = 60);
CREATE OR REPLACE VIEW candles_1d AS SELECT * FROM candles_every(minutes = 1440);
CREATE OR REPLACE VIEW index_candles_1m AS SELECT * FROM index_candles_every(minutes = 1);
CREATE OR REPLACE VIEW index_candles_5m AS SELECT * FROM index_candles_every(minutes = 5);
CREATE OR REPLACE VIEW index_candles_1h AS SELECT * FROM index_candles_every(minutes = 60);
CREATE OR REPLACE VIEW index_candles_1d AS SELECT * FROM index_candles_every(minutes = 1440);
