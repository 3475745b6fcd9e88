//! Rows to records.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, StringArray, StructArray, TimestampNanosecondArray};
use datafusion::arrow::datatypes::{Field, FieldRef, TimestampNanosecondType};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder,
};
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::arrow::util::display::array_value_to_string;
use serde_json::value::RawValue;
use weir_engine::Fault;
use weir_plan::JSON_MARK;

use super::time::time_text;
use super::{Format, TimeFormat};

/// One record per row, each followed by a newline.
pub struct Encoded {
    pub lines: Vec<u8>,
    ends: Vec<usize>,
}

impl Encoded {
    pub(crate) fn new(rows: usize, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        let (mut lines, mut ends) = (Vec::with_capacity(rows * 128), Vec::with_capacity(rows));
        for row in 0..rows {
            write(row, &mut lines);
            ends.push(lines.len());
            lines.push(b'\n');
        }
        Self { lines, ends }
    }

    /// Without the newline.
    pub fn record(&self, row: usize) -> &[u8] {
        &self.lines[self.range(row)]
    }

    pub(crate) fn range(&self, row: usize) -> Range<usize> {
        row.checked_sub(1).map_or(0, |before| self.ends[before] + 1)..self.ends[row]
    }
}

impl Format {
    pub fn encode(self, rows: &RecordBatch) -> Result<Encoded, Fault> {
        let Self::Json(time_format) = self else {
            return Ok(Encoded::new(rows.num_rows(), |row, out| {
                out.extend(cell_text(rows.column(0), row).unwrap_or_default().bytes())
            }));
        };
        let options =
            EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(time_format));
        let object = StructArray::from(rows.clone());
        let field = Arc::new(Field::new("", object.data_type().clone(), false));
        let mut encoder = make_encoder(&field, &object, &options)
            .map_err(|error| Fault::Permanent(format!("cannot write JSON: {error}")))?;
        Ok(Encoded::new(rows.num_rows(), |row, out| encoder.encode(row, out)))
    }
}

/// A value as it appears in a key or a table. None for null.
pub fn cell_text(column: &dyn Array, row: usize) -> Option<String> {
    if column.is_null(row) || column.data_type().is_null() {
        None
    } else if let Some(texts) = column.as_string_opt::<i32>() {
        Some(texts.value(row).to_owned())
    } else if let Some(times) = column.as_primitive_opt::<TimestampNanosecondType>() {
        Some(time_text(times.value(row)))
    } else {
        array_value_to_string(column, row).ok()
    }
}

impl EncoderFactory for TimeFormat {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _options: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        if let Some(texts) = array.as_string_opt().filter(|_| field.metadata().contains_key(JSON_MARK)) {
            return Ok(Some(NullableEncoder::new(Box::new(JsonEncoder(texts)), array.nulls().cloned())));
        }
        let encoder = |times| Box::new(TimeEncoder { format: *self, times, last: None, text: Vec::new() });
        Ok(array.as_primitive_opt().map(|times| NullableEncoder::new(encoder(times), array.nulls().cloned())))
    }
}

/// Embeds a `JSON` column as it is. Text that is no JSON becomes a string.
struct JsonEncoder<'a>(&'a StringArray);

impl Encoder for JsonEncoder<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = self.0.value(row);
        match serde_json::from_str::<&RawValue>(text) {
            // In valid JSON, a line break is only ever white space.
            Ok(json) => out.extend(json.get().bytes().filter(|byte| !matches!(byte, b'\n' | b'\r'))),
            Err(_) => out.extend(serde_json::Value::from(text).to_string().bytes()),
        }
    }
}

/// Remembers the last time it wrote, since the rows of a window share theirs.
struct TimeEncoder<'a> {
    format: TimeFormat,
    times: &'a TimestampNanosecondArray,
    last: Option<i64>,
    text: Vec<u8>,
}

impl Encoder for TimeEncoder<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let time = self.times.value(row);
        if self.last.replace(time) != Some(time) {
            self.text.clear();
            self.format.write_json(time, &mut self.text);
        }
        out.extend_from_slice(&self.text);
    }
}

/// A bound on any one record with its key, found without encoding.
pub(crate) fn largest_possible_record(rows: &RecordBatch) -> usize {
    // A control character takes six bytes in JSON, and one more in a key.
    const WORST_ESCAPE: usize = 7;
    const ANY_SCALAR_BYTES: usize = 128;
    let columns = rows.schema_ref().fields().iter().zip(rows.columns()).map(|(field, column)| {
        let longest = match column.as_string_opt::<i32>() {
            Some(texts) => texts.offsets().lengths().max().unwrap_or(0),
            None if column.data_type().is_primitive() || column.as_boolean_opt().is_some() => 0,
            None => u32::MAX as usize,
        };
        (field.name().len() + longest) * WORST_ESCAPE + ANY_SCALAR_BYTES
    });
    columns.sum()
}
