//! Brings a job back to its last checkpoint.

use std::collections::BTreeSet;

use weir_plan::{Window, plain_message};

use super::commit::{Checkpointer, Commits};
use super::{Arrival, IDLE_PAUSE, Recovery, Running};
use crate::checkpoint::{Checkpoints, Disk, Progress, WindowProgress};
use crate::clock::{Clock, END};
use crate::error::Error;
use crate::sink::Committer;
use crate::source::Span;
use crate::stats::Phase;
use crate::window::Chunk;

/// A record may be stamped this long before its event time, and still be accepted.
const REPLAY_MARGIN_NS: i64 = 3_600_000_000_000;

impl Running {
    /// Delivers what the checkpoint still holds and restores its state. Returns the windows that
    /// must be rebuilt.
    pub(super) fn recover(
        &mut self,
        disk: Box<dyn Disk>,
        committers: Vec<Box<dyn Committer>>,
    ) -> Result<Vec<usize>, Error> {
        let checkpoints = Checkpoints::open(disk, self.config.recovery == Recovery::StartOver)?;
        let batches = checkpoints.undelivered()?;
        if let Some(orphan) =
            batches.iter().find(|batch| !self.outlets.is_delivered_by_committer(&batch.table))
        {
            return Err(Error::OrphanedRows { table: orphan.table.clone() });
        }
        self.saved = checkpoints.progress().clone();
        self.clock = Clock::resume(self.saved.clock_ns, self.saved.newest_ns);
        let mut unfit = Vec::new();
        for window in 0..self.executor.program.windows.len() {
            if !self.restore_window(window, &checkpoints)?
                && self.saved.newest_ns > 0
                && self.saved.clock_ns != END
            {
                unfit.push(window);
            }
        }
        if !unfit.is_empty() && self.config.recovery != Recovery::Rebuild {
            let views: BTreeSet<String> =
                unfit.iter().map(|&window| format!("`{}`", self.view_of(window))).collect();
            return Err(Error::StateDoesNotFit { views: Vec::from_iter(views).join(", ") });
        }
        let mut checkpointer = Checkpointer { checkpoints, committers, retries: self.retries.clone() };
        checkpointer.deliver(&batches)?;
        self.commits = Some(Commits::start(checkpointer, self.config.checkpoint_in_background)?);
        Ok(unfit)
    }

    /// Returns false if no saved state fits.
    fn restore_window(&mut self, index: usize, checkpoints: &Checkpoints) -> Result<bool, Error> {
        let view = self.view_of(index).to_owned();
        let window = &mut self.executor.program.windows[index];
        let slide_ns = window.window.hop.slide_ns;
        // Its predecessor may have closed past the clock on a quiet topic; those rows are out.
        let predecessors =
            self.saved.windows.iter().filter(|saved| saved.view == view).map(|saved| saved.closed_ns);
        window.closed = predecessors.fold(self.saved.clock_ns, i64::max) / slide_ns;
        let is_format_1 = checkpoints.format() == 1;
        let Window { fingerprint, format_1_fingerprint, .. } = &window.window;
        let wanted = match self.config.recovery {
            // Where the meaning of the SQL may have changed, a rebuild computes the state anew.
            Recovery::Resume if is_format_1 => format_1_fingerprint.as_ref().unwrap_or(fingerprint),
            _ => fingerprint,
        };
        let Some(found) = self.saved.windows.iter().position(|saved| saved.fingerprint == *wanted) else {
            return Ok(false);
        };
        let mut chunks = checkpoints.chunks(found).collect::<Result<Vec<_>, _>>()?;
        for chunk in chunks.iter_mut().filter(|chunk| *chunk.batch.schema_ref() != window.state_schema) {
            match is_format_1.then(|| window.grouper.upgrade(&chunk.batch, &window.state_schema)) {
                Some(Ok(upgraded)) => *chunk = Chunk::new(upgraded),
                Some(Err(error)) => {
                    tracing::warn!(view, "cannot upgrade the saved state: {}", plain_message(&error));
                    return Ok(false);
                }
                None => return Ok(false),
            }
        }
        window.closed = self.saved.windows[found].closed_ns / slide_ns;
        for chunk in chunks {
            self.executor.restore(index, chunk)?;
        }
        Ok(true)
    }

    /// Feeds `windows` the records before the bookmarks again. Nothing is counted or written.
    pub(super) fn rebuild(&mut self, windows: &[usize]) -> Result<(), Error> {
        self.retries.monitor.stats().phase = Phase::Rebuilding;
        for source in 0..self.sources.len() {
            let program = &self.executor.program;
            let fed = windows.iter().map(|&window| &program.windows[window]);
            let fed = fed
                .filter(|window| program.pipeline.feeds(program.pipeline.sources[source].node, window.node));
            let since_ns = fed
                .map(|window| window.first_live_pane() * window.window.hop.slide_ns - REPLAY_MARGIN_NS)
                .min();
            let (Some(since_ns), Some(bookmark)) =
                (since_ns, self.saved.bookmarks.get(&self.sources[source].table))
            else {
                continue;
            };
            tracing::info!(pipeline = self.config.name, topic = bookmark.topic, "rebuilding window state");
            self.sources[source].source.start(Some(bookmark), Span::Replay { since_ns: since_ns.max(0) })?;
            while !self.sources[source].source.open_partitions().is_empty() {
                if self.retries.monitor.is_stopping() {
                    return Err(Error::Interrupted("the rebuild".to_owned()));
                }
                let batches = self.poll(source)?;
                if batches.is_empty() {
                    self.retries.wall.pause(IDLE_PAUSE);
                    self.probe()?;
                }
                let staged =
                    self.route(source, &batches)?.into_iter().flat_map(|(_, routed, _)| routed.staged);
                self.executor.stage(staged.filter(|(window, ..)| windows.contains(window)))?;
                self.check_memory()?;
            }
        }
        Ok(())
    }

    pub(super) fn start_sources(&mut self) -> Result<(), Error> {
        let span = if self.config.arrival == Arrival::Live { Span::Endless } else { Span::UntilCaughtUp };
        for reader in &mut self.sources {
            reader.source.start(self.saved.bookmarks.get(&reader.table), span)?;
        }
        self.follow_partitions();
        for (source, reader) in self.sources.iter().enumerate() {
            for (&partition, &watermark_ns) in
                self.saved.watermarks_ns.get(&reader.table).into_iter().flatten()
            {
                self.clock.restore_watermark((source, partition), watermark_ns);
            }
        }
        self.is_reading = true;
        Ok(())
    }

    pub(super) fn progress(&self) -> Progress {
        let mut progress = Progress {
            clock_ns: self.clock.now_ns(),
            newest_ns: self.clock.newest_ns(),
            ..Progress::default()
        };
        progress.bookmarks = match self.is_reading {
            true => {
                self.sources.iter().map(|reader| (reader.table.clone(), reader.source.bookmark())).collect()
            }
            false => self.saved.bookmarks.clone(),
        };
        for (&(source, partition), state) in self.clock.partitions() {
            progress
                .watermarks_ns
                .entry(self.sources[source].table.clone())
                .or_default()
                .insert(partition, state.watermark_ns);
        }
        for (index, window) in self.executor.program.windows.iter().enumerate() {
            let (view, fingerprint) = (self.view_of(index).to_owned(), window.window.fingerprint.clone());
            progress.windows.push(WindowProgress { view, fingerprint, closed_ns: window.closed_ns() });
        }
        progress
    }
}
