//! Holds the window state of all threads, and moves it forward in lockstep.

mod admit;
mod program;
mod spill;

use std::sync::Arc;

use datafusion::common::Result;
use rayon::prelude::*;
use weir_plan::Zone;

pub use admit::{Admission, Admitted};
pub(crate) use program::{Outputs, Program, Routed, Staged};
pub(crate) use spill::Spill;

use crate::dead_letter::LostResult;
use crate::window::{Chunk, Closing, Store, session};

/// Below this much state, waking other threads costs more than they save.
const SMALL_STATE_BYTES: usize = 256 << 10;

pub(crate) struct Executor {
    pub program: Program,
    /// By shard, then by window.
    shards: Vec<Vec<Share>>,
}

#[derive(Default)]
struct Share {
    store: Store,
    /// Kept between the steps of one advance, during which no rows arrive.
    closing: Option<Closing>,
}

impl Executor {
    pub fn new(program: Program, shards: usize) -> Self {
        let shards =
            (0..shards).map(|_| program.windows.iter().map(|_| Share::default()).collect()).collect();
        Self { program, shards }
    }

    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    pub fn stage(&mut self, staged: impl IntoIterator<Item = Staged>) -> Result<()> {
        for (window, shard, inputs) in staged {
            self.shards[shard][window].store.stage(inputs);
        }
        // All shards seal together, so that none waits for another.
        let due: Vec<bool> = (0..self.program.windows.len())
            .map(|window| self.stores(window).any(Store::is_due_to_seal))
            .collect();
        if due.contains(&true) { self.seal(|window| due[window]) } else { Ok(()) }
    }

    pub fn seal(&mut self, chosen: impl Fn(usize) -> bool + Sync) -> Result<()> {
        let sealed = self.each_shard(|program, shares| {
            let mut windows =
                program.windows.iter().zip(shares).enumerate().filter(|(index, _)| chosen(*index));
            windows.try_for_each(|(_, (window, share))| {
                share.store.seal(&window.grouper, window.first_live_pane())
            })
        });
        sealed.map(drop)
    }

    pub fn is_behind(&self, last_closable: &[i64]) -> bool {
        self.program.windows.iter().zip(last_closable).any(|(window, &last)| window.closed < last)
    }

    /// Closes the oldest windows up to `last_closable`, as many as give an output of bounded size.
    pub fn close_some(&mut self, last_closable: &[i64], lost: &mut Vec<LostResult>) -> Result<Outputs> {
        let reaches = self.each_shard(|program, shares| {
            let mut reach_ns = i64::MAX;
            for ((window, share), &last) in program.windows.iter().zip(shares).zip(last_closable) {
                let due = window.closed + 1..last + 1;
                if share.closing.is_none() && !due.is_empty() {
                    share.store.seal(&window.grouper, window.first_live_pane())?;
                    if window.window.session_gap_ns.is_none() {
                        share.closing = Closing::prepare(window, &share.store, due.clone())?;
                    } else if let Some(reach) = session::reach(window, &share.store, last) {
                        reach_ns = reach_ns.min(reach * window.window.hop.slide_ns);
                    }
                }
                if let Some(reach) = share
                    .closing
                    .as_ref()
                    .map(|closing| closing.reach(due.start))
                    .filter(|&reach| reach < last)
                {
                    reach_ns = reach_ns.min(reach * window.window.hop.slide_ns);
                }
            }
            Ok(reach_ns)
        })?;
        let horizon_ns = reaches.into_iter().min().unwrap_or(i64::MAX);
        let closed = self.program.windows.iter().zip(last_closable);
        let closed: Vec<i64> = closed
            .map(|(window, &last)| last.min(horizon_ns / window.window.hop.slide_ns).max(window.closed))
            .collect();
        let parts = self.each_shard(|program, shares| {
            let (mut outputs, mut lost): (Outputs, _) =
                (vec![None; program.pipeline.nodes.len()], Vec::new());
            for ((window, share), &last) in program.windows.iter().zip(shares).zip(&closed) {
                if let Some(closing) = share
                    .closing
                    .as_ref()
                    .filter(|closing| last > window.closed && last >= closing.windows.start)
                {
                    let rows = closing.emit(window, &(window.closed + 1..last + 1), &mut lost)?;
                    outputs[window.node] = (!rows.is_empty()).then_some(rows);
                }
                if window.window.session_gap_ns.is_some() && last > window.closed {
                    outputs[window.node] = session::close(window, &mut share.store, last, &mut lost)?;
                }
                share.closing.take_if(|closing| closing.windows.end <= last + 1);
                share.store.expire(last + 1 - window.window.hop.panes());
            }
            Ok((program.run_zone(Zone::InShard, outputs, &mut lost)?, lost))
        })?;
        self.program.windows.iter_mut().zip(closed).for_each(|(window, closed)| window.closed = closed);
        let (outputs, lost_in_shards): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        lost.extend(lost_in_shards.into_iter().flatten());
        self.program.run_zone(Zone::Gathered, self.program.gather(outputs)?, lost)
    }

    /// A window's state. Staged rows are in it only after [`Self::seal`].
    pub fn chunks(&self, window: usize) -> Vec<Arc<Chunk>> {
        self.stores(window).flat_map(Store::chunks).cloned().collect()
    }

    /// Takes back a saved chunk, which may have been written under another thread count.
    pub fn restore(&mut self, window: usize, chunk: Chunk) -> Result<()> {
        let mut parts = self.program.windows[window].split(&chunk.batch, self.shards.len())?;
        match parts[..] {
            [(shard, _)] => self.shards[shard][window].store.add(chunk),
            _ => parts
                .drain(..)
                .for_each(|(shard, part)| self.shards[shard][window].store.add(Chunk::new(part))),
        }
        Ok(())
    }

    pub fn bytes(&self, window: usize) -> usize {
        self.stores(window).map(Store::bytes).sum()
    }

    pub fn total_bytes(&self) -> usize {
        (0..self.program.windows.len()).map(|window| self.bytes(window)).sum()
    }

    fn stores(&self, window: usize) -> impl Iterator<Item = &Store> {
        self.shards.iter().map(move |shares| &shares[window].store)
    }

    fn each_shard<T: Send>(
        &mut self,
        work: impl Fn(&Program, &mut [Share]) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let per_task = if self.total_bytes() < SMALL_STATE_BYTES { self.shards.len() } else { 1 };
        self.shards.par_iter_mut().with_min_len(per_task).map(|shares| work(&self.program, shares)).collect()
    }
}
