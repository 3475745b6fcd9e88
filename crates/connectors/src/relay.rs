//! A sink table's service, for rows that another engine has computed.

use std::collections::BTreeMap;

use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::{Courier, Delivery, Fault, Output, Parcel, Stamp};

use crate::kafka::{TopicSink, Topics, Transaction};
use crate::{SinkSpec, clickhouse, redis};

pub struct Destination {
    spec: SinkSpec,
    table: String,
    output: Output,
    topic: Option<TopicSink>,
    courier: Option<Box<dyn Courier>>,
    /// By the partition that the rows come from.
    sets: BTreeMap<i32, redis::OpenSets>,
}

impl Destination {
    pub fn connect(table: &str, spec: &SinkSpec) -> Result<Self, Fault> {
        let mut topic = None;
        let (output, courier) = match spec {
            SinkSpec::Kafka(options) => {
                let screen = topic.insert(Topics::new(&options.cluster)?.sink(options)?).clone();
                (Output { screen: Some(Box::new(screen)), sink: None }, None)
            }
            SinkSpec::File(..) | SinkSpec::Stdout(_) => {
                return Err(Fault::Permanent(format!(
                    "the relay cannot write `{table}`, which is no service"
                )));
            }
            SinkSpec::Redis(options) => (redis::connect_sink(options)?, None),
            SinkSpec::ClickHouse(options) => {
                clickhouse::connect_sink(options).map(|(output, courier)| (output, Some(courier)))?
            }
        };
        Ok(Self {
            spec: spec.clone(),
            table: table.to_owned(),
            output,
            topic,
            courier,
            sets: BTreeMap::new(),
        })
    }

    /// The rows that the service could never take, and why.
    pub fn refusals(&self, rows: &RecordBatch) -> Vec<(usize, String)> {
        self.output.screen.iter().flat_map(|screen| screen.refusals(rows)).collect()
    }

    /// Whether a repeated write is harmless only if it has the same rows under the same stamp.
    pub fn needs_stamps(&self) -> bool {
        self.courier.is_some()
    }

    /// Takes note of rows that were written before. Every row passes through here or `write`.
    pub fn recall(&mut self, partition: i32, rows: &RecordBatch) -> Result<RecordBatch, Fault> {
        let SinkSpec::Redis(options) = &self.spec else { return Ok(rows.clone()) };
        let completed = self.sets.entry(partition).or_default().complete(options, rows);
        completed.map_err(|error| Fault::Permanent(error.to_string()))
    }

    pub fn forget(&mut self) {
        self.sets.clear();
    }

    /// Writes to Redis or ClickHouse. Rows for Kafka wait for `send`.
    pub fn write(&mut self, partition: i32, rows: &RecordBatch, stamp: &Stamp) -> Result<(), Fault> {
        let rows = self.recall(partition, rows)?;
        if let Some(sink) = &mut self.output.sink {
            sink.write(&rows)?;
        }
        let parcels = &[Parcel { table: self.table.clone(), rows }];
        let delivery = Delivery { stamp, parcels, bookmarks: &BTreeMap::new() };
        self.courier.iter_mut().try_for_each(|courier| courier.deliver(&delivery))
    }

    /// Adds the rows to `transaction` if they are for Kafka.
    pub fn send(&self, transaction: &Transaction, rows: &RecordBatch) -> Result<(), Fault> {
        self.topic.iter().try_for_each(|topic| transaction.send_rows(topic, rows))
    }
}
