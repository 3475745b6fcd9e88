//! No row blocks the sink or stops the pipeline, whatever the table does with it.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::{JOB, RUN, column, execute, produce, reasons, storing};
use crate::live::proxy::Proxy;
use crate::support::assert_mentions;

const UUID: &str = "00000000-0000-4000-8000-000000000005";

#[test]
fn a_column_that_can_never_be_filled_fails_the_check_and_the_start() {
    let weir = storing("CREATE TABLE stored (id Int64) $MERGE_TREE");
    for (value, stored_as, mention) in [
        ("v", "Array(String)", "which no TEXT can fill"),
        ("id", "UUID", "which no BIGINT can fill"),
        ("id", "Date", "which no BIGINT can fill"),
        ("to_timestamp(v)", "Int64", "which no TIMESTAMP can fill"),
        ("[id]", "Nullable(Int64)", "which no BIGINT[] can fill"),
        ("[id]", "Array(Array(Int64))", "can fill"),
        ("named_struct('a', id)", "Tuple(b Int64)", "can fill"),
        ("id", "AggregateFunction(sum, Int64)", "which Weir cannot write"),
        ("id", "Int64 MATERIALIZED id", "computes its MATERIALIZED column"),
        ("id", "Int64 ALIAS id", "computes its ALIAS column"),
    ] {
        execute(&weir, &format!("CREATE OR REPLACE TABLE stored (id Int64, v {stored_as}) $MERGE_TREE"));
        weir.write("job.sql", JOB.replace("id, v FROM", &format!("id, {value} AS v FROM")));
        assert_mentions(&weir.fails("check --connect job.sql"), &["`v`", mention]);
    }
    assert_mentions(&weir.fails(RUN), &["computes its ALIAS column `v`"]);
}

#[test]
fn rows_that_the_server_refuses_are_set_aside() {
    let weir = storing(
        "CREATE TABLE stored (
           id Int64, v String EPHEMERAL '0', n Int32 MATERIALIZED toInt32(v), twice Int64 ALIAS n * 2,
           note String DEFAULT 'a, (b', total AggregateFunction(sum, Int64),
           CONSTRAINT positive CHECK n > 0, CONSTRAINT `not round` CHECK n NOT IN (10, 20) OR note = ')'
         ) ENGINE = MergeTree ORDER BY (id, intDiv(1, n - 5)) SETTINGS non_replicated_deduplication_window = 100",
    );
    produce(&weir, 1, &["1", "-1", "(TOO_MANY_PARTS)", "2", "10", "5", "3"]);
    weir.succeeds(RUN);
    assert_eq!(column(&weir, "stored", "twice"), ["2", "4", "6"]);
    let reasons = reasons(&weir);
    assert_eq!(reasons.len(), 4, "{reasons:?}");
    for (reason, mention) in
        reasons.iter().zip(["`positive`", "Cannot parse", "`not round`", "Division by zero"])
    {
        assert_mentions(reason, &[mention]);
    }
}

#[test]
fn thousands_of_rows_that_break_a_constraint_are_set_aside() {
    let weir = storing(
        "CREATE TABLE stored (id Int64, v Nullable(Int8), CONSTRAINT even CHECK id % 2 = v) $MERGE_TREE",
    );
    produce(&weir, 0, &["0"; 24_000]);
    weir.produce("events", [(0, r#"{"id": 24000}"#)]);
    weir.succeeds(RUN);
    assert_eq!(
        column(&weir, "stored", "id"),
        Vec::from_iter((0..24_000).step_by(2).map(|id| id.to_string()))
    );
    let reasons = reasons(&weir);
    assert_eq!(reasons.len(), 12_001);
    assert_eq!(reasons[0], "it breaks the ClickHouse constraint `even`: CHECK (id % 2) = v");
}

#[test]
fn a_row_that_a_materialized_view_cannot_take_is_set_aside() {
    let weir = storing(
        "CREATE TABLE stored (id Int64, v String) $MERGE_TREE;
         CREATE TABLE parsed (id Int64, v UUID) $MERGE_TREE;
         CREATE MATERIALIZED VIEW counting ENGINE = AggregatingMergeTree ORDER BY v
           SETTINGS non_replicated_deduplication_window = 100 AS SELECT v, uniqState(id) AS ids FROM stored GROUP BY v;
         CREATE MATERIALIZED VIEW parsing TO parsed AS SELECT stored.id AS id, lower(v) AS v FROM stored",
    );
    produce(&weir, 1, &[UUID, "no", UUID]);
    weir.succeeds(RUN);
    assert_eq!(column(&weir, "parsed", "id"), ["1", "3"]);
    // The server may have stored the row in the first table before the view failed.
    assert_eq!(column(&weir, "(SELECT * FROM stored WHERE id != 2)", "id"), ["1", "3"]);
    let counted = weir.select(&format!("SELECT uniqMerge(ids) AS ids FROM counting WHERE v = '{UUID}'"));
    assert_eq!(counted[0]["ids"], 2);
    assert_mentions(&reasons(&weir).concat(), &["CANNOT_PARSE_UUID"]);
}

#[test]
fn a_table_that_is_altered_is_followed() {
    let weir = storing("CREATE TABLE stored (id Int64, v Int32) $MERGE_TREE");
    let process = weir.start("run job.sql --checkpoint-interval 50ms");
    process.await_ready();
    let send = |first_id, values: &[&str]| {
        produce(&weir, first_id, values);
        weir.await_no_lag("job", "events");
    };
    send(1, &["1", "3000000000"]);
    execute(&weir, "ALTER TABLE stored MODIFY COLUMN v Int8");
    send(3, &["2", "300"]);
    execute(&weir, "ALTER TABLE stored MODIFY COLUMN v Int64");
    // For as long as the sink trusts the types that it has just read.
    std::thread::sleep(Duration::from_millis(250));
    send(5, &["3000000000"]);
    process.stop();
    assert_eq!(column(&weir, "stored", "v"), ["1", "2", "3000000000"]);
    assert_eq!(
        reasons(&weir),
        [
            "`v` is '3000000000', which does not fit the ClickHouse type Int32: it is out of range",
            "`v` is '300', which does not fit the ClickHouse type Int8: it is out of range"
        ]
    );
}

#[test]
fn a_row_that_is_in_a_checkpoint_and_does_not_fit_is_set_aside() {
    let weir = storing("CREATE TABLE stored (id Int64, v String) $MERGE_TREE");
    let (proxy, url) = Proxy::before(&weir.clickhouse_url);
    let process = weir.start(&format!("run job.sql --set clickhouse_url={url}"));
    process.await_ready();
    proxy.is_down.store(true, Ordering::SeqCst);
    produce(&weir, 1, &["no", UUID]);
    process.await_log("waiting for a service");
    drop(process);
    execute(&weir, "ALTER TABLE stored MODIFY COLUMN v UUID");
    assert_mentions(&weir.succeeds(RUN), &["set rows aside"]);
    weir.succeeds(RUN);
    assert_eq!(column(&weir, "stored", "v"), [UUID]);
    assert_eq!(
        reasons(&weir),
        ["`v` is 'no', which does not fit the ClickHouse type UUID: it is not a UUID"]
    );
}
