-- What dashboards read: each result once. `weir migrate` replaces these views every time.
-- It also gives each other sink its view, and unites all alerts in alerts_view.

CREATE OR REPLACE VIEW hot_keys_view AS SELECT * FROM hot_keys FINAL;
CREATE OR REPLACE VIEW login_alerts_view AS SELECT * FROM login_alerts FINAL;
CREATE OR REPLACE VIEW risk_alerts_view AS SELECT * FROM risk_alerts FINAL;
CREATE OR REPLACE VIEW index_prices_view AS SELECT * FROM index_prices FINAL;
CREATE OR REPLACE VIEW candles_view AS SELECT * FROM candles FINAL;
CREATE OR REPLACE VIEW reviews_view AS SELECT * FROM reviews FINAL;

-- Candles of any length, as in SELECT * FROM candles_every(minutes = 15), and of four fixed lengths.
-- Each view repeats the query, because ClickHouse would look for candles_every in the reader's database.
CREATE OR REPLACE VIEW candles_every AS
SELECT toDateTime64(toStartOfInterval(c.window_start, toIntervalMinute({minutes:UInt32})), 3, 'UTC') AS window_start,
       exchange, symbol, argMin(c.open, c.window_start) AS open, max(c.high) AS high, min(c.low) AS low,
       argMax(c.close, c.window_start) AS close, sum(c.volume) AS volume,
       sum(c.quote_volume) AS quote_volume, sum(c.trades) AS trades
FROM candles AS c FINAL
GROUP BY symbol, exchange, window_start;

CREATE OR REPLACE VIEW candles_1m AS
SELECT toDateTime64(toStartOfInterval(c.window_start, toIntervalMinute(1)), 3, 'UTC') AS window_start,
       exchange, symbol, argMin(c.open, c.window_start) AS open, max(c.high) AS high, min(c.low) AS low,
       argMax(c.close, c.window_start) AS close, sum(c.volume) AS volume,
       sum(c.quote_volume) AS quote_volume, sum(c.trades) AS trades
FROM candles AS c FINAL
GROUP BY symbol, exchange, window_start;

CREATE OR REPLACE VIEW candles_5m AS
SELECT toDateTime64(toStartOfInterval(c.window_start, toIntervalMinute(5)), 3, 'UTC') AS window_start,
       exchange, symbol, argMin(c.open, c.window_start) AS open, max(c.high) AS high, min(c.low) AS low,
       argMax(c.close, c.window_start) AS close, sum(c.volume) AS volume,
       sum(c.quote_volume) AS quote_volume, sum(c.trades) AS trades
FROM candles AS c FINAL
GROUP BY symbol, exchange, window_start;

CREATE OR REPLACE VIEW candles_1h AS
SELECT toDateTime64(toStartOfInterval(c.window_start, toIntervalMinute(60)), 3, 'UTC') AS window_start,
       exchange, symbol, argMin(c.open, c.window_start) AS open, max(c.high) AS high, min(c.low) AS low,
       argMax(c.close, c.window_start) AS close, sum(c.volume) AS volume,
       sum(c.quote_volume) AS quote_volume, sum(c.trades) AS trades
FROM candles AS c FINAL
GROUP BY symbol, exchange, window_start;

CREATE OR REPLACE VIEW candles_1d AS
SELECT toDateTime64(toStartOfInterval(c.window_start, toIntervalMinute(1440)), 3, 'UTC') AS window_start,
       exchange, symbol, argMin(c.open, c.window_start) AS open, max(c.high) AS high, min(c.low) AS low,
       argMax(c.close, c.window_start) AS close, sum(c.volume) AS volume,
       sum(c.quote_volume) AS quote_volume, sum(c.trades) AS trades
FROM candles AS c FINAL
GROUP BY symbol, exchange, window_start;

-- The same for the index. A price belongs to the interval in which its window ended, so the one
-- stamped 10:01:00 closes the minute from 10:00.
CREATE OR REPLACE VIEW index_candles_every AS
SELECT toDateTime64(toStartOfInterval(subtractMilliseconds(window_end, 1), toIntervalMinute({minutes:UInt32})), 3, 'UTC')
         AS window_start,
       symbol, argMin(price, window_end) AS open, max(price) AS high, min(price) AS low,
       argMax(price, window_end) AS close
FROM index_prices FINAL
GROUP BY symbol, window_start;

CREATE OR REPLACE VIEW index_candles_1m AS
SELECT toDateTime64(toStartOfInterval(subtractMilliseconds(window_end, 1), toIntervalMinute(1)), 3, 'UTC')
         AS window_start,
       symbol, argMin(price, window_end) AS open, max(price) AS high, min(price) AS low,
       argMax(price, window_end) AS close
FROM index_prices FINAL
GROUP BY symbol, window_start;

CREATE OR REPLACE VIEW index_candles_5m AS
SELECT toDateTime64(toStartOfInterval(subtractMilliseconds(window_end, 1), toIntervalMinute(5)), 3, 'UTC')
         AS window_start,
       symbol, argMin(price, window_end) AS open, max(price) AS high, min(price) AS low,
       argMax(price, window_end) AS close
FROM index_prices FINAL
GROUP BY symbol, window_start;

CREATE OR REPLACE VIEW index_candles_1h AS
SELECT toDateTime64(toStartOfInterval(subtractMilliseconds(window_end, 1), toIntervalMinute(60)), 3, 'UTC')
         AS window_start,
       symbol, argMin(price, window_end) AS open, max(price) AS high, min(price) AS low,
       argMax(price, window_end) AS close
FROM index_prices FINAL
GROUP BY symbol, window_start;

CREATE OR REPLACE VIEW index_candles_1d AS
SELECT toDateTime64(toStartOfInterval(subtractMilliseconds(window_end, 1), toIntervalMinute(1440)), 3, 'UTC')
         AS window_start,
       symbol, argMin(price, window_end) AS open, max(price) AS high, min(price) AS low,
       argMax(price, window_end) AS close
FROM index_prices FINAL
GROUP BY symbol, window_start;
