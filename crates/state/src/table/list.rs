//! A table: its runs, and when they are merged and dropped.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::merge::{Update, merge};
use super::read::{Found, Request, Search};
use super::run::{Block, BlockReader, Builder, Entry, Run};
use crate::codec::RowEncoder;
use crate::columns::bytes_of;
use crate::entries::Entries;
use crate::error::{Error, Result};
use crate::key::Key;
use crate::segment::{Segment, Stored, tail_to_merge};
use crate::share::Share;

const MIN_BLOCK_BYTES: usize = 1 << 10;
const WRITE_BYTES: usize = 1 << 20;
/// A few large runs are quick to search, and expire whole, so it does not pay to copy them.
const LARGE_RUN_BYTES: usize = 2 << 20;
const FEW_LARGE_RUNS: usize = 32;
/// Blocks grow with a table, so that its index takes at most one part in this many of the memory.
const INDEX_SHARE: usize = 4;

/// Each key has entries, each with its time. They are forgotten by time.
pub struct Table {
    share: Share,
    pub(crate) update: Update,
    /// Oldest first.
    pub(crate) runs: Vec<Segment<Run>>,
    discarded_before: i64,
}

impl Table {
    pub(crate) fn new(share: Share) -> Self {
        Self { share, update: Update::Append, runs: Vec::new(), discarded_before: i64::MIN }
    }

    /// Entries that would be discarded at once are left out.
    pub fn write(&mut self, entries: &Entries) -> Result<()> {
        let mut order = Vec::from_iter(
            (0..).zip(&entries.keys).zip(&entries.times).map(|((row, &key), &time)| (key, time, row)),
        );
        order.sort_unstable();
        self.write_in_order(entries, order.into_iter().map(|(.., row)| row).collect(), i64::MIN)
    }

    /// `order` has the rows by key and time. Leaves out those before `time` too.
    pub fn write_in_order(&mut self, entries: &Entries, mut order: Vec<u32>, time: i64) -> Result<()> {
        let first = time.max(self.discarded_before);
        order.retain(|&row| entries.times[row as usize] >= first);
        if order.is_empty() {
            return Ok(());
        }
        let row_bytes = bytes_of(&entries.values).div_ceil(entries.len().max(1));
        // With room for a header and a mark for each column, so that it need not grow.
        let capacity = (row_bytes + 32 + 2 * entries.values.len()) * order.len();
        let mut builder = Builder::new(self.block_bytes(), capacity);
        let encoder = RowEncoder::new(&entries.values)?;
        for row in order.into_iter().map(|row| row as usize) {
            builder.push(entries.keys[row], entries.times[row], |bytes| encoder.append(row, bytes));
        }
        self.add(builder, entries.types().into());
        self.compact()
    }

    /// `requests` are in the order of their keys and times, and do not overlap. It serves as many as
    /// can be worked on at once, and always all those for the first key.
    pub fn read(&self, requests: &[Request]) -> Result<Found> {
        self.search(requests)?.finish(self.runs.first().map_or(&[], |run| &run.types))
    }

    /// Like [`Self::read`]. Of a request's times before `whole_from`, which is given its position, it gives only
    /// the latest `count`.
    pub fn read_latest(
        &self,
        requests: &[Request],
        whole_from: impl Fn(usize) -> i64,
        count: usize,
    ) -> Result<Found> {
        let mut search = self.search(requests)?;
        search.keep_latest(whole_from, count);
        search.finish(self.runs.first().map_or(&[], |run| &run.types))
    }

    fn search<'a>(&self, requests: &'a [Request]) -> Result<Search<'a>> {
        let mut search = Search::new(requests, self.update, self.share.working_bytes());
        for run in self.runs.iter().rev() {
            search.look_in(run)?;
        }
        Ok(search)
    }

    /// For the pages of a journal, in the order of their keys.
    pub(crate) fn builder(&self, expected_bytes: usize) -> Builder {
        Builder::new(self.block_bytes(), expected_bytes.min(self.share.working_bytes()))
    }

    /// Like [`Self::write`], for a journal.
    pub(crate) fn write_pages(&mut self, pages: Builder) -> Result<()> {
        self.add(pages, Arc::default());
        self.compact()
    }

    /// Like [`Self::read`], for a journal. `visit` gets the key, time and bytes of each page, oldest
    /// first. Returns how many requests were served.
    pub(crate) fn read_pages(
        &self,
        requests: &[Request],
        visit: impl FnMut(Key, i64, &[u8]),
    ) -> Result<usize> {
        Ok(self.search(requests)?.visit_pages(visit))
    }

    /// In no particular order, and also those that no longer count.
    pub(crate) fn each_page(&self, visit: &mut dyn FnMut(Key, &[u8])) -> Result<()> {
        for run in &self.runs {
            let mut reader = BlockReader::new(run);
            for index in 0..run.blocks().len() {
                let mut bytes = reader.block(index, || index)?;
                let entries = std::iter::from_fn(|| Entry::split_off(&mut bytes));
                entries
                    .filter(|entry| run.groups.contains(entry.key))
                    .for_each(|entry| visit(entry.key, entry.values));
            }
        }
        Ok(())
    }

    /// Calls `visit` with all entries, a part at a time.
    pub fn scan<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Entries) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let most_blocks = (self.share.working_bytes() / self.block_bytes()).max(1);
        let blocks: usize = self.runs.iter().map(|run| run.blocks().len()).sum();
        for groups in self.share.groups.split(blocks.div_ceil(most_blocks)) {
            let mut requests = Vec::new();
            for run in &self.runs {
                let mut reader = BlockReader::new(run);
                let blocks = run.blocks();
                let first = blocks.partition_point(|block| groups.is_after(block.last_key));
                for (index, block) in blocks.iter().enumerate().skip(first) {
                    let mut bytes = reader.block(index, || index)?;
                    let keys = std::iter::from_fn(|| Entry::split_off(&mut bytes)).map(|entry| entry.key);
                    let keys = keys.filter(|&key| groups.contains(key));
                    requests.extend(keys.map(|key| Request { key, times: i64::MIN..i64::MAX }));
                    if !groups.contains(block.last_key) {
                        break;
                    }
                }
            }
            requests.sort_unstable_by_key(|request| request.key);
            requests.dedup_by_key(|request| request.key);
            let mut rest = &requests[..];
            while !rest.is_empty() {
                let found = self.read(rest)?;
                rest = &rest[found.served..];
                found.entries.map_or(Ok(()), &mut visit)?;
            }
        }
        Ok(())
    }

    /// The time before which it holds nothing.
    pub fn discarded_before(&self) -> i64 {
        self.discarded_before
    }

    /// Forgets the entries before `time`, and takes no more of them.
    pub fn discard_before(&mut self, time: i64) {
        if time <= self.discarded_before {
            return;
        }
        self.discarded_before = time;
        self.runs.retain(|run| run.blocks().iter().any(|block| block.latest_time >= time));
        self.runs.iter_mut().for_each(|run| run.from = run.from.max(time));
    }

    fn add(&mut self, builder: Builder, types: Arc<[DataType]>) {
        self.runs.extend(builder.into_run().map(|run| Segment::new(run, types, self.share.groups)));
    }

    fn block_bytes(&self) -> usize {
        let total: usize = self.runs.iter().map(Segment::length).sum();
        let most_blocks = self.share.memory_bytes / INDEX_SHARE / size_of::<Block>();
        MIN_BLOCK_BYTES.max(total / most_blocks.max(1))
    }

    fn compact(&mut self) -> Result<()> {
        let lengths = || self.runs.iter().rev().map(Segment::length);
        let large_count = lengths().filter(|&length| length >= LARGE_RUN_BYTES).count();
        let spares_large = self.update == Update::Append && large_count <= FEW_LARGE_RUNS;
        let mergeable = lengths().take_while(|&length| length < LARGE_RUN_BYTES || !spares_large);
        let Some(count) = tail_to_merge(mergeable) else { return Ok(()) };
        let block_bytes = self.block_bytes();
        let tail = self.runs.split_off(self.runs.len() - count);
        let has_older_runs = !self.runs.is_empty();
        let types = Arc::clone(&tail[0].types);
        let total: usize = tail.iter().map(Segment::length).sum();
        if total <= 2 * self.share.working_bytes() {
            let mut builder = Builder::new(block_bytes, total);
            merge(&tail, self.update, has_older_runs, &mut builder, |_| Ok(()))?;
            self.add(builder, types);
            return Ok(());
        }
        let stored = self.share.files.create("state", |out| {
            let mut builder = Builder::new(block_bytes, 0);
            merge(&tail, self.update, has_older_runs, &mut builder, |builder| {
                match builder.unwritten_bytes() {
                    WRITE_BYTES.. => builder.write_out(out),
                    _ => Ok(()),
                }
            })?;
            builder.write_out(out)?;
            Stored::finish(out, 0, builder.into_blocks(), &types).map(Some)
        })?;
        let stored = stored.filter(|stored| !stored.blocks.is_empty());
        self.runs.extend(stored.map(|stored| Segment::on_disk(stored, types, self.share.groups)));
        drop(tail);
        self.share.files.remove_unused()
    }
}
