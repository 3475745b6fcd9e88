//! A running pipeline: read, move the clock, close windows, take a checkpoint, and again.

mod commit;
mod intake;
mod outlets;
mod recover;
mod retry;
mod watch;
mod wiring;

use std::sync::Arc;
use std::time::Duration;

use weir_plan::Pipeline;

use commit::Commits;
use outlets::Outlets;
pub(crate) use retry::RetryPolicy;
pub use wiring::{Arrival, Config, Ending, Input, LookupInput, Output, Recovery, Wiring};

use crate::checkpoint::{Progress, Snapshot};
use crate::clock::{Clock, END, Rules};
use crate::error::Error;
use crate::executor::{Admission, Executor, Program, Spill};
use crate::operators::LookupTable;
use crate::source::{RawBatch, Source};
use crate::stats::Phase;

/// The longest sleep between two steps. Arriving records cut it short.
const IDLE_PAUSE: Duration = Duration::from_millis(200);
/// With this much undelivered, the job waits for its sinks.
const MAX_OUTBOX_BYTES: usize = 32 << 20;
/// A backtest spills at this fraction of the memory limit, since merging takes several times the state.
const SPILL_SHARE: usize = 6;
/// Deeply nested SQL is evaluated recursively.
const STACK_BYTES: usize = 64 << 20;

pub struct Job {
    pub pipeline: Pipeline,
    pub config: Config,
    pub wiring: Wiring,
}

struct Running {
    config: Config,
    retries: RetryPolicy,
    sources: Vec<Reader>,
    admissions: Vec<Admission>,
    is_reading: bool,
    clock: Clock,
    executor: Executor,
    /// Only when reading complete files without checkpoints, which is also when to read ahead.
    spill: Option<Spill>,
    outlets: Outlets,
    commits: Option<Commits>,
    /// As of the last checkpoint.
    saved: Progress,
    saved_at_ns: i64,
    probed_at_ns: i64,
}

struct Reader {
    table: String,
    source: Box<dyn Source>,
    /// None if no window depends on it, so that it has no say in the clock.
    rules: Option<Rules>,
    /// Read while the batches before them were being decoded.
    ahead: Vec<RawBatch>,
}

impl Reader {
    fn delay_ns(&self) -> i64 {
        self.rules.map_or(0, |rules| rules.delay_ns)
    }
}

impl Job {
    /// Runs until the input ends, the monitor asks for a stop, or something fails for good.
    pub fn run(self) -> Result<Ending, Error> {
        let monitor = Arc::clone(&self.wiring.monitor);
        let name = self.config.name.clone();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.config.threads).stack_size(STACK_BYTES);
        let pool = pool
            .thread_name(move |_| name.clone())
            .build()
            .map_err(|error| Error::Threads(error.to_string()));
        let ending = pool.and_then(|pool| pool.install(|| self.run_in_pool()));
        monitor.stats().phase =
            ending.as_ref().map_or_else(|error| Phase::Failed(error.to_string()), |_| Phase::Ended);
        ending
    }

    fn run_in_pool(self) -> Result<Ending, Error> {
        let Self { pipeline, config, wiring } = self;
        let retries =
            RetryPolicy { pipeline: config.name.clone(), wall: wiring.wall, monitor: wiring.monitor };
        let (mut sources, mut admissions) = (Vec::new(), Vec::new());
        for (planned, input) in pipeline.sources.iter().zip(wiring.inputs) {
            let is_windowed = pipeline.windows().any(|(window, _)| pipeline.feeds(planned.node, window));
            let idle_after = input.idle_after.filter(|_| config.arrival == Arrival::Live);
            let idle_ns = idle_after.map(|idle| i64::try_from(idle.as_nanos()).unwrap_or(i64::MAX));
            let event_time =
                planned.table.event_time.filter(|_| is_windowed && config.arrival != Arrival::Complete);
            let rules = event_time.map(|time| Rules { delay_ns: time.delay_ns, idle_ns });
            retries.monitor.stats().records.entry(planned.table.name.clone()).or_default();
            sources.push(Reader {
                table: planned.table.name.clone(),
                source: input.source,
                rules,
                ahead: Vec::new(),
            });
            admissions.push(Admission::new(&planned.table, input.decoder)?);
        }
        let lookups = pipeline.lookups.iter().zip(wiring.lookups);
        let lookups =
            lookups.map(|(table, input)| LookupTable::new(table, input, retries.clone()).map(Arc::new));
        let lookups = lookups.collect::<Result<_, _>>()?;
        let mut running = Running {
            outlets: Outlets::new(&pipeline, wiring.outputs, wiring.dead_letters, retries.clone()),
            executor: Executor::new(Program::new(pipeline, lookups)?, config.threads),
            saved_at_ns: retries.wall.now_ns(),
            probed_at_ns: 0,
            saved: Progress::default(),
            clock: Clock::default(),
            is_reading: false,
            spill: (config.arrival == Arrival::Complete && wiring.disk.is_none()).then(Spill::default),
            commits: None,
            config,
            retries,
            sources,
            admissions,
        };
        let unfit = wiring.disk.map_or(Ok(Vec::new()), |disk| running.recover(disk, wiring.committers));
        match unfit.and_then(|unfit| running.run(&unfit)) {
            Err(Error::Interrupted(waiting_for)) => {
                tracing::warn!(
                    pipeline = running.config.name,
                    waiting_for,
                    "stopped; the next run carries on from the last checkpoint"
                );
                Ok(Ending::Stopped)
            }
            Err(error) => {
                // A commit that is waiting for a service must not keep a failed job alive.
                running.retries.monitor.stop();
                Err(error)
            }
            ending => ending,
        }
    }
}

impl Running {
    fn run(&mut self, unfit_windows: &[usize]) -> Result<Ending, Error> {
        if self.clock.now_ns() == END && !self.executor.is_behind(&self.last_closable()) {
            return Ok(Ending::AlreadyFinished);
        }
        if !unfit_windows.is_empty() {
            self.rebuild(unfit_windows)?;
        }
        if self.clock.now_ns() != END {
            self.start_sources()?;
            // Pins the first offsets, so that a crash cannot move what "latest" means.
            self.checkpoint(true)?;
        }
        self.retries.monitor.stats().phase = Phase::Running;
        while self.clock.now_ns() != END && !self.retries.monitor.is_stopping() {
            self.step()?;
        }
        self.close_spilled_windows()?;
        self.close_windows()?;
        self.checkpoint(true)?;
        if let Some(commits) = &mut self.commits {
            commits.is_ready(true)?;
        }
        if self.clock.now_ns() != END || self.executor.is_behind(&self.last_closable()) {
            return Ok(Ending::Stopped);
        }
        Ok(Ending::Finished)
    }

    fn step(&mut self) -> Result<(), Error> {
        let mut has_read = false;
        for source in 0..self.sources.len() {
            let batches = self.poll(source)?;
            has_read |= !batches.is_empty();
            self.take_in(source, &batches)?;
        }
        if let Some(spill) = self
            .spill
            .as_mut()
            .filter(|_| self.executor.total_bytes() > self.config.memory_limit_bytes / SPILL_SHARE)
        {
            self.executor.seal(|_| true)?;
            spill.write_out(&mut self.executor)?;
        }
        self.follow_partitions();
        self.clock.tick();
        if self
            .sources
            .iter()
            .all(|reader| reader.ahead.is_empty() && reader.source.open_partitions().is_empty())
        {
            self.clock.end();
            return self.check_memory();
        }
        self.close_windows()?;
        if self.until_probe().is_zero() {
            self.probe()?;
            self.clock.tick();
            self.close_windows()?;
        }
        self.check_memory()?;
        self.checkpoint(false)?;
        if !has_read {
            let until_checkpoint =
                self.until_checkpoint().filter(|left| !left.is_zero()).unwrap_or(IDLE_PAUSE);
            self.retries.wall.pause(IDLE_PAUSE.min(self.until_probe()).min(until_checkpoint));
        }
        Ok(())
    }

    fn last_closable(&self) -> Vec<i64> {
        self.executor
            .program
            .windows
            .iter()
            .map(|window| {
                self.clock.last_closable(window.window.hop.slide_ns, window.slides_until_first_result())
            })
            .collect()
    }

    fn close_windows(&mut self) -> Result<(), Error> {
        self.close_up_to(self.last_closable())
    }

    fn close_spilled_windows(&mut self) -> Result<(), Error> {
        let Some(mut spill) = self.spill.take() else { return Ok(()) };
        let budget_bytes = self.config.memory_limit_bytes / SPILL_SHARE / 2;
        while !self.retries.monitor.is_stopping()
            && let Some(complete_ns) = spill.read_back(&mut self.executor, budget_bytes)?
        {
            self.check_memory()?;
            self.close_up_to(
                self.executor
                    .program
                    .windows
                    .iter()
                    .map(|window| complete_ns / window.window.hop.slide_ns)
                    .collect(),
            )?;
        }
        self.check_memory()
    }

    fn close_up_to(&mut self, last_closable: Vec<i64>) -> Result<(), Error> {
        while self.executor.is_behind(&last_closable) && !self.retries.monitor.is_stopping() {
            let mut lost = Vec::new();
            let outputs = self.executor.close_some(&last_closable, &mut lost)?;
            self.check_lookups()?;
            self.outlets.write(&self.executor.program.pipeline, &outputs, true, lost)?;
            self.checkpoint(false)?;
        }
        Ok(())
    }

    fn until_checkpoint(&self) -> Option<Duration> {
        let age = Duration::from_nanos(self.retries.wall.now_ns().abs_diff(self.saved_at_ns));
        self.commits.as_ref().map(|_| self.config.checkpoint_interval.saturating_sub(age))
    }

    /// Starts a checkpoint if one is due and the last is over, or in any case if `insist`.
    fn checkpoint(&mut self, insist: bool) -> Result<(), Error> {
        let insist = insist || self.outlets.outbox_bytes >= MAX_OUTBOX_BYTES;
        let is_due = insist || self.until_checkpoint() == Some(Duration::ZERO);
        let is_ready = self.commits.as_mut().map_or(Ok(false), |commits| commits.is_ready(insist))?;
        if !is_ready || !is_due {
            return Ok(());
        }
        self.saved_at_ns = self.retries.wall.now_ns();
        let progress = self.progress();
        if progress == self.saved && !self.outlets.has_batches() {
            self.retries.monitor.stats().checkpoint_at_ns = Some(self.saved_at_ns);
            return Ok(());
        }
        self.executor.seal(|_| true)?;
        let chunks = (0..progress.windows.len()).map(|window| self.executor.chunks(window)).collect();
        self.saved = progress.clone();
        let snapshot = Snapshot { progress, chunks, batches: self.outlets.take_batches()? };
        self.commits.as_mut().map_or(Ok(()), |commits| commits.submit(snapshot))
    }

    fn check_lookups(&self) -> Result<(), Error> {
        self.executor.program.lookups.iter().try_for_each(|table| table.check())
    }

    fn view_of(&self, window: usize) -> &str {
        &self.executor.program.pipeline.nodes[self.executor.program.windows[window].node].view
    }
}
