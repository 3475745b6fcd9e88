//! Runs one `SELECT` over files or topics, writing to no sink.
//!
//! A query runs as a stream where it can. Where it cannot, as with `ORDER BY` or an aggregate
//! without a window, and the input ends, the streaming part is collected and DataFusion does the rest.

pub mod infer;
pub mod print;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::prelude::{SessionConfig, SessionContext};
use weir_connectors::{Feed, LookupSpec, Tables};
use weir_engine::{Arrival, DEAD_LETTERS, Fault, Job, Monitor, Output, Sink, SystemWall, Wiring};
use weir_plan::{Batch, Query, QueryError, Table, plain_message};

use self::print::Printer;
use crate::backtest::Inputs;
use crate::collector::Collector;
use crate::project::{Planned, Project, TextFile};
use crate::set_aside::SetAside;
use crate::supervisor::{Resources, Task};
use crate::udfs;

pub struct Session<'a> {
    pub project: &'a Project,
    /// The tables and views that a query may name.
    pub declarations: TextFile,
    /// As for a backtest. Tables without a file are read from their topics.
    pub inputs: Vec<String>,
    pub follows: bool,
    pub resources: Resources,
    /// Filled as tables are read, for the caller to report after the rows.
    pub set_aside: RefCell<SetAside>,
}

/// Gives the sink for one of the query's tables.
type SinkFor<'a> = dyn Fn(&str, &Arc<Monitor>) -> Box<dyn Sink> + 'a;

impl Session<'_> {
    pub fn print(&self, sql: &str, printer: &Printer) -> Result<()> {
        match self.plan(sql)? {
            (planned, None) => {
                self.run(&planned, &|_, monitor| Box::new(printer.as_sink(monitor)))?;
                printer.finish(&planned.pipeline.sinks[0].table.schema())
            }
            (planned, Some(rest)) => print_batch(rest, &self.collect(&planned)?, printer),
        }
    }

    fn plan(&self, sql: &str) -> Result<(Planned, Option<Batch>)> {
        let (declarations, query) =
            (&self.declarations, TextFile { path: "query".into(), text: sql.to_owned() });
        let udfs = self.project.udfs(&format!("{} {sql}", declarations.text))?;
        let (settings, functions) = (&self.project.settings, udfs::functions(&udfs));
        let planned = weir_plan::plan_query(&declarations.text, sql, !self.follows, &settings.0, &functions);
        let Query { pipeline, rest } = planned.map_err(|error| match error {
            QueryError::InDeclarations(error) => declarations.explain(&error),
            QueryError::InQuery(error) => query.explain(&error),
        })?;
        let installation = declarations.installation(settings)?;
        let tables =
            Tables::read("query", &pipeline, &installation).map_err(|error| declarations.explain(&error))?;
        Ok((Planned { name: "query".to_owned(), file: query, pipeline, tables, udfs }, rest))
    }

    /// The rows of each sink, by its name.
    fn collect(&self, planned: &Planned) -> Result<BTreeMap<String, RecordBatch>> {
        let tables = || planned.pipeline.sinks.iter().map(|sink| &sink.table);
        let limit_bytes = self.resources.memory_limit.as_u64() as usize;
        let collectors: BTreeMap<&str, Collector> =
            tables().map(|table| (table.name.as_str(), Collector::new(limit_bytes))).collect();
        if !collectors.is_empty() {
            self.run(planned, &|table, _| Box::new(collectors[table].clone()))?;
        }
        tables()
            .map(|table| Ok((table.name.clone(), collectors[table.name.as_str()].take(&table.schema())?)))
            .collect()
    }

    fn run(&self, planned: &Planned, sink: &SinkFor) -> Result<()> {
        let is_on_files = !self.inputs.is_empty()
            || planned.tables.sources.iter().all(|source| matches!(source.feed, Feed::File(_)));
        let sink_for = |table: &str, monitor: &Arc<Monitor>| {
            Ok(if table == DEAD_LETTERS { Box::new(Discard) } else { sink(table, monitor) })
        };
        let task = if is_on_files {
            let arrival = if self.follows { Arrival::RowByRow } else { Arrival::Complete };
            Inputs::for_query(&self.inputs, planned)?.task(planned, arrival, &self.resources, sink_for)?
        } else {
            self.topic_task(planned, sink)?
        };
        let outcome = (task.work)();
        self.set_aside.borrow_mut().add(&planned.name, &task.monitor.stats());
        outcome.map(drop)
    }

    /// Keeps no state and commits no offset.
    fn topic_task<'p>(&self, planned: &'p Planned, sink: &SinkFor) -> Result<Task<'p>> {
        let (monitor, mut sources) = (Arc::<Monitor>::default(), planned.tables.sources.clone());
        for source in &mut sources {
            if let Feed::Kafka(options) = &mut source.feed {
                options.begin(self.follows);
            }
        }
        let output = |table: &Table| Output { validator: None, sink: Some(sink(&table.name, &monitor)) };
        let wiring = Wiring {
            inputs: sources.iter().map(|source| source.connect(true)).collect::<Result<_, _>>()?,
            lookups: planned.tables.lookups.iter().map(LookupSpec::connect).collect::<Result<_, _>>()?,
            outputs: planned.pipeline.sinks.iter().map(|sink| output(&sink.table)).collect(),
            dead_letters: Output { validator: None, sink: Some(Box::new(Discard)) },
            committers: Vec::new(),
            disk: None,
            wall: Arc::new(SystemWall),
            monitor: Arc::clone(&monitor),
        };
        let config = self
            .resources
            .config(&planned.name, if self.follows { Arrival::Live } else { Arrival::UntilCaughtUp });
        let job = Job { pipeline: planned.pipeline.clone(), config, wiring };
        Ok(Task { name: planned.name.clone(), monitor, work: Box::new(move || Ok(job.run()?)) })
    }
}

fn print_batch(rest: Batch, collected: &BTreeMap<String, RecordBatch>, printer: &Printer) -> Result<()> {
    // One partition keeps the rows in order, and hands an aggregate UDF its whole group.
    let context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
    let answer = tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
        let frame = context.execute_logical_plan(rest.over(collected)?).await?;
        Ok((Arc::clone(frame.schema().inner()), frame.collect().await?))
    });
    let (schema, batches) = answer.map_err(|error| anyhow!(plain_message(&error)))?;
    batches.iter().try_for_each(|rows| printer.print(rows))?;
    printer.finish(&schema)
}

/// For dead letters, which a query only counts.
struct Discard;

impl Sink for Discard {
    fn write(&mut self, _rows: &RecordBatch) -> Result<(), Fault> {
        Ok(())
    }
}
