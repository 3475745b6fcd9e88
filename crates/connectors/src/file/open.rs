//! Finds out what a file holds from its first bytes, whatever it is called.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use weir_engine::Record;
use weir_plan::Column;

use super::delimited::Delimited;
use super::lines::Lines;
use super::parquet::ParquetRows;

pub(super) type Reader = Box<dyn Read + Send>;

/// A header is looked for within this much text.
const HEAD_BYTES: usize = 256 << 10;

/// What the table that reads the file expects of a record.
#[derive(Clone)]
pub enum Layout {
    /// Any line.
    Lines,
    /// An object with these fields.
    Fields(Vec<Column>),
    /// An object with whichever fields the file has, or a line if it seems to have none.
    Unknown,
}

/// Some records, and the bytes that they point into.
pub(super) type Block = (Vec<u8>, Vec<Record>);

pub(super) trait Blocks: Send {
    /// None at the end.
    fn next_block(&mut self) -> io::Result<Option<Block>>;
}

pub(super) fn open(path: &Path, layout: &Layout, bytes_read: &Arc<AtomicU64>) -> io::Result<Box<dyn Blocks>> {
    let file: Reader = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let (magic, file) = peek(Box::new(Counted(file, Arc::clone(bytes_read))), |head| head.len() >= 4)?;
    let plain: Reader = match &magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(file)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::new(file)?),
        [b'P', b'A', b'R', b'1', ..] if path.is_file() => {
            return Ok(Box::new(ParquetRows::open(path, layout)?));
        }
        _ => file,
    };
    let text = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain));
    // JSON lines show in the first line, and a pipe must not have to fill up before they flow.
    let is_enough = |head: &[u8]| {
        let flows = matches!(layout, Layout::Lines) || head.starts_with(b"{\"");
        head.len() >= HEAD_BYTES || flows && head.contains(&b'\n')
    };
    let (head, text) = peek(text, is_enough)?;
    if let Some(problem) = unreadable_container(&head) {
        return Err(io::Error::other(problem));
    }
    let columns = match layout {
        Layout::Fields(columns) => &columns[..],
        Layout::Unknown if head.starts_with(b"{") || Delimited::suits(&head) => &[],
        Layout::Unknown | Layout::Lines => return Ok(Box::new(Lines::new(text))),
    };
    let lines = || head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
    let is_array = head
        .trim_ascii_start()
        .strip_prefix(b"[")
        .is_some_and(|rest| rest.trim_ascii_start().starts_with(b"{"));
    match lines().next() {
        _ if is_array => Err(io::Error::other(
            "it is one JSON array, and Weir reads an object per line; convert it with jq -c '.[]'",
        )),
        Some(b"{") => Err(io::Error::other(
            "its JSON objects span lines, and Weir reads one per line; convert it with jq -c .",
        )),
        Some(_) if !lines().take(20).any(|line| line.starts_with(b"{")) => {
            Ok(Box::new(Delimited::open(&head, text, columns)?))
        }
        _ => Ok(Box::new(Lines::new(text))),
    }
}

fn unreadable_container(head: &[u8]) -> Option<&'static str> {
    Some(match head {
        [b'P', b'A', b'R', b'1', 0x15, ..] => {
            "Parquet cannot be piped or compressed from outside; name the plain file"
        }
        [b'P', b'K', 3, 4, ..] => {
            "it is a ZIP archive or an Excel workbook; unpack it, or save the sheet as CSV"
        }
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            "Weir unpacks gzip and zstd only; unpack it first, or pipe it in with --input TABLE=-"
        }
        [b'O', b'b', b'j', 1, ..] => "it is an Avro container file; convert it to JSON lines or Parquet",
        _ if head.get(257..262) == Some(b"ustar") => "it is a tar archive; unpack it first",
        _ => return None,
    })
}

/// The first bytes, and a reader that still starts with them.
fn peek(mut reader: Reader, is_enough: impl Fn(&[u8]) -> bool) -> io::Result<(Vec<u8>, Reader)> {
    let (mut head, mut buffer) = (Vec::new(), [0; 16 << 10]);
    while !is_enough(&head) {
        match reader.read(&mut buffer)? {
            0 => break,
            length => head.extend_from_slice(&buffer[..length]),
        }
    }
    Ok((head.clone(), Box::new(Cursor::new(head).chain(reader))))
}

struct Counted(Reader, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| {
            self.1.fetch_add(read as u64, Ordering::Relaxed);
        })
    }
}
