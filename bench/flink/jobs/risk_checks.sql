-- pipelines/risk_checks.sql in Flink's dialect.

CREATE TABLE rewards (
  ts TIMESTAMP_LTZ(3), tag STRING, op_id STRING, user_id STRING, amount BIGINT, device_id STRING,
  WATERMARK FOR ts AS ts - INTERVAL '${rewards_delay_seconds}' SECOND
) WITH (${json_source}, 'topic' = 'rewards');

CREATE TABLE risk_alerts (
  window_end TIMESTAMP(3), rule STRING, subject_type STRING, subject STRING, `value` BIGINT,
  restrict_until TIMESTAMP(3)
) WITH (${sink}, 'topic' = 'risk_alerts');

CREATE VIEW claims AS SELECT *, CAST(ts AS TIMESTAMP(3)) AS seen FROM rewards;
CREATE VIEW device_claims AS SELECT * FROM claims WHERE device_id <> '';

CREATE VIEW frequencies AS
SELECT window_start, window_end, user_id, count(DISTINCT op_id) AS claims, max(seen) AS last_seen
FROM HOP(TABLE claims, DESCRIPTOR(ts), ${frequency_slide_seconds:interval}, ${frequency_window_seconds:interval})
GROUP BY window_start, window_end, user_id, tag;

-- Flink visits every slice of every key at every slide, so the key is the user and not the claim.
CREATE VIEW earnings AS
SELECT window_end, user_id, sum_of_claims(tag, op_id, amount) AS earned, max(seen) AS last_seen
FROM HOP(TABLE claims, DESCRIPTOR(ts), ${daily_slide_seconds:interval}, ${daily_window_seconds:interval})
GROUP BY window_start, window_end, user_id;

CREATE VIEW devices AS
SELECT window_end, device_id, count(DISTINCT user_id) AS users, max(seen) AS last_seen
FROM HOP(TABLE device_claims, DESCRIPTOR(ts), ${device_slide_seconds:interval}, ${device_window_seconds:interval})
GROUP BY window_start, window_end, device_id;

INSERT INTO risk_alerts
SELECT window_end, 'too_frequent', 'user', user_id, max(claims), CAST(NULL AS TIMESTAMP(3))
FROM frequencies
WHERE claims > ${max_claims_per_tag} AND last_seen >= window_end - ${frequency_slide_seconds:interval}
GROUP BY window_start, window_end, user_id
UNION ALL
SELECT window_end, 'daily_cap', 'user', user_id, earned, window_end + ${daily_restrict_seconds:interval}
FROM earnings WHERE earned > ${daily_cap} AND last_seen >= window_end - ${daily_slide_seconds:interval}
UNION ALL
SELECT window_end, 'shared_device', 'device', device_id, users, window_end + ${device_restrict_seconds:interval}
FROM devices WHERE users > ${max_device_users} AND last_seen >= window_end - ${device_slide_seconds:interval};
