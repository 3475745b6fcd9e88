//! Files, one after the other, in place of a topic.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use weir_engine::{Bookmark, Fault, Origin, PartitionEnd, RawBatch, Source, Span};

use super::lines::Lines;

pub struct FileSource {
    waiting: VecDeque<PathBuf>,
    current: Option<(Arc<str>, Lines)>,
    bytes_read: Arc<AtomicU64>,
}

impl FileSource {
    /// The path `-` is standard input. `bytes_read` rises as the files are read.
    pub fn new(paths: Vec<PathBuf>, bytes_read: Arc<AtomicU64>) -> Self {
        Self { waiting: paths.into(), current: None, bytes_read }
    }

    fn open(&self, path: &Path) -> io::Result<Lines> {
        let file: Box<dyn Read + Send> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        Ok(Lines::new(Box::new(Counted(file, Arc::clone(&self.bytes_read)))))
    }
}

impl Source for FileSource {
    fn start(&mut self, _bookmark: Option<&Bookmark>, _span: Span) -> Result<(), Fault> {
        Ok(())
    }

    fn open_partitions(&self) -> Vec<i32> {
        Vec::from_iter((self.current.is_some() || !self.waiting.is_empty()).then_some(0))
    }

    fn poll(&mut self, paused: &[i32], wanted: usize) -> Result<Vec<RawBatch>, Fault> {
        let unreadable =
            |name: &str, error: io::Error| Fault::Permanent(format!("cannot read {name}: {error}"));
        let mut batches = Vec::new();
        while batches.len() < wanted && paused.is_empty() {
            let Some((name, lines)) = &mut self.current else {
                let Some(path) = self.waiting.pop_front() else { break };
                let name = path.display().to_string();
                let lines = self.open(&path).map_err(|error| unreadable(&name, error))?;
                self.current = Some((name.into(), lines));
                continue;
            };
            match lines.next_block().map_err(|error| unreadable(name, error))? {
                None => self.current = None,
                Some((_, records)) if records.is_empty() => {}
                Some((bytes, records)) => {
                    let is_trickling = &**name == "-" && bytes.len() < 4096;
                    batches.push(RawBatch {
                        origin: Origin::File(Arc::clone(name)),
                        partition: 0,
                        bytes,
                        records,
                    });
                    if is_trickling {
                        break;
                    }
                }
            }
        }
        Ok(batches)
    }

    fn probe(&mut self) -> Result<Vec<PartitionEnd>, Fault> {
        Ok(Vec::new())
    }

    fn bookmark(&self) -> Bookmark {
        Bookmark::default()
    }
}

struct Counted(Box<dyn Read + Send>, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| {
            self.1.fetch_add(read as u64, Ordering::Relaxed);
        })
    }
}
