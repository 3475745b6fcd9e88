//! What Redis can and cannot hold, and keys of every type in a lookup.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::services::{Installation, tell_redis, variable};
use crate::support::{assert_mentions, assert_same_rows, now_ms, time_text};

const KAFKA: &str = "connector = 'kafka', bootstrap_servers = '${kafka_brokers}', format = 'json'";

/// Copies the topic `events` to Redis.
fn storing(columns: &str, target: &str) -> Installation {
    let weir = Installation::new();
    let sql = format!(
        "CREATE TABLE events ({columns}) WITH ({KAFKA}, topic = 'events');
         CREATE TABLE stored WITH (connector = 'redis', address = '${{redis_url}}', {target});
         INSERT INTO stored SELECT * FROM events"
    );
    weir.write("job.sql", sql).succeeds("migrate job.sql");
    weir
}

fn produce(weir: &Installation, events: impl IntoIterator<Item = Value>) {
    weir.produce("events", events.into_iter().map(|event| (0, event.to_string())));
}

fn ranking(score_type: &str) -> Installation {
    storing(
        &format!("name TEXT, score {score_type}, until TIMESTAMP"),
        "target = 'sorted_set', 'target.key' = 'top', 'target.member_column' = 'name',
         'target.score_column' = 'score', 'target.expiry_column' = 'until'",
    )
}

fn scores(weir: &Installation) -> BTreeMap<String, f64> {
    tell_redis(&weir.redis_url, "ZRANGE top 0 -1 WITHSCORES")
}

#[test]
fn a_score_is_stored_with_every_digit_or_its_row_is_set_aside() {
    let cases: [(&str, &[&str], &[&str]); 4] = [
        ("BIGINT", &["9007199254740992", "-1000000000000000000"], &["9007199254740993"]),
        ("DECIMAL(38, 17)", &["19.99", "0", "100", "0.00000000000000001"], &["1.23456789012345678"]),
        ("DECIMAL(38, 18)", &["33.333333333333333333"], &["9007199254740993.5"]),
        ("DOUBLE", &["0.30000000000000004", "-Infinity", "5e-324", "1.7976931348623157e308"], &["NaN"]),
    ];
    for (score_type, kept, refused) in cases {
        let (weir, until) = (ranking(score_type), time_text(now_ms() + 3_600_000));
        produce(
            &weir,
            kept.iter().chain(refused).map(|score| json!({"name": score, "score": score, "until": until})),
        );
        weir.succeeds("run job.sql --until-caught-up");
        assert_eq!(
            scores(&weir),
            kept.iter().map(|score| (score.to_string(), score.parse().unwrap())).collect()
        );
        assert_mentions(&weir.await_rows("dead_letters", 1)[0].to_string(), &["score", refused[0]]);
    }
}

#[test]
fn a_sorted_set_keeps_the_rows_of_one_expiry_however_they_are_batched() {
    let (weir, until_ms) = (ranking("INT"), now_ms() + 3_600_000);
    let process = weir.start("run job.sql");
    let members_after = |name: &str, until_ms| {
        produce(&weir, [json!({"name": name, "score": 1, "until": time_text(until_ms)})]);
        weir.await_no_lag("job", "events");
        scores(&weir).into_keys().collect::<String>()
    };
    assert_eq!(members_after("a", until_ms), "a");
    assert_eq!(members_after("b", until_ms), "ab");
    assert_eq!(members_after("c", until_ms + 1), "c");
    assert_eq!(members_after("d", until_ms), "c");
    process.stop();
}

#[test]
fn a_row_for_a_hash_whose_key_holds_another_type_is_set_aside() {
    let target = "format = 'json', target = 'hash', 'target.key' = '{name}', 'target.field_column' = 'id', 'target.ttl_secs' = 600";
    let weir = storing("id INT, name TEXT", target);
    tell_redis::<()>(&weir.redis_url, "SET taken theirs");
    produce(
        &weir,
        ["a", "taken", "z", "taken"].iter().zip(0..).map(|(name, id)| json!({"id": id, "name": name})),
    );
    assert_mentions(&weir.succeeds("run job.sql --until-caught-up"), &["stored: 2 rows"]);
    let letters = weir.await_rows("dead_letters", 2);
    assert_mentions(&json!(letters).to_string(), &["`taken` holds a value of another type", "id=1", "id=3"]);
    let ask = |command| tell_redis::<i64>(&weir.redis_url, command);
    assert_eq!([ask("HLEN a"), ask("HLEN z"), ask("STRLEN taken"), ask("TTL taken")], [1, 1, 6, -1]);
}

#[test]
fn a_row_out_of_order_adds_its_field_to_a_hash_but_replaces_none() {
    let target = "format = 'json', target = 'hash', 'target.key' = 'seen', 'target.field_column' = 'name', 'target.expiry_column' = 'until'";
    let (weir, start_ms) = (storing("name TEXT, minute INT, until TIMESTAMP", target), now_ms());
    let process = weir.start("run job.sql");
    for batch in [&[("a", 50), ("b", 40), ("lapsed", -10)][..], &[("a", 30), ("c", 20), ("d", 60), ("b", 60)]]
    {
        let event = |&(name, minute): &(&str, i64)| json!({"name": name, "minute": minute, "until": time_text(start_ms + minute * 60_000)});
        produce(&weir, batch.iter().map(event));
        weir.await_no_lag("job", "events");
    }
    process.stop();
    let mut fields: BTreeMap<String, Value> = BTreeMap::new();
    for (name, row) in tell_redis::<BTreeMap<String, String>>(&weir.redis_url, "HGETALL seen") {
        fields.insert(name, serde_json::from_str::<Value>(&row).unwrap()["minute"].clone());
    }
    assert_eq!(json!(fields), json!({"a": 50, "b": 60, "c": 20, "d": 60}));
    assert_eq!(tell_redis::<i64>(&weir.redis_url, "PEXPIRETIME seen"), start_ms + 3_600_000);
}

#[test]
fn a_null_is_not_stored_as_empty_text() {
    let weir = storing("value TEXT", "format = 'raw_string', target = 'string', 'target.key' = 'last'");
    produce(&weir, [json!({"value": "kept"}), json!({})]);
    weir.succeeds("run job.sql --until-caught-up");
    assert_eq!(tell_redis::<String>(&weir.redis_url, "GET last"), "kept");
    assert_mentions(&weir.await_rows("dead_letters", 1)[0].to_string(), &["Redis needs `value`"]);
}

#[test]
fn a_cluster_takes_the_empty_key_and_the_farthest_expiry() {
    let target = "format = 'json', target = 'string', 'target.key' = '{name}', 'target.expiry_column' = 'window_end', 'target.ttl_secs' = 3000000000";
    let mut weir = storing("name TEXT, window_end TIMESTAMP", target);
    let shard = variable("WEIR_TEST_REDIS_ONE_SHARD");
    weir.set("redis_url", &shard);
    produce(&weir, [json!({"name": "", "window_end": "2261-01-01T00:00:00Z"})]);
    weir.succeeds("run job.sql --until-caught-up");
    assert_eq!(tell_redis::<i64>(&shard, "EXPIRETIME "), 9_183_110_400 + 3_000_000_000);
}

#[test]
fn a_lookup_reads_strings_and_hashes_and_sets_aside_rows_that_meet_anything_else() {
    for url in [None, Some(variable("WEIR_TEST_REDIS_CLUSTER"))] {
        let mut weir = Installation::new();
        let mut redis: Box<dyn redis::ConnectionLike> = match &url {
            Some(nodes) => Box::new(
                redis::cluster::ClusterClient::new(nodes.split(',')).unwrap().get_connection().unwrap(),
            ),
            None => Box::new(weir.redis()),
        };
        url.iter().for_each(|url| weir.set("redis_url", url));
        let key = |name: &str| format!("{}{name}", weir.prefix);
        let fields = Vec::from_iter((0..10_001).map(|field| (field, "")));
        for command in [
            redis::cmd("SET").arg(key("string")).arg(r#"{"plan":"free","cap":1}"#),
            redis::cmd("HSET").arg(key("hash")).arg(&[("plan", "\"gold\""), ("cap", "20")]),
            redis::cmd("HSET").arg(key("huge")).arg(fields),
            redis::cmd("SADD").arg(key("set")).arg("member"),
        ] {
            command.exec(&mut *redis).unwrap();
        }
        let sql = format!(
            "CREATE TABLE events (name TEXT) WITH ({KAFKA}, topic = 'events');
             CREATE TEMPORARY TABLE plans (key TEXT METADATA FROM 'key' PRIMARY KEY, plan TEXT, cap INT)
               WITH (connector = 'redis', address = '${{redis_url}}', format = 'json');
             CREATE TABLE found WITH ({KAFKA}, topic = 'found');
             INSERT INTO found SELECT name, plan, cap FROM events LEFT JOIN plans ON concat('{}', name) = key",
            weir.prefix
        );
        weir.write("job.sql", sql).succeeds("migrate job.sql");
        produce(&weir, ["set", "string", "huge", "hash", "absent"].map(|name| json!({"name": name})));
        weir.succeeds("run job.sql --until-caught-up");
        let expected = [
            json!({"name": "string", "plan": "free", "cap": 1}),
            json!({"name": "hash", "plan": "\"gold\"", "cap": 20}),
            json!({"name": "absent", "plan": null, "cap": null}),
        ];
        assert_same_rows("found", &weir.await_rows("found", 3), &expected);
        let letters = json!(weir.await_rows("dead_letters", 2)).to_string();
        assert_mentions(&letters, &["it is a Redis set", "more than 10000 fields"]);
    }
}
