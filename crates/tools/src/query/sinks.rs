//! Where a query's rows go: straight to the user, or into memory for the batch part to read.

use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use weir_connectors::SinkSpec;
use weir_engine::{Fault, Monitor, Sink};
use weir_plan::{Changelog, Table};
use weir_project::StandInSinks;

use crate::change_column;
use crate::collector::{Collectors, Discard};

/// Shows the rows of the answer.
pub trait RowWriter {
    fn write(&self, rows: &RecordBatch) -> Result<()>;

    /// A sink that writes likewise, and stops the job when no more rows are wanted.
    fn as_sink(&self, monitor: &Arc<Monitor>) -> Box<dyn Sink>;

    /// Follows the last rows, also if there were none.
    fn finish(&self, schema: &SchemaRef) -> Result<()>;
}

pub enum QuerySinks<'a> {
    Streamed { writer: &'a dyn RowWriter, monitor: &'a Arc<Monitor> },
    Collected(&'a mut Collectors),
}

impl StandInSinks for QuerySinks<'_> {
    fn sink(&mut self, table: &Table, _spec: &SinkSpec) -> Result<Box<dyn Sink>> {
        Ok(match self {
            Self::Streamed { writer, monitor } if is_updating(table) => {
                Box::new(Marking(writer.as_sink(monitor)))
            }
            Self::Streamed { writer, monitor } => writer.as_sink(monitor),
            Self::Collected(collectors) => collectors.sink_of(table),
        })
    }

    fn dead_letters(&mut self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Discard))
    }
}

/// The columns of the answer that is streamed from `sink`.
pub fn shown_schema(sink: &Table) -> SchemaRef {
    if is_updating(sink) { change_column::leading(&sink.schema()) } else { sink.schema() }
}

fn is_updating(sink: &Table) -> bool {
    sink.changelog == Some(Changelog::Debezium)
}

/// Shows which rows are added, and which are deleted.
struct Marking(Box<dyn Sink>);

impl Sink for Marking {
    fn write(&mut self, rows: &RecordBatch) -> Result<(), Fault> {
        self.0.write(&change_column::marked(rows).map_err(|error| Fault::Permanent(error.to_string()))?)
    }
}
