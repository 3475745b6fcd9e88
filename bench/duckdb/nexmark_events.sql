-- Writes Nexmark's events, with the proportions, skews and sizes of its standard generator, at 10,000 a second.
-- Of every 50 events one is a person, three are auctions and 46 are bids. `events` says how many there are.
-- Unless `has_bids`, the file of bids stays empty.

-- A number below `bound`, fixed by the event and by what it is drawn for.
CREATE MACRO draw(event, purpose, bound) AS (hash(hash(event) // 2 + purpose) % bound::UBIGINT)::BIGINT;
CREATE MACRO pick(event, purpose, choices) AS choices[1 + draw(event, purpose, len(choices))];

SET VARIABLE alphabet = (SELECT string_agg(chr((97 + draw(n, 0, 26))::INT), '' ORDER BY n) FROM range(4096) AS r(n));
CREATE MACRO letters(event, purpose, size) AS
  (getvariable('alphabet')::BLOB)[1 + draw(event, purpose, 3500):draw(event, purpose, 3500) + size]::TEXT;

-- Padding, within a fifth of its mean size. It counts down, so that to order ties by it puts the later event first.
CREATE MACRO padding(event, mean) AS
  (999999999 - event)::TEXT || letters(event, 1, mean * 4 // 5 - 9 + draw(event, 2, mean * 2 // 5));

CREATE MACRO moment(event) AS strftime(TIMESTAMP '2024-12-31 12:00:00' + to_milliseconds(event // 10), '%Y-%m-%dT%H:%M:%S.%gZ');
CREATE MACRO cents(event, purpose) AS round(100 * pow(10, draw(event, purpose, 6000000) / 1e6))::BIGINT;

-- One of the latest, or of the next ten.
CREATE MACRO recent(event, purpose, newest, active) AS
  greatest(newest + 1 - active, 0) + draw(event, purpose, least(newest + 1, active) + 10);

CREATE MACRO address(n) AS
  'https://www.nexmark.com/' || letters(n, 3, 4) || '/' || letters(n, 4, 4) || '/' || letters(n, 5, 4) || '/item.htm?query=1';

CREATE VIEW events AS
SELECT n, n % 50 AS turn, n // 50 AS newest_person, n // 50 * 3 + least(n % 50 - 1, 2) AS newest_auction
FROM range(getvariable('events')) AS r(n);

COPY (
  SELECT 1000 + newest_person AS id,
    pick(n, 6, ['Peter', 'Paul', 'Luke', 'John', 'Saul', 'Vicky', 'Kate', 'Julie', 'Sarah']) || ' ' || letters(n, 7, 6) AS name,
    letters(n, 8, 6) || '@' || letters(n, 9, 4) || '.example' AS email,
    printf('%04d %04d %04d %04d', draw(n, 10, 10000), draw(n, 11, 10000), draw(n, 12, 10000), draw(n, 13, 10000)) AS credit_card,
    pick(n, 14, ['Phoenix', 'Los Angeles', 'San Francisco', 'Boise', 'Portland', 'Bend', 'Redmond', 'Seattle', 'Kent', 'Cheyenne']) AS city,
    pick(n, 15, ['AZ', 'CA', 'ID', 'OR', 'WA', 'WY']) AS state, moment(n) AS ts, padding(n, 135) AS extra
  FROM events WHERE turn = 0
) TO 'person.jsonl';

COPY (
  SELECT 1000 + newest_auction AS id, letters(n, 6, 3 + draw(n, 7, 17)) AS item,
    letters(n, 8, 3 + draw(n, 9, 97)) AS description,
    cents(n, 10) AS initial_bid, cents(n, 10) + cents(n, 11) AS reserve, moment(n) AS ts,
    -- So that about 100 auctions are open at a time.
    moment(n + 10 + draw(n, 12, 3334)) AS expires,
    1000 + if(draw(n, 13, 4) > 0, newest_person // 100 * 100, recent(n, 14, newest_person, 1000)) AS seller,
    10 + draw(n, 15, 5) AS category, padding(n, 390) AS extra
  FROM events WHERE turn BETWEEN 1 AND 3
) TO 'auction.jsonl';

COPY (
  SELECT 1000 + if(draw(n, 6, 2) > 0, newest_auction // 100 * 100, recent(n, 7, newest_auction, 100)) AS auction,
    1000 + if(draw(n, 8, 4) > 0, newest_person // 100 * 100 + 1, recent(n, 9, newest_person, 1000)) AS bidder,
    cents(n, 10) AS price,
    coalesce(['Google', 'Facebook', 'Baidu', 'Apple'][channel_id], 'channel-' || channel_id) AS channel,
    address(channel_id) || if(channel_id > 4 AND channel_id % 10 > 0, '&channel_id=' || channel_id, '') AS url,
    moment(n) AS ts, padding(n, 68) AS extra
  FROM (SELECT *, if(draw(n, 11, 2) > 0, 1 + draw(n, 12, 4), 5 + draw(n, 13, 10000)) AS channel_id FROM events WHERE turn > 3 AND getvariable('has_bids'))
) TO 'bid.jsonl';

COPY (SELECT id, 'label ' || id AS label FROM range(10000) AS r(id)) TO 'labels.csv';
