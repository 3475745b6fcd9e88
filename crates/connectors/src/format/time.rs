//! Timestamps in JSON. The unit of a number is declared, never guessed.

use std::io::Write;
use std::ops::Range;

use chrono::{DateTime, SecondsFormat};
use datafusion::arrow::compute::kernels::cast_utils::{parse_decimal, string_to_timestamp_nanos};
use datafusion::arrow::datatypes::Decimal128Type;

/// 1980 to 2200. No number falls in this range under two units.
const PLAUSIBLE_NS: Range<i128> = 315_532_800_000_000_000..7_258_118_400_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeFormat {
    /// Writes text. Reads text, and numbers as milliseconds.
    Rfc3339,
    UnixSeconds,
    UnixMillis,
    UnixMicros,
    UnixNanos,
}

impl TimeFormat {
    pub(super) const NAMES: &[(&str, Self)] = &[
        ("rfc3339", Self::Rfc3339),
        ("unix_seconds", Self::UnixSeconds),
        ("unix_millis", Self::UnixMillis),
        ("unix_micros", Self::UnixMicros),
        ("unix_nanos", Self::UnixNanos),
        ("UnixMillis", Self::UnixMillis),
    ];

    /// The unit's name, and the digits between it and nanoseconds.
    fn unit(self) -> (&'static str, u32) {
        match self {
            Self::UnixSeconds => ("seconds", 9),
            Self::Rfc3339 | Self::UnixMillis => ("milliseconds", 6),
            Self::UnixMicros => ("microseconds", 3),
            Self::UnixNanos => ("nanoseconds", 0),
        }
    }

    pub fn parse(self, text: &str) -> Result<i64, String> {
        let is_date = matches!(text.as_bytes().get(4), Some(b'-' | b'/'));
        if !is_date && let Some(time) = self.parse_number(text) {
            return if PLAUSIBLE_NS.contains(&time) { Ok(time as i64) } else { Err(self.wrong_unit(text)) };
        }
        let respelled = || text.strip_suffix(" UTC").unwrap_or(text).replace('/', "-").replace(',', ".");
        string_to_timestamp_nanos(text).or_else(|_| string_to_timestamp_nanos(&respelled())).map_err(|_| {
            let day_or_month_first =
                text.split(['/', '.', '-']).take(2).all(|part| matches!(part.parse(), Ok(1..=31)));
            match day_or_month_first {
                true => {
                    "could have the day or the month first; write the year first, as in 2026-01-31 09:30:00"
                        .to_owned()
                }
                false => "is not a time between the years 1678 and 2261 written like 2026-01-31T09:30:00Z"
                    .to_owned(),
            }
        })
    }

    fn parse_number(self, text: &str) -> Option<i128> {
        let digits = self.unit().1;
        match text.parse::<i64>() {
            Ok(whole) => Some(i128::from(whole) * 10_i128.pow(digits)),
            Err(_) => parse_decimal::<Decimal128Type>(text, 38, digits as i8).ok(),
        }
    }

    fn wrong_unit(self, text: &str) -> String {
        let fits = |format: &Self| format.parse_number(text).is_some_and(|time| PLAUSIBLE_NS.contains(&time));
        let advice = match Self::NAMES[1..].iter().find(|(_, format)| fits(format)) {
            Some((name, format)) => {
                format!("it looks like {}; set 'json.timestamp_format' = '{name}'", format.unit().0)
            }
            None => "'json.timestamp_format' sets the unit, but no unit fits".to_owned(),
        };
        format!("is not between 1980 and 2200 when read as {}: {advice}", self.unit().0)
    }

    /// Text has milliseconds, and more digits only where the time has them.
    pub(super) fn write_json(self, time_ns: i64, out: &mut Vec<u8>) {
        // Writing to a Vec cannot fail.
        let _ = match self {
            Self::Rfc3339 => write!(out, "\"{}\"", time_text(time_ns)),
            _ => write!(out, "{}", time_ns.div_euclid(10_i64.pow(self.unit().1))),
        };
    }
}

pub(crate) fn time_text(time_ns: i64) -> String {
    let digits = if time_ns % 1_000_000 == 0 { SecondsFormat::Millis } else { SecondsFormat::AutoSi };
    DateTime::from_timestamp_nanos(time_ns).to_rfc3339_opts(digits, true)
}
