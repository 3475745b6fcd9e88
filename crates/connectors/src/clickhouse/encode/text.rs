//! Values as text, for `String` and `JSON` columns.

use std::borrow::Cow;

use bigdecimal::BigDecimal;
use serde_json::value::RawValue;

use super::value::{Misfit, Value};

/// Text and bytes as they are, another scalar as ClickHouse's `toString` has it, and the rest as JSON.
pub(super) fn bytes<'a>(value: &'a Value) -> Result<Cow<'a, [u8]>, Misfit> {
    if let Value::Bytes(bytes) = value {
        return Ok(Cow::Borrowed(bytes));
    }
    Ok(match text(value)? {
        Cow::Borrowed(text) => text.as_bytes().into(),
        Cow::Owned(text) => text.into_bytes().into(),
    })
}

pub(super) fn json_object<'a>(value: &'a Value) -> Result<Cow<'a, str>, Misfit> {
    let text = text(value)?;
    match serde_json::from_str::<&RawValue>(&text) {
        Ok(json) if json.get().starts_with('{') => Ok(text),
        _ => Err("it is not a JSON object"),
    }
}

fn text<'a>(value: &'a Value) -> Result<Cow<'a, str>, Misfit> {
    Ok(match value {
        Value::Text(text) | Value::Numeral(text) => Cow::Borrowed(text),
        Value::Json(json) => Cow::Borrowed(json),
        Value::Bytes(bytes) => {
            str::from_utf8(bytes).map_err(|_| "JSON cannot hold bytes that are no text")?.into()
        }
        Value::Null => "null".into(),
        Value::Bool(flag) => flag.to_string().into(),
        Value::Exact { units, scale: 0 } => units.to_string().into(),
        &Value::Exact { units, scale } => {
            BigDecimal::new(units.into(), scale.into()).normalized().to_plain_string().into()
        }
        Value::Float32(float) => float.to_string().to_lowercase().into(),
        Value::Float64(float) => float.to_string().to_lowercase().into(),
        Value::Date(date) => date.to_string().into(),
        Value::Instant(time) => time.format("%Y-%m-%d %H:%M:%S%.9f").to_string().into(),
        Value::TimeOfDay(time) => time.to_string().into(),
        Value::List(items) => format!("[{}]", joined(items.iter().map(json))?).into(),
        Value::Struct(members) => {
            format!("{{{}}}", joined(members.iter().map(|(name, value)| member(name, value)))?).into()
        }
        Value::Map(entries) => {
            format!("{{{}}}", joined(entries.iter().map(|(key, value)| member(&text(key)?, value)))?).into()
        }
    })
}

fn json(value: &Value) -> Result<String, Misfit> {
    match value {
        Value::Float32(float) if !float.is_finite() => Err("JSON has no NaN or infinity"),
        Value::Float64(float) if !float.is_finite() => Err("JSON has no NaN or infinity"),
        Value::Instant(time) => Ok(string(&format!("{time:?}"))),
        Value::Text(_) | Value::Bytes(_) | Value::Date(_) | Value::TimeOfDay(_) => Ok(string(&text(value)?)),
        _ => Ok(text(value)?.into_owned()),
    }
}

fn member(name: &str, value: &Value) -> Result<String, Misfit> {
    Ok(format!("{}:{}", string(name), json(value)?))
}

fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn joined(parts: impl Iterator<Item = Result<String, Misfit>>) -> Result<String, Misfit> {
    Ok(parts.collect::<Result<Vec<_>, _>>()?.join(","))
}
