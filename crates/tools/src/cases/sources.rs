//! A test's records, standing in for topics and lookup tables.

use std::sync::Arc;

use anyhow::Result;
use weir_connectors::{LookupSpec, SourceSpec};
use weir_engine::{Bookmark, Fault, Monitor, Origin, PartitionEnd, RawBatch, Source, Span};
use weir_project::StandInSources;

use super::records::Records;

pub struct Given<'a> {
    pub records: &'a Records,
    /// The tables that the SQL reads.
    pub declared: Vec<String>,
    /// Asked to stop once half of a source's records are read.
    pub stop: Option<Arc<Monitor>>,
}

impl Given<'_> {
    fn listed(&self, table: &str, stop: Option<Arc<Monitor>>) -> Box<dyn Source> {
        let records = self.records.get(table).cloned().unwrap_or_default();
        Box::new(Listed { table: table.into(), records, next: 0, stop })
    }
}

impl StandInSources for Given<'_> {
    fn source(&self, spec: &SourceSpec) -> Result<Box<dyn Source>> {
        Ok(self.listed(&spec.table.name, self.stop.clone().filter(|_| !spec.is_constant)))
    }

    fn lookup(&self, spec: &LookupSpec) -> Result<Box<dyn Source>> {
        Ok(self.listed(&spec.table.name, None))
    }

    fn optional(&self, spec: &SourceSpec) -> Option<Box<dyn Source>> {
        (!self.declared.contains(&spec.table.name)).then(|| self.listed(&spec.table.name, None))
    }
}

/// Gives the first half of its records, and then the second.
struct Listed {
    table: Arc<str>,
    records: Vec<String>,
    next: usize,
    /// Asked to stop when the second half is due.
    stop: Option<Arc<Monitor>>,
}

impl Source for Listed {
    fn start(&mut self, bookmark: Option<&Bookmark>, _span: Span) -> Result<(), Fault> {
        self.next =
            bookmark.and_then(|bookmark| bookmark.next_offsets.get(&0)).map_or(0, |&next| next as usize);
        Ok(())
    }

    fn open_partitions(&self) -> Vec<i32> {
        if self.next < self.records.len() || self.stop.is_some() { vec![0] } else { Vec::new() }
    }

    fn poll(&mut self, _paused: &[i32], _batches: usize) -> Result<Vec<RawBatch>, Fault> {
        let half = self.records.len().div_ceil(2);
        if let Some(monitor) = &self.stop
            && self.next == half
        {
            monitor.stop();
            return Ok(Vec::new());
        }
        let end = if self.next < half { half } else { self.records.len() };
        let mut batch = RawBatch::new(Origin::File(Arc::clone(&self.table)), 0);
        for index in self.next..end {
            batch.push(index as i64 + 1, None, None, Some(self.records[index].as_bytes()));
        }
        self.next = end;
        Ok(vec![batch])
    }

    fn probe(&mut self) -> Result<Vec<PartitionEnd>, Fault> {
        Ok(Vec::new())
    }

    fn bookmark(&self) -> Bookmark {
        Bookmark { next_offsets: [(0, self.next as i64)].into(), ..Bookmark::default() }
    }
}
