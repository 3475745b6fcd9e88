//! Splits a JSON object into its fields, several times as fast as a full parser.
//!
//! Both ways give None if `visit` does, or at the first thing that is unusual or invalid.

use std::ops::Range;

use foldhash::HashMap;
use wide::u8x16;

use super::lanes::{LANES, chunk_at};
use super::token::Token;

/// With more spellings than this, the names are data, and are not remembered.
const MAX_LEADS: usize = 4096;
/// The lead that stands for the start of an object.
const START: usize = 0;

/// Calls `visit` with each field's name and JSON text.
pub(super) fn visit_members<'a>(
    text: &'a str,
    mut visit: impl FnMut(&'a str, &'a str) -> Option<()>,
) -> Option<()> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    while at == 0 || !is_end(bytes, at) {
        let (name, start) = lead_at(bytes, at, at == 0)?;
        at = Token::at(bytes, start).filter(|value| value.is_valid(bytes))?.end as usize;
        visit(text.get(name)?, text.get(start..at)?)?;
    }
    Some(())
}

/// For many objects that are written alike. It expects the field that came next the last time, and then
/// needs one comparison for all that is between two values.
pub struct Splitter<K> {
    leads: Vec<Lead<K>>,
    by_text: HashMap<Box<[u8]>, usize>,
}

/// What comes before a value, such as `,"price":`.
struct Lead<K> {
    text: Box<[u8]>,
    /// The first of those bytes, and a bit for each lane that they leave empty.
    head: u8x16,
    spare_lanes: u32,
    key: K,
    next: usize,
}

impl<K: Copy + Default> Default for Splitter<K> {
    fn default() -> Self {
        // It never matches, since no UTF-8 has that byte.
        Self { leads: vec![Lead::new(&[0xff], K::default())], by_text: HashMap::default() }
    }
}

impl<K: Copy> Splitter<K> {
    /// Splits the text at `place` in `bytes`. `key_of` is asked what a name stands for when it is new, and `visit`
    /// gets that with each value. It is for `visit` to check that the value [is valid](Token::is_valid).
    #[inline(always)]
    pub fn split(
        &mut self,
        bytes: &[u8],
        place: Range<usize>,
        mut key_of: impl FnMut(&str) -> Option<K>,
        mut visit: impl FnMut(K, Token) -> Option<()>,
    ) -> Option<()> {
        let (mut at, mut last) = (place.start, START);
        loop {
            let mut next = self.leads[last].next;
            if !self.leads[next].is_at(bytes, at) || next == START {
                if last != START && is_end(&bytes[..place.end], at) {
                    return Some(());
                }
                next = self.learn(&bytes[..place.end], at, last, &mut key_of)?;
            }
            let lead = &self.leads[next];
            // What follows the text is read with it, which spares the last values a slower way.
            let value =
                Token::at(bytes, at + lead.text.len()).filter(|value| (value.end as usize) < place.end)?;
            visit(lead.key, value)?;
            (at, last) = (value.end as usize, next);
            if at + 1 == place.end {
                return (bytes[at] == b'}').then_some(());
            }
        }
    }

    /// Finds the lead at `at`, and expects it after `last` from now on.
    #[inline(never)]
    fn learn(
        &mut self,
        bytes: &[u8],
        at: usize,
        last: usize,
        key_of: &mut dyn FnMut(&str) -> Option<K>,
    ) -> Option<usize> {
        let (name, end) = lead_at(bytes, at, last == START)?;
        let spelling = &bytes[at..end];
        self.leads[last].next = match self.by_text.get(spelling) {
            Some(&known) => known,
            None if self.leads.len() == MAX_LEADS => return None,
            None => {
                self.leads.push(Lead::new(spelling, key_of(str::from_utf8(&bytes[name]).ok()?)?));
                *self.by_text.entry(spelling.into()).or_insert(self.leads.len() - 1)
            }
        };
        Some(self.leads[last].next)
    }
}

impl<K> Lead<K> {
    fn new(text: &[u8], key: K) -> Self {
        let (mut head, length) = ([0; LANES], text.len().min(LANES));
        head[..length].copy_from_slice(&text[..length]);
        Self {
            text: text.into(),
            head: u8x16::from_array(head),
            spare_lanes: u32::MAX << length,
            key,
            next: START,
        }
    }

    #[inline(always)]
    fn is_at(&self, bytes: &[u8], at: usize) -> bool {
        let same_lanes = self.head.simd_eq(chunk_at(bytes, at)).to_bitmask();
        same_lanes | self.spare_lanes == u32::MAX
            && (self.text.len() <= LANES || bytes[at..].starts_with(&self.text))
            // With a space after it, this is another spelling.
            && bytes.get(at + self.text.len()).is_some_and(|&next| next > b' ')
    }
}

/// Where the name is of the field that follows `at`, and where its value starts.
fn lead_at(bytes: &[u8], at: usize, is_first: bool) -> Option<(Range<usize>, usize)> {
    let start = after(bytes, at, if is_first { b'{' } else { b',' })?;
    let end = start + 1 + Token::at(bytes, start)?.text(bytes)?.len();
    Some((start + 1..end, after(bytes, end + 1, b':')?))
}

fn is_end(bytes: &[u8], at: usize) -> bool {
    after(bytes, at, b'}') == Some(bytes.len())
}

/// The position past `mark`, and past the spaces around it.
fn after(bytes: &[u8], at: usize, mark: u8) -> Option<usize> {
    let is_space = |byte: &&u8| matches!(byte, b' ' | b'\t' | b'\n' | b'\r');
    let past_spaces = |at: usize| at + bytes[at..].iter().take_while(is_space).count();
    let at = past_spaces(at);
    (*bytes.get(at)? == mark).then(|| past_spaces(at + 1))
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::super::json::members;
    use super::{Splitter, visit_members};

    #[test]
    fn what_it_accepts_is_what_the_full_parser_gives() {
        let records = [
            r#"{"ts":"2026-01-01T00:00:00.000Z","user":"Zoë 名","price":-0.50,"n":10,"ok":true,"x":null}"#,
            r#"{"a": "", "": 0, "longer than a word": false}"#,
            r#" { "a":[1,{"b":"]"}], "c" : "\"\u00e9\n","d":-1.5e+10,"e":12345678901234567890.25 } "#,
            r#"{"n":7}"#,
        ];
        let marks = Vec::from_iter("\"\\{}[],:. -+e01tnu\0\t\n\u{1}\u{7f}é".chars());
        let mut random = StdRng::seed_from_u64(1);
        let (mut accepted, mut splitter, mut names) = (0, Splitter::default(), Vec::new());
        for round in 0..50_000 {
            let mut chars = Vec::from_iter(records[round % 4].chars());
            for _ in 0..round / 4 % 4 {
                let at = random.random_range(0..chars.len());
                let mark = marks.choose(&mut random).copied().filter(|_| random.random_bool(0.7));
                chars.splice(at..at + random.random_range(0..2), mark);
            }
            let text = String::from_iter(chars);
            let mut found = Vec::new();
            let outcome = visit_members(&text, |name, raw| {
                found.push((name.to_owned(), raw));
                Some(())
            });
            let mut by_habit = Vec::new();
            let number = |name: &str| {
                names.push(name.to_owned());
                Some(names.len() - 1)
            };
            let among_others = format!("{{{text}1\"]}}");
            let bytes = among_others.as_bytes();
            let habitual = splitter.split(bytes, 1..1 + text.len(), number, |key, value| {
                by_habit.push((key, value.checked(bytes)?));
                Some(())
            });
            assert!(habitual.is_some() || round / 4 % 4 > 0, "{text}");
            if habitual.is_some() {
                assert!(outcome.is_some(), "{text}");
                assert_eq!(
                    found,
                    Vec::from_iter(by_habit.iter().map(|&(key, raw)| (names[key].clone(), raw)))
                );
            }
            assert!(outcome.is_some() || round / 4 % 4 > 0, "{text}");
            if outcome.is_some() {
                let full = members(&text).unwrap_or_else(|| panic!("{text} is not JSON"));
                assert_eq!(found, Vec::from_iter(full.into_iter().map(|of| (of.name.into_owned(), of.raw))));
                accepted += 1;
            }
        }
        assert!(accepted > 15_000, "{accepted}");
    }
}
