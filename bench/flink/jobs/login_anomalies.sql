-- pipelines/login_anomalies.sql in Flink's dialect.

CREATE TABLE logins (
  ts TIMESTAMP_LTZ(3), user_id STRING, ip STRING, success BOOLEAN, location STRING, lat DOUBLE, lon DOUBLE,
  WATERMARK FOR ts AS ts - INTERVAL '${logins_delay_seconds}' SECOND
) WITH (${json_source}, 'topic' = 'logins');

CREATE TABLE login_alerts (
  window_end TIMESTAMP(3), rule STRING, subject_type STRING, subject STRING, `value` BIGINT,
  restrict_until TIMESTAMP(3)
) WITH (${sink}, 'topic' = 'login_alerts');

CREATE VIEW attempts AS
SELECT ts, CAST(ts AS TIMESTAMP(3)) AS seen, CAST(epoch_ms(ts) AS DOUBLE) AS time_ms, user_id, success, lat, lon,
       ip_network(ip) AS network, lower(trim(location)) AS place
FROM logins;

CREATE VIEW successes AS SELECT * FROM attempts WHERE success;
CREATE VIEW failures AS SELECT * FROM attempts WHERE NOT success;
CREATE VIEW addressed AS SELECT * FROM attempts WHERE network IS NOT NULL;
CREATE VIEW placed AS SELECT * FROM successes WHERE place <> '';
CREATE VIEW located AS SELECT * FROM successes WHERE abs(lat) <= 90 AND abs(lon) <= 360;

CREATE VIEW user_networks AS
SELECT window_end, user_id, count(DISTINCT network) AS networks, max(seen) AS last_seen
FROM HOP(TABLE successes, DESCRIPTOR(ts), ${spread_slide_seconds:interval}, ${spread_window_seconds:interval})
GROUP BY window_start, window_end, user_id;

CREATE VIEW user_places AS
SELECT window_end, user_id, count(DISTINCT place) AS places, max(seen) AS last_seen
FROM HOP(TABLE placed, DESCRIPTOR(ts), ${spread_slide_seconds:interval}, ${spread_window_seconds:interval})
GROUP BY window_start, window_end, user_id;

CREATE VIEW guessed_at AS
SELECT window_end, user_id, count(*) AS failures, max(seen) AS last_seen
FROM HOP(TABLE failures, DESCRIPTOR(ts), ${guessing_slide_seconds:interval}, ${guessing_window_seconds:interval})
GROUP BY window_start, window_end, user_id;

CREATE VIEW entries AS
SELECT window_start, window_end, user_id, max(seen) FILTER (WHERE success) AS last_seen,
       count_until(gather(time_ms) FILTER (WHERE NOT success), max(time_ms) FILTER (WHERE success)) AS failures
FROM HOP(TABLE addressed, DESCRIPTOR(ts), ${guessing_slide_seconds:interval}, ${guessing_window_seconds:interval})
GROUP BY window_start, window_end, user_id, network;

CREATE VIEW networks AS
SELECT window_end, network, count(DISTINCT user_id) FILTER (WHERE NOT success) AS users,
       count(*) FILTER (WHERE NOT success) AS failures, count(*) AS tries, max(seen) AS last_seen
FROM HOP(TABLE addressed, DESCRIPTOR(ts), ${guessing_slide_seconds:interval}, ${guessing_window_seconds:interval})
GROUP BY window_start, window_end, network;

CREATE VIEW journeys AS
SELECT window_end, user_id, max(seen) AS last_seen,
       top_speed(gather(time_ms, lat, lon), ${travel_slide_seconds}, ${travel_min_km}) AS kmh
FROM HOP(TABLE located, DESCRIPTOR(ts), ${travel_slide_seconds:interval}, ${travel_window_seconds:interval})
GROUP BY window_start, window_end, user_id;

INSERT INTO login_alerts
SELECT window_end, 'many_ips', 'user', user_id, networks, window_end + ${login_restrict_seconds:interval}
FROM user_networks WHERE networks > ${max_networks} AND last_seen >= window_end - ${spread_slide_seconds:interval}
UNION ALL
SELECT window_end, 'many_places', 'user', user_id, places, window_end + ${login_restrict_seconds:interval}
FROM user_places WHERE places > ${max_places} AND last_seen >= window_end - ${spread_slide_seconds:interval}
UNION ALL
SELECT window_end, 'brute_force', 'user', user_id, failures, CAST(NULL AS TIMESTAMP(3))
FROM guessed_at
WHERE failures >= ${brute_force_failures} AND last_seen >= window_end - ${guessing_slide_seconds:interval}
UNION ALL
SELECT window_end, 'takeover', 'user', user_id, max(failures), window_end + ${login_restrict_seconds:interval}
FROM entries WHERE failures >= ${takeover_failures} AND last_seen >= window_end - ${guessing_slide_seconds:interval}
GROUP BY window_start, window_end, user_id
UNION ALL
SELECT window_end, 'password_spray', 'ip', network, users, window_end + ${login_restrict_seconds:interval}
FROM networks
WHERE users >= ${spray_users} AND failures * 100 >= tries * ${spray_failed_percent}
  AND last_seen >= window_end - ${guessing_slide_seconds:interval}
UNION ALL
SELECT window_end, 'impossible_travel', 'user', user_id, CAST(floor(kmh) AS BIGINT), CAST(NULL AS TIMESTAMP(3))
FROM journeys WHERE kmh > ${travel_max_kmh} AND last_seen >= window_end - ${travel_slide_seconds:interval};
