-- May this reward be paid? Pay only if the answer is "allow": true.
--
-- OVER sees this claim, and the earlier ones that were allowed.

CREATE TABLE claim (
  user_id TEXT NOT NULL CHECK (octet_length(user_id) BETWEEN 1 AND 1024),
  tag TEXT NOT NULL CHECK (octet_length(tag) BETWEEN 1 AND 1024),
  op_id TEXT NOT NULL CHECK (octet_length(op_id) BETWEEN 1 AND 1024),
  amount BIGINT NOT NULL CHECK (amount BETWEEN 0 AND 1000000000000000),
  device_id TEXT CHECK (octet_length(device_id) <= 1024),
  ip TEXT,
  network TEXT GENERATED ALWAYS AS (ip_network(ip, checked_proxies('${trusted_proxies}'))),
  CONSTRAINT ip_is_an_address CHECK (ip IS NULL OR ip = '' OR network IS NOT NULL),
  PRIMARY KEY (user_id, tag, op_id)
) WITH (connector = 'request', shard_by = 'user_id');

SELECT CASE
  WHEN listed('blocked_users', user_id) THEN 'user_blocked'
  WHEN listed('blocked_networks', network) THEN 'ip_blocked'
  WHEN listed('blocked_devices', device_id) THEN 'device_blocked'
  WHEN restricted('user', user_id) THEN 'user_restricted'
  WHEN restricted('ip', network) THEN 'ip_restricted'
  WHEN restricted('device', nullif(device_id, '')) THEN 'device_restricted'
  WHEN count(*) OVER last_minute > ${max_claims_per_tag} THEN 'too_frequent'
  WHEN sum(amount) OVER last_day > ${daily_cap} THEN 'daily_cap'
END AS reason
FROM claim
-- A millisecond short, so that one claim on every full minute is not two in a minute.
WINDOW last_minute AS (PARTITION BY user_id, tag ORDER BY ts
                       RANGE INTERVAL '${frequency_window_seconds} seconds -1 millisecond' PRECEDING),
       last_day AS (PARTITION BY user_id ORDER BY ts
                    RANGE INTERVAL '${daily_window_seconds} seconds -1 millisecond' PRECEDING);
