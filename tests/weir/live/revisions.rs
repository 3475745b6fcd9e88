//! Late rows revise the sinks that have a primary key.

use std::collections::BTreeMap;

use rdkafka::Message;
use serde_json::{Value, json};

use crate::support::services::Installation;
use crate::support::traffic::{as_from_phones, generated, lines};
use crate::support::{Project, assert_mentions, assert_same_rows, eventually, now_ms, parse_rows, time_text};

/// What compaction would leave.
fn last_of_each_key(weir: &Installation, topic: &str) -> Vec<Value> {
    let records = weir.records(topic);
    let last = BTreeMap::from_iter(records.iter().map(|record| (record.key().unwrap(), record.payload())));
    last.into_values().flatten().map(|row| serde_json::from_slice(row).unwrap()).collect()
}

#[test]
fn late_trades_revise_the_candles_until_they_equal_the_backtest() {
    let (mut weir, job) = (Installation::new(), "pipelines/index_prices.sql");
    weir.set("index_slide_seconds", 20);
    weir.succeeds(&format!("migrate {job}"));
    let trades = as_from_phones(&generated(&weir, "trades", "--rate 2 --keys 3"));
    weir.write("in.jsonl", lines(&trades)).succeeds(&format!("run {job} --input in.jsonl --output backtest"));
    let expected = weir.rows("backtest/candles.jsonl");

    weir.succeeds(&format!("run {job} --input in.jsonl --output stream --as-stream"));
    assert_same_rows("as a stream", &weir.rows("stream/candles.jsonl"), &expected);

    weir.replay(job, "trades", &trades);
    assert!(weir.records("candles").len() > expected.len(), "no candle was revised");
    assert_same_rows("Kafka", &last_of_each_key(&weir, "candles"), &expected);
    assert_same_rows("ClickHouse", &weir.select_like("SELECT * FROM candles_view", &expected), &expected);
}

const BIG: &str = "
    CREATE TABLE events (ts TIMESTAMP NOT NULL, k TEXT NOT NULL, n BIGINT NOT NULL, WATERMARK FOR ts) WITH (
      connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'events', format = 'json');
    CREATE VIEW big AS SELECT window.end AS e, k, total FROM (
      SELECT tumble(INTERVAL '1 minute') AS window, k, sum(n) AS total FROM events GROUP BY 1, 2) WHERE total >= 10;";

/// `BIG`, written to one keyed sink for each of these names and options.
fn job(sinks: &[(&str, &str)]) -> String {
    let sink = |(name, options): &(&str, &str)| {
        format!(
            "CREATE TABLE {name} (e TIMESTAMP, k TEXT, total BIGINT, PRIMARY KEY (e, k)) WITH ({options});
             INSERT INTO {name} SELECT e, k, total FROM big;"
        )
    };
    BIG.to_owned() + &String::from_iter(sinks.iter().map(sink))
}

const T0: i64 = 1_767_225_600_000;

/// The last row closes the first minute.
const ON_TIME: &[(i64, &str, i64)] = &[(1, "a", 10), (2, "b", 9), (3, "c", 10), (4, "d", 10), (61, "z", 0)];
const LATE: &[(i64, &str, i64)] = &[(5, "a", 5), (6, "b", 1), (7, "c", -1)];
const LATER: &[(i64, &str, i64)] = &[(8, "d", -1), (9, "a", 1)];

fn events(start_ms: i64, rows: &[(i64, &str, i64)]) -> Vec<Value> {
    rows.iter().map(|(second, k, n)| json!({"ts": start_ms + second * 1000, "k": k, "n": n})).collect()
}

fn totals(rows: Vec<Value>) -> String {
    let mut totals =
        Vec::from_iter(rows.iter().map(|row| format!("{}={}", row["k"].as_str().unwrap(), row["total"])));
    totals.sort();
    totals.join(" ")
}

#[test]
fn a_late_row_removes_a_result_from_every_service_across_a_kill() {
    let weir = Installation::new();
    std::fs::remove_dir_all(weir.path("sql")).unwrap();
    weir.write(
        "sql/1.sql",
        "CREATE TABLE big (e DateTime64(3, 'UTC'), k String, total Int64) ENGINE = ReplacingMergeTree
         ORDER BY (e, k) SETTINGS non_replicated_deduplication_window = 100",
    );
    let sinks = [
        (
            "topic",
            "connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'big', format = 'json'",
        ),
        ("history", "connector = 'clickhouse', url = '${clickhouse_url}', table = 'big'"),
        (
            "latest",
            "connector = 'redis', address = '${redis_url}', format = 'json', target = 'hash',
             'target.key' = 'big', 'target.field_column' = 'k'",
        ),
    ];
    weir.write("job.sql", job(&sinks)).succeeds("migrate job.sql --set topic_partitions=1");
    let send = |rows| weir.produce("events", events(T0, rows).iter().map(|event| (0, event.to_string())));
    let held = || {
        let in_redis: Vec<String> = redis::cmd("HVALS").arg("big").query(&mut weir.redis()).unwrap();
        [
            last_of_each_key(&weir, "big"),
            weir.select("SELECT * FROM big FINAL"),
            parse_rows(&in_redis.join("\n")),
        ]
        .map(totals)
    };
    let await_all = |expected: &str| eventually(expected, || (held() == [expected; 3]).then_some(()));

    let process = weir.start("run job.sql --checkpoint-interval 100ms");
    send(ON_TIME);
    await_all("a=10 c=10 d=10");
    send(LATE);
    // It dies somewhere between reading the rows and delivering what they change.
    process.await_records(8);
    drop(process);
    let process = weir.start("run job.sql --checkpoint-interval 100ms");
    await_all("a=15 b=10 d=10");
    drop(process);
    send(LATER);
    weir.succeeds("run job.sql --until-caught-up");
    assert_eq!(held(), ["a=16 b=10"; 3]);
    let records = weir.records("big");
    let tombstones = records.iter().filter(|record| record.payload().is_none()).count();
    assert_eq!((records.len(), tombstones), (8, 2), "each change is written once");
}

#[test]
fn a_keyed_file_holds_the_final_rows_of_a_stream() {
    let project = Project::new();
    project.write(
        "job.sql",
        job(&[("big_file", "connector = 'single_file', path = 'big.jsonl', format = 'json'")]),
    );
    project.write("in.jsonl", lines(&events(T0, &[ON_TIME, LATE, LATER].concat())));
    let report = project.succeeds("run job.sql --input in.jsonl --output out --as-stream");
    assert_mentions(&report, &["10 accepted + 0 late"]);
    assert_eq!(totals(project.rows("out/big_file.jsonl")), "a=16 b=10");
}

#[test]
fn a_followed_query_adds_results_of_old_windows_and_repeats_none() {
    let weir = Installation::new();
    let sink = "connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'big', format = 'json'";
    weir.write("job.sql", job(&[("topic", sink)])).succeeds("migrate job.sql --set topic_partitions=1");
    let start_ms = now_ms() / 60_000 * 60_000 - 300_000;
    let send = |rows: &[_]| {
        weir.produce("events", events(start_ms, rows).iter().map(|event| (0, event.to_string())))
    };
    let follower = weir.start("query big --pipeline job.sql --follow --format json");
    let shown = || {
        let log = follower.log();
        let rows = log.split_inclusive('\n').filter(|line| line.starts_with('{') && line.ends_with('\n'));
        parse_rows(&String::from_iter(rows))
    };
    // It reads from the moment at which it has connected, and does not say when that is.
    eventually("the query to follow", || {
        send(&[(-100, "probe", 10), (-50, "z", 0), (-50, "z", 0)]);
        shown().pop()
    });
    send(ON_TIME);
    follower.await_log("\"d\"");
    send(&[LATE, LATER].concat());
    follower.await_log("\"b\"");
    let first_minute = shown().into_iter().filter(|row| row["e"] == time_text(start_ms + 60_000));
    assert_eq!(totals(first_minute.collect()), "a=10 b=10 c=10 d=10");
}
