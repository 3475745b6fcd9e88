//! A sink table's service, for rows that another engine has computed.

use std::collections::BTreeMap;

use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::{Committer, Delivery, Fault, Output, SinkBatch, Stamp};

use crate::clickhouse;
use crate::kafka::{TopicSink, Topics, Transaction};
use crate::redis::RedisSink;
use crate::tables::SinkSpec;

pub struct Destination {
    table: String,
    output: Output,
    topic: Option<TopicSink>,
    committer: Option<Box<dyn Committer>>,
}

impl Destination {
    pub fn connect(table: &str, spec: &SinkSpec) -> Result<Self, Fault> {
        let mut topic = None;
        let (output, committer) = match spec {
            SinkSpec::Kafka(options) => {
                let validator = topic.insert(Topics::new(&options.cluster)?.sink(options)?).clone();
                (Output { validator: Some(Box::new(validator)), sink: None }, None)
            }
            SinkSpec::File(..) | SinkSpec::Stdout(_) => {
                return Err(Fault::Permanent(format!(
                    "the relay cannot write `{table}`, which is no service"
                )));
            }
            // Results come from a topic and are never deleted, so a keyed table need not wait either.
            SinkSpec::Redis(options) => {
                let sink = Box::new(RedisSink::connect(options)?);
                (Output { validator: Some(Box::new(options.clone())), sink: Some(sink) }, None)
            }
            SinkSpec::ClickHouse(options) => {
                clickhouse::connect_sink(options).map(|(output, committer)| (output, Some(committer)))?
            }
        };
        Ok(Self { table: table.to_owned(), output, topic, committer })
    }

    /// The rows that the service could never take, and why.
    pub fn refusals(&self, rows: &RecordBatch) -> Vec<(usize, String)> {
        self.output.validator.iter().flat_map(|validator| validator.refusals(rows)).collect()
    }

    /// Whether a repeated write is harmless only if it has the same rows under the same stamp.
    pub fn needs_stamps(&self) -> bool {
        self.committer.is_some()
    }

    /// Writes to Redis or ClickHouse, and returns the rows that it turned down. Rows for Kafka wait
    /// for `send`.
    pub fn write(&mut self, rows: &RecordBatch, stamp: &Stamp) -> Result<Vec<(usize, String)>, Fault> {
        if let Some(sink) = &mut self.output.sink {
            sink.write(rows)?;
            return Ok(sink.take_refusals());
        }
        let batches = &[SinkBatch { table: self.table.clone(), rows: rows.clone() }];
        let delivery = Delivery { stamp, batches, bookmarks: &BTreeMap::new() };
        self.committer.iter_mut().try_for_each(|committer| committer.deliver(&delivery))?;
        Ok(self.committer.iter_mut().flat_map(|committer| committer.take_refusals()).collect())
    }

    /// Adds the rows to `transaction` if they are for Kafka.
    pub fn send(&self, transaction: &Transaction, rows: &RecordBatch) -> Result<(), Fault> {
        self.topic.iter().try_for_each(|topic| transaction.send_rows(topic, rows))
    }
}
