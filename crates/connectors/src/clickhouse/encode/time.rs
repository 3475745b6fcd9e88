//! Dates and times. A time goes into the day, second or fraction of a second that holds it.

use std::ops::{Range, RangeInclusive};

use chrono::{DateTime, NaiveDate, NaiveTime, TimeZone, Timelike, Utc};
use chrono_tz::Tz;
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::datatypes::Date32Type;

use super::number::scaled;
use super::value::{Misfit, OUT_OF_RANGE, Value, WRONG_KIND};

const NO_TIME: Misfit = "it is not written like 2026-01-31 or 2026-01-31T09:30:00Z";

/// The years 1900 to 2299. Older servers take other dates too, and then show the wrong day.
const DAYS: RangeInclusive<i32> = -25_567..=120_529;
const SECONDS: Range<i64> = *DAYS.start() as i64 * 86_400..(*DAYS.end() as i64 + 1) * 86_400;
const NANOS_PER_SECOND: i128 = 1_000_000_000;

/// Days since 1970. A time has its day in UTC.
pub(super) fn days<T: TryFrom<i32>>(value: &Value) -> Result<T, Misfit> {
    let date = match value {
        &Value::Date(date) => date,
        Value::Instant(time) => time.date_naive(),
        Value::Text(text) => parse(text, Tz::UTC)?.date_naive(),
        _ => return Err(WRONG_KIND),
    };
    let days = Date32Type::from_naive_date(date);
    T::try_from(days).ok().filter(|_| DAYS.contains(&days)).ok_or(OUT_OF_RANGE)
}

/// The time since 1970, with `digits` after the second. `zone` is for values that name no instant.
pub(super) fn ticks<T: TryFrom<i64>>(value: &Value, digits: u32, zone: Tz) -> Result<T, Misfit> {
    let time = match value {
        &Value::Instant(time) => time,
        &Value::Date(date) => start_of(date, zone)?,
        Value::Text(text) if text.trim().parse::<f64>().is_err() => parse(text, zone)?,
        Value::Bool(_) => return Err(WRONG_KIND),
        seconds => from_nanos(scaled(seconds, 9)?).ok_or(OUT_OF_RANGE)?,
    };
    if !SECONDS.contains(&time.timestamp()) {
        return Err(OUT_OF_RANGE);
    }
    in_ticks(time.timestamp(), time.nanosecond(), digits)
}

/// The time since midnight, with `digits` after the second.
pub(super) fn ticks_of_day<T: TryFrom<i64>>(value: &Value, digits: u32) -> Result<T, Misfit> {
    let time: NaiveTime = match value {
        &Value::TimeOfDay(time) => time,
        Value::Text(text) => text.trim().parse().map_err(|_| "it is not written like 09:30:00")?,
        _ => return Err(WRONG_KIND),
    };
    in_ticks(time.num_seconds_from_midnight().into(), time.nanosecond(), digits)
}

fn in_ticks<T: TryFrom<i64>>(seconds: i64, nanos: u32, digits: u32) -> Result<T, Misfit> {
    let fraction = nanos / 10_u32.pow(9 - digits);
    let ticks = seconds.checked_mul(10_i64.pow(digits)).and_then(|whole| whole.checked_add(fraction.into()));
    ticks.and_then(|ticks| T::try_from(ticks).ok()).ok_or(OUT_OF_RANGE)
}

fn parse(text: &str, zone: Tz) -> Result<DateTime<Utc>, Misfit> {
    string_to_datetime(&zone, text.trim()).map(|time| time.to_utc()).map_err(|_| NO_TIME)
}

/// Where the clocks skip midnight, the day starts at one.
fn start_of(date: NaiveDate, zone: Tz) -> Result<DateTime<Utc>, Misfit> {
    let at = |hour| zone.from_local_datetime(&date.and_hms_opt(hour, 0, 0)?).earliest();
    at(0).or_else(|| at(1)).map(|time| time.to_utc()).ok_or(OUT_OF_RANGE)
}

fn from_nanos(nanos: i128) -> Option<DateTime<Utc>> {
    let seconds = nanos.div_euclid(NANOS_PER_SECOND).try_into().ok()?;
    DateTime::from_timestamp(seconds, nanos.rem_euclid(NANOS_PER_SECOND) as u32)
}
