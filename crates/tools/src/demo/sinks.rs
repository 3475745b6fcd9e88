//! The demo's ClickHouse and Redis sinks, which write to the server's memory.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use datafusion::arrow::record_batch::RecordBatch;
use weir_connectors::SinkSpec;
use weir_connectors::clickhouse::Definition;
use weir_connectors::format::Format;
use weir_engine::{Changes, Fault, Sink};
use weir_plan::{Pipeline, Table};
use weir_project::StandInSinks;
use weir_serve::Memory;

use crate::collector::Discard;

pub struct MemorySinks<'a> {
    pub memory: &'a Arc<Memory>,
    pub pipeline: &'a Pipeline,
}

impl StandInSinks for MemorySinks<'_> {
    fn sink(&mut self, table: &Table, spec: &SinkSpec) -> Result<Box<dyn Sink>> {
        let planned = self.pipeline.sinks.iter().find(|sink| sink.table.name == table.name);
        if let (SinkSpec::ClickHouse(options), Some(sink)) = (spec, planned) {
            self.memory.declare(
                Definition::of(&options.target, sink).result_table().map_err(|problem| anyhow!(problem))?,
            );
        }
        Ok(match spec {
            SinkSpec::ClickHouse(_) | SinkSpec::Redis(_) => {
                Box::new(IntoMemory { spec: spec.clone(), memory: Arc::clone(self.memory) })
            }
            _ => Box::new(Discard),
        })
    }

    fn dead_letters(&mut self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Discard))
    }

    fn take_notes(&self) -> bool {
        true
    }
}

struct IntoMemory {
    spec: SinkSpec,
    memory: Arc<Memory>,
}

impl Sink for IntoMemory {
    fn write(&mut self, rows: &RecordBatch) -> Result<(), Fault> {
        let (rows, now_ms) = (Changes::of(rows).rows, chrono::Utc::now().timestamp_millis());
        let records = Format::JSON.encode(&rows)?;
        match &self.spec {
            SinkSpec::ClickHouse(options) => {
                let rows: Result<_, _> =
                    serde_json::Deserializer::from_slice(&records.lines).into_iter().collect();
                self.memory.add(&options.target, rows.map_err(|error| Fault::Permanent(error.to_string()))?);
            }
            SinkSpec::Redis(options) => {
                for row in 0..rows.num_rows() {
                    if let Some((key, until_ms)) = options.string_of(&rows, row, now_ms) {
                        self.memory.offer(key, records.record(row).to_vec(), until_ms);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }
}
