//! Times are epoch milliseconds inside, and RFC 3339 outside.

use std::ops::Range;

use chrono::{DateTime, NaiveDateTime, SecondsFormat, Utc};

/// 1980 to 2200. Any other number is probably in another unit.
const PLAUSIBLE_MS: Range<i64> = 315_532_800_000..7_258_118_400_000;
/// 1900 to 2262, which ClickHouse can compare.
pub const COMPARABLE_MS: Range<i64> = -2_208_988_800_000..9_214_646_400_000;

pub fn now_ms() -> i64 {
    Utc::now().timestamp_millis()
}

pub fn text(time_ms: i64) -> String {
    let time = DateTime::from_timestamp_millis(time_ms).unwrap_or(DateTime::<Utc>::MAX_UTC);
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// Reads the forms that an event's `ts` may take.
pub fn parse(text: &str) -> Option<i64> {
    if let Ok(time_ms) = text.parse() {
        return PLAUSIBLE_MS.contains(&time_ms).then_some(time_ms);
    }
    let time = DateTime::parse_from_rfc3339(text).map(|time| time.naive_utc());
    let time = time.or_else(|_| NaiveDateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S%.f")).ok()?;
    Some(time.and_utc().timestamp_millis().clamp(COMPARABLE_MS.start, COMPARABLE_MS.end))
}
