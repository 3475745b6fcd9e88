-- One sink for each feature of the dialect that the shipped pipelines do not use.

CREATE TABLE orders (
  at TIMESTAMP, id BIGINT, customer TEXT, total DECIMAL(12, 2),
  items STRUCT<sku TEXT, count INT>[], address STRUCT<city TEXT>, extra JSON,
  safe_at TIMESTAMP GENERATED ALWAYS AS (at - INTERVAL '5 seconds') STORED
) WITH (connector = 'kafka', bootstrap_servers = 'k', format = 'json', topic = 'orders', event_time_field = 'at', watermark_field = 'safe_at');

CREATE TABLE payments (at TIMESTAMP, customer TEXT, paid BIGINT, WATERMARK FOR at)
WITH (connector = 'kafka', bootstrap_servers = 'k', format = 'json', topic = 'payments');

CREATE TEMPORARY TABLE customers (key TEXT METADATA FROM 'key' PRIMARY KEY, plan TEXT)
WITH (connector = 'redis', address = 'redis://r', format = 'json', 'lookup.cache.ttl' = INTERVAL '5 seconds');

CREATE TABLE skus WITH (connector = 'stdout');
INSERT INTO skus
SELECT id, city, item.sku AS sku, item.count AS count FROM (SELECT id, address.city AS city, unnest(items) AS item FROM orders);

CREATE TABLE extras WITH (connector = 'stdout');
INSERT INTO extras
SELECT id, extra->'tags' AS tags, extra->'tags'->>0 AS tag, json_get_int(extra, 'gift', 'days') AS days,
       json_contains(extra, 'gift') AS is_gift, extract_json_string(extra, '$.tags[1]') AS second
FROM orders WHERE extra->>'channel' = 'app';

CREATE TABLE plans WITH (connector = 'stdout');
INSERT INTO plans SELECT o.id, c.plan FROM orders o LEFT JOIN customers c ON concat('customer:', o.customer) = c.key;

CREATE TABLE known WITH (connector = 'stdout');
INSERT INTO known
SELECT plan, orders FROM (
  SELECT tumble(INTERVAL '1 minute') AS window, c.plan, count(*) AS orders
  FROM orders o JOIN customers c ON c.key = concat('customer:', o.customer) GROUP BY 1, 2
);

CREATE TABLE visits WITH (connector = 'stdout');
INSERT INTO visits
SELECT window.start AS began, window.end AS ended, customer, total FROM (
  SELECT session(INTERVAL '10 seconds') AS window, customer, sum(total) AS total FROM orders GROUP BY 1, 2
);

CREATE VIEW ordered AS SELECT tumble(INTERVAL '1 minute') AS window, customer, count(*) AS orders FROM orders GROUP BY 1, 2;
CREATE VIEW settled AS SELECT tumble(INTERVAL '1 minute') AS window, customer, sum(paid) AS paid FROM payments GROUP BY 1, 2;

CREATE TABLE matched WITH (connector = 'stdout');
INSERT INTO matched
SELECT 'full' AS kind, coalesce(o.customer, s.customer) AS customer, orders, paid
FROM ordered o FULL JOIN settled s ON o.window = s.window AND o.customer = s.customer
UNION ALL
SELECT 'left', o.customer, orders, paid FROM ordered o LEFT JOIN settled s ON o.customer = s.customer AND paid > orders
UNION ALL
SELECT 'inner', customer, orders, paid FROM ordered JOIN settled USING (customer);

CREATE TABLE people (customer TEXT);
INSERT INTO people SELECT customer FROM orders;
INSERT INTO people SELECT upper(customer) FROM payments;
CREATE TABLE everyone WITH (connector = 'stdout');
INSERT INTO everyone SELECT * FROM people;
