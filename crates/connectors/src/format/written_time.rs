//! Times as programs print them: a date, a clock, and then a zone, in any of their usual spellings.

use std::sync::LazyLock;

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{NaiveDateTime, NaiveTime, Timelike};

use super::zone::Zone;

/// Only forms in which the day cannot be taken for the month. The last leaves the year for later.
const DATES: [&str; 11] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y%m%dT",
    "%Y-%B-%d",
    "%d %B %Y",
    "%d-%B-%Y",
    "%d/%B/%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%B %d",
];
const CLOCKS: [&str; 3] = ["%H:%M:%S", "%H:%M", "%H%M%S"];

type Pattern = Vec<Item<'static>>;

fn compile(pattern: &'static str) -> Pattern {
    StrftimeItems::new(pattern).collect()
}

static WEEKDAY: LazyLock<Pattern> = LazyLock::new(|| compile("%A"));
static DATE_PATTERNS: LazyLock<[Pattern; DATES.len()]> = LazyLock::new(|| DATES.map(compile));
static CLOCK_PATTERNS: LazyLock<[Pattern; CLOCKS.len()]> = LazyLock::new(|| CLOCKS.map(compile));

/// Nanoseconds since the epoch. The error completes a sentence about the value.
pub(super) fn parse(text: &str) -> Result<i64, String> {
    let (local, zone) = split(text).ok_or_else(|| unreadable(text))?;
    zone.to_utc(local)?.and_utc().timestamp_nanos_opt().ok_or_else(|| unreadable(text))
}

fn split(text: &str) -> Option<(NaiveDateTime, Zone<'_>)> {
    let (mut date, rest) = date(text)?;
    let rest = rest.trim_start_matches([' ', ',', ':', 'T', 't', '_']);
    let (mut clock, rest) = match rest.strip_prefix("at ").unwrap_or(rest) {
        "" | "Z" | "UTC" => (NaiveTime::MIN, ""),
        rest => clock(rest)?,
    };
    // JavaScript and mail headers end in a comment, and Go in a reading of its monotonic clock.
    let rest = rest.split_once(" (").or_else(|| rest.split_once(" m=")).map_or(rest, |(rest, _)| rest);
    let mut zone = Zone::default();
    for word in
        rest.split(|c: char| c.is_whitespace() || c == '[' || c == ']').filter(|word| !word.is_empty())
    {
        if word.eq_ignore_ascii_case("am") || word.eq_ignore_ascii_case("pm") {
            let afternoon = if word.starts_with(['p', 'P']) { 12 } else { 0 };
            clock = clock
                .with_hour(clock.hour() % 12 + afternoon)
                .filter(|_| (1..=12).contains(&clock.hour()))?;
        } else if word.len() == 4 && word.bytes().all(|byte| byte.is_ascii_digit()) {
            date.set_year(word.parse().ok()?).ok()?;
        } else {
            zone.add(word)?;
        }
    }
    // This also checks the weekday.
    Some((date.to_naive_date().ok()?.and_time(clock), zone))
}

fn date(text: &str) -> Option<(Parsed, &str)> {
    let mut weekday = Parsed::new();
    let text = parse_and_remainder(&mut weekday, text, WEEKDAY.iter())
        .map_or(text, |rest| rest.trim_start_matches([',', ' ']));
    DATE_PATTERNS.iter().find_map(|pattern| {
        let mut date = weekday.clone();
        let rest = parse_and_remainder(&mut date, text, pattern.iter()).ok()?;
        // A short number in the year's place is a day or an hour, or a year without its century.
        let is_whole = date.year().is_none_or(|year| year >= 1000);
        let ends_in_number = pattern.last().is_some_and(|item| matches!(item, Item::Numeric(..)));
        let is_cut = ends_in_number && rest.starts_with(|c: char| c.is_ascii_digit());
        (is_whole && !is_cut).then_some((date, rest))
    })
}

fn clock(text: &str) -> Option<(NaiveTime, &str)> {
    let (mut clock, mut rest) = CLOCK_PATTERNS.iter().find_map(|pattern| {
        let mut clock = Parsed::new();
        let rest = parse_and_remainder(&mut clock, text, pattern.iter()).ok()?;
        // Without colons, only six digits tell the hour from the minute.
        (text[..text.len() - rest.len()].contains(':') || text.len() - rest.len() == 6)
            .then_some((clock, rest))
    })?;
    if let Some(fraction) = rest.strip_prefix(['.', ',']).filter(|_| clock.second().is_some()) {
        rest = fraction.trim_start_matches(|c: char| c.is_ascii_digit());
        let digits = &fraction[..(fraction.len() - rest.len()).min(9)];
        clock.set_nanosecond(digits.parse::<i64>().ok()? * 10_i64.pow(9 - digits.len() as u32)).ok()?;
    }
    if rest.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    Some((clock.to_naive_time().ok()?, rest))
}

fn unreadable(text: &str) -> String {
    let parts = Vec::from_iter(text.split(['/', '.', '-']).take(3));
    if parts.len() == 3 && parts[..2].iter().all(|part| matches!(part.parse(), Ok(1..=31))) {
        "could have the day or the month first; write the year first, as in 2026-01-31 09:30:00".to_owned()
    } else {
        "is not a time between the years 1678 and 2261 written like 2026-01-31T09:30:00Z".to_owned()
    }
}
