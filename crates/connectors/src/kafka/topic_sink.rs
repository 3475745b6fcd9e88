//! Turns a sink's rows into the records of its topic.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::TimestampNanosecondType;
use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::{Fault, Screen};

use super::loader::Loader;
use super::options::SinkOptions;
use crate::avro::AvroWriter;
use crate::format::{Encoded, cell_text, largest_possible_record};

/// Room for the headers of a record and of its batch.
const RECORD_OVERHEAD_BYTES: usize = 256;

#[derive(Clone)]
pub struct TopicSink {
    pub options: SinkOptions,
    /// The topic's `max.message.bytes`.
    limit: usize,
    avro: Option<Arc<AvroWriter>>,
}

impl TopicSink {
    pub(super) fn new(options: SinkOptions, limit: usize) -> Result<Self, Fault> {
        let avro = options
            .avro
            .as_ref()
            .map(|(registry, schema)| AvroWriter::register(registry, &options.topic, schema).map(Arc::new));
        Ok(Self { avro: avro.transpose()?, options, limit })
    }

    pub(super) fn send(&self, loader: &Loader, rows: &RecordBatch) -> Result<(), Fault> {
        let encoded = self.encode(rows)?;
        let times = self.options.timestamp_column.as_ref();
        let times =
            times.and_then(|name| rows.column_by_name(name)?.as_primitive_opt::<TimestampNanosecondType>());
        (0..rows.num_rows()).try_for_each(|row| {
            let timestamp_ms =
                times.filter(|times| times.is_valid(row)).map(|times| (times.value(row) / 1_000_000).max(0));
            loader.send(
                &self.options.topic,
                self.key(rows, row).as_deref(),
                Some(encoded.record(row)),
                timestamp_ms,
            )
        })
    }

    fn encode(&self, rows: &RecordBatch) -> Result<Encoded, Fault> {
        self.avro.as_ref().map_or_else(|| self.options.format.encode(rows), |avro| avro.encode(rows))
    }

    fn key(&self, rows: &RecordBatch, row: usize) -> Option<String> {
        cell_text(rows.column_by_name(self.options.key_column.as_ref()?)?, row)
    }
}

impl Screen for TopicSink {
    fn refusals(&self, rows: &RecordBatch) -> Vec<(usize, String)> {
        if largest_possible_record(rows) + RECORD_OVERHEAD_BYTES <= self.limit {
            return Vec::new();
        }
        let Ok(encoded) = self.encode(rows) else { return Vec::new() };
        let size = |row| {
            encoded.record(row).len() + self.key(rows, row).map_or(0, |key| key.len()) + RECORD_OVERHEAD_BYTES
        };
        let refusal = |row| {
            (
                row,
                format!(
                    "the row takes {} bytes, and the topic `{}` allows {}",
                    size(row),
                    self.options.topic,
                    self.limit
                ),
            )
        };
        (0..rows.num_rows()).filter(|&row| size(row) > self.limit).map(refusal).collect()
    }
}
