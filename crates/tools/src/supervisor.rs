//! Runs jobs side by side so that they fail apart.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use weir_engine::{Ending, Monitor, Phase, Stats};

use crate::reporter::{Progress, Reporter};

pub struct Task<'a> {
    pub name: String,
    pub monitor: Arc<Monitor>,
    pub work: Box<dyn FnOnce() -> Result<Ending> + Send + 'a>,
}

/// A task as other threads see it.
#[derive(Clone)]
pub struct Watched {
    pub name: String,
    pub monitor: Arc<Monitor>,
}

pub struct Outcome {
    pub name: String,
    pub stats: Stats,
    pub ending: Result<Ending>,
    pub took: Duration,
}

pub fn watch(tasks: &[Task]) -> Vec<Watched> {
    tasks.iter().map(|task| Watched { name: task.name.clone(), monitor: Arc::clone(&task.monitor) }).collect()
}

/// Calling the result asks every task to stop.
pub fn stopper(tasks: &[Task]) -> impl FnOnce() + Send + use<> {
    let watched = watch(tasks);
    move || watched.iter().for_each(|task| task.monitor.stop())
}

/// Runs the tasks to their ends. `share_done` says how far along they are, if that is known.
pub fn supervise(
    tasks: Vec<Task>,
    share_done: &dyn Fn() -> Option<f64>,
    reporter: &mut dyn Reporter,
) -> Result<Vec<Outcome>> {
    let watched = watch(&tasks);
    let has_company = tasks.len() > 1;
    let started = Instant::now();
    // Nothing is sent: the channel closes when the last task ends.
    let (alive, all_ended) = channel::<()>();
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for task in tasks {
            let alive = alive.clone();
            threads.push(std::thread::Builder::new().name(task.name.clone()).spawn_scoped(
                scope,
                move || {
                    let outcome = run(task, has_company, started);
                    drop(alive);
                    outcome
                },
            )?);
        }
        drop(alive);
        while all_ended.recv_timeout(reporter.progress_interval()) == Err(RecvTimeoutError::Timeout) {
            reporter.show_progress(&progress(&watched, share_done(), started));
        }
        reporter.clear_progress();
        threads
            .into_iter()
            .map(|thread| thread.join().map_err(|_| anyhow!("a pipeline's thread died")))
            .collect()
    })
}

/// With company, a failure is logged at once, since the others may run on for days.
fn run(task: Task, has_company: bool, started: Instant) -> Outcome {
    let Task { name, monitor, work } = task;
    let ending = catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(anyhow!("Weir has a bug; the message above says where")));
    if let Err(error) = &ending {
        monitor.stats().phase = Phase::Failed(format!("{error:#}"));
        if has_company {
            tracing::error!(pipeline = name, "{error:#}");
        }
    }
    let stats = monitor.stats().clone();
    Outcome { name, stats, ending, took: started.elapsed() }
}

fn progress(watched: &[Watched], share_done: Option<f64>, started: Instant) -> Progress {
    let mut progress = Progress { share_done, elapsed: started.elapsed(), ..Progress::default() };
    for task in watched {
        let stats = task.monitor.stats();
        progress.records_read += stats.records.values().map(|counts| counts.read).sum::<u64>();
        progress.rows_written += stats.results.values().sum::<u64>();
        progress.lag += stats.partitions.values().filter_map(|partition| partition.lag).sum::<i64>() as u64;
    }
    progress
}

/// Fails if any pipeline did.
pub fn conclude(mut outcomes: Vec<Outcome>) -> Result<()> {
    if outcomes.len() == 1 {
        let only = outcomes.remove(0);
        return only.ending.map(drop).map_err(|error| error.context(only.name));
    }
    outcomes.retain(|outcome| outcome.ending.is_err());
    if !outcomes.is_empty() {
        // Their causes were logged when they failed.
        bail!("{} failed", Vec::from_iter(outcomes.into_iter().map(|outcome| outcome.name)).join(", "));
    }
    Ok(())
}
