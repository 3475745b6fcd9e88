//! What Avro's, Connect's and Debezium's types are read as, and values that Avro cannot hold.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Registry, avro_options};
use crate::support::services::Installation;
use crate::support::{assert_mentions, assert_same_rows, parse_rows};

/// 2026-01-01T00:00:08.123456Z.
const MICROS: i64 = 1_767_225_608_123_456;

/// Avro's zigzag encoding.
fn long(number: i64) -> Vec<u8> {
    let (mut rest, mut bytes) = (((number << 1) ^ (number >> 63)) as u64, Vec::new());
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&long(bytes.len() as i64), bytes].concat()
}

fn framed(id: u32, datum: &[u8]) -> Vec<u8> {
    [&[0], &id.to_be_bytes()[..], datum].concat()
}

/// A project with a registry that holds `schemas`, and the options of its Avro tables.
fn project(schemas: Vec<Value>) -> (Installation, String) {
    let mut weir = Installation::new();
    weir.set("secret", "secret");
    (weir, avro_options(Arc::new(Registry { schemas: schemas.into(), ..Registry::default() })))
}

fn record(fields: impl IntoIterator<Item = (String, Value)>) -> Value {
    let fields = Vec::from_iter(fields.into_iter().map(|(name, of)| json!({"name": name, "type": of})));
    json!({"type": "record", "name": "Row", "fields": fields}).to_string().into()
}

fn copy_to_json(weir: &Installation, columns: &str, avro: &str) {
    let sql = format!(
        "CREATE TABLE events ({columns}) WITH ({avro}, topic = 'events');
         CREATE TABLE copies WITH (connector = 'kafka', bootstrap_servers = '${{kafka_brokers}}', topic = 'copies', format = 'json');
         INSERT INTO copies SELECT * FROM events"
    );
    weir.write("copy.sql", sql).succeeds("migrate copy.sql");
}

#[test]
fn logical_and_connect_types_keep_their_meaning() {
    let connect = |of: &str, name: &str| json!({"type": of, "connect.version": 1, "connect.name": name});
    let logical = |of: &str, name: &str| json!({"type": of, "logicalType": name});
    let micros = connect("long", "io.debezium.time.MicroTimestamp");
    let nested =
        |name: &str| json!({"type": "record", "name": name, "fields": [{"name": "At", "type": micros}]});
    let variable = json!({
        "type": "record", "name": "VariableScaleDecimal", "namespace": "io.debezium.data",
        "fields": [{"name": "scale", "type": "int"}, {"name": "value", "type": "bytes"}],
    });
    let mut cents = connect("bytes", "org.apache.kafka.connect.data.Decimal");
    cents["connect.parameters"] = json!({"scale": "2"});
    let time = json!("2026-01-01T00:00:08.123456Z");
    // The field's type and bytes, the column's type, and what it must get.
    let cases = [
        (json!(["null", micros]), [long(1), long(MICROS)].concat(), "TIMESTAMP", time.clone()),
        (micros.clone(), long(MICROS), "BIGINT", json!(MICROS)),
        (nested("A"), long(MICROS), "STRUCT<at TIMESTAMP>", json!({"at": time})),
        (nested("B"), long(MICROS), "JSON", json!({"At": MICROS}).to_string().into()),
        (connect("long", "io.debezium.time.NanoTimestamp"), long(MICROS * 1000), "TIMESTAMP", time.clone()),
        (
            connect("long", "io.debezium.time.Timestamp"),
            long(-1000),
            "TIMESTAMP",
            json!("1969-12-31T23:59:59.000Z"),
        ),
        (
            connect("int", "io.debezium.time.Date"),
            long(20_454),
            "TIMESTAMP",
            json!("2026-01-01T00:00:00.000Z"),
        ),
        (json!("long"), long(1_767_225_608), "TIMESTAMP", json!("2026-01-01T00:00:08.000Z")),
        (logical("int", "date"), long(2_932_896), "TEXT", json!("9999-12-31T00:00:00Z")),
        (variable, [long(3), sized(&[0xff, 0x6a])].concat(), "DECIMAL(6, 3)", json!(-0.15)),
        (json!("io.debezium.data.VariableScaleDecimal"), [long(0), sized(&[7])].concat(), "INT", json!(7)),
        (cents, sized(&[0x07, 0xcf]), "DECIMAL(6, 2)", json!(19.99)),
        (
            logical("bytes", "big-decimal"),
            sized(&[sized(&[0x07, 0xcf]), long(1)].concat()),
            "TEXT",
            json!("199.9"),
        ),
        (
            json!({"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"}),
            Vec::from_iter(0..16),
            "TEXT",
            json!("00010203-0405-0607-0809-0a0b0c0d0e0f"),
        ),
    ];
    let (mut fields, mut datum, mut columns, mut expected) = (Vec::new(), Vec::new(), Vec::new(), json!({}));
    for (index, (of, bytes, column, value)) in cases.into_iter().enumerate() {
        fields.push((format!("c{index}"), of));
        datum.extend(bytes);
        columns.push(format!("c{index} {column}"));
        expected[format!("c{index}")] = value;
    }
    let (weir, avro) = project(vec![record(fields)]);
    copy_to_json(&weir, &columns.join(", "), &format!("{avro}, 'avro.timestamp_format' = 'unix_seconds'"));
    weir.produce("events", [(0, framed(0, &datum))]);
    assert_mentions(&weir.succeeds("run copy.sql --until-caught-up"), &["1 accepted"]);
    assert_eq!(weir.await_rows("copies", 1), [expected]);
}

#[test]
fn a_record_that_cannot_be_read_whole_is_set_aside() {
    let fields = [("at".to_owned(), json!("long")), ("note".to_owned(), json!(["null", "string"]))];
    let (weir, avro) =
        project(vec![record(fields), json!({"schemaType": "PROTOBUF", "schema": "message A {}"})]);
    copy_to_json(&weir, "at TIMESTAMP, note TEXT", &avro);
    let at = long(MICROS / 1000);
    let bad = [
        (framed(0, &at), "does not fit its schema 0"),
        (framed(0, &[&at[..], &[0, 0]].concat()), "left over"),
        (framed(0, &[long(MICROS), long(0)].concat()), "set 'avro.timestamp_format' = 'unix_micros'"),
        (framed(1, &at), "PROTOBUF"),
        (framed(u32::MAX, &at), "so large an id"),
    ];
    weir.produce("events", bad.iter().map(|(record, _)| (0, record)));
    weir.produce("events", [(0, framed(0, &[at, long(0)].concat()))]);
    assert_mentions(&weir.succeeds("run copy.sql --until-caught-up"), &["1 accepted + 0 late + 5 rejected"]);
    for letter in weir.await_rows("dead_letters", bad.len()) {
        assert_mentions(
            letter["reason"].as_str().unwrap(),
            &[bad[letter["offset"].as_u64().unwrap() as usize].1],
        );
    }
}

#[test]
fn a_sink_keeps_every_digit_or_sets_the_row_aside() {
    let (weir, avro) = project(Vec::new());
    let columns = "id INT UNSIGNED, amount DECIMAL(38, 2), times TIMESTAMP[]";
    let table = |name: &str, more: &str| {
        format!("CREATE TABLE {name} ({columns}) WITH ({avro}, topic = '{name}'{more});")
    };
    let tables = table("micros", "") + &table("nanos", ", 'avro.timestamp_format' = 'unix_nanos'");
    let sql = format!(
        "CREATE TABLE events ({columns}) WITH (connector = 'kafka', bootstrap_servers = '${{kafka_brokers}}', topic = 'events', format = 'json');
         {tables} INSERT INTO micros SELECT * FROM events; INSERT INTO nanos SELECT * FROM events"
    );
    weir.write("copy.sql", sql).write("back.sql", tables).succeeds("migrate copy.sql");
    let amount = "-999999999999999999999999999999999999.99";
    let event = |time: &str| json!({"id": u32::MAX, "amount": amount, "times": [null, time]});
    let events = [event("1969-12-31T23:59:59.999999Z"), event("2026-01-01T00:00:08.123456789Z")];
    weir.produce("events", events.iter().map(|event| (0, event.to_string())));
    weir.succeeds("run copy.sql --until-caught-up");
    assert_mentions(
        &weir.await_rows("dead_letters", 1)[0].to_string(),
        &["`times` has a time finer", "unix_nanos"],
    );
    for (table, count) in [("micros", 1), ("nanos", 2)] {
        let query = format!("SELECT id, CAST(amount AS TEXT) AS amount, times FROM {table}");
        let rows = weir.prints(&format!("query \"{query}\" --pipeline back.sql --format json"));
        assert_same_rows(table, &parse_rows(&rows), &events[..count]);
    }
    weir.edit("copy.sql", "INT UNSIGNED", "BIGINT UNSIGNED");
    assert_mentions(&weir.fails("check copy.sql"), &["Avro has no type for BIGINT UNSIGNED"]);
}
