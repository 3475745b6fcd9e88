//! Times as programs print them.

use chrono::{DateTime, Offset};
use rand::prelude::*;
use weir_connectors::format::TimeFormat;

use crate::support::assert_mentions;

fn nanos(time: &str) -> i64 {
    DateTime::parse_from_rfc3339(time).unwrap().timestamp_nanos_opt().unwrap()
}

#[test]
fn every_spelling_gives_the_same_instant() {
    let whole = [
        // Java
        "2026-02-03T10:00Z",
        "2026-02-03T10:00",
        "2026-02-03T11:00+01:00",
        "2026-02-03T11:00+01:00[Europe/Paris]",
        "2026-02-03T11:00:00+01:00[GMT+01:00]",
        "2026-02-03T10:00Z[UTC]",
        "2026-02-03T05:00[America/New_York]",
        "2026-02-03 10:00:00.0",
        "Tue Feb 03 10:00:00 UTC 2026",
        "Tue Feb 03 11:00:00 CET 2026",
        "Tue Feb 03 02:00:00 PST 2026",
        "Tue Feb 03 15:30:00 GMT+05:30 2026",
        "Feb 3, 2026, 10:00:00\u{202f}AM",
        "Feb 3, 2026 7:00:00 PM JST",
        "February 3, 2026 at 12:00:00 AM HST",
        "03-Feb-2026 10:00:00.000",
        // Python
        "2026-02-03 11:00:00+01:00",
        "2026-02-03 10:09:21+00:09:21",
        "Tue Feb  3 10:00:00 2026",
        "2026-02-03 05:00:00 EST",
        "2026-02-03 13:00:00 MSK",
        "2026-02-03 11:00:00 UTC+01:00",
        "2026-02-03 11:00:00 CET+0100",
        "2026-02-03 18:00:00 CST+0800",
        "2026-02-03 13:00:00 +03",
        "2026-02-03 19:00:00 Asia/Tokyo",
        // Mail, HTTP and JavaScript
        "Tue, 03 Feb 2026 10:00:00 -0000",
        "Tue, 3 Feb 2026 10:00 GMT",
        "3 Feb 2026 11:00:00 +0100 (CET)",
        "Tue Feb 03 2026 11:00:00 GMT+0100 (Central European Standard Time)",
        // Go
        "2026-02-03 10:00:00 +0000 UTC",
        "2026-02-03 18:00:00 +0800 CST m=+0.000012",
        "2026-02-03 13:00:00 +0300 +03",
        "2026/02/03 10:00:00",
        // Postgres and others
        "2026-02-03 10:00:00+00",
        "2026-02-03 15:30:00+05:30",
        "Tue Feb 03 02:00:00 2026 PST",
        "2026-02-03 10:00:00 UTC",
        "20260203T100000Z",
        "03/Feb/2026:11:00:00 +0100",
    ];
    for text in whole {
        assert_eq!(TimeFormat::Rfc3339.parse(text), Ok(nanos("2026-02-03T10:00:00Z")), "{text}");
    }
    let others = [
        ("2026-02-03 10:00:00,123", "2026-02-03T10:00:00.123Z"),
        ("2026-02-03T11:00:00.123456789+01:00[Europe/Paris]", "2026-02-03T10:00:00.123456789Z"),
        ("2026-02-03 10:00:00.000001 UTC", "2026-02-03T10:00:00.000001Z"),
        // An abbreviation is its offset all year.
        ("2026-07-01 12:00:00 CET", "2026-07-01T11:00:00Z"),
        ("2026-07-01 12:00:00 CEST", "2026-07-01T10:00:00Z"),
        ("2026-10-25T02:30+02:00[Europe/Paris]", "2026-10-25T00:30:00Z"),
        ("2026-10-25T02:30+01:00[Europe/Paris]", "2026-10-25T01:30:00Z"),
        ("2026-02-03", "2026-02-03T00:00:00Z"),
    ];
    for (text, instant) in others {
        assert_eq!(TimeFormat::Rfc3339.parse(text), Ok(nanos(instant)), "{text}");
    }
}

#[test]
fn a_time_that_leaves_a_choice_is_refused_with_the_cause() {
    let refused = [
        ("Tue Feb 03 10:00:00 CST 2026", "ambiguous zone CST"),
        ("2026-02-03 10:00:00 IST", "India, Ireland or Israel"),
        ("2026-02-03 10:00:00 XYZT", "unknown zone XYZT"),
        ("2026-02-03T10:00[Europe/Pariss]", "unknown zone Europe/Pariss"),
        ("2026-10-25 02:30:00 Europe/Paris", "occurs twice in Europe/Paris"),
        ("2026-03-29T02:30[Europe/Paris]", "does not exist in Europe/Paris"),
        ("01/02/2026 10:00", "the day or the month first"),
        ("01-02-03 10:00", "the day or the month first"),
        ("Feb  3 10:00:00", "is not a time"),
        ("Mon Feb 03 10:00:00 UTC 2026", "is not a time"),
        ("2026-02-03 10:00:00 +0100 +0200", "is not a time"),
        ("2026-02-03 10:00:00 EST+5", "is not a time"),
        ("2026-02-03 13:00 PM", "is not a time"),
        ("2026-02-30 10:00:00", "is not a time"),
        ("2026-02-03-10", "is not a time"),
    ];
    for (text, cause) in refused {
        assert_mentions(&TimeFormat::Rfc3339.parse(text).expect_err(text), &[cause]);
    }
}

#[test]
fn any_instant_comes_back_from_any_pattern() {
    let patterns = [
        "%a %b %d %H:%M:%S%.f GMT%:z %Y",
        "%a %b %e %H:%M:%S%.f %Y %z",
        "%a, %-d %b %Y %H:%M:%S%.f %z",
        "%Y-%m-%d %H:%M:%S,%f %z",
        "%B %-d, %Y, %-I:%M:%S%.f %p %:z",
        "%Y-%m-%dT%H:%M:%S%.f%:z[Etc/UTC]",
        "%d/%b/%Y:%H:%M:%S%.f %z",
    ];
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..2000 {
        let time_ns = random.random_range(-2_000_000_000_000_000_000..7_000_000_000_000_000_000);
        let offset = chrono::FixedOffset::east_opt(random.random_range(-48..56) * 900).unwrap().fix();
        let time = DateTime::from_timestamp_nanos(time_ns).with_timezone(&offset);
        let text = time.format(patterns.choose(&mut random).unwrap()).to_string();
        assert_eq!(TimeFormat::Rfc3339.parse(&text), Ok(time_ns), "{text}");
    }
}
