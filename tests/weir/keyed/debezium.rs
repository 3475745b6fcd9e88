//! Sinks in Debezium's format, with and without a key.

use std::collections::{BTreeMap, BTreeSet};

use rdkafka::Message;
use serde_json::json;
use weir_connectors::file::FileSink;
use weir_connectors::format::Format;
use weir_connectors::{Stdout, final_rows};
use weir_engine::Sink;
use weir_plan::Table;

use super::kafka::records;
use super::{Driver, batch, installation, job, migrate, plan};
use crate::live::kafka::create_topic_with;
use crate::support::assert_mentions;
use crate::support::services::Installation;

const OUT: &str =
    "connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'out', format = 'debezium_json'";

fn table(columns: &str) -> Table {
    plan(&job(columns, "connector = 'stdout', format = 'debezium_json'"), "unused").sinks[0].table.clone()
}

#[test]
fn a_file_and_standard_output_get_every_change_and_a_key_pairs_them() {
    let changes = r#"{"id":1,"n":1}
                    -{"id":1,"n":1}
                     {"id":1,"n":2}
                    -{"id":1,"n":2}
                     {"id":2,"n":2}"#;
    let (one, two, other) = (r#"{"id":1,"n":1}"#, r#"{"id":1,"n":2}"#, r#"{"id":2,"n":2}"#);
    let c = |row| format!("{{\"before\":null,\"after\":{row},\"op\":\"c\"}}\n");
    let d = |row| format!("{{\"before\":{row},\"after\":null,\"op\":\"d\"}}\n");
    let u = format!("{{\"before\":{one},\"after\":{two},\"op\":\"u\"}}\n");
    for (columns, expected) in [
        ("id INT PRIMARY KEY, n INT", [c(one), u, d(two), c(other)].concat()),
        ("id INT, n INT", [c(one), d(one), c(two), d(two), c(other)].concat()),
    ] {
        let (table, folder) = (table(columns), tempfile::tempdir().unwrap());
        let changes = batch(&table, changes);
        assert_eq!(Stdout::new(&table, Format::JSON).lines(&changes).unwrap(), expected.as_bytes());
        let mut file = FileSink::create(&folder.path().join("out"), Format::JSON).unwrap().for_table(&table);
        file.write(&changes).unwrap();
        file.publish().unwrap();
        assert_eq!(std::fs::read_to_string(file.path()).unwrap(), expected);
    }
}

#[test]
fn without_a_key_a_deletion_takes_one_equal_row_from_the_final_table() {
    let table = table("n INT");
    let changes = ["-{\"n\":3}\n{\"n\":1}\n{\"n\":1}\n{}\n{\"n\":2}", "-{\"n\":1}\n-{}\n{\"n\":3}"];
    let rows = final_rows(&table, &changes.map(|lines| batch(&table, lines))).unwrap();
    assert_eq!(Format::JSON.encode(&rows).unwrap().lines, b"{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n");
}

#[test]
fn a_keyed_topic_gets_updates_whole_and_a_tombstone_after_each_delete() {
    let weir = Installation::new();
    create_topic_with(&weir, "out", &[("cleanup.policy", "compact"), ("max.message.bytes", "5000")]);
    migrate(&weir);
    let mut sink = Driver::connect(&weir, "id BIGINT PRIMARY KEY, note TEXT", OUT);
    let row = |note: &str| format!(r#"{{"id":7,"note":"{note}"}}"#);
    let [small, half, other_half, large] = [1, 3000, 3001, 6000].map(|length| row(&"x".repeat(length)));
    sink.write(&format!("{small}\n-{small}\n{half}\n-{half}\n{other_half}"));
    let refused = format!("-{other_half}\n{large}\n-{large}");
    assert_eq!(Vec::from_iter(sink.refusals(&refused).into_keys()), [1]);
    // A new process checks the saved rows again.
    sink.connections = sink.tables.connect(false, false).unwrap().0;
    assert_eq!(sink.try_write(&refused).unwrap().len(), 1);
    sink.repeat();

    let event =
        |before: &str, after: &str, op| format!(r#"7 {{"before":{before},"after":{after},"op":"{op}"}}"#);
    let expected = [
        event("null", &small, "c"),
        event(&small, &half, "u"),
        event("null", &other_half, "u"),
        event(r#"{"id":7}"#, "null", "d"),
        "7 null".to_owned(),
    ];
    assert_eq!(records(&weir), expected);

    let keyless = Driver::try_connect(&weir, "id BIGINT", &format!("{OUT}, 'sink.key_field' = 'id'"));
    assert_mentions(&keyless.err().unwrap().to_string(), &["is compacted, so `out` needs a PRIMARY KEY"]);
}

#[test]
fn without_a_key_the_changes_of_a_row_share_a_partition() {
    let weir = installation();
    let mut sink = Driver::connect(&weir, "n BIGINT, at TIMESTAMP", OUT);
    let row = |n| json!({"n": n, "at": "2026-01-01T00:00:00Z"});
    for sign in ["", "-", ""] {
        sink.write(&String::from_iter((0..40).map(|n| format!("{sign}{}\n", row(n)))));
    }
    let mut histories = BTreeMap::<i64, (BTreeSet<i32>, String)>::new();
    for record in weir.records("out") {
        let event: serde_json::Value = serde_json::from_slice(record.payload().unwrap()).unwrap();
        let op = event["op"].as_str().unwrap();
        let row = &event[if op == "d" { "before" } else { "after" }];
        assert_eq!((record.key(), row["at"].as_i64()), (None, Some(1_767_225_600_000)));
        let (partitions, ops) = histories.entry(row["n"].as_i64().unwrap()).or_default();
        partitions.insert(record.partition());
        ops.push_str(op);
    }
    assert_eq!(histories.len(), 40);
    assert!(
        histories.values().all(|(partitions, ops)| partitions.len() == 1 && ops == "cdc"),
        "{histories:?}"
    );
    assert!(histories.values().min() < histories.values().max());
}
