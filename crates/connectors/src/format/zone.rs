//! What a written time says of its zone, and the instant that follows from it.

use chrono::{FixedOffset, LocalResult, NaiveDateTime, TimeZone};
use chrono_tz::Tz;

/// With their minutes east of UTC. The North American ones are as RFC 2822 defines them.
const ABBREVIATIONS: &[(&[&str], i32)] = &[
    (&["UTC", "GMT", "WET"], 0),
    (&["CET", "MET", "WEST", "WAT"], 60),
    (&["CEST", "MEST", "EET", "SAST", "CAT"], 2 * 60),
    (&["EEST", "IDT", "EAT", "TRT"], 3 * 60),
    (&["PKT"], 5 * 60),
    (&["WIB", "ICT"], 7 * 60),
    (&["HKT", "SGT", "AWST", "WITA", "MYT", "PHT"], 8 * 60),
    (&["JST", "KST", "WIT"], 9 * 60),
    (&["ACST"], 9 * 60 + 30),
    (&["AEST"], 10 * 60),
    (&["ACDT"], 10 * 60 + 30),
    (&["AEDT"], 11 * 60),
    (&["NZST"], 12 * 60),
    (&["NZDT"], 13 * 60),
    (&["NDT"], -2 * 60 - 30),
    (&["ADT", "BRT", "ART"], -3 * 60),
    (&["NST"], -3 * 60 - 30),
    (&["EDT"], -4 * 60),
    (&["EST", "CDT"], -5 * 60),
    (&["MDT"], -6 * 60),
    (&["MST", "PDT"], -7 * 60),
    (&["PST", "AKDT"], -8 * 60),
    (&["AKST"], -9 * 60),
    (&["HST"], -10 * 60),
];

const AMBIGUOUS: &[(&str, &str)] = &[
    ("CST", "North American Central, China or Cuba"),
    ("IST", "India, Ireland or Israel"),
    ("BST", "British Summer or Bangladesh"),
    ("AST", "Atlantic or Arabia"),
    ("GST", "Gulf or South Georgia"),
    ("AMT", "Amazon or Armenia"),
    ("SST", "Samoa or Singapore"),
];

const ADVICE: &str = "write the time with its offset, as in 2026-01-31T09:30:00+08:00";

/// With neither part it is UTC. An offset settles the instant, whatever name stands beside it.
#[derive(Default)]
pub(super) struct Zone<'a> {
    offset: Option<FixedOffset>,
    name: Option<&'a str>,
}

impl<'a> Zone<'a> {
    /// Takes a word such as `+01:00`, `CET`, `GMT+1` or `Europe/Paris`. None if it is no such thing.
    pub fn add(&mut self, word: &'a str) -> Option<()> {
        let after_letters = word.trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let letters = &word[..word.len() - after_letters.len()];
        // In `EST+5` the sign is POSIX's, which is the other way round.
        let may_be_offset =
            matches!(letters, "" | "GMT" | "UTC" | "UT") || after_letters.len() >= "+0100".len();
        if let Some(offset) = offset(after_letters).filter(|_| may_be_offset) {
            return (*self.offset.get_or_insert(offset) == offset).then_some(());
        }
        let is_abbreviation = after_letters.is_empty() && (3..=5).contains(&word.len());
        if word.eq_ignore_ascii_case("z") || word == "UT" {
            return self.add("+00");
        } else if !is_abbreviation && !word.contains('/') && word.parse::<Tz>().is_err() {
            return None;
        }
        self.name.replace(word).is_none().then_some(())
    }

    /// The error completes a sentence about the time.
    pub fn to_utc(&self, local: NaiveDateTime) -> Result<NaiveDateTime, String> {
        let name = self.name.unwrap_or("UTC");
        if let Some(offset) = self.offset.or_else(|| abbreviated(name)) {
            return resolve(&offset, name, local);
        } else if let Some((_, meanings)) = AMBIGUOUS.iter().find(|(known, _)| *known == name) {
            return Err(format!("has the ambiguous zone {name}: {meanings} time; {ADVICE}"));
        }
        // Moscow has changed its offset and kept its abbreviation.
        match if name == "MSK" { Ok(Tz::Europe__Moscow) } else { name.parse() } {
            Ok(zone) => resolve(&zone, name, local),
            Err(_) => Err(format!("has the unknown zone {name}; {ADVICE}")),
        }
    }
}

fn resolve(zone: &impl TimeZone, name: &str, local: NaiveDateTime) -> Result<NaiveDateTime, String> {
    match zone.from_local_datetime(&local) {
        LocalResult::Single(time) => Ok(time.naive_utc()),
        LocalResult::Ambiguous(..) => {
            Err(format!("is ambiguous: it occurs twice in {name}, as the clocks go back; {ADVICE}"))
        }
        LocalResult::None => Err(format!("does not exist in {name}, as the clocks go forward; {ADVICE}")),
    }
}

fn abbreviated(name: &str) -> Option<FixedOffset> {
    let is_among = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    let (_, minutes) = ABBREVIATIONS.iter().find(|(names, _)| is_among(names))?;
    FixedOffset::east_opt(minutes * 60)
}

/// `+1`, `+01`, `+0100`, `+01:00` or `+01:00:00`.
fn offset(text: &str) -> Option<FixedOffset> {
    let digits = text.strip_prefix(['+', '-'])?.replace(':', "");
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let number: i32 = digits.parse().ok()?;
    let hhmmss = match digits.len() {
        1 | 2 => number * 10_000,
        3 | 4 => number * 100,
        6 => number,
        _ => return None,
    };
    let (hours, minutes, seconds) = (hhmmss / 10_000, hhmmss / 100 % 100, hhmmss % 100);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    FixedOffset::east_opt(sign * (hours * 3600 + minutes * 60 + seconds))
        .filter(|_| minutes < 60 && seconds < 60)
}
