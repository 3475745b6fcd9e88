//! Runs pipelines with files for sources and sinks. No service is touched.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail};
use weir_connectors::file::{FileLookup, FileSink, FileSource, expand};
use weir_connectors::format::{Format, Layout};
use weir_connectors::{Feed, SinkSpec, Stdout};
use weir_engine::{
    Arrival, DEAD_LETTERS, Ending, Input, Job, LookupInput, Monitor, Output, Sink, SystemWall, Wiring,
};
use weir_plan::{Table, suggestion};

use crate::logging;
use crate::project::Planned;
use crate::supervisor::{Outcome, Resources, Task, supervise};

/// The files that stand in for each source table.
pub struct Inputs {
    paths: BTreeMap<String, Vec<PathBuf>>,
    bytes_read: Arc<AtomicU64>,
    /// None if standard input is among them.
    total_bytes: Option<u64>,
}

/// `TABLE=PATH`, or a path alone.
pub fn split_input(input: &str) -> (Option<&str>, &str) {
    input
        .split_once('=')
        .filter(|(table, _)| !table.contains('/'))
        .map_or((None, input), |(table, path)| (Some(table), path))
}

impl Inputs {
    /// Takes `TABLE=PATH` pairs, and checks them against the tables that `pipelines` read.
    pub fn new(pairs: &[String], pipelines: &[Planned]) -> Result<Self> {
        let sources = pipelines.iter().flat_map(|planned| &planned.tables.sources);
        let lookups = pipelines.iter().flat_map(|planned| &planned.pipeline.lookups);
        let tables: Vec<&str> = sources
            .clone()
            .map(|source| &source.table)
            .chain(lookups)
            .map(|table| table.name.as_str())
            .collect();
        let mut paths: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
        let mut table = tables.first().copied().filter(|first| tables.iter().all(|table| table == first));
        for (name, path) in pairs.iter().map(|pair| split_input(pair)) {
            // A path alone continues the table before it, as when the shell expands a pattern.
            if let Some(name) = name {
                let help = || suggestion(name, tables.iter().copied()).unwrap_or_default();
                table = Some(
                    *tables
                        .iter()
                        .find(|table| **table == name)
                        .with_context(|| format!("--input {name}: no such table is read; {}", help()))?,
                );
            }
            let table = table.with_context(|| {
                format!("--input takes TABLE=PATH, with TABLE one of: {}", tables.join(", "))
            })?;
            paths.entry(table.to_owned()).or_default().extend(expand(path)?);
        }
        for source in sources {
            if let (Feed::File(path), false) = (&source.feed, paths.contains_key(&source.table.name)) {
                paths.insert(source.table.name.clone(), expand(path)?);
            }
        }
        let (mut total_bytes, mut stdin_readers) = (0, 0);
        for table in &tables {
            for path in paths
                .get(*table)
                .with_context(|| format!("the table `{table}` needs a file: add --input {table}=PATH"))?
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

    /// Like [`Self::new`], but a query need not read every table that it was given.
    pub fn for_query(pairs: &[String], planned: &Planned) -> Result<Self> {
        let tables =
            planned.pipeline.sources.iter().map(|source| &source.table).chain(&planned.pipeline.lookups);
        let is_read = |pair: &&String| {
            split_input(pair).0.is_none_or(|name| tables.clone().any(|table| table.name == name))
        };
        Self::new(&Vec::from_iter(pairs.iter().filter(is_read).cloned()), std::slice::from_ref(planned))
    }

    fn files(&self, table: &Table, layout: Layout) -> FileSource {
        let paths = self.paths.get(&table.name).cloned().unwrap_or_default();
        FileSource::new(paths, layout, Arc::clone(&self.bytes_read))
    }

    /// Refuses an output that would replace one of the inputs.
    fn create(&self, path: &Path, format: Format) -> Result<FileSink> {
        let is_input = |output: PathBuf| {
            self.paths.values().flatten().any(|input| input.canonicalize().is_ok_and(|input| input == output))
        };
        if path.canonicalize().is_ok_and(is_input) {
            bail!("{} is an input and would be overwritten; write somewhere else", path.display());
        }
        Ok(FileSink::create(path, format)?)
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
        mut sink_for: impl FnMut(&str, &Arc<Monitor>) -> Result<Box<dyn Sink>>,
    ) -> Result<Task<'a>> {
        let inputs = planned.tables.sources.iter().map(|source| Input {
            source: Box::new(self.files(&source.table, source.format.layout(&source.table))),
            decoder: source.format.decoder(&source.table),
            idle_after: None,
        });
        let lookups = planned.tables.lookups.iter().map(|spec| {
            let lookup = FileLookup::load(&mut self.files(&spec.table, FileLookup::layout(spec)), spec)?;
            anyhow::Ok(LookupInput { lookup: Box::new(lookup), decoder: spec.format.decoder(&spec.table) })
        });
        let monitor = Arc::<Monitor>::default();
        let mut output =
            |table: &str| anyhow::Ok(Output { validator: None, sink: Some(sink_for(table, &monitor)?) });
        let wiring = Wiring {
            inputs: inputs.collect(),
            lookups: lookups.collect::<Result<_>>()?,
            outputs: planned
                .pipeline
                .sinks
                .iter()
                .map(|sink| output(&sink.table.name))
                .collect::<Result<_>>()?,
            dead_letters: output(DEAD_LETTERS)?,
            committers: Vec::new(),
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
            refuse_empty_input(&watched)?;
            Ok(ending)
        };
        Ok(Task { name: planned.name.clone(), monitor, work: Box::new(work) })
    }
}

/// An empty result must not pass for "no alerts".
fn refuse_empty_input(monitor: &Monitor) -> Result<()> {
    let stats = monitor.stats();
    if stats.records.values().all(|counts| counts.read == 0) && !monitor.is_stopping() {
        bail!("the input holds no records");
    }
    Ok(())
}

/// Gives a file its name, unless one of the `writers` failed. If a writer could read no record of
/// some table, it was given the wrong file, and earlier results are worth more than its own.
fn publish(file: &FileSink, writers: &[&Outcome]) -> Result<()> {
    let has_finished = |outcome: &&Outcome| matches!(outcome.ending, Ok(Ending::Finished));
    let read_nothing =
        |outcome: &&Outcome| outcome.stats.records.values().any(|counts| counts.is_all_rejected());
    if writers.is_empty() || !writers.iter().all(has_finished) {
        return Ok(());
    }
    if writers.iter().any(read_nothing) && file.path().exists() {
        logging::warn(&format!("{} still holds the results of an earlier run", file.path().display()));
        return Ok(());
    }
    Ok(file.publish()?)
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
    let mut file_for = |table: &str, _: &Arc<Monitor>| {
        let file = files
            .get(table)
            .cloned()
            .map_or_else(|| inputs.create(&folder.join(format!("{table}.jsonl")), Format::JSON), Ok)?;
        files.insert(table.to_owned(), file.clone());
        Ok(Box::new(file) as Box<dyn Sink>)
    };
    let tasks = pipelines
        .iter()
        .map(|planned| inputs.task(planned, arrival, resources, &mut file_for))
        .collect::<Result<_>>()?;
    let outcomes = supervise(tasks, &|| inputs.share_done())?;
    for (table, file) in &files {
        if table == DEAD_LETTERS {
            file.publish()?;
        } else {
            let writers = outcomes.iter().filter(|outcome| outcome.stats.results.contains_key(table));
            publish(file, &Vec::from_iter(writers))?;
        }
    }
    Ok(outcomes)
}

/// Where a pipeline whose own tables are files puts any dead letters.
pub fn own_dead_letters(pipeline: &str) -> String {
    format!("{pipeline}.{DEAD_LETTERS}.jsonl")
}

/// Runs a pipeline whose own tables are files.
pub fn run_on_own_files(planned: &Planned, arrival: Arrival, resources: &Resources) -> Result<Outcome> {
    let inputs = Inputs::new(&[], std::slice::from_ref(planned))?;
    let dead_letters = inputs.create(Path::new(&own_dead_letters(&planned.name)), Format::JSON)?;
    let mut files = Vec::new();
    let sink_for = |table: &str, _: &Arc<Monitor>| -> Result<Box<dyn Sink>> {
        let position = planned.pipeline.sinks.iter().position(|sink| sink.table.name == table);
        match position.map(|position| &planned.tables.sinks[position]) {
            None => Ok(Box::new(dead_letters.clone())),
            Some(SinkSpec::Stdout(format)) => Ok(Box::new(Stdout(*format))),
            Some(SinkSpec::File(path, format)) => {
                files.push(inputs.create(path, *format)?);
                Ok(Box::new(files[files.len() - 1].clone()))
            }
            Some(_) => bail!(
                "a file cannot feed `{table}` exactly once; load it into a topic, or backtest with --output"
            ),
        }
    };
    let outcome =
        supervise(vec![inputs.task(planned, arrival, resources, sink_for)?], &|| inputs.share_done())?
            .remove(0);
    if outcome.stats.lost_results > 0 || outcome.stats.records.values().any(|counts| counts.set_aside() > 0) {
        dead_letters.publish()?;
    }
    files.iter().try_for_each(|file| publish(file, &[&outcome]))?;
    Ok(outcome)
}
