-- Answer statistics: how a live quiz's questions are being answered.

CREATE TABLE answers (
  ts TIMESTAMP NOT NULL,
  question_id TEXT NOT NULL,
  user_id TEXT NOT NULL,
  choice TEXT NOT NULL CHECK (choice <> ''),
  correct BOOLEAN NOT NULL,
  WATERMARK FOR ts AS (ts - INTERVAL '${answers_delay_seconds} seconds')
) WITH (
  connector = 'kafka', type = 'source', bootstrap_servers = '${kafka_brokers}',
  topic = 'answers', format = 'json', 'source.offset' = 'earliest'
);

-- A choice may be any text. A number is one choice however it is spelled.
CREATE VIEW picked AS
SELECT ts, question_id, user_id, coalesce(plain_decimal(choice), choice) AS choice, id_order(choice) AS position, correct
FROM answers;

-- Only a user's first answer counts. Of two in the same instant, a wrong one does, so that
-- sending every choice at once gains nothing.
CREATE VIEW first_answers AS
SELECT hop(INTERVAL '${answers_slide_seconds} seconds', INTERVAL '${answers_window_seconds} seconds') AS window,
       question_id, user_id, first_value(choice ORDER BY ts, correct, position) AS choice,
       first_value(correct ORDER BY ts, correct, position) AS correct, min(ts) AS answered_at
FROM picked GROUP BY 1, 2, 3;

CREATE VIEW choices AS
SELECT window, question_id, choice, count(*) AS picks, count(CASE WHEN correct THEN 1 END) AS right_picks,
       max(answered_at) AS last_seen
FROM first_answers GROUP BY 1, 2, 3;

-- One row per slide with the totals so far, however many answers came in, and none once they stop.
CREATE VIEW totals AS
SELECT window.end AS window_end, question_id, answers, right_answers / CAST(answers AS DOUBLE) AS correct_share,
       concat('{', spread, '}') AS choices
FROM (
  SELECT window, question_id, sum(picks) AS answers, sum(right_picks) AS right_answers,
         array_to_string(array_sort(array_agg(concat(json_string(choice), ':', picks))), ',') AS spread,
         max(last_seen) AS last_seen
  FROM choices GROUP BY 1, 2
)
WHERE last_seen >= window.end - INTERVAL '${answers_slide_seconds} seconds';

CREATE TABLE answer_stats (
  window_end TIMESTAMP NOT NULL, question_id TEXT NOT NULL, answers BIGINT NOT NULL,
  correct_share DOUBLE NOT NULL, choices JSON NOT NULL
) WITH (
  connector = 'kafka', type = 'sink', bootstrap_servers = '${kafka_brokers}',
  topic = 'answer_stats', format = 'json', 'sink.key_field' = 'question_id'
);

CREATE TABLE answer_stats_history WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'answer_stats');

INSERT INTO answer_stats SELECT * FROM totals;
INSERT INTO answer_stats_history SELECT * FROM totals;
