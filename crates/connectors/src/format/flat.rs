//! Splits the usual record, an object without nesting or escapes, several times as fast as a full parser.

/// Calls `visit` with each field's name and JSON text. None if `visit` gives up, or at the first thing
/// that is unusual or invalid; only a full parser can tell which.
#[inline]
pub(super) fn visit_members<'a>(
    text: &'a str,
    mut visit: impl FnMut(&'a str, &'a str) -> Option<()>,
) -> Option<()> {
    let bytes = text.as_bytes();
    let mut at = after(bytes, 0, b'{')?;
    loop {
        let name_end = string_end(bytes, at)?;
        let value_start = after(bytes, name_end, b':')?;
        let value_end = value_end(bytes, value_start)?;
        visit(&text[at + 1..name_end - 1], &text[value_start..value_end])?;
        if bytes[value_end..] == *b"}" {
            return Some(());
        }
        at = after(bytes, value_end, b',')?;
    }
}

/// The position past `mark`, and past the space that some writers put behind it.
#[inline(always)]
fn after(bytes: &[u8], at: usize, mark: u8) -> Option<usize> {
    (*bytes.get(at)? == mark).then(|| at + 1 + usize::from(bytes.get(at + 1) == Some(&b' ')))
}

#[inline(always)]
fn value_end(bytes: &[u8], start: usize) -> Option<usize> {
    let word = |word: &[u8]| bytes[start..].starts_with(word).then_some(start + word.len());
    match bytes.get(start)? {
        b'"' => string_end(bytes, start),
        b't' => word(b"true"),
        b'f' => word(b"false"),
        b'n' => word(b"null"),
        b'-' => number_end(bytes, start + 1),
        _ => number_end(bytes, start),
    }
}

#[inline(always)]
fn number_end(bytes: &[u8], start: usize) -> Option<usize> {
    let digits_end = |start: usize| {
        let count = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(start + count)
    };
    let end = if *bytes.get(start)? == b'0' { start + 1 } else { digits_end(start)? };
    if bytes.get(end) == Some(&b'.') { digits_end(end + 1) } else { Some(end) }
}

#[inline(always)]
fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    if *bytes.get(start)? != b'"' {
        return None;
    }
    let end = first_special(bytes, start + 1)?;
    (bytes[end] == b'"').then_some(end + 1)
}

/// The next quote, backslash or control character.
#[inline(always)]
fn first_special(bytes: &[u8], mut at: usize) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xff;
    // Sets the top bit of the first byte under `limit`, and of none before it.
    let under = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| under(word ^ (ONES * u64::from(byte)), 1);
    while let Some(chunk) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(*chunk);
        let found = equal(word, b'"') | equal(word, b'\\') | under(word, b' ');
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize / 8);
        }
        at += chunk.len();
    }
    Some(at + bytes[at..].iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?)
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::super::json::members;
    use super::visit_members;

    #[test]
    fn what_it_accepts_is_what_the_full_parser_gives() {
        let records = [
            r#"{"ts":"2026-01-01T00:00:00.000Z","user":"Zoë 名","price":-0.50,"n":10,"ok":true,"x":null}"#,
            r#"{"a": "", "": 0, "longer than a word": false}"#,
        ];
        let marks = Vec::from_iter("\"\\{}[],:. -+e01tn\t\n\u{1}\u{7f}é".chars());
        let mut random = StdRng::seed_from_u64(1);
        let mut accepted = 0;
        for round in 0..50_000 {
            let mut chars = Vec::from_iter(records[round % 2].chars());
            for _ in 0..round / 2 % 4 {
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
            assert!(outcome.is_some() || round / 2 % 4 > 0, "{text}");
            if outcome.is_some() {
                let full = members(&text).unwrap_or_else(|| panic!("{text} is not JSON"));
                assert_eq!(found, Vec::from_iter(full.into_iter().map(|of| (of.name.into_owned(), of.raw))));
                accepted += 1;
            }
        }
        assert!(accepted > 15_000, "{accepted}");
    }
}
