//! Runs one `SELECT` over files or topics, writing to no sink.
//!
//! A query runs as a stream where it can. Where it cannot, as with `ORDER BY` or an aggregate
//! without a window, and the input ends, the streaming part is collected and DataFusion does the rest.

pub mod infer;
pub mod print;

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::prelude::{SQLOptions, SessionConfig, SessionContext};
use datafusion::sql::sqlparser::ast::{Query, visit_relations};
use weir_connectors::{Feed, LookupSpec, Tables};
use weir_engine::{Arrival, Fault, Job, Monitor, Output, Sink, SystemWall, Wiring};
use weir_plan::{QueryError, plain_message};

use self::print::Printer;
use crate::backtest::Inputs;
use crate::collector::Collector;
use crate::project::{Planned, Project, TextFile};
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
}

impl Session<'_> {
    pub fn print(&self, sql: &str, printer: &Printer) -> Result<()> {
        let refusal = match self.plan(sql) {
            Ok(planned) => return self.stream(&planned, printer),
            Err(refusal) => refusal,
        };
        let Ok(mut query) = weir_plan::parse_query(sql, &self.project.settings.0) else {
            return Err(refusal);
        };
        let whole = query.to_string();
        let (order, limit) = (query.order_by.take(), query.limit_clause.take());
        let (batch_sql, tables) = match self.plan(&query.to_string()) {
            _ if self.follows => return Err(refusal),
            Ok(planned) => {
                let [order, limit] =
                    [order.map(|order| order.to_string()), limit.map(|limit| limit.to_string())]
                        .map(Option::unwrap_or_default);
                (format!("SELECT * FROM result {order} {limit}"), vec![("result".to_owned(), planned)])
            }
            Err(_) => (whole, self.relations(&query)),
        };
        // A mistake in the query is better explained by the planner that knows its place.
        let empty = tables
            .iter()
            .map(|(name, planned)| (name, RecordBatch::new_empty(planned.pipeline.sinks[0].table.schema())));
        if self.batch(&batch_sql, empty.collect()).is_err() {
            return Err(refusal);
        }
        let collected = tables.iter().map(|(name, planned)| Ok((name, self.collect(planned)?)));
        let (schema, batches) = self.batch(&batch_sql, collected.collect::<Result<_>>()?)?;
        batches.iter().try_for_each(|rows| printer.print(rows))?;
        printer.finish(&schema)
    }

    fn plan(&self, sql: &str) -> Result<Planned> {
        let (declarations, query) =
            (&self.declarations, TextFile { path: "query".into(), text: sql.to_owned() });
        let udfs = self.project.udfs(&format!("{} {sql}", declarations.text))?;
        let planned =
            weir_plan::plan_query(&declarations.text, sql, &self.project.settings.0, &udfs::functions(&udfs));
        let pipeline = planned.map_err(|error| match error {
            QueryError::InDeclarations(error) => declarations.explain(&error),
            QueryError::InQuery(error) => query.explain(&error),
        })?;
        let installation = declarations.installation(&self.project.settings)?;
        let tables =
            Tables::read("query", &pipeline, &installation).map_err(|error| declarations.explain(&error))?;
        Ok(Planned { name: "query".to_owned(), file: query, pipeline, tables, udfs })
    }

    /// A plan for each table or view that the query names.
    fn relations(&self, query: &Query) -> Vec<(String, Planned)> {
        let mut names = BTreeSet::new();
        let _ = visit_relations(query, |name| {
            names.insert(name.to_string());
            ControlFlow::<()>::Continue(())
        });
        names
            .into_iter()
            .filter_map(|name| {
                self.plan(&format!("SELECT * FROM {name}")).ok().map(|planned| (name, planned))
            })
            .collect()
    }

    fn stream(&self, planned: &Planned, printer: &Printer) -> Result<()> {
        self.run(planned, &|monitor| Box::new(printer.as_sink(monitor)))?;
        printer.finish(&planned.pipeline.sinks[0].table.schema())
    }

    fn collect(&self, planned: &Planned) -> Result<RecordBatch> {
        let collector = Collector::new(self.resources.memory_limit.as_u64() as usize);
        self.run(planned, &|_| Box::new(collector.clone()))?;
        collector.take(&planned.pipeline.sinks[0].table.schema())
    }

    fn batch(&self, sql: &str, tables: Vec<(&String, RecordBatch)>) -> Result<(SchemaRef, Vec<RecordBatch>)> {
        // One partition keeps the rows in order, and hands an aggregate UDF its whole group.
        let mut context = SessionContext::new_with_config(SessionConfig::new().with_target_partitions(1));
        udfs::functions(&self.project.udfs(sql)?).add_to(&mut context)?;
        let answer = tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
            for (name, rows) in tables {
                context.register_batch(name.as_str(), rows)?;
            }
            let frame = context
                .sql_with_options(sql, SQLOptions::new().with_allow_ddl(false).with_allow_dml(false))
                .await?;
            Ok((Arc::clone(frame.schema().inner()), frame.collect().await?))
        });
        answer.map_err(|error| anyhow!(plain_message(&error)))
    }

    fn run(&self, planned: &Planned, sink: &dyn Fn(&Arc<Monitor>) -> Box<dyn Sink>) -> Result<()> {
        let is_on_files = !self.inputs.is_empty()
            || planned.tables.sources.iter().all(|source| matches!(source.feed, Feed::File(_)));
        let sink_for = |table: &str, monitor: &Arc<Monitor>| {
            Ok(if table == weir_plan::QUERY_SINK { sink(monitor) } else { Box::new(Discard) as _ })
        };
        let task = if is_on_files {
            let arrival = if self.follows { Arrival::RowByRow } else { Arrival::Complete };
            Inputs::for_query(&self.inputs, planned)?.task(planned, arrival, &self.resources, sink_for)?
        } else {
            self.topic_task(planned, sink)?
        };
        let outcome = (task.work)();
        let stats = task.monitor.stats().clone();
        for (table, counts) in
            stats.records.iter().filter(|(_, counts)| counts.rejected + counts.late > 0 && outcome.is_ok())
        {
            let first = stats
                .first_rejection
                .get(table)
                .map(|reason| format!("; the first rejection: {reason}"))
                .unwrap_or_default();
            eprintln!(
                "warning: of {} records in `{table}`, {} were rejected and {} late{first}",
                counts.read, counts.rejected, counts.late
            );
        }
        if stats.lost_results > 0 {
            eprintln!(
                "warning: {} result rows could not be computed; a backtest writes the reasons to dead_letters.jsonl",
                stats.lost_results
            );
        }
        outcome.map(drop)
    }

    /// Keeps no state and commits no offset.
    fn topic_task<'p>(
        &self,
        planned: &'p Planned,
        sink: &dyn Fn(&Arc<Monitor>) -> Box<dyn Sink>,
    ) -> Result<Task<'p>> {
        let (monitor, mut sources) = (Arc::<Monitor>::default(), planned.tables.sources.clone());
        for source in &mut sources {
            if let Feed::Kafka(options) = &mut source.feed {
                options.begin(self.follows);
            }
        }
        let wiring = Wiring {
            inputs: sources.iter().map(|source| source.connect(true)).collect::<Result<_, _>>()?,
            lookups: planned.tables.lookups.iter().map(LookupSpec::connect).collect::<Result<_, _>>()?,
            outputs: vec![Output { screen: None, sink: Some(sink(&monitor)) }],
            dead_letters: Output { screen: None, sink: Some(Box::new(Discard)) },
            couriers: Vec::new(),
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

/// For dead letters, which a query only counts.
struct Discard;

impl Sink for Discard {
    fn write(&mut self, _rows: &RecordBatch) -> Result<(), Fault> {
        Ok(())
    }
}
