//! The text of a `CREATE TABLE`.

/// A table that takes each record of `topic` whole.
pub fn raw_table(table: &str, topic: &str) -> String {
    declaration(table, topic, "value TEXT", "raw_string")
}

pub fn declaration(table: &str, topic: &str, columns: &str, format: &str) -> String {
    format!(
        "CREATE TABLE {} (\n  {columns}\n) WITH (\n  connector = 'kafka', type = 'source', bootstrap_servers = '${{kafka_brokers}}',\n  \
         topic = '{}', format = '{format}', 'source.offset' = 'earliest'\n);\n",
        identifier(table),
        topic.replace('\'', "''")
    )
}

pub fn identifier(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}
