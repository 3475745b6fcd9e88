//! Runs jobs side by side so that they fail apart, and tells the user how they are doing.

use std::io::IsTerminal;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use bytesize::ByteSize;
use indicatif::ProgressBar;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use weir_engine::{Arrival, Config, Ending, Monitor, Phase, Recovery, Stats};

use crate::logging::{self, count};

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);
/// How often progress is logged when nobody is watching a terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Resources")]
pub struct Resources {
    /// Threads per pipeline [default: the number of cores, at most 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    pub threads: Option<u16>,

    /// The most window state that one pipeline may hold in memory
    #[arg(long, value_name = "SIZE", default_value = "2GiB")]
    pub memory_limit: ByteSize,
}

impl Default for Resources {
    fn default() -> Self {
        Self { threads: None, memory_limit: ByteSize::gib(2) }
    }
}

impl Resources {
    pub fn config(&self, name: &str, arrival: Arrival) -> Config {
        let cores = std::thread::available_parallelism().map_or(1, usize::from).min(8);
        Config {
            name: name.to_owned(),
            threads: self.threads.map_or(cores, usize::from),
            arrival,
            recovery: Recovery::Resume,
            memory_limit_bytes: usize::try_from(self.memory_limit.as_u64()).unwrap_or(usize::MAX),
            checkpoint_interval: Duration::from_secs(1),
            checkpoint_in_background: true,
        }
    }
}

pub struct Task<'a> {
    pub name: String,
    pub monitor: Arc<Monitor>,
    pub work: Box<dyn FnOnce() -> Result<Ending> + Send + 'a>,
}

pub struct Outcome {
    pub name: String,
    pub stats: Stats,
    pub ending: Result<Ending>,
    took: Duration,
}

/// The first SIGINT or SIGTERM calls `stop`. A second ends the process at once.
pub fn on_stop_signal(stop: impl FnOnce() + Send + 'static) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM]).context("cannot listen for signals")?;
    std::thread::Builder::new().name("signals".to_owned()).spawn(move || {
        signals.forever().next();
        stop();
        std::process::exit(128 + signals.forever().next().unwrap_or(SIGTERM));
    })?;
    Ok(())
}

/// Runs the tasks to their ends. `share_done` says how far along they are, if that is known.
pub fn supervise(tasks: Vec<Task>, share_done: &dyn Fn() -> Option<f64>) -> Result<Vec<Outcome>> {
    let watched: Vec<(String, Arc<Monitor>)> =
        tasks.iter().map(|task| (task.name.clone(), Arc::clone(&task.monitor))).collect();
    let (started, (alive, all_ended)) = (Instant::now(), channel::<()>());
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for Task { name, monitor, work } in tasks {
            let (alive, has_company) = (alive.clone(), watched.len() > 1);
            threads.push(std::thread::Builder::new().name(name.clone()).spawn_scoped(scope, move || {
                let ending = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
                let ending =
                    ending.unwrap_or_else(|_| Err(anyhow!("Weir has a bug; the message above says where")));
                if let Err(error) = &ending {
                    monitor.stats().phase = Phase::Failed(format!("{error:#}"));
                    if has_company {
                        tracing::error!(pipeline = name, "{error:#}");
                    }
                }
                drop(alive);
                Outcome { stats: monitor.stats().clone(), name, ending, took: started.elapsed() }
            })?);
        }
        drop(alive);
        show_progress(
            &watched,
            share_done,
            |interval| all_ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout),
            started,
        );
        threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| anyhow!("a pipeline's thread died")))
            .collect()
    })
}

fn show_progress(
    watched: &[(String, Arc<Monitor>)],
    share_done: &dyn Fn() -> Option<f64>,
    wait: impl Fn(Duration) -> bool,
    started: Instant,
) {
    let is_terminal = std::io::stderr().is_terminal() && !logging::is_json();
    let spinner = if is_terminal { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
    while wait(if is_terminal { REDRAW_INTERVAL } else { LOG_INTERVAL }) {
        let (mut read, mut lag, mut rows) = (0, 0, 0);
        for (_, monitor) in watched {
            let stats = monitor.stats();
            read += stats.records.values().map(|counts| counts.read).sum::<u64>();
            lag += stats.partitions.values().filter_map(|partition| partition.lag).sum::<i64>() as u64;
            rows += stats.results.values().sum::<u64>();
        }
        let rest = share_done()
            .map_or(format!("{} behind", count(lag)), |share| format!("{:.0}% of the input", share * 100.0));
        if is_terminal {
            spinner.set_message(format!(
                "{} records read, {rest}, {} rows written, {} s",
                count(read),
                count(rows),
                started.elapsed().as_secs()
            ));
        } else {
            tracing::info!(read, written = rows, "{rest}");
        }
    }
    spinner.finish_and_clear();
}

impl Outcome {
    pub fn summarize(&self) {
        let Self { name, stats, .. } = self;
        let ending = match self.ending {
            Ok(Ending::Finished) => "finished",
            Ok(Ending::Stopped) => "stopped",
            Ok(Ending::AlreadyFinished) => "had already finished; pass --start-over to run it anew",
            Err(_) if stats.records.values().all(|counts| counts.read == 0) => return,
            Err(_) => "failed",
        };
        if logging::is_json() {
            for (table, counts) in &stats.records {
                let weir_engine::Counts { read, accepted, late, rejected, tombstones } = *counts;
                tracing::info!(pipeline = name, table, read, accepted, late, rejected, tombstones, "records");
            }
            stats
                .results
                .iter()
                .for_each(|(table, rows)| tracing::info!(pipeline = name, table, rows, "results"));
            return tracing::info!(
                pipeline = name,
                seconds = self.took.as_secs_f64(),
                lost_results = stats.lost_results,
                "{ending}"
            );
        }
        eprintln!("{name} {ending} ({:.1} s)", self.took.as_secs_f64());
        for (table, counts) in &stats.records {
            let [read, accepted, late, rejected, tombstones] =
                [counts.read, counts.accepted, counts.late, counts.rejected, counts.tombstones].map(count);
            eprintln!(
                "  {table}: {read} read = {accepted} accepted + {late} late + {rejected} rejected + {tombstones} tombstones"
            );
            if let Some(reason) = stats.first_rejection.get(table) {
                eprintln!("    first rejection: {}", reason.replace(char::is_control, " "));
            }
        }
        for (table, rows) in &stats.results {
            eprintln!("  -> {table}: {} rows", count(*rows));
        }
        if stats.lost_results > 0 {
            eprintln!(
                "  {} result rows could not be computed or written; dead_letters has the reasons",
                count(stats.lost_results)
            );
        }
    }
}

/// Fails if any pipeline did.
pub fn conclude(outcomes: Vec<Outcome>) -> Result<()> {
    let is_alone = outcomes.len() == 1;
    let mut failures = outcomes.into_iter().filter_map(|outcome| Some((outcome.name, outcome.ending.err()?)));
    match failures.next() {
        None => Ok(()),
        Some((name, error)) if is_alone => Err(error.context(name)),
        // Their causes were logged when they failed.
        Some((name, _)) => bail!(
            "{} failed",
            [name].into_iter().chain(failures.map(|(name, _)| name)).collect::<Vec<_>>().join(", ")
        ),
    }
}
