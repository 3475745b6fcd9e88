-- May this login be tried? Ask before the password is looked at.

CREATE TABLE attempt (
  user_id TEXT NOT NULL CHECK (octet_length(user_id) BETWEEN 1 AND 1024),
  attempt_id TEXT NOT NULL CHECK (octet_length(attempt_id) BETWEEN 1 AND 1024),
  ip TEXT NOT NULL,
  device_id TEXT CHECK (octet_length(device_id) <= 1024),
  network TEXT GENERATED ALWAYS AS (ip_network(ip, checked_proxies('${trusted_proxies}'))),
  CONSTRAINT ip_is_an_address CHECK (network IS NOT NULL),
  PRIMARY KEY (user_id, attempt_id)
) WITH (connector = 'request', shard_by = 'user_id');

SELECT CASE
  WHEN listed('blocked_users', user_id) THEN 'user_blocked'
  WHEN listed('blocked_networks', network) THEN 'ip_blocked'
  WHEN listed('blocked_devices', device_id) THEN 'device_blocked'
  WHEN restricted('user', user_id) THEN 'user_restricted'
  WHEN restricted('ip', network) THEN 'ip_restricted'
  WHEN restricted('device', nullif(device_id, '')) THEN 'device_restricted'
  -- By network too, or anyone could lock anyone out.
  WHEN count(*) OVER (PARTITION BY user_id, network ORDER BY ts
                      RANGE INTERVAL '${login_attempts_seconds} seconds' PRECEDING)
       > ${max_login_attempts} THEN 'too_many_attempts'
END AS reason
FROM attempt;
