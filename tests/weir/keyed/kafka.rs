//! Record keys, partitions and tombstones.

use std::collections::BTreeMap;

use rdkafka::Message;
use serde_json::json;

use super::{Driver, installation, job, migrate};
use crate::live::avro::avro_options;
use crate::live::kafka::create_topic_with;
use crate::support::services::Installation;
use crate::support::{Project, assert_mentions, now_ms, time_text};

const OUT: &str = "connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'out'";

/// Each record's key and value, in the order of their partitions.
pub fn records(weir: &Installation) -> Vec<String> {
    let mut records = weir.records("out");
    records.sort_by_key(|record| (record.partition(), record.offset()));
    let text = |bytes: Option<&[u8]>| {
        bytes.map_or("null".into(), |bytes| String::from_utf8_lossy(bytes).into_owned())
    };
    records.iter().map(|record| format!("{} {}", text(record.key()), text(record.payload()))).collect()
}

#[test]
fn a_key_of_several_columns_is_an_object_and_the_key_field_keeps_its_partition() {
    let weir = installation();
    let options =
        format!("{OUT}, format = 'json', 'sink.key_field' = 'name', 'json.timestamp_format' = 'unix_millis'");
    let names =
        Vec::from_iter((0..40).map(|length| format!("{}é", "x".repeat(length))).chain([String::new()]));
    let row = |name: &String, n: i64| json!({"at": "2026-01-01T00:00:00Z", "name": name, "n": n});
    let lines =
        |sign: &str, n| String::from_iter(names.iter().map(|name| format!("{sign}{}\n", row(name, n))));
    Driver::connect(&weir, "at TIMESTAMP, name TEXT, n BIGINT", &options).write(&lines("", 0));
    let mut keyed =
        Driver::connect(&weir, "at TIMESTAMP, name TEXT, n BIGINT, PRIMARY KEY (name, at)", &options);
    keyed.write(&lines("", 1));
    keyed.write(&(lines("", 2) + &lines("-", 2)));
    keyed.repeat();

    let partitions = BTreeMap::from_iter(
        weir.records("out").iter().map(|record| (record.key().unwrap().to_vec(), record.partition())),
    );
    assert!(partitions.values().min() < partitions.values().max());
    let records = records(&weir);
    assert_eq!(records.len(), 4 * names.len());
    for name in &names {
        let key = format!(r#"{{"name":"{name}","at":"2026-01-01T00:00:00.000Z"}}"#);
        assert_eq!(partitions[key.as_bytes()], partitions[name.as_bytes()], "{name}");
        let value = |n| format!(r#"{{"at":1767225600000,"name":"{name}","n":{n}}}"#);
        let values =
            Vec::from_iter(records.iter().filter_map(|record| record.strip_prefix(&format!("{key} "))));
        assert_eq!(values, [value(1), value(2), "null".to_owned()]);
    }
}

#[test]
fn a_deletion_needs_only_its_key_on_a_compacted_topic_with_limits() {
    let weir = Installation::new();
    let settings = [
        ("cleanup.policy", "compact"),
        ("max.message.bytes", "5000"),
        ("message.timestamp.before.max.ms", "3600000"),
    ];
    create_topic_with(&weir, "out", &settings);
    migrate(&weir);
    let options = format!("{OUT}, format = 'json', 'sink.timestamp_field' = 'at'");
    let mut sink = Driver::connect(
        &weir,
        "id BIGINT, name TEXT, note TEXT, at TIMESTAMP, PRIMARY KEY (id, name)",
        &options,
    );
    let recent_ms = now_ms() - 60_000;
    let row =
        |name: &str, note: &str, at_ms| json!({"id": 1, "name": name, "note": note, "at": time_text(at_ms)});
    let large = row("large", &"x".repeat(6000), recent_ms);
    let old = row("old", "", recent_ms - 7_200_000);
    let twice_too_long = row(&"x".repeat(2600), "", recent_ms);
    let refusals = sink.refusals(&format!("-{large}\n{large}\n-{old}\n{old}\n{twice_too_long}"));
    assert_eq!(Vec::from_iter(refusals.into_keys()), [1, 3, 4]);

    sink.write(&format!("-{large}\n-{old}"));
    for record in weir.records("out") {
        assert_eq!(record.payload(), None);
        let is_old = record.key() == Some(br#"{"id":1,"name":"old"}"#);
        let time_ms = record.timestamp().to_millis().unwrap();
        assert!(if is_old { time_ms > recent_ms } else { time_ms == recent_ms });
    }
    assert_eq!(records(&weir).len(), 2);
}

#[test]
fn one_column_is_the_key_as_it_is_in_raw_and_avro_topics() {
    let weir = installation();
    let mut raw = Driver::connect(&weir, "value TEXT PRIMARY KEY", &format!("{OUT}, format = 'raw_string'"));
    raw.write("{\"value\":\"7\"}\n-{\"value\":\"7\"}");
    let options = avro_options(Default::default()).replace("${secret}", "secret") + ", topic = 'out'";
    let mut avro = Driver::connect(&weir, "id BIGINT PRIMARY KEY, at TIMESTAMP", &options);
    let too_fine = json!({"id": 7, "at": "2026-01-01T00:00:00.000000001Z"});
    assert_eq!(avro.refusals(&too_fine.to_string()).len(), 1);
    avro.write(&format!("-{too_fine}\n{}", json!({"id": 7})));
    assert_eq!(records(&weir), ["7 7", "7 null", "7 null", "7 \0\0\0\0\0\u{2}\u{e}\0"]);
}

#[test]
fn a_protobuf_message_of_defaults_is_an_empty_record_and_no_tombstone() {
    let weir = installation();
    weir.write("row.proto", "syntax = 'proto3'; message Row { int32 id = 1; string note = 2; }");
    let options = format!(
        "{OUT}, format = 'protobuf', 'protobuf.schema_file' = '{}'",
        weir.path("row.proto").display()
    );
    let mut sink = Driver::connect(&weir, "id INT PRIMARY KEY, note TEXT", &options);
    let (noteless, large) = (json!({"id": 0}), json!({"id": 1, "note": "x".repeat(2_000_000)}));
    assert_eq!(Vec::from_iter(sink.refusals(&format!("{noteless}\n{large}")).into_keys()), [0, 1]);
    sink.write(&format!("{}\n-{noteless}", json!({"id": 0, "note": ""})));
    assert_eq!(records(&weir), ["0 ", "0 null"]);
}

#[test]
fn a_key_field_outside_the_primary_key_is_refused() {
    let sql = job(
        "id BIGINT PRIMARY KEY, name TEXT",
        &format!("{OUT}, format = 'json', 'sink.key_field' = 'name'"),
    );
    let error = Project::new().write("job.sql", sql).fails("check job.sql");
    assert_mentions(&error, &["`name` is not part of the PRIMARY KEY", "leave out 'sink.key_field'"]);
}

#[test]
fn rows_from_an_earlier_format_are_not_written_again_if_its_stamp_has_arrived() {
    use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};

    let weir = installation();
    let mut sink = Driver::connect(&weir, "value TEXT PRIMARY KEY", &format!("{OUT}, format = 'raw_string'"));
    let state = sink.stamp.state.clone();
    let group = format!("weir-{}{state}-commits", weir.prefix);
    let former: BaseConsumer = weir.kafka().set("group.id", group).create().unwrap();
    let mut marker = rdkafka::TopicPartitionList::new();
    let mut entry = marker.add_partition(&weir.topic("weir_commits"), 0);
    entry.set_offset(rdkafka::Offset::Offset(0)).unwrap();
    entry.set_metadata(format!("weir1 {state} 1 nonce"));
    former.commit(&marker, CommitMode::Sync).unwrap();
    sink.is_former = true;
    sink.write(r#"{"value":"arrived"}"#);
    sink.write(r#"{"value":"new"}"#);
    assert_eq!(records(&weir), ["new new"]);
}
