//! Parquet, respelled row by row as JSON objects, so that it is read exactly as a topic would be.

use std::fs::File;
use std::io;
use std::path::Path;

use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::record_batch::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use weir_engine::{Payload, Record};
use weir_plan::TIMESTAMP;

use super::delimited::name_key;
use super::open::{Block, Blocks, Layout};
use crate::format::Format;

pub(super) struct ParquetRows {
    batches: ParquetRecordBatchReader,
    /// The table's name for each column that is read.
    names: Vec<String>,
    rows: i64,
}

impl ParquetRows {
    pub fn open(path: &Path, layout: &Layout) -> io::Result<Self> {
        let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?;
        let declared = |name: &String| match layout {
            Layout::Fields(columns) => columns
                .iter()
                .find(|column| name_key(&column.name) == name_key(name))
                .map(|column| column.name.clone()),
            _ => Some(name.clone()),
        };
        let fields = builder.schema().fields().iter().enumerate();
        let (positions, names): (Vec<usize>, Vec<String>) =
            fields.filter_map(|(position, field)| Some((position, declared(field.name())?))).unzip();
        if names.is_empty() {
            let found: Vec<&str> =
                builder.schema().fields().iter().map(|field| field.name().as_str()).collect();
            return Err(io::Error::other(format!(
                "it has none of the table's columns; it has {}",
                found.join(", ")
            )));
        }
        let wanted = ProjectionMask::roots(builder.parquet_schema(), positions);
        Ok(Self { batches: builder.with_projection(wanted).with_batch_size(4096).build()?, names, rows: 0 })
    }
}

impl Blocks for ParquetRows {
    fn next_block(&mut self) -> io::Result<Option<Block>> {
        let Some(batch) = self.batches.next().transpose().map_err(io::Error::other)? else { return Ok(None) };
        let columns = batch.columns().iter().map(|column| match column.data_type() {
            // Times are stored in UTC whatever their zone.
            DataType::Timestamp(unit, _) => {
                cast(&cast(&cast(column, &DataType::Int64)?, &DataType::Timestamp(*unit, None))?, &TIMESTAMP)
            }
            // Some writers do not mark text as text.
            DataType::Binary => cast(column, &DataType::Utf8),
            _ => Ok(column.clone()),
        });
        let batch = columns
            .collect::<Result<Vec<_>, _>>()
            .and_then(|columns| RecordBatch::try_from_iter(self.names.iter().zip(columns)));
        let batch = batch.map_err(io::Error::other)?;
        let encoded = Format::JSON.encode(&batch).map_err(io::Error::other)?;
        let records = (0..batch.num_rows()).map(|row| {
            self.rows += 1;
            let payload = Payload::within_limit(encoded.range(row), encoded.range(row).len());
            Record { position: self.rows, stamped_ms: None, key: None, payload }
        });
        let records = records.collect();
        Ok(Some((encoded.lines, records)))
    }
}
