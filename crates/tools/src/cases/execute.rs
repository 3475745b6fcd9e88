//! Runs a pipeline or a check over records in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::arrow::record_batch::RecordBatch;
use serde_json::Value;
use weir_check::Check;
use weir_connectors::SinkSpec;
use weir_connectors::format::Format;
use weir_engine::{Arrival, Config, DEAD_LETTERS, Monitor, Sink, Wall, dead_letter_schema};
use weir_plan::{Pipeline, Table};
use weir_project::{Connectors, Environment, Planned, Resources, StandInSinks, StateFolder, wire};

use super::records::Records;
use super::sources::Given;
use crate::checks::Replay;
use crate::collector::Collectors;

/// By sink table.
pub type Results = BTreeMap<String, Written>;

pub struct Written {
    pub schema: SchemaRef,
    pub rows: Vec<Value>,
}

pub fn requests(check: &Check, records: &Records) -> Result<Results> {
    let tables = check.lookups.iter().map(|lookup| &lookup.table).chain([&check.plan.request]);
    let sources = Given { records, declared: tables.map(|table| table.name.clone()).collect(), stop: None };
    let mut sinks = CaseSinks::new();
    Replay::wire(check, &sources, &mut sinks, &Arc::default())?.run()?;
    sinks.results()
}

pub fn straight_through(planned: &Planned, records: &Records) -> Result<Results> {
    let mut run = Run::new(planned, records, Arrival::Complete);
    run.advance(Until::End, None)?;
    run.sinks.results()
}

/// Stops half way, and carries on from the checkpoint with another number of threads.
pub fn with_restart(planned: &Planned, records: &Records) -> Result<Results> {
    let restarted = |arrival| {
        let mut run = Run::new(planned, records, arrival);
        let folder = tempfile::tempdir()?;
        let state = StateFolder::Local(folder.path().to_owned());
        run.advance(Until::HalfWay, Some(&state))?;
        run.advance(Until::End, Some(&state))?;
        anyhow::Ok(run)
    };
    // Windows close before the restart too, unless the rows are too far out of order for that.
    let run = restarted(Arrival::RowByRow)?;
    if run.late_rows == 0 { run.sinks.results() } else { restarted(Arrival::Complete)?.sinks.results() }
}

#[derive(PartialEq)]
enum Until {
    HalfWay,
    End,
}

struct Run<'a> {
    planned: &'a Planned,
    records: &'a Records,
    arrival: Arrival,
    sinks: CaseSinks,
    late_rows: u64,
}

impl<'a> Run<'a> {
    fn new(planned: &'a Planned, records: &'a Records, arrival: Arrival) -> Self {
        Self { planned, records, arrival, sinks: CaseSinks::new(), late_rows: 0 }
    }

    fn advance(&mut self, until: Until, state: Option<&StateFolder>) -> Result<()> {
        let monitor = Arc::<Monitor>::default();
        let Pipeline { sources, lookups, .. } = &self.planned.pipeline;
        let declared = sources
            .iter()
            .map(|source| &source.table)
            .chain(lookups)
            .map(|table| table.name.clone())
            .collect();
        let mut sources = Given { records: self.records, declared, stop: None };
        let mut resources = Resources { threads: Some(1), ..Resources::default() };
        if until == Until::HalfWay {
            sources.stop = Some(Arc::clone(&monitor));
            resources.threads = Some(2);
        }
        let environment = Environment {
            connectors: Connectors::StandIns { sources: &sources, sinks: &mut self.sinks },
            state,
            wall: Arc::new(FarFuture),
        };
        // No lease could be kept by a clock that stands still.
        let config =
            Config { checkpoint_in_background: false, ..resources.config(&self.planned.name, self.arrival) };
        wire(self.planned, config, environment, &monitor)?.run()?;
        let stats = monitor.stats();
        self.late_rows += stats.revising_rows + stats.records.values().map(|counts| counts.late).sum::<u64>();
        Ok(())
    }
}

/// A test can expect dead letters like the rows of any other table.
struct CaseSinks(Collectors);

impl CaseSinks {
    fn new() -> Self {
        Self(Collectors::new(usize::MAX))
    }

    fn results(self) -> Result<Results> {
        let mut results = Results::new();
        for (table, rows) in self.0.into_rows()? {
            let lines = Format::JSON.encode(&with_decimals_as_text(&rows)?)?.lines;
            let values =
                serde_json::Deserializer::from_slice(&lines).into_iter().collect::<Result<_, _>>()?;
            results.insert(table, Written { schema: rows.schema(), rows: values });
        }
        Ok(results)
    }
}

impl StandInSinks for CaseSinks {
    fn sink(&mut self, table: &Table, _spec: &SinkSpec) -> Result<Box<dyn Sink>> {
        Ok(self.0.sink_of(table))
    }

    fn dead_letters(&mut self) -> Result<Box<dyn Sink>> {
        Ok(self.0.sink(DEAD_LETTERS, dead_letter_schema()))
    }
}

/// A JSON number would be parsed as a double, and lose digits.
fn with_decimals_as_text(rows: &RecordBatch) -> Result<RecordBatch> {
    let mut fields = Vec::new();
    let mut columns = Vec::new();
    for (field, column) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let data_type = if field.data_type().is_decimal() { &DataType::Utf8 } else { field.data_type() };
        fields.push(field.as_ref().clone().with_data_type(data_type.clone()));
        columns.push(cast(column, data_type)?);
    }
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?)
}

/// A wall clock that no test's dates are ahead of.
struct FarFuture;

impl Wall for FarFuture {
    fn now_ns(&self) -> i64 {
        i64::MAX / 10 * 9
    }

    fn pause(&self, _at_most: std::time::Duration) {}
}
