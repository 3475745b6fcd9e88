//! Kafka Connect's logical types, respelled as plain JSON numbers and times.

use std::collections::HashMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use chrono::TimeDelta;
use datafusion::arrow::datatypes::{Decimal256Type, DecimalType, TimeUnit, i256};
use serde::Deserialize;

use super::json::{self, member, quote};
use super::time::{rfc3339, time_at};

const SECONDS_PER_DAY: i64 = 86_400;

#[derive(Deserialize)]
pub(super) struct Schema {
    /// Of the logical type.
    name: Option<String>,
    /// Its name in the struct that holds it.
    field: Option<String>,
    fields: Option<Vec<Schema>>,
    items: Option<Box<Schema>>,
    values: Option<Box<Schema>>,
    parameters: Option<HashMap<String, serde_json::Value>>,
}

impl Schema {
    /// What is not as the schema says stays as it is, for its column to judge.
    pub fn respell(&self, raw: &str) -> String {
        self.logical(raw).or_else(|| self.nested(raw)).unwrap_or_else(|| raw.to_owned())
    }

    fn logical(&self, raw: &str) -> Option<String> {
        let name = self.name.as_deref()?;
        let prefixes = ["org.apache.kafka.connect.data.", "io.debezium.time.", "io.debezium.data."];
        let count = raw.parse::<i64>().ok();
        let timestamp = |unit| Some(quote(&rfc3339(time_at(count?, unit)?)));
        match prefixes.iter().find_map(|prefix| name.strip_prefix(prefix))? {
            // With `decimal.format=NUMERIC` it is a number already.
            "Decimal" if raw.starts_with('"') => {
                let scale = self.parameters.as_ref().and_then(|parameters| parameters.get("scale"));
                Some(decimal(raw, &scale.map(ToString::to_string).unwrap_or_default()))
            }
            "VariableScaleDecimal" => {
                let parts = json::members(raw)?;
                Some(decimal(member(&parts, "value")?, member(&parts, "scale")?))
            }
            "Date" => {
                let midnight = time_at(count?.checked_mul(SECONDS_PER_DAY)?, TimeUnit::Second)?;
                Some(quote(&midnight.date_naive().to_string()))
            }
            "Timestamp" => timestamp(TimeUnit::Millisecond),
            "MicroTimestamp" => timestamp(TimeUnit::Microsecond),
            "NanoTimestamp" => timestamp(TimeUnit::Nanosecond),
            "Time" => Some(time_of_day(TimeDelta::try_milliseconds(count?)?)),
            "MicroTime" => Some(time_of_day(TimeDelta::microseconds(count?))),
            "NanoTime" => Some(time_of_day(TimeDelta::nanoseconds(count?))),
            "Json" => {
                let text = json::text_of(raw).ok()?;
                (text.starts_with(['{', '[']) && json::is_valid(&text)).then(|| text.into_owned())
            }
            _ => None,
        }
    }

    fn nested(&self, raw: &str) -> Option<String> {
        if let Some(item) = &self.items {
            let items = Vec::from_iter(json::items(raw).ok()?.map(|raw| item.respell(raw)));
            return Some(format!("[{}]", items.join(",")));
        } else if self.fields.is_none() && self.values.is_none() {
            return None;
        }
        let members = json::members(raw)?.into_iter().map(|member| {
            let field =
                self.fields.iter().flatten().find(|field| field.field.as_deref() == Some(&member.name));
            let schema = field.or(self.values.as_deref());
            let value = schema.map_or_else(|| member.raw.to_owned(), |schema| schema.respell(member.raw));
            format!("{}:{value}", quote(&member.name))
        });
        Some(format!("{{{}}}", Vec::from_iter(members).join(",")))
    }
}

/// Both arguments are JSON. What cannot be decoded becomes an object, since base64 could pass for digits.
fn decimal(base64: &str, scale: &str) -> String {
    let decoded = || {
        let bytes = STANDARD.decode(json::text_of(base64).ok()?.as_bytes()).ok()?;
        let scale: i8 = json::text_of(scale).ok()?.parse().ok()?;
        // Big-endian two's complement.
        let mut wide = [if *bytes.first()? >= 0x80 { 0xff } else { 0 }; 32];
        wide[32_usize.checked_sub(bytes.len())?..].copy_from_slice(&bytes);
        let unscaled = i256::from_be_bytes(wide);
        Some(match scale {
            0.. => Decimal256Type::format_decimal(unscaled, Decimal256Type::MAX_PRECISION, scale),
            _ => format!("{unscaled}e{}", scale.unsigned_abs()),
        })
    };
    decoded().unwrap_or_else(|| format!("{{\"connect_decimal\":{base64}}}"))
}

/// MySQL's times may be negative, or longer than a day.
fn time_of_day(since_midnight: TimeDelta) -> String {
    let sign = if since_midnight < TimeDelta::zero() { "-" } else { "" };
    let length = since_midnight.abs();
    let (hours, minutes, seconds) =
        (length.num_hours(), length.num_minutes() % 60, length.num_seconds() % 60);
    let fraction = format!(".{:09}", length.subsec_nanos());
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("\"{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}\"")
}
