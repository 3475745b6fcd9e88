//! Runs a pipeline over records in memory.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::arrow::record_batch::RecordBatch;
use serde_json::Value;
use weir_connectors::file::FileLookup;
use weir_connectors::format::Format;
use weir_engine::{
    Arrival, Bookmark, Config, DEAD_LETTERS, Directory, Disk, Fault, Input, Job, LookupInput, Monitor,
    Origin, Output, PartitionEnd, RawBatch, Source, Span, Wall, Wiring, dead_letter_schema,
};

use super::records::Records;
use crate::collector::Collector;
use crate::project::Planned;
use crate::supervisor::Resources;

/// By sink table.
pub type Results = BTreeMap<String, Written>;

pub struct Written {
    pub schema: SchemaRef,
    pub rows: Vec<Value>,
}

pub fn straight_through(planned: &Planned, records: &Records) -> Result<Results> {
    let run = Run::new(planned, records);
    run.once(Arrival::Complete, None, false)?;
    run.results()
}

/// Stops half way, and carries on from the checkpoint with another number of threads.
pub fn with_restart(planned: &Planned, records: &Records) -> Result<Results> {
    let restarted = |arrival| {
        let (run, state) = (Run::new(planned, records), tempfile::tempdir()?);
        let late =
            run.once(arrival, Some(state.path()), true)? + run.once(arrival, Some(state.path()), false)?;
        anyhow::Ok((late, run))
    };
    // Windows close before the restart too, unless the rows are too far out of order for that.
    match restarted(Arrival::RowByRow)? {
        (0, run) => run.results(),
        _ => restarted(Arrival::Complete)?.1.results(),
    }
}

struct Run<'a> {
    planned: &'a Planned,
    records: &'a Records,
    /// The dead letters last.
    sinks: Vec<(&'a str, SchemaRef, Collector)>,
}

impl<'a> Run<'a> {
    fn new(planned: &'a Planned, records: &'a Records) -> Self {
        let tables =
            planned.pipeline.sinks.iter().map(|sink| (sink.table.name.as_str(), sink.table.schema()));
        let sinks = tables
            .chain([(DEAD_LETTERS, dead_letter_schema())])
            .map(|(name, schema)| (name, schema, Collector::new(usize::MAX)));
        Self { planned, records, sinks: sinks.collect() }
    }

    /// Returns how many rows were late.
    fn once(&self, arrival: Arrival, state: Option<&Path>, stops_half_way: bool) -> Result<u64> {
        let (monitor, tables) = (Arc::<Monitor>::default(), &self.planned.tables);
        let source = |table: &str, stop: Option<&Arc<Monitor>>| Listed {
            table: table.into(),
            records: self.records.get(table).cloned().unwrap_or_default(),
            next: 0,
            stop: stop.cloned(),
        };
        let inputs = tables.sources.iter().map(|spec| Input {
            source: Box::new(source(&spec.table.name, stops_half_way.then_some(&monitor))),
            decoder: spec.format.decoder(&spec.table),
            idle_after: None,
        });
        let lookups = tables.lookups.iter().map(|spec| {
            let lookup = FileLookup::load(&mut source(&spec.table.name, None), spec)?;
            anyhow::Ok(LookupInput { lookup: Box::new(lookup), decoder: spec.format.decoder(&spec.table) })
        });
        let mut outputs = Vec::from_iter(
            self.sinks
                .iter()
                .map(|(.., rows)| Output { validator: None, sink: Some(Box::new(rows.clone())) }),
        );
        let wiring = Wiring {
            inputs: inputs.collect(),
            lookups: lookups.collect::<Result<_>>()?,
            dead_letters: outputs.pop().unwrap_or_default(),
            outputs,
            committers: Vec::new(),
            disk: state.map(Directory::lock).transpose()?.map(|folder| Box::new(folder) as Box<dyn Disk>),
            wall: Arc::new(FarFuture),
            monitor: Arc::clone(&monitor),
        };
        let config = Config {
            threads: if stops_half_way { 2 } else { 1 },
            ..Resources::default().config(&self.planned.name, arrival)
        };
        Job { pipeline: self.planned.pipeline.clone(), config, wiring }.run()?;
        Ok(monitor.stats().records.values().map(|counts| counts.late).sum())
    }

    fn results(&self) -> Result<Results> {
        let mut results = Results::new();
        for (name, schema, collector) in &self.sinks {
            let lines = Format::JSON.encode(&with_decimals_as_text(&collector.take(schema)?)?)?.lines;
            let rows = serde_json::Deserializer::from_slice(&lines).into_iter().collect::<Result<_, _>>()?;
            results.insert((*name).to_owned(), Written { schema: Arc::clone(schema), rows });
        }
        Ok(results)
    }
}

/// A JSON number would be parsed as a double, and lose digits.
fn with_decimals_as_text(rows: &RecordBatch) -> Result<RecordBatch> {
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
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

/// Gives the first half of its records, and then the second.
struct Listed {
    table: Arc<str>,
    records: Vec<String>,
    next: usize,
    /// Asked to stop when the second half is due.
    stop: Option<Arc<Monitor>>,
}

impl Source for Listed {
    fn start(&mut self, bookmark: Option<&Bookmark>, _span: Span) -> Result<(), Fault> {
        self.next =
            bookmark.and_then(|bookmark| bookmark.next_offsets.get(&0)).map_or(0, |&next| next as usize);
        Ok(())
    }

    fn open_partitions(&self) -> Vec<i32> {
        Vec::from_iter((self.next < self.records.len() || self.stop.is_some()).then_some(0))
    }

    fn poll(&mut self, _paused: &[i32], _batches: usize) -> Result<Vec<RawBatch>, Fault> {
        let half = self.records.len().div_ceil(2);
        if let Some(monitor) = self.stop.as_ref().filter(|_| self.next == half) {
            monitor.stop();
            return Ok(Vec::new());
        }
        let (mut batch, end) = (
            RawBatch::new(Origin::File(Arc::clone(&self.table)), 0),
            if self.next < half { half } else { self.records.len() },
        );
        (self.next..end)
            .for_each(|index| batch.push(index as i64 + 1, None, None, Some(self.records[index].as_bytes())));
        self.next = end;
        Ok(vec![batch])
    }

    fn probe(&mut self) -> Result<Vec<PartitionEnd>, Fault> {
        Ok(Vec::new())
    }

    fn bookmark(&self) -> Bookmark {
        Bookmark { next_offsets: [(0, self.next as i64)].into(), ..Bookmark::default() }
    }
}
