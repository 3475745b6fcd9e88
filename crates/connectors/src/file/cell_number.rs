//! Numbers as spreadsheets write them into CSV.

use std::borrow::Cow;

/// Marks that only ever group thousands: no-break spaces, and the Swiss apostrophe.
const GROUPING_MARKS: [char; 4] = ['\u{a0}', '\u{202f}', '\'', '’'];

/// How one file writes its numbers.
#[derive(Clone, Copy)]
pub(super) struct NumberStyle {
    /// Its separator is a semicolon, which leaves the comma to be the decimal mark.
    pub allows_decimal_commas: bool,
    /// It has such a number, so a point may group thousands.
    pub has_decimal_commas: bool,
}

impl NumberStyle {
    /// With a decimal point, no grouping and an ASCII minus. Any other text stays as it is.
    pub fn respell(self, cell: &str) -> Cow<'_, str> {
        let is_simple = cell.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'.'));
        if is_simple || !cell.trim_end().ends_with(|c: char| c.is_ascii_digit()) {
            return Cow::Borrowed(cell);
        }
        let signed = cell.trim().replacen('−', "-", 1);
        let (whole, mark, fraction) = match signed.rfind(['.', ',']) {
            Some(at) => (&signed[..at], &signed[at..=at], &signed[at + 1..]),
            None => (&signed[..], "", ""),
        };
        let is_grouping =
            |c: char| GROUPING_MARKS.contains(&c) || matches!(c, '.' | ',') && !mark.contains(c);
        let groups = Vec::from_iter(whole.split(is_grouping));
        let is_plain = groups[1..].iter().all(|group| group.len() == 3)
            && (mark != "," || self.allows_decimal_commas || groups.len() > 1);
        let plain = format!("{}{}{fraction}", groups.concat(), if mark.is_empty() { "" } else { "." });
        if is_plain && plain.parse::<f64>().is_ok() { Cow::Owned(plain) } else { Cow::Borrowed(cell) }
    }

    /// Whether the one mark in `cell` could as well group thousands as start a fraction.
    pub fn is_ambiguous(self, cell: &str, is_for_integer: bool) -> bool {
        let Some((whole, tail)) = cell.trim().split_once(['.', ',']) else { return false };
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let whole = whole.trim_start_matches(['-', '+', '−']);
        let is_first_group = (1..=3).contains(&whole.len()) && is_digits(whole) && !whole.starts_with('0');
        if !is_first_group || tail.len() != 3 || !is_digits(tail) {
            return false;
        }
        is_for_integer
            || if cell.contains(',') { !self.allows_decimal_commas } else { self.has_decimal_commas }
    }
}

pub(super) fn has_decimal_comma(cell: &[u8]) -> bool {
    let style = NumberStyle { allows_decimal_commas: true, has_decimal_commas: true };
    let cell = String::from_utf8_lossy(cell);
    cell.rfind(',') > cell.rfind('.') && matches!(style.respell(&cell), Cow::Owned(_))
}
