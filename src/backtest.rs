//! Runs pipelines with files for sources and sinks. No service is touched.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail};
use weir_connectors::file::{FileSink, FileSource};
use weir_engine::{Arrival, DEAD_LETTERS, Ending, Input, Job, Monitor, Output, Sink, SystemWall, Wiring};
use weir_plan::suggestion;

use crate::project::Planned;
use crate::supervisor::{Outcome, Resources, Task, supervise};

/// The files that stand in for each source table.
pub struct Inputs {
    paths: BTreeMap<String, Vec<PathBuf>>,
    bytes_read: Arc<AtomicU64>,
    /// None if standard input is among them.
    total_bytes: Option<u64>,
}

impl Inputs {
    /// Takes `TABLE=PATH` pairs, and checks them against the sources of `pipelines`.
    pub fn new(pairs: &[String], pipelines: &[Planned]) -> Result<Self> {
        let sources: Vec<&str> = pipelines
            .iter()
            .flat_map(|planned| &planned.pipeline.sources)
            .map(|source| source.table.name.as_str())
            .collect();
        let mut paths: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
        let mut table = sources.first().copied().filter(|first| sources.iter().all(|source| source == first));
        for pair in pairs {
            // A path alone continues the table before it, as when the shell expands a pattern.
            let path =
                match pair.split_once('=').filter(|(name, _)| !name.contains('/')) {
                    Some((name, path)) => {
                        let help = || suggestion(name, sources.iter().copied()).unwrap_or_default();
                        table =
                            Some(*sources.iter().find(|source| **source == name).with_context(|| {
                                format!("--input {name}: no such table is read; {}", help())
                            })?);
                        path
                    }
                    None => pair,
                };
            let table = table.with_context(|| {
                format!("--input takes TABLE=PATH, with TABLE one of: {}", sources.join(", "))
            })?;
            paths.entry(table.to_owned()).or_default().extend(weir_connectors::file::expand(path)?);
        }
        let (mut total_bytes, mut stdin_readers) = (0, 0);
        for source in &sources {
            for path in paths
                .get(*source)
                .with_context(|| format!("the table `{source}` needs a file: add --input {source}=PATH"))?
            {
                match path.as_os_str() == "-" {
                    true => stdin_readers += 1,
                    false => total_bytes += path.metadata().map_or(0, |file| file.len()),
                }
            }
        }
        if stdin_readers > 1 {
            bail!("standard input can be read only once; save it to a file first");
        }
        Ok(Self {
            paths,
            bytes_read: Arc::default(),
            total_bytes: (stdin_readers == 0).then_some(total_bytes),
        })
    }

    pub fn share_done(&self) -> Option<f64> {
        Some(
            self.bytes_read.load(Ordering::Relaxed) as f64
                / self.total_bytes.filter(|&total| total > 0)? as f64,
        )
    }

    /// Runs `planned` over these files. `sink_for` gives the sink of each table.
    pub fn task<'a>(
        &self,
        planned: &'a Planned,
        arrival: Arrival,
        resources: &Resources,
        mut sink_for: impl FnMut(&str) -> Result<Box<dyn Sink>>,
    ) -> Result<Task<'a>> {
        let inputs = planned.tables.sources.iter().map(|source| {
            let paths = self.paths.get(&source.table.name).cloned().unwrap_or_default();
            let files = FileSource::new(paths, Arc::clone(&self.bytes_read));
            Input { source: Box::new(files), decoder: source.format.decoder(&source.table), idle_after: None }
        });
        let mut output = |table: &str| anyhow::Ok(Output { screen: None, sink: Some(sink_for(table)?) });
        let monitor = Arc::<Monitor>::default();
        let wiring = Wiring {
            inputs: inputs.collect(),
            outputs: planned
                .pipeline
                .sinks
                .iter()
                .map(|sink| output(&sink.table.name))
                .collect::<Result<_>>()?,
            dead_letters: output(DEAD_LETTERS)?,
            couriers: Vec::new(),
            disk: None,
            wall: Arc::new(SystemWall),
            monitor: Arc::clone(&monitor),
        };
        let job = Job {
            pipeline: planned.pipeline.clone(),
            config: resources.config(&planned.name, arrival),
            wiring,
        };
        let watched = Arc::clone(&monitor);
        let work = move || {
            let ending = job.run()?;
            refuse_if_nothing_was_read(&watched)?;
            Ok(ending)
        };
        Ok(Task { name: planned.name.clone(), monitor, work: Box::new(work) })
    }
}

/// An empty result must not pass for "no alerts".
fn refuse_if_nothing_was_read(monitor: &Monitor) -> Result<()> {
    let stats = monitor.stats();
    for (table, counts) in stats.records.iter().filter(|(_, counts)| counts.accepted + counts.late == 0) {
        if let Some(reason) = stats.first_rejection.get(table) {
            bail!("none of the {} records for `{table}` could be read. The first: {reason}", counts.read);
        }
    }
    if stats.records.values().all(|counts| counts.read == 0) && !monitor.is_stopping() {
        bail!("the input holds no records");
    }
    Ok(())
}

/// Writes each sink table to `folder`. A pipeline that fails leaves earlier results as they were.
pub fn run(
    pipelines: &[Planned],
    inputs: &Inputs,
    folder: &Path,
    arrival: Arrival,
    resources: &Resources,
) -> Result<Vec<Outcome>> {
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let mut files: BTreeMap<String, FileSink> = BTreeMap::new();
    let mut file_for = |table: &str| {
        let path = folder.join(format!("{table}.jsonl"));
        if path.canonicalize().is_ok_and(|output| {
            inputs
                .paths
                .values()
                .flatten()
                .any(|input| input.canonicalize().is_ok_and(|input| input == output))
        }) {
            bail!("{} is an input and would be overwritten; choose another --output", path.display());
        }
        let file = files.get(table).cloned().map_or_else(|| FileSink::create(&path), Ok)?;
        files.insert(table.to_owned(), file.clone());
        Ok(Box::new(file) as Box<dyn Sink>)
    };
    let tasks = pipelines
        .iter()
        .map(|planned| inputs.task(planned, arrival, resources, &mut file_for))
        .collect::<Result<_>>()?;
    let outcomes = supervise(tasks, &|| inputs.share_done())?;
    for (table, file) in &files {
        let mut writers =
            outcomes.iter().filter(|outcome| outcome.stats.results.contains_key(table)).peekable();
        let is_complete =
            writers.peek().is_some() && writers.all(|outcome| matches!(outcome.ending, Ok(Ending::Finished)));
        if is_complete || table == DEAD_LETTERS {
            file.publish()?;
        }
    }
    Ok(outcomes)
}
