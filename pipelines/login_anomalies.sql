-- Login anomalies: accounts that look stolen, and networks that guess passwords.
--
-- A rule fires only if an event that it counts lies in the window's last slide (`last_seen`),
-- so one incident does not repeat for as long as the window lasts.
-- `threshold` and `events`, a sample of what was counted, are evidence for the reviewer.

CREATE TABLE logins (
  ts TIMESTAMP NOT NULL,
  user_id TEXT NOT NULL,
  ip TEXT NOT NULL,
  success BOOLEAN NOT NULL,
  location TEXT,
  lat DOUBLE,
  lon DOUBLE,
  WATERMARK FOR ts AS (ts - INTERVAL '${logins_delay_seconds} seconds')
) WITH (
  connector = 'kafka', type = 'source', bootstrap_servers = '${kafka_brokers}',
  topic = 'logins', format = 'json', 'source.offset' = 'earliest'
);

CREATE VIEW attempts AS
SELECT ts, user_id, ip, success, lat, lon, ip_network(ip, checked_proxies('${trusted_proxies}')) AS network,
       lower(btrim(location, concat(' ', chr(9), chr(10), chr(13)))) AS place
FROM logins;

-- One person does not log in from many networks within minutes.
CREATE VIEW many_ips AS
SELECT window.end AS window_end, 'many_ips' AS rule, 'user' AS subject_type, user_id AS subject,
       networks AS value, window.end + INTERVAL '${login_restrict_seconds} seconds' AS restrict_until,
       ${max_networks} AS threshold, events
FROM (
  SELECT hop(INTERVAL '${spread_slide_seconds} seconds', INTERVAL '${spread_window_seconds} seconds') AS window,
         user_id, count(DISTINCT network) AS networks, max(ts) AS last_seen,
         top_values(network, 10) AS events
  FROM attempts WHERE success GROUP BY 1, 2
)
WHERE networks > ${max_networks} AND last_seen >= window.end - INTERVAL '${spread_slide_seconds} seconds';

-- Nor from many places.
CREATE VIEW many_places AS
SELECT window.end AS window_end, 'many_places' AS rule, 'user' AS subject_type, user_id AS subject,
       places AS value, window.end + INTERVAL '${login_restrict_seconds} seconds' AS restrict_until,
       ${max_places} AS threshold, events
FROM (
  SELECT hop(INTERVAL '${spread_slide_seconds} seconds', INTERVAL '${spread_window_seconds} seconds') AS window,
         user_id, count(DISTINCT place) AS places, max(ts) AS last_seen,
         top_values(place, 10) AS events
  FROM attempts WHERE success AND place <> '' GROUP BY 1, 2
)
WHERE places > ${max_places} AND last_seen >= window.end - INTERVAL '${spread_slide_seconds} seconds';

-- Failures alone restrict no one, or anyone could lock anyone out.
CREATE VIEW brute_force AS
SELECT window.end AS window_end, 'brute_force' AS rule, 'user' AS subject_type, user_id AS subject,
       failures AS value, CAST(NULL AS TIMESTAMP) AS restrict_until,
       ${brute_force_failures} AS threshold, events
FROM (
  SELECT hop(INTERVAL '${guessing_slide_seconds} seconds', INTERVAL '${guessing_window_seconds} seconds') AS window,
         user_id, count(*) AS failures, max(ts) AS last_seen,
         top_values(concat(CAST(ts AS TEXT), ' failed from ', ip), 10) AS events
  FROM attempts WHERE NOT success GROUP BY 1, 2
)
WHERE failures >= ${brute_force_failures} AND last_seen >= window.end - INTERVAL '${guessing_slide_seconds} seconds';

-- Many failures and then a success from the same network: the password was guessed.
CREATE VIEW takeover AS
SELECT window.end AS window_end, 'takeover' AS rule, 'user' AS subject_type, user_id AS subject,
       failures AS value, window.end + INTERVAL '${login_restrict_seconds} seconds' AS restrict_until,
       ${takeover_failures} AS threshold, events
FROM (
  SELECT window, user_id, max(failures) AS failures,
         top_values(concat(CAST(last_seen AS TEXT), ' got in from ', network, ' after ', failures, ' failures'), 10) AS events
  FROM (
    SELECT hop(INTERVAL '${guessing_slide_seconds} seconds', INTERVAL '${guessing_window_seconds} seconds') AS window,
           user_id, network, max(CASE WHEN success THEN ts END) AS last_seen,
           failures_before_success(CAST(ts AS BIGINT), CAST(success AS BIGINT)) AS failures
    FROM attempts WHERE network IS NOT NULL GROUP BY 1, 2, 3
  )
  WHERE failures >= ${takeover_failures} AND last_seen >= window.end - INTERVAL '${guessing_slide_seconds} seconds'
  GROUP BY 1, 2
);

-- One network fails against many accounts. The share keeps an office or a carrier NAT out of it.
CREATE VIEW password_spray AS
SELECT window.end AS window_end, 'password_spray' AS rule, 'ip' AS subject_type, network AS subject,
       users AS value, window.end + INTERVAL '${login_restrict_seconds} seconds' AS restrict_until,
       ${spray_users} AS threshold, events
FROM (
  SELECT hop(INTERVAL '${guessing_slide_seconds} seconds', INTERVAL '${guessing_window_seconds} seconds') AS window,
         network, count(DISTINCT CASE WHEN NOT success THEN user_id END) AS users,
         count(CASE WHEN NOT success THEN 1 END) AS failures, count(*) AS tries, max(ts) AS last_seen,
         top_values(CASE WHEN NOT success THEN user_id END, 10) AS events
  FROM attempts WHERE network IS NOT NULL GROUP BY 1, 2
)
WHERE users >= ${spray_users} AND failures * 100 >= tries * ${spray_failed_percent}
  AND last_seen >= window.end - INTERVAL '${guessing_slide_seconds} seconds';

-- Faster than an airliner. It only alerts, because VPNs trip it.
CREATE VIEW impossible_travel AS
SELECT window.end AS window_end, 'impossible_travel' AS rule, 'user' AS subject_type, user_id AS subject,
       CAST(floor(kmh) AS BIGINT) AS value, CAST(NULL AS TIMESTAMP) AS restrict_until,
       CAST(${travel_max_kmh} AS BIGINT) AS threshold, events
FROM (
  SELECT hop(INTERVAL '${travel_slide_seconds} seconds', INTERVAL '${travel_window_seconds} seconds') AS window,
         user_id, max(ts) AS last_seen,
         top_speed(CAST(ts AS BIGINT), lat, lon, ${travel_slide_seconds}, CAST(${travel_min_km} AS DOUBLE)) AS kmh,
         top_values(concat(CAST(ts AS TEXT), ' at ', lat, ', ', lon), 10) AS events
  FROM attempts WHERE success AND abs(lat) <= 90 AND abs(lon) <= 360 GROUP BY 1, 2
)
WHERE kmh > ${travel_max_kmh} AND last_seen >= window.end - INTERVAL '${travel_slide_seconds} seconds';

CREATE VIEW alerts AS
SELECT * FROM many_ips
UNION ALL SELECT * FROM many_places
UNION ALL SELECT * FROM brute_force
UNION ALL SELECT * FROM takeover
UNION ALL SELECT * FROM password_spray
UNION ALL SELECT * FROM impossible_travel;

-- Services need no evidence, and it names other users.
CREATE VIEW bare_alerts AS SELECT window_end, rule, subject_type, subject, value, restrict_until FROM alerts;

CREATE TABLE login_alerts (
  window_end TIMESTAMP NOT NULL, rule TEXT NOT NULL, subject_type TEXT NOT NULL,
  subject TEXT NOT NULL, value BIGINT NOT NULL, restrict_until TIMESTAMP
) WITH (
  connector = 'kafka', type = 'sink', bootstrap_servers = '${kafka_brokers}',
  topic = 'login_alerts', format = 'json', 'sink.key_field' = 'subject'
);

CREATE TABLE login_alerts_history WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'login_alerts');

CREATE TABLE login_restrictions WITH (
  connector = 'redis', address = '${redis_url}', format = 'json', target = 'string',
  'target.key' = 'restrict:{subject_type}:{subject}', 'target.expiry_column' = 'restrict_until'
);

INSERT INTO login_alerts SELECT * FROM bare_alerts;
INSERT INTO login_alerts_history SELECT * FROM alerts;
INSERT INTO login_restrictions SELECT * FROM bare_alerts WHERE restrict_until IS NOT NULL;
