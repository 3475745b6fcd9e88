//! Lengths of time, and the clocks of time zones.

use std::sync::Arc;

use chrono::{DateTime, FixedOffset, MappedLocalTime, Offset, TimeDelta, TimeZone, Utc};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Decimal256Array, TimestampNanosecondArray};
use datafusion::arrow::compute::cast_with_options;
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::datatypes::{
    DataType, DurationNanosecondType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
    TimestampNanosecondType, i256,
};
use datafusion::common::{Result, exec_datafusion_err, plan_datafusion_err};

use super::decimal::{STRICT, divide, out_of_range};
use crate::types::TIMESTAMP;

pub(super) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// What one time minus another gives.
pub(super) const DURATION: DataType = DataType::Duration(TimeUnit::Nanosecond);

const DAY_NS: i128 = 86_400 * 1_000_000_000;
/// Where a month must have a length, it has PostgreSQL's.
const MONTH_DAYS: i128 = 30;

pub(super) fn is_span(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}

pub(super) fn zone_of(data_type: &DataType) -> Option<&Arc<str>> {
    if let DataType::Timestamp(_, zone) = data_type { zone.as_ref() } else { None }
}

/// An instant that is shown on the clock of `zone`.
pub(super) fn zoned_type(zone: &str) -> Result<DataType> {
    zone.parse::<Tz>().map_err(|_| {
        plan_datafusion_err!("`{zone}` is no time zone; write a name such as 'Asia/Tokyo', or '+09:00'")
    })?;
    Ok(DataType::Timestamp(TimeUnit::Nanosecond, Some(zone.into())))
}

/// Whether the instant that a written time names depends on where it is read.
pub(super) fn lacks_zone(time: &str) -> bool {
    let elsewhere = FixedOffset::east_opt(3600).and_then(|zone| string_to_datetime(&zone, time).ok());
    string_to_datetime(&Utc, time).is_ok_and(|in_utc| elsewhere.is_some_and(|elsewhere| elsewhere != in_utc))
}

/// The length of each interval or duration, in nanoseconds.
pub(super) fn lengths(spans: &dyn Array) -> Result<Decimal256Array> {
    if let DataType::Duration(_) = spans.data_type() {
        let durations = cast_with_options(spans, &DURATION, &STRICT)?;
        return Ok(durations.as_primitive::<DurationNanosecondType>().unary(i256::from));
    }
    let intervals = cast_with_options(spans, &INTERVAL, &STRICT)?;
    Ok(intervals.as_primitive::<IntervalMonthDayNanoType>().unary(|interval| {
        let days = i128::from(interval.months) * MONTH_DAYS + i128::from(interval.days);
        i256::from_i128(days * DAY_NS + i128::from(interval.nanoseconds))
    }))
}

/// Lengths as `wanted`. An interval gets whole days and a rest, so that its fields sort by length.
pub(super) fn spans(lengths: &Decimal256Array, wanted: &DataType) -> Result<ArrayRef> {
    let too_long = || out_of_range(&INTERVAL);
    let spans: ArrayRef = match wanted {
        DataType::Duration(_) => Arc::new(lengths.try_unary::<_, DurationNanosecondType, _>(|length| {
            narrow(length).ok_or_else(|| exec_datafusion_err!("a length of time is at most 292 years"))
        })?),
        _ => Arc::new(lengths.try_unary::<_, IntervalMonthDayNanoType, _>(|length| {
            let length = length.to_i128().ok_or_else(too_long)?;
            let days = i32::try_from(length / DAY_NS).map_err(|_| too_long())?;
            Result::<_>::Ok(IntervalMonthDayNano::new(0, days, (length % DAY_NS) as i64))
        })?),
    };
    Ok(cast_with_options(&spans, wanted, &STRICT)?)
}

/// `interval * times / over`. What is left of a month goes into days, and of a day into nanoseconds.
pub(super) fn scale(interval: IntervalMonthDayNano, times: i256, over: i256) -> Option<IntervalMonthDayNano> {
    let months = i256::from(interval.months).checked_mul(times)?;
    let days = i256::from(interval.days).checked_mul(times)?;
    let days = days.checked_add(months.checked_rem(over)?.checked_mul(i256::from_i128(MONTH_DAYS))?)?;
    let rest = i256::from(interval.nanoseconds).checked_mul(times)?;
    let rest = rest.checked_add((days % over).checked_mul(i256::from_i128(DAY_NS))?)?;
    Some(IntervalMonthDayNano::new(
        narrow(months / over)?,
        narrow(days / over)?,
        narrow(divide(rest, over)?)?,
    ))
}

pub(super) fn narrow<T: TryFrom<i128>>(value: i256) -> Option<T> {
    T::try_from(value.to_i128()?).ok()
}

/// Nanoseconds since the epoch. A time without a zone is in UTC.
pub(super) fn instants(times: &dyn Array) -> Result<TimestampNanosecondArray> {
    Ok(cast_with_options(times, &TIMESTAMP, &STRICT)?.as_primitive::<TimestampNanosecondType>().clone())
}

/// The instants at which the clocks of `zone` read `readings`.
///
/// A reading that comes twice is its first instant, or its second if that is not after the row's
/// `latest`. One that the clocks skip is read as if they had not yet changed.
pub(super) fn from_local(readings: &dyn Array, latest: Option<&ArrayRef>, zone: &str) -> Result<ArrayRef> {
    let (clock, latest) = (zone.parse::<Tz>()?, latest.map(|latest| instants(latest)).transpose()?);
    let instant = |row: usize, reading: i64| {
        let reading = DateTime::from_timestamp_nanos(reading).naive_utc();
        match clock.from_local_datetime(&reading) {
            MappedLocalTime::Single(only) => only.timestamp_nanos_opt(),
            MappedLocalTime::Ambiguous(first, second) => {
                let is_reached =
                    |second: &i64| latest.as_ref().is_some_and(|latest| *second <= latest.value(row));
                second.timestamp_nanos_opt().filter(is_reached).or(first.timestamp_nanos_opt())
            }
            MappedLocalTime::None => {
                let before = clock.offset_from_utc_datetime(&(reading - TimeDelta::days(1)));
                (reading - before.fix()).and_utc().timestamp_nanos_opt()
            }
        }
    };
    let readings = instants(readings)?;
    let times = readings.iter().enumerate().map(|(row, reading)| {
        reading.map(|reading| instant(row, reading).ok_or_else(|| out_of_range(&TIMESTAMP))).transpose()
    });
    Ok(Arc::new(times.collect::<Result<TimestampNanosecondArray>>()?.with_timezone(zone)))
}
