//! Every version of a keyed table's rows, kept on disk until the last one of each key is known.
//!
//! Keys are spread over buckets by their hash. Memory holds one bucket at a time, and a bit per line.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;

use datafusion::arrow::array::BooleanBufferBuilder;
use foldhash::HashMap;

const BUCKETS: usize = 512;
/// A bucket's entries go to disk once they take this much.
const PAGE_BYTES: usize = 8192;
const BUFFER_BYTES: usize = 128 << 10;
/// Stands in an entry for the number of a line.
const DELETED: u64 = u64::MAX;

pub(super) struct Versions {
    /// Each line after its length, since a raw record may hold line breaks.
    lines: BufWriter<File>,
    line_count: u64,
    /// The pages of all buckets. An entry is a key after its length, and the number of its line.
    pages: File,
    buckets: Vec<Bucket>,
    hasher: RandomState,
}

#[derive(Clone, Default)]
struct Bucket {
    written_pages: Vec<Range<u64>>,
    open_page: Vec<u8>,
}

impl Versions {
    /// Its files have no names, so nothing is left of them after a crash.
    pub fn create_in(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            lines: BufWriter::with_capacity(BUFFER_BYTES, tempfile::tempfile_in(folder)?),
            line_count: 0,
            pages: tempfile::tempfile_in(folder)?,
            buckets: vec![Bucket::default(); BUCKETS],
            hasher: RandomState::new(),
        })
    }

    /// Without a `line`, the key is deleted.
    pub fn add(&mut self, key: &[u8], line: Option<&[u8]>) -> io::Result<()> {
        let mut number = DELETED;
        if let Some(line) = line {
            write_bytes(&mut self.lines, line)?;
            number = self.line_count;
            self.line_count += 1;
        }
        let bucket = &mut self.buckets[self.hasher.hash_one(key) as usize % BUCKETS];
        write_bytes(&mut bucket.open_page, key)?;
        bucket.open_page.extend(number.to_le_bytes());
        if bucket.open_page.len() >= PAGE_BYTES {
            let page = std::mem::take(&mut bucket.open_page);
            let start = self.pages.stream_position()?;
            self.pages.write_all(&page)?;
            bucket.written_pages.push(start..start + page.len() as u64);
        }
        Ok(())
    }

    /// Writes the last line of each key that is not deleted, in the order in which they came.
    pub fn write_last(self, out: impl Write) -> io::Result<()> {
        let mut is_last = BooleanBufferBuilder::new(0);
        is_last.append_n(self.line_count as usize, false);
        for bucket in &self.buckets {
            for number in bucket.last_lines(&self.pages)?.into_values() {
                is_last.set_bit(number as usize, true);
            }
        }
        let mut lines = BufReader::with_capacity(BUFFER_BYTES, self.lines.into_inner()?);
        lines.rewind()?;
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
        let mut line = Vec::new();
        for is_last in &is_last.finish() {
            line.resize(read_number(&mut lines)? as usize, 0);
            lines.read_exact(&mut line)?;
            if is_last {
                out.write_all(&line)?;
                out.write_all(b"\n")?;
            }
        }
        out.flush()
    }
}

impl Bucket {
    fn last_lines(&self, mut pages: &File) -> io::Result<HashMap<Vec<u8>, u64>> {
        let mut last = HashMap::default();
        for extent in &self.written_pages {
            let mut page = vec![0; (extent.end - extent.start) as usize];
            pages.seek(SeekFrom::Start(extent.start))?;
            pages.read_exact(&mut page)?;
            apply(&page, &mut last)?;
        }
        apply(&self.open_page, &mut last)?;
        Ok(last)
    }
}

fn apply(mut page: &[u8], last: &mut HashMap<Vec<u8>, u64>) -> io::Result<()> {
    while !page.is_empty() {
        let key = read_bytes(&mut page)?;
        match read_number(&mut page)? {
            DELETED => last.remove(&key),
            number => last.insert(key, number),
        };
    }
    Ok(())
}

fn write_bytes(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&(bytes.len() as u64).to_le_bytes())?;
    out.write_all(bytes)
}

fn read_bytes(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; read_number(from)? as usize];
    from.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn read_number(from: &mut impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    from.read_exact(&mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}
