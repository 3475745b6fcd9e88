//! Makes each version read the same records, although the topics go on growing.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use weir_engine::{Bookmark, Fault, PartitionEnd, RawBatch, Source, Span};

/// By partition: the last offset that the first reader of a topic was given.
type Ends = Arc<Mutex<HashMap<i32, i64>>>;

#[derive(Default)]
pub struct Caps {
    /// By topic, with the version that read it first.
    ends: HashMap<String, (usize, Ends)>,
    version: usize,
}

impl Caps {
    /// A source without a topic is a file, and stays as it is.
    pub fn apply(&mut self, topic: Option<String>, source: Box<dyn Source>) -> Box<dyn Source> {
        let Some(topic) = topic else { return source };
        let (first_reader, ends) = self.ends.entry(topic).or_insert((self.version, Ends::default()));
        Box::new(Capped { source, ends: Arc::clone(ends), is_first: *first_reader == self.version })
    }

    pub fn next_version(&mut self) {
        self.version += 1;
    }
}

struct Capped {
    source: Box<dyn Source>,
    ends: Ends,
    is_first: bool,
}

impl Source for Capped {
    fn start(&mut self, bookmark: Option<&Bookmark>, span: Span) -> Result<(), Fault> {
        self.source.start(bookmark, span)
    }

    fn open_partitions(&self) -> Vec<i32> {
        self.source.open_partitions()
    }

    fn poll(&mut self, paused: &[i32], batches: usize) -> Result<Vec<RawBatch>, Fault> {
        let mut batches = self.source.poll(paused, batches)?;
        let mut ends = self.ends.lock().unwrap_or_else(PoisonError::into_inner);
        for batch in &mut batches {
            let end = ends.entry(batch.partition).or_insert(-1);
            match batch.records.last() {
                Some(last) if self.is_first => *end = last.position.max(*end),
                _ => batch.records.retain(|record| record.position <= *end),
            }
        }
        batches.retain(|batch| !batch.records.is_empty());
        Ok(batches)
    }

    fn probe(&mut self) -> Result<Vec<PartitionEnd>, Fault> {
        self.source.probe()
    }

    fn bookmark(&self) -> Bookmark {
        self.source.bookmark()
    }
}
