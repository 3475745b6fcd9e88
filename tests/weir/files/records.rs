//! How a record's fields reach a table's columns: by name, and out of headers and envelopes.

use serde_json::{Value, json};
use weir_connectors::format::Format;
use weir_engine::{Origin, RawBatch};

use datafusion::arrow::record_batch::RecordBatch;

use crate::support::assert_mentions;

const PAYMENT: &str = "id BIGINT, amount DECIMAL(30, 2), at TIMESTAMP";

/// The row that a topic's `record` becomes, as a sink would write it, or why it is rejected.
fn read(columns: &str, record: impl AsRef<[u8]>) -> Result<String, String> {
    let sql = format!(
        "CREATE TABLE t ({columns}) WITH (connector = 'kafka', bootstrap_servers = 'k', topic = 't', format = 'json');
         CREATE TABLE o WITH (connector = 'stdout'); INSERT INTO o SELECT * FROM t"
    );
    let table =
        weir_plan::plan(&sql, &Default::default(), &Default::default()).unwrap().sources.remove(0).table;
    let mut batch = RawBatch::new(Origin::Topic("t".into()), 0);
    batch.push(0, None, None, Some(record.as_ref()));
    let mut decoded = Format::JSON.decoder(&table).decode(&batch);
    if let Some((_, reason)) = decoded.rejected.pop() {
        return Err(reason);
    }
    let rows = RecordBatch::try_new(table.schema(), decoded.columns).unwrap();
    Ok(String::from_utf8(Format::JSON.encode(&rows).unwrap().record(0).to_vec()).unwrap())
}

fn field(name: &str, of: &str, logical: &str) -> Value {
    json!({"field": name, "type": of, "name": logical, "optional": true, "parameters": {"scale": "2"}})
}

fn payment_schema() -> Value {
    let fields = [
        json!({"field": "id", "type": "int64"}),
        field("amount", "bytes", "org.apache.kafka.connect.data.Decimal"),
        field("at", "int64", "io.debezium.time.MicroTimestamp"),
    ];
    json!({"type": "struct", "fields": fields, "field": "after"})
}

#[test]
fn the_exact_name_wins_wherever_it_stands() {
    for record in [r#"{"AB":1,"Ab":2,"ab":3}"#, r#"{"ab":3,"AB":1,"Ab":2}"#, r#"{"AB":1,"ab":3,"Ab":2}"#] {
        assert_eq!(read("ab INT", record).unwrap(), r#"{"ab":3}"#);
        assert_eq!(read("\"AB\" INT, ab INT", record).unwrap(), r#"{"AB":1,"ab":3}"#);
        assert_eq!(
            read("k STRUCT<ab INT, \"AB\" INT>", format!(r#"{{"k":{record}}}"#)).unwrap(),
            r#"{"k":{"ab":3,"AB":1}}"#
        );
    }
    assert_eq!(read("\"E\" INT, e INT", r#"{"E":1}"#).unwrap(), r#"{"E":1,"e":null}"#);
    assert_eq!(read("\"état\" INT", r#"{"État":1}"#).unwrap(), r#"{"état":1}"#);
    assert_mentions(&read("ab INT", r#"{"AB":1,"Ab":2}"#).unwrap_err(), &["names that differ by case"]);
}

#[test]
fn json_is_read_behind_a_registry_header_and_the_rest_is_named() {
    let glue = [&[3, 0][..], &[0xab; 16]].concat();
    for header in [
        &[0, 0, 0, 0, 7][..],
        &[0, 0, 1, 0x86, 0xa1],
        &[0, 0, 0, 0, b'{'],
        &[0, 0, 0, 0, 0, 0, 0, 0, 9],
        &glue,
    ] {
        assert_eq!(read("id INT", [header, br#"{"id":1}"#].concat()).unwrap(), r#"{"id":1}"#);
    }
    assert_mentions(
        &read("id INT", [0, 0, 0, 0, 7, 2, 0xff]).unwrap_err(),
        &["schema registry's header", "avro"],
    );
}

#[test]
fn a_connect_envelope_gives_its_payload_with_logical_types_decoded() {
    let payload = json!({"id": 1, "amount": "B88=", "at": 1_770_112_800_000_001_i64});
    assert_eq!(
        read(PAYMENT, json!({"schema": payment_schema(), "payload": payload}).to_string()).unwrap(),
        r#"{"id":1,"amount":19.99,"at":"2026-02-03T10:00:00.000001Z"}"#
    );
    let values = [
        ("org.apache.kafka.connect.data.Decimal", json!("+DE="), "DECIMAL(9, 2)", "-19.99"),
        // Base64 that could pass for a number.
        ("org.apache.kafka.connect.data.Decimal", json!("1234"), "DECIMAL(9, 2)", "-26588.24"),
        ("org.apache.kafka.connect.data.Decimal", json!(1.25), "DECIMAL(9, 2)", "1.25"),
        (
            "io.debezium.data.VariableScaleDecimal",
            json!({"scale": 3, "value": "B88="}),
            "DECIMAL(9, 3)",
            "1.999",
        ),
        ("org.apache.kafka.connect.data.Date", json!(20487), "TEXT", "\"2026-02-03\""),
        (
            "org.apache.kafka.connect.data.Timestamp",
            json!(-1000),
            "TIMESTAMP",
            "\"1969-12-31T23:59:59.000Z\"",
        ),
        ("org.apache.kafka.connect.data.Time", json!(36_000_500), "TEXT", "\"10:00:00.5\""),
        ("io.debezium.data.Json", json!("{\"a\":1}"), "JSON", "{\"a\":1}"),
    ];
    for (logical, value, declared, expected) in values {
        let schema = json!({"type": "struct", "fields": [field("v", "bytes", logical)]});
        let record = json!({"schema": schema, "payload": {"v": value}}).to_string();
        assert_eq!(read(&format!("v {declared}"), record).unwrap(), format!("{{\"v\":{expected}}}"));
    }
    let line = r#"{"schema":{"type":"string"},"payload":"a line"}"#;
    assert_mentions(&read(PAYMENT, line).unwrap_err(), &["Kafka Connect envelope"]);
    assert_eq!(read("payload TEXT", line).unwrap(), r#"{"payload":"a line"}"#);
    let outbox = r#"{"schema":null,"payload":{"id":1,"payload":"x"}}"#;
    assert_eq!(read("id INT, payload JSON", outbox).unwrap(), r#"{"id":1,"payload":"x"}"#);
}

#[test]
fn debezium_inserts_are_rows_and_other_changes_are_named() {
    let change =
        |op: &str| json!({"before": null, "after": {"id": 1, "amount": "B88="}, "op": op, "ts_ms": 5});
    let schema = json!({"type": "struct", "fields": [payment_schema()]});
    let wrapped = |op: &str| json!({"schema": schema, "payload": change(op)}).to_string();
    assert_eq!(read(PAYMENT, wrapped("c")).unwrap(), r#"{"id":1,"amount":19.99,"at":null}"#);
    assert_eq!(read("id INT, ts_ms BIGINT", change("r").to_string()).unwrap(), r#"{"id":1,"ts_ms":5}"#);
    assert_mentions(&read(PAYMENT, wrapped("u")).unwrap_err(), &["Debezium update"]);
    assert_mentions(
        &read("id INT, ts_ms BIGINT", change("d").to_string()).unwrap_err(),
        &["Debezium delete"],
    );
    assert_eq!(
        read("op TEXT, after STRUCT<amount DECIMAL(9, 2)>", wrapped("u")).unwrap(),
        r#"{"op":"u","after":{"amount":19.99}}"#
    );
    assert_eq!(read("id INT, note TEXT", r#"{"id":1,"after":"lunch"}"#).unwrap(), r#"{"id":1,"note":null}"#);
}

#[test]
fn a_record_without_any_column_is_no_row_of_nulls() {
    let refused = [
        (PAYMENT, r#"{"user":"a","ok":true}"#, "none of the table's columns; its fields are user, ok"),
        (PAYMENT, r#"{"data":[{"id":1}]}"#, "inside `data`"),
        ("id INT", r#"{"data":{"id":1}}"#, "inside `data`"),
        ("user_id INT", r#"{"userId":1}"#, "declare `user_id` as \"userId\""),
    ];
    for (columns, record, cause) in refused {
        assert_mentions(&read(columns, record).unwrap_err(), &[cause]);
    }
    assert_eq!(read("error TEXT", r#"{"id":1}"#).unwrap(), r#"{"error":null}"#);
    assert_eq!(read("a INT, b INT", "{}").unwrap(), r#"{"a":null,"b":null}"#);
}

#[test]
fn a_float_is_never_made_infinite_or_null() {
    assert_mentions(&read("v DOUBLE", r#"{"v":1e999}"#).unwrap_err(), &["does not fit DOUBLE"]);
    assert_mentions(&read("v FLOAT", r#"{"v":1e39}"#).unwrap_err(), &["does not fit FLOAT"]);
    let record = r#"{"v":["NaN","Infinity","-Infinity",null,0.1],"w":0.1}"#;
    assert_eq!(read("v DOUBLE[], w FLOAT", record).unwrap(), record);
}
