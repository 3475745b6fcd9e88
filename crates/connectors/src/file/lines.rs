//! Cuts a stream of bytes into batches of lines, without copying them.

use std::io::{self, Read};

use weir_engine::{MAX_RECORD_BYTES, Payload, Record};

const BLOCK_BYTES: usize = 512 << 10;

pub(super) struct Lines {
    reader: Box<dyn Read + Send>,
    /// The start of a line whose end has not been read.
    rest: Vec<u8>,
    /// How much of that line was dropped for being past the limit.
    dropped: usize,
    line: i64,
}

impl Lines {
    pub fn new(reader: Box<dyn Read + Send>) -> Self {
        Self { reader, rest: Vec::new(), dropped: 0, line: 0 }
    }

    /// The lines that one read completes, blank ones left out. None at the end.
    pub fn next_block(&mut self) -> io::Result<Option<(Vec<u8>, Vec<Record>)>> {
        let mut bytes = std::mem::take(&mut self.rest);
        let known = bytes.len();
        bytes.resize(known + BLOCK_BYTES, 0);
        let read = self.reader.read(&mut bytes[known..])?;
        bytes.truncate(known + read);
        if bytes.is_empty() {
            return Ok(None);
        }
        let (mut records, mut start) = (Vec::new(), 0);
        let ends = memchr::memchr_iter(b'\n', &bytes[known..]).map(|end| known + end);
        for end in ends.chain((read == 0).then_some(known)) {
            self.line += 1;
            let line = start..end - usize::from(bytes[start..end].ends_with(b"\r"));
            let length = line.len() + std::mem::take(&mut self.dropped);
            let text = &bytes[line.clone()];
            if !text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii().is_empty() {
                let payload = if length > MAX_RECORD_BYTES {
                    Payload::Oversized { start: line, length }
                } else {
                    Payload::Bytes(line)
                };
                records.push(Record { position: self.line, stamped_ms: None, key: None, payload });
            }
            start = bytes.len().min(end + 1);
        }
        self.rest = if start == 0 { std::mem::take(&mut bytes) } else { bytes.split_off(start) };
        self.dropped += self.rest.len().saturating_sub(MAX_RECORD_BYTES);
        self.rest.truncate(MAX_RECORD_BYTES);
        Ok(Some((bytes, records)))
    }
}
