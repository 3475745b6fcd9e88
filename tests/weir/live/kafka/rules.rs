//! Rows that a topic's settings forbid.

use rdkafka::admin::{AdminOptions, AlterConfig, ResourceSpecifier};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::{Value, json};

use super::create_topic_with;
use crate::live::sorted_ids;
use crate::support::services::{Installation, TIMEOUT, block_on};
use crate::support::{assert_mentions, now_ms, time_text};

const KAFKA: &str = "connector = 'kafka', bootstrap_servers = '${kafka_brokers}'";
const HOUR_MS: i64 = 3_600_000;

fn copy_to(weir: &Installation, sink_options: &str, columns: &str) {
    let sql = format!(
        "CREATE TABLE events (id BIGINT, name TEXT, at TIMESTAMP, raw BYTEA METADATA FROM 'key')
           WITH ({KAFKA}, topic = 'events', format = 'json');
         CREATE TABLE copies WITH ({KAFKA}, topic = 'copies', {sink_options});
         INSERT INTO copies SELECT {columns} FROM events"
    );
    weir.write("copy.sql", sql).succeeds("migrate copy.sql");
}

fn produce(weir: &Installation, events: &[Value]) {
    weir.produce("events", events.iter().map(|event| (0, event.to_string())));
}

fn reasons(weir: &Installation, count: usize) -> Vec<String> {
    let letters = weir.await_rows("dead_letters", count);
    letters.iter().map(|letter| letter["reason"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_row_without_a_key_or_with_a_far_timestamp_is_set_aside() {
    let weir = Installation::new();
    let settings = [
        ("cleanup.policy", "compact,delete"),
        ("message.timestamp.after.max.ms", "3600000"),
        ("message.timestamp.before.max.ms", "36000000"),
    ];
    create_topic_with(&weir, "copies", &settings);
    copy_to(&weir, "format = 'json'", "id");
    assert_mentions(&weir.fails("check copy.sql --connect"), &["is compacted", "sink.key_field"]);
    copy_to(
        &weir,
        "format = 'json', 'sink.key_field' = 'name', 'sink.timestamp_field' = 'at'",
        "id, name, at",
    );
    let after = |offset_ms: i64| time_text(now_ms() + offset_ms);
    let events = [
        json!({"id": 0, "name": "a", "at": after(HOUR_MS / 2)}),
        json!({"id": 1, "name": "", "at": after(-HOUR_MS)}),
        json!({"id": 2, "name": "no time"}),
        json!({"id": 3, "at": after(0)}),
        json!({"id": 4, "name": "a", "at": after(2 * HOUR_MS)}),
        json!({"id": 5, "name": "a", "at": after(-11 * HOUR_MS)}),
        json!({"id": 6, "name": "a", "at": "1969-07-20T20:17:00Z"}),
    ];
    produce(&weir, &events);
    weir.succeeds("run copy.sql --until-caught-up");
    assert_eq!(sorted_ids(weir.await_rows("copies", 3)), [0, 1, 2]);
    let reasons = reasons(&weir, 4);
    assert_eq!(reasons.len(), 4);
    for (reason, cause) in reasons.iter().zip(["needs `name`", "3600000 ms ahead", "36000000 ms old", "1970"])
    {
        assert_mentions(reason, &[cause]);
    }
}

#[test]
fn saved_rows_that_the_topic_has_come_to_refuse_are_set_aside() {
    let weir = Installation::new();
    copy_to(&weir, "format = 'json', 'sink.key_field' = 'name'", "id, name");
    let process = weir.start("run copy.sql");
    process.await_ready();
    let topic = weir.topic("copies");
    let stricter = AlterConfig::new(ResourceSpecifier::Topic(&topic)).set("cleanup.policy", "compact");
    block_on(weir.admin().alter_configs([&stricter], &AdminOptions::new())).unwrap().remove(0).unwrap();
    produce(&weir, &[json!({"id": 0, "name": "a"}), json!({"id": 1}), json!({"id": 2, "name": "b"})]);
    assert_eq!(sorted_ids(weir.await_rows("copies", 2)), [0, 2]);
    assert_mentions(&reasons(&weir, 1).concat(), &["compacted"]);
}

#[test]
fn a_binary_key_keeps_its_bytes() {
    let weir = Installation::new();
    copy_to(&weir, "format = 'json', 'sink.key_field' = 'raw'", "id, raw");
    let producer: BaseProducer = weir.kafka().create().unwrap();
    producer.send(BaseRecord::to(&weir.topic("events")).key("\0k").payload(r#"{"id":1}"#)).unwrap();
    producer.flush(TIMEOUT).unwrap();
    weir.succeeds("run copy.sql --until-caught-up");
    weir.await_rows("copies", 1);
    assert_eq!(weir.consume_with_keys("copies")[0].0, "\0k");
}

#[test]
fn a_null_is_not_written_as_an_empty_record() {
    let weir = Installation::new();
    copy_to(&weir, "format = 'raw_string'", "name AS value");
    produce(&weir, &[json!({"id": 0}), json!({"name": "7"})]);
    weir.succeeds("run copy.sql --until-caught-up");
    assert_eq!(weir.await_rows("copies", 1), [json!(7)]);
    assert_mentions(&reasons(&weir, 1).concat(), &["needs `value`"]);
}

#[test]
fn more_replicas_than_brokers_are_refused_by_the_settings_name() {
    let refusal = Installation::new().fails("migrate pipelines/risk_checks.sql --set topic_replicas=2");
    assert_mentions(&refusal, &["refused to create", "topic_replicas"]);
}
