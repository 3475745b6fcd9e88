/*
[dependencies]
serde_json = "1"
*/
use arroyo_udf_plugin::udf;
use serde_json::{Map, Value};

/// An access log record as a line in the common format. A line wrapped by Filebeat, Vector,
/// Fluent Bit or Docker is unwrapped, and nginx's JSON format is respelled.
#[udf]
fn log_line(record: &str) -> String {
    if record.starts_with('{') {
        from_json(record).unwrap_or_else(|| record.to_owned())
    } else {
        record.to_owned()
    }
}

fn from_json(record: &str) -> Option<String> {
    let fields: Map<String, Value> = serde_json::from_str(record).ok()?;
    let field = |names: &[&str]| {
        names.iter().find_map(|name| match fields.get(*name)? {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        })
    };
    if let Some(inner) = field(&["message", "log"]) {
        return if inner.starts_with('{') { from_json(&inner) } else { Some(inner) };
    }
    let request = field(&["request"]).filter(|request| request.contains(' ')).or_else(|| {
        Some(format!(
            "{} {}",
            field(&["request_method", "method"])?,
            field(&["request_uri", "request", "uri"])?
        ))
    })?;
    Some(format!(
        "{} - - [{}] \"{}\" {}",
        field(&["remote_addr", "client"]).unwrap_or_else(|| "-".to_owned()),
        field(&["time_local", "time_iso8601", "time", "timestamp", "@timestamp"])?,
        request.replace('\\', "\\x5C").replace('"', "\\x22"),
        field(&["status"])?
    ))
}
