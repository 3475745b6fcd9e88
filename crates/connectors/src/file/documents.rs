//! JSON that does not keep to one record per line: the items of an array, or objects one after another.
//!
//! Only brackets and quotes are followed here, so memory holds one record at a time. The decoder
//! judges what is between them.

use std::io::{self, Read};

use serde::de::IgnoredAny;
use weir_engine::{MAX_RECORD_BYTES, Payload, Record};

use super::block::{BLOCK_BYTES, Block, Blocks, Reader};

/// Whether a file that starts with `head` is such JSON. A table that `takes_lines` can read a whole
/// line of JSON as it is.
pub(super) fn suits(head: &[u8], is_cut: bool, takes_lines: bool) -> bool {
    let head = head.trim_ascii_start();
    let Some((&opener @ (b'[' | b'{'), inside)) = head.split_first() else { return false };
    let is_alone_on_line = inside.iter().find(|byte| !b" \t\r".contains(byte)) == Some(&b'\n');
    let first_inside = inside.trim_ascii_start().first();
    let is_array_of_objects = opener == b'[' && matches!(first_inside, Some(b'{' | b']'));
    let mut values = serde_json::Deserializer::from_slice(head).into_iter::<IgnoredAny>();
    match values.next() {
        _ if is_alone_on_line => true,
        Some(Ok(_)) => {
            let (first, rest) = head.split_at(values.byte_offset());
            let next_on_line = rest.iter().find(|byte| !b" \t\r".contains(byte));
            if first.contains(&b'\n') {
                true
            } else if takes_lines {
                opener == b'[' && rest.trim_ascii().is_empty()
            } else if opener == b'[' {
                // A log line may start with `[42]`.
                is_array_of_objects || rest.trim_ascii().is_empty()
            } else {
                matches!(next_on_line, Some(b'{' | b','))
            }
        }
        Some(Err(error)) if error.is_eof() && is_cut => opener == b'[' || head.contains(&b'\n'),
        _ => is_array_of_objects && !takes_lines,
    }
}

pub(super) struct Documents {
    reader: Reader,
    /// The line that is being read.
    line: i64,
    /// The line of the `[` whose items are being read.
    array_line: Option<i64>,
    open: Option<OpenRecord>,
    /// What earlier blocks held of the open record, up to the limit.
    carried: Vec<u8>,
}

#[derive(Default)]
struct OpenRecord {
    line: i64,
    length: usize,
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl OpenRecord {
    /// Reads on, and returns how much of `text` completes the record. None if it takes more than all.
    fn end_within(&mut self, text: &[u8]) -> Option<usize> {
        for (index, &byte) in text.iter().enumerate() {
            let is_escaped = std::mem::take(&mut self.is_escaped);
            match byte {
                b'\n' if self.depth == 0 => return Some(index),
                // No string spans lines, so a lost quote costs one record and not those after it.
                b'\n' => self.is_in_string = false,
                _ if is_escaped => {}
                b'"' => self.is_in_string = !self.is_in_string,
                _ if self.is_in_string => self.is_escaped = byte == b'\\',
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' | b',' if self.depth == 0 => return Some(index),
                b'}' | b']' if self.depth == 1 => return Some(index + 1),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        None
    }

    fn ending_at(&self, start: usize, end: usize) -> Record {
        let payload = Payload::within_limit(start..end, self.length);
        Record { position: self.line, stamped_ms: None, key: None, payload }
    }
}

impl Documents {
    pub fn new(reader: Reader) -> Self {
        Self { reader, line: 1, array_line: None, open: None, carried: Vec::new() }
    }

    /// Takes a byte that is outside any record, and returns whether it starts one.
    fn starts_record(&mut self, byte: u8) -> io::Result<bool> {
        match byte {
            b'\n' => self.line += 1,
            b' ' | b'\t' | b'\r' | b',' => {}
            b'[' if self.array_line.is_none() => self.array_line = Some(self.line),
            b']' if self.array_line.is_some() => self.array_line = None,
            b']' | b'}' => {
                let (bracket, line) = (char::from(byte), self.line);
                return Err(io::Error::other(format!(
                    "its JSON has a `{bracket}` too many, at line {line} or above"
                )));
            }
            _ => return Ok(true),
        }
        Ok(false)
    }

    /// With a bracket missing there is no telling how many records are, so the file is refused.
    fn end(&mut self, bytes: Vec<u8>) -> io::Result<Option<Block>> {
        let unclosed = |what: &str, line: i64| {
            Err(io::Error::other(format!(
                "the JSON {what} that starts at line {line} is not closed; the file is cut off, or lacks a bracket"
            )))
        };
        match (self.open.take(), self.array_line) {
            (Some(record), _) if record.depth > 0 => unclosed("record", record.line),
            (_, Some(line)) => unclosed("array", line),
            (Some(record), None) => {
                let last = record.ending_at(0, bytes.len());
                Ok(Some((bytes, vec![last])))
            }
            (None, None) => Ok(None),
        }
    }
}

impl Blocks for Documents {
    fn next_block(&mut self) -> io::Result<Option<Block>> {
        let mut bytes = std::mem::take(&mut self.carried);
        let (mut start, mut next) = (0, bytes.len());
        bytes.resize(next + BLOCK_BYTES, 0);
        let read = self.reader.read(&mut bytes[next..])?;
        bytes.truncate(next + read);
        if read == 0 {
            return self.end(bytes);
        }
        let mut records = Vec::new();
        while next < bytes.len() {
            let Some(record) = &mut self.open else {
                if self.starts_record(bytes[next])? {
                    self.open = Some(OpenRecord { line: self.line, ..OpenRecord::default() });
                    start = next;
                } else {
                    next += 1;
                }
                continue;
            };
            let rest = record.end_within(&bytes[next..]);
            let end = rest.map_or(bytes.len(), |rest| next + rest);
            record.length += end - next;
            self.line += memchr::memchr_iter(b'\n', &bytes[next..end]).count() as i64;
            next = end;
            if rest.is_some() {
                records.push(record.ending_at(start, end));
                self.open = None;
            }
        }
        if self.open.is_some() {
            self.carried = if start == 0 { std::mem::take(&mut bytes) } else { bytes.split_off(start) };
            self.carried.truncate(MAX_RECORD_BYTES);
        }
        Ok(Some((bytes, records)))
    }
}
