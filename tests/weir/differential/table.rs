//! The table that both engines read: a column of each type, with nulls, edges and ordinary values.

use rand::prelude::*;
use serde_json::{Value, json};

pub const ROWS: usize = 48;
pub const GROUPS: usize = 6;

pub struct Column {
    pub name: &'static str,
    pub kind: &'static str,
    sql_type: &'static str,
    ordinary: &'static [&'static str],
    edges: &'static [&'static str],
}

const INTEGERS: &[&str] = &["0", "1", "2", "3", "7", "-1", "-5", "10", "100"];
const MONEY: &[&str] =
    &["0", "0.01", "0.05", "0.1", "0.5", "1", "1.5", "2.5", "-2.5", "7", "19.99", "281.09"];
const TIMES: &[&str] = &[
    "2026-03-29 00:59:59.999999",
    "2026-03-29 01:00:00",
    "2026-03-29 01:30:00",
    "2026-03-28 23:30:00",
    "2026-03-08 07:00:00",
    "2026-10-25 00:30:00",
    "2026-10-25 01:30:00",
    "2026-11-01 05:45:00",
    "2026-04-05 00:00:00",
    "2026-01-31 15:00:00.25",
    "2025-12-31 23:59:59",
    "2020-02-29 12:00:00",
];

#[rustfmt::skip]
pub const COLUMNS: &[Column] = &[
    Column { name: "i8", kind: "int", sql_type: "TINYINT", ordinary: INTEGERS, edges: &["127", "-128"] },
    Column { name: "i16", kind: "int", sql_type: "SMALLINT", ordinary: INTEGERS, edges: &["32767", "-32768"] },
    Column { name: "i32", kind: "int", sql_type: "INT", ordinary: INTEGERS, edges: &["2147483647", "-2147483648", "16777217"] },
    Column { name: "i64", kind: "int", sql_type: "BIGINT", ordinary: INTEGERS,
        edges: &["9223372036854775807", "-9223372036854775808", "9007199254740993", "4611686018427387904", "3000000000"] },
    Column { name: "u64", kind: "unsigned", sql_type: "BIGINT UNSIGNED", ordinary: &["0", "1", "2", "7", "100"],
        edges: &["18446744073709551615", "9223372036854775808"] },
    Column { name: "price", kind: "money", sql_type: "DECIMAL(12, 2)", ordinary: MONEY, edges: &["9999999999.99", "-9999999999.99", "-0.01"] },
    Column { name: "fee", kind: "money", sql_type: "DECIMAL(22, 4)", ordinary: MONEY, edges: &["900719925474099301.0001", "1.005", "-0.0005"] },
    Column { name: "coins", kind: "decimal", sql_type: "DECIMAL(38, 18)", ordinary: MONEY,
        edges: &["0.000000000000000001", "12345678901234567890.123456789012345678", "0.499999999999999999"] },
    Column { name: "huge", kind: "decimal", sql_type: "DECIMAL(38, 2)", ordinary: MONEY, edges: &["999999999999999999999999999999999999.99"] },
    Column { name: "f64", kind: "float", sql_type: "DOUBLE", ordinary: MONEY,
        edges: &["-0.0", "1e308", "1e-300", "1.005", "0.30000000000000004", "9007199254740992", "9223372036854775808", "NaN", "Infinity", "-Infinity"] },
    Column { name: "f32", kind: "single", sql_type: "FLOAT", ordinary: MONEY, edges: &["3e38", "16777216", "-0.0"] },
    Column { name: "word", kind: "text", sql_type: "TEXT", ordinary: &["a", "ab", "Ab c", "b a b", "12", "1.50"],
        edges: &["", " a ", "ü", "日本語", "100%", "a'b\"c\\"] },
    Column { name: "flag", kind: "bool", sql_type: "BOOLEAN", ordinary: &["true", "false"], edges: &["true", "false"] },
    Column { name: "ts1", kind: "time", sql_type: "TIMESTAMP", ordinary: TIMES, edges: &["1969-12-31 23:59:59.5", "1900-03-01 00:00:00", "2100-02-28 00:00:00"] },
    Column { name: "ts2", kind: "time", sql_type: "TIMESTAMP", ordinary: TIMES, edges: TIMES },
    Column { name: "due", kind: "date", sql_type: "DATE", ordinary: &["2026-03-29", "2026-01-31", "2024-02-29"], edges: &["1969-12-31", "2100-01-01"] },
];

/// JSON Lines. Every value is text, and each engine casts it itself.
pub fn rows(random: &mut StdRng) -> String {
    let row = |id: usize| {
        let mut row = json!({"id": id, "g": id % GROUPS, "ts": format!("2026-01-01T00:00:{id:02}Z")});
        // Half of the groups are tame, so that their sums do not overflow.
        let edge_share = if id.is_multiple_of(2) { 0.0 } else { 0.6 };
        for column in COLUMNS {
            let values = if random.random_bool(edge_share) { column.edges } else { column.ordinary };
            row[column.name] =
                if random.random_bool(0.1) { Value::Null } else { json!(values.choose(random)) };
        }
        format!("{row}\n")
    };
    (0..ROWS).map(row).collect()
}

fn each_column(spell: impl Fn(&Column) -> String) -> String {
    COLUMNS.iter().map(spell).collect::<Vec<_>>().join(", ")
}

/// `events` is the stream. `t` has the same rows within a window, where a failure costs one result only.
pub fn for_weir() -> String {
    format!(
        "CREATE TABLE input (ts TIMESTAMP, id BIGINT, g BIGINT, {}, WATERMARK FOR ts)
         WITH (connector = 'kafka', bootstrap_servers = 'k', topic = 't', format = 'json');
         CREATE VIEW events AS SELECT id, g, {} FROM input;
         CREATE VIEW t AS SELECT tumble(INTERVAL '1 day') AS window, id, g, {} FROM events GROUP BY 1, 2, 3;\n",
        each_column(|column| format!("{} TEXT", column.name)),
        each_column(|Column { name, sql_type, .. }| format!("CAST({name} AS {sql_type}) AS {name}")),
        each_column(|Column { name, .. }| format!("first_value({name}) AS {name}")),
    )
}

pub fn for_duckdb() -> String {
    format!(
        "CREATE TABLE t AS SELECT id, g, {} FROM read_json('input.jsonl', columns = {{id: 'BIGINT', g: 'BIGINT', {}}});\n",
        each_column(|Column { name, sql_type, .. }| {
            format!("CAST({name} AS {}) AS {name}", sql_type.replace("BIGINT UNSIGNED", "UBIGINT"))
        }),
        each_column(|column| format!("{}: 'TEXT'", column.name)),
    )
}
