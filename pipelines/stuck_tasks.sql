-- Stuck tasks: multi-step work that skips a step, goes back, or stops short.
--
-- `task_flows` gives the steps of each kind. Steps joined by + share a stage: they may come in any
-- order, and all must come before the next stage. A step in `task_exits` may end a task at any point.

CREATE TABLE task_events (
  ts TIMESTAMP NOT NULL,
  kind TEXT NOT NULL,
  task_id TEXT NOT NULL,
  step TEXT NOT NULL,
  WATERMARK FOR ts AS (ts - INTERVAL '${task_events_delay_seconds} seconds')
) WITH (
  connector = 'kafka', type = 'source', bootstrap_servers = '${kafka_brokers}',
  topic = 'task_events', format = 'json', 'source.offset' = 'earliest'
);

-- Kinds and steps match in any letter case, and are written as the settings spell them.
CREATE VIEW events AS
SELECT ts, kind, task_id, step, step_stage(checked_flows('${task_flows}'), kind, step) AS stage,
       array_has(string_to_array(replace('${task_exits}', ' ', ''), ','), step) AS is_exit
FROM (
  SELECT ts, as_listed(kind, '${task_flows}') AS kind, task_id, as_listed(step, '${task_flows}, ${task_exits}') AS step
  FROM task_events
);

-- One row per step that a task has reached, so a repeated event changes nothing.
CREATE VIEW steps AS
SELECT hop(INTERVAL '${task_slide_seconds} seconds', INTERVAL '${task_window_seconds} seconds') AS window,
       kind, task_id, step, stage, min(ts) AS first_seen, max(ts) AS last_seen
FROM events WHERE stage IS NOT NULL GROUP BY 1, 2, 3, 4, 5;

-- Each step that was seen in the last slide, beside the stage before it and the stages after it.
CREATE VIEW moves AS
SELECT window, kind, task_id, step, stage, first_seen, last_seen, steps_before, ready_at, passed_at,
       first_seen >= window.end - INTERVAL '${task_slide_seconds} seconds' AS is_new
FROM (
  SELECT *, min(first_seen) OVER (
    PARTITION BY window, kind, task_id ORDER BY stage RANGE BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING
  ) AS passed_at
  FROM (
    SELECT *, max(first_seen) OVER (
      PARTITION BY window, kind, task_id ORDER BY stage RANGE BETWEEN 1 PRECEDING AND 1 PRECEDING
    ) AS ready_at
    FROM (
      SELECT *, count(step) OVER (
        PARTITION BY window, kind, task_id ORDER BY stage RANGE BETWEEN 1 PRECEDING AND 1 PRECEDING
      ) AS steps_before
      FROM steps
    )
  )
)
WHERE last_seen >= window.end - INTERVAL '${task_slide_seconds} seconds';

-- Reached before every step of the stage before it was.
CREATE VIEW skipped_step AS
SELECT window.end AS window_end, 'skipped_step' AS rule, kind, task_id, step
FROM moves
WHERE is_new AND (steps_before < stage_width(checked_flows('${task_flows}'), kind, stage - 1) OR ready_at > first_seen);

-- Seen after a later stage had begun.
CREATE VIEW backward_step AS
SELECT window.end AS window_end, 'backward_step' AS rule, kind, task_id, step
FROM moves WHERE last_seen > passed_at;

-- A typo or a new step would otherwise pass unjudged.
CREATE VIEW unknown_step AS
SELECT window.end AS window_end, 'unknown_step' AS rule, kind, task_id, step
FROM (
  SELECT tumble(INTERVAL '${task_slide_seconds} seconds') AS window, kind, task_id, step, count(*) AS times
  FROM events WHERE stage IS NULL AND NOT is_exit GROUP BY 1, 2, 3, 4
);

-- Silent for the whole timeout, without a final step or an exit.
CREATE VIEW stuck AS
SELECT window.end AS window_end, 'stuck' AS rule, kind, task_id, step
FROM (
  SELECT session(INTERVAL '${task_timeout_seconds} seconds') AS window, kind, task_id,
         last_value(step ORDER BY ts, stage) AS step, max(stage) AS furthest, bool_or(is_exit) AS has_exited
  FROM events GROUP BY 1, 2, 3
)
WHERE NOT has_exited AND stage_width(checked_flows('${task_flows}'), kind, furthest + 1) > 0;

CREATE VIEW alerts AS
SELECT * FROM skipped_step
UNION ALL SELECT * FROM backward_step
UNION ALL SELECT * FROM unknown_step
UNION ALL SELECT * FROM stuck;

-- From the end of the stage before to this step.
CREATE VIEW durations AS
SELECT window.end AS window_end, kind, task_id, step,
       (CAST(first_seen AS BIGINT) - CAST(ready_at AS BIGINT)) / 1000000 AS took_ms
FROM moves WHERE is_new AND ready_at <= first_seen;

CREATE VIEW progress AS
SELECT window.end AS window_end, kind, task_id, step, stage, since
FROM (
  SELECT tumble(INTERVAL '1 second') AS window, kind, task_id, last_value(step ORDER BY ts, stage) AS step,
         last_value(stage ORDER BY ts, stage) AS stage, max(ts) AS since
  FROM events GROUP BY 1, 2, 3
);

CREATE TABLE task_alerts WITH (
  connector = 'kafka', type = 'sink', bootstrap_servers = '${kafka_brokers}',
  topic = 'task_alerts', format = 'json', 'sink.key_field' = 'task_id'
);

CREATE TABLE task_alerts_history WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'task_alerts');

CREATE TABLE step_times WITH (
  connector = 'kafka', type = 'sink', bootstrap_servers = '${kafka_brokers}',
  topic = 'step_times', format = 'json', 'sink.key_field' = 'task_id'
);

CREATE TABLE step_times_history WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'step_times');

CREATE TABLE task_progress WITH (
  connector = 'redis', address = '${redis_url}', format = 'json', target = 'string',
  'target.key' = 'task:{kind}:{task_id}',
  'target.expiry_column' = 'window_end', 'target.ttl_secs' = '${task_progress_ttl_seconds}'
);

INSERT INTO task_alerts SELECT * FROM alerts;
INSERT INTO task_alerts_history SELECT * FROM alerts;
INSERT INTO step_times SELECT * FROM durations;
INSERT INTO step_times_history SELECT * FROM durations;
INSERT INTO task_progress SELECT * FROM progress;
