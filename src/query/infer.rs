//! Proposes a `CREATE TABLE` from sample records.

use std::fmt;

use anyhow::{Result, bail};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use weir_connectors::format::TimeFormat;
use weir_engine::Source;

const SAMPLE_RECORDS: usize = 10_000;
const TIME_NAMES: &[&str] =
    &["ts", "time", "timestamp", "@timestamp", "datetime", "date_time", "event_time", "created_at"];

#[derive(Clone, PartialEq)]
enum Kind {
    Unknown,
    Boolean,
    Integer,
    Float,
    Time,
    Text,
    Array(Box<Kind>),
    Json,
}

/// The first records of a source that has been started.
pub fn sample(source: &mut dyn Source) -> Result<Vec<String>> {
    let mut records = Vec::new();
    while records.len() < SAMPLE_RECORDS && !source.open_partitions().is_empty() {
        let batches = source.poll(&[], 1)?;
        if batches.is_empty() {
            source.probe()?;
            std::thread::park_timeout(std::time::Duration::from_millis(50));
        }
        records.extend(
            batches
                .iter()
                .flat_map(|batch| batch.payloads())
                .map(|(_, bytes)| String::from_utf8_lossy(bytes).into_owned()),
        );
    }
    Ok(records)
}

/// A Kafka source table that reads such `records` from `topic`.
pub fn propose(table: &str, topic: &str, records: &[String]) -> Result<String> {
    if records.is_empty() {
        bail!("`{table}` has no records to tell its columns from");
    }
    let objects: Vec<Object> =
        records.iter().filter_map(|record| serde_json::from_str(record).ok()).collect();
    let mut columns: Vec<(String, Kind)> = Vec::new();
    for (name, value) in objects.iter().flat_map(|object| &object.0) {
        // Fields match columns in any letter case, and lower case needs no quotes.
        let name = name.to_lowercase();
        let kind = Kind::of(value, TIME_NAMES.contains(&name.as_str()));
        match columns.iter_mut().find(|(known, _)| *known == name) {
            Some((_, known)) => *known = known.clone().or(kind),
            None => columns.push((name, kind)),
        }
    }
    let is_json = objects.len() * 2 > records.len() && !columns.is_empty();
    let mut lines = Vec::from_iter(columns.iter().map(|(name, kind)| format!("{} {kind}", identifier(name))));
    let times = || columns.iter().filter(|(_, kind)| *kind == Kind::Time).map(|(name, _)| name);
    if let Some(position) = times()
        .find(|name| TIME_NAMES.contains(&name.as_str()))
        .or(times().next())
        .and_then(|time| columns.iter().position(|(name, _)| name == time))
    {
        let time = identifier(&columns[position].0);
        lines[position] += " NOT NULL";
        lines.push(format!("WATERMARK FOR {time} AS ({time} - INTERVAL '2 seconds')"));
    }
    let (lines, format) =
        if is_json { (lines.join(",\n  "), "json") } else { ("value TEXT".to_owned(), "raw_string") };
    Ok(format!(
        "CREATE TABLE {} (\n  {lines}\n) WITH (\n  connector = 'kafka', type = 'source', bootstrap_servers = '${{kafka_brokers}}',\n  \
         topic = '{}', format = '{format}', 'source.offset' = 'earliest'\n);\n",
        identifier(table),
        topic.replace('\'', "''")
    ))
}

fn identifier(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

impl Kind {
    fn of(value: &Value, is_named_like_time: bool) -> Self {
        let is_time = |text: &str| {
            (is_named_like_time || text.contains(':')) && TimeFormat::Rfc3339.parse(text).is_ok()
        };
        match value {
            Value::Null => Self::Unknown,
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if is_time(&number.to_string()) => Self::Time,
            Value::Number(number) if number.is_i64() => Self::Integer,
            // An id too long for a double must not lose digits.
            Value::Number(number) => {
                if number.is_u64() {
                    Self::Text
                } else {
                    Self::Float
                }
            }
            Value::String(text) if is_time(text) => Self::Time,
            // JSON has no leading zeros, so "007" stays text.
            Value::String(text) => match serde_json::from_str(&text.to_lowercase()) {
                Ok(Value::Number(number)) if number.is_f64() && !text.contains('.') => Self::Text,
                Ok(inner @ (Value::Bool(_) | Value::Number(_))) => Self::of(&inner, false),
                _ => Self::Text,
            },
            Value::Array(items) => {
                match items.iter().map(|item| Self::of(item, false)).fold(Self::Unknown, Self::or) {
                    Self::Json => Self::Json,
                    item => Self::Array(Box::new(item)),
                }
            }
            Value::Object(_) => Self::Json,
        }
    }

    /// The narrowest kind that holds both.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unknown, kind) | (kind, Self::Unknown) => kind,
            (Self::Array(left), Self::Array(right)) => Some(left.or(*right))
                .filter(|item| *item != Self::Json)
                .map_or(Self::Json, |item| Self::Array(Box::new(item))),
            (left, right) if left == right => left,
            (Self::Integer | Self::Float, Self::Integer | Self::Float) => Self::Float,
            (Self::Json | Self::Array(_), _) | (_, Self::Json | Self::Array(_)) => Self::Json,
            _ => Self::Text,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "BOOLEAN",
            Self::Integer => "BIGINT",
            Self::Float => "DOUBLE",
            Self::Time => "TIMESTAMP",
            Self::Unknown | Self::Text => "TEXT",
            Self::Json => "JSON",
            Self::Array(item) => return write!(f, "{item}[]"),
        })
    }
}

/// A JSON object with its fields in the order they were written.
struct Object(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(parser: D) -> Result<Self, D::Error> {
        parser.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Object {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}
