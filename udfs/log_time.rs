/*
[dependencies]
chrono = { version = "0.4", default-features = false }
memchr = "2"
*/
use arroyo_udf_plugin::udf;
use chrono::{DateTime, NaiveDate};

/// The time of an access log line in epoch milliseconds, or null unless a request follows it.
#[udf]
fn log_time(line: &str) -> Option<i64> {
    // Servers escape quotes in the fields before the request, so this cannot be forged.
    let end = memchr::memchr_iter(b'"', line.as_bytes()).find(|&quote| line[..quote].ends_with("] "))? - 2;
    let time = &line[memchr::memrchr(b'[', &line.as_bytes()[..end])? + 1..end];
    common_time(time.as_bytes()).or_else(|| Some(DateTime::parse_from_rfc3339(time).ok()?.timestamp_millis()))
}

/// `10/Oct/2026:13:55:36 -0700`. By hand, because chrono's parser would take most of the job's time.
fn common_time(time: &[u8]) -> Option<i64> {
    const MONTHS: [&[u8; 3]; 12] =
        [b"jan", b"feb", b"mar", b"apr", b"may", b"jun", b"jul", b"aug", b"sep", b"oct", b"nov", b"dec"];
    let time: &[u8; 26] = time.try_into().ok()?;
    let pair =
        |at: usize| Some(char::from(time[at]).to_digit(10)? * 10 + char::from(time[at + 1]).to_digit(10)?);
    let month = [time[3] | 0x20, time[4] | 0x20, time[5] | 0x20];
    let month = MONTHS.iter().position(|name| **name == month)? as u32 + 1;
    let day = NaiveDate::from_ymd_opt((pair(7)? * 100 + pair(9)?) as i32, month, pair(0)?)?;
    let local_ms = day.and_hms_opt(pair(12)?, pair(15)?, pair(18)?)?.and_utc().timestamp_millis();
    let offset_ms = i64::from(pair(22)? * 60 + pair(24)?) * 60_000;
    match time[21] {
        b'+' => Some(local_ms - offset_ms),
        b'-' => Some(local_ms + offset_ms),
        _ => None,
    }
}
