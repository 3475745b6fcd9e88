//! Turns a sink's rows into the records of its topic.

use std::borrow::Cow;
use std::sync::Arc;

use chrono::Utc;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, TimestampNanosecondArray};
use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::{Fault, Validator};

use super::loader::Loader;
use super::options::SinkOptions;
use super::rules::TopicRules;
use crate::avro::AvroWriter;
use crate::format::{Encoded, Format, cell_text, largest_possible_record};
use crate::validation::refuse_nulls;

#[derive(Clone)]
pub struct TopicSink {
    pub options: SinkOptions,
    rules: TopicRules,
    avro: Option<Arc<AvroWriter>>,
}

impl TopicSink {
    pub(super) fn new(options: SinkOptions, rules: TopicRules) -> Result<Self, Fault> {
        check_keyed(&options, rules)?;
        let avro = options.avro.as_ref().map(|avro| avro.register(&options.topic).map(Arc::new));
        Ok(Self { avro: avro.transpose()?, options, rules })
    }

    pub(super) fn send(&self, loader: &Loader, rows: &RecordBatch) -> Result<(), Fault> {
        let encoded = self.encode(rows)?;
        let (keys, times) = (self.keys(rows), self.times(rows));
        (0..rows.num_rows()).try_for_each(|row| {
            let key = keys.and_then(|keys| key(keys, row));
            let timestamp_ms = times.and_then(|times| time_ms(times, row));
            loader.send(&self.options.topic, key.as_deref(), Some(encoded.record(row)), timestamp_ms)
        })
    }

    fn encode(&self, rows: &RecordBatch) -> Result<Encoded, Fault> {
        self.avro.as_ref().map_or_else(|| self.options.format.encode(rows), |avro| avro.encode(rows))
    }

    fn keys<'a>(&self, rows: &'a RecordBatch) -> Option<&'a ArrayRef> {
        rows.column_by_name(self.options.key_column.as_ref()?)
    }

    fn times<'a>(&self, rows: &'a RecordBatch) -> Option<&'a TimestampNanosecondArray> {
        rows.column_by_name(self.options.timestamp_column.as_ref()?)?.as_primitive_opt()
    }

    fn refuse_keyless(&self, rows: &RecordBatch) -> Vec<(usize, String)> {
        let key = self.options.key_column.as_ref().and_then(|name| rows.schema_ref().index_of(name).ok());
        match key.filter(|_| self.rules.is_compacted) {
            Some(key) => refuse_nulls(rows, key, &format!("the compacted topic `{}`", self.options.topic)),
            None => Vec::new(),
        }
    }

    fn refuse_untimely(&self, rows: &RecordBatch) -> Vec<(usize, String)> {
        let Some(times) = self.times(rows) else { return Vec::new() };
        let now_ms = Utc::now().timestamp_millis();
        let refusal = |row| {
            let checked = self.rules.check_timestamp(&self.options.topic, time_ms(times, row)?, now_ms);
            Some((row, checked.err()?))
        };
        (0..rows.num_rows()).filter_map(refusal).collect()
    }

    fn refuse_oversized(&self, rows: &RecordBatch) -> Vec<(usize, String)> {
        let topic = &self.options.topic;
        if self.rules.check_size(topic, largest_possible_record(rows)).is_ok() {
            return Vec::new();
        }
        let Ok(encoded) = self.encode(rows) else { return Vec::new() };
        let keys = self.keys(rows);
        let refusal = |row| {
            let key_bytes = keys.and_then(|keys| key(keys, row)).map_or(0, |key| key.len());
            Some((row, self.rules.check_size(topic, encoded.record(row).len() + key_bytes).err()?))
        };
        (0..rows.num_rows()).filter_map(refusal).collect()
    }
}

impl Validator for TopicSink {
    fn refusals(&self, rows: &RecordBatch) -> Vec<(usize, String)> {
        let mut refusals = self.refuse_keyless(rows);
        refusals.extend(self.refuse_untimely(rows));
        if let Some(avro) = &self.avro {
            refusals.extend(avro.refusals(rows));
        } else if self.options.format == Format::RawString {
            refusals.extend(refuse_nulls(rows, 0, "a raw_string record"));
        }
        refusals.extend(self.refuse_oversized(rows));
        refusals
    }
}

/// Fails if the topic would refuse every row.
pub(super) fn check_keyed(options: &SinkOptions, rules: TopicRules) -> Result<(), Fault> {
    if rules.is_compacted && options.key_column.is_none() {
        return Err(Fault::Permanent(format!(
            "the topic `{}` is compacted, so `{}` needs a 'sink.key_field'",
            options.topic, options.table
        )));
    }
    Ok(())
}

fn key(keys: &ArrayRef, row: usize) -> Option<Cow<'_, [u8]>> {
    match keys.as_binary_opt::<i32>() {
        Some(keys) => keys.is_valid(row).then(|| keys.value(row).into()),
        None => cell_text(keys, row).map(|text| text.into_bytes().into()),
    }
}

fn time_ms(times: &TimestampNanosecondArray, row: usize) -> Option<i64> {
    times.is_valid(row).then(|| times.value(row) / 1_000_000)
}
