//! Sinks with a primary key, given the batches that the engine would hand them.

mod clickhouse;
mod debezium;
mod files;
mod kafka;
mod redis;

use std::collections::BTreeMap;

use datafusion::arrow::json::ReaderBuilder;
use datafusion::arrow::record_batch::RecordBatch;
use serde_json::Value;
use weir_connectors::{Connections, Tables};
use weir_engine::{Changes, Delivery, Destination, Fault, Given, Lease, Stamp};
use weir_plan::{Pipeline, Settings, Table};

use crate::support::parse_rows;
use crate::support::services::Installation;

/// A job whose one sink, `out`, has these columns and options.
fn job(columns: &str, options: &str) -> String {
    let sink = format!("CREATE TABLE out ({columns}) WITH ({options})");
    let names = columns.split(", PRIMARY KEY").next().unwrap().matches(", ").count() + 1;
    format!(
        "CREATE TABLE events (ts TIMESTAMP NOT NULL, WATERMARK FOR ts) WITH (
           connector = 'kafka', bootstrap_servers = '${{kafka_brokers}}', topic = 'events', format = 'json');
         {sink}; INSERT INTO out SELECT {}
         FROM (SELECT tumble(INTERVAL '1 minute') AS window, count(*) AS n FROM events GROUP BY 1)",
        Vec::from_iter((0..names).map(|column| format!("NULL AS c{column}"))).join(", ")
    )
}

fn plan(sql: &str, brokers: &str) -> Pipeline {
    let settings = Settings::from([("kafka_brokers".to_owned(), weir_plan::Value::Text(brokers.to_owned()))]);
    weir_plan::plan(sql, &settings, &Default::default())
        .unwrap_or_else(|error| panic!("{}", error.render("job", sql)))
}

/// Each line is a row in JSON. One that starts with `-` is deleted.
fn batch(table: &Table, lines: &str) -> RecordBatch {
    let lines = Vec::from_iter(lines.lines().map(str::trim).filter(|line| !line.is_empty()));
    let text = Vec::from_iter(lines.iter().map(|line| line.trim_start_matches('-'))).join("\n");
    let reader = ReaderBuilder::new(table.schema()).with_batch_size(lines.len());
    let rows = reader.build(text.as_bytes()).unwrap().next().unwrap().unwrap();
    if !lines.iter().any(|line| line.starts_with('-')) {
        return rows;
    }
    let is_deleted = lines.iter().map(|line| line.starts_with('-')).collect();
    Changes { rows, is_deleted }.into_batch().unwrap()
}

fn rows(lines: &str) -> Vec<Value> {
    parse_rows(lines.trim())
}

/// Stands for the engine in front of one real sink.
struct Driver {
    tables: Tables,
    table: Table,
    connections: Connections,
    stamp: Stamp,
    last: Option<RecordBatch>,
    is_former: bool,
}

impl Driver {
    fn connect(weir: &Installation, columns: &str, options: &str) -> Self {
        Self::try_connect(weir, columns, options).unwrap()
    }

    fn try_connect(weir: &Installation, columns: &str, options: &str) -> Result<Self, Fault> {
        let pipeline = plan(&job(columns, options), &weir.brokers);
        let installation =
            weir_connectors::Installation { topic_prefix: weir.prefix.clone(), ..Default::default() };
        let state = format!("{:08x}", rand::random::<u32>());
        let tables = Tables::read(&state, &pipeline, &installation).unwrap();
        Ok(Self {
            connections: tables.connect(false, false)?.0,
            tables,
            table: pipeline.sinks[0].table.clone(),
            stamp: Stamp { state, number: 0, nonce: "nonce".to_owned(), takes_over: false },
            last: None,
            is_former: false,
        })
    }

    fn takes_rows_early(&self) -> bool {
        matches!(&self.connections.outputs[0].destination, Destination::Mirrored(of) if of.takes_rows_early())
    }

    fn refusals(&self, lines: &str) -> BTreeMap<usize, String> {
        let validator = self.connections.outputs[0].validator.as_ref().unwrap();
        validator.refusals(&batch(&self.table, lines)).into_iter().collect()
    }

    /// Expects every row to be taken.
    #[track_caller]
    fn write(&mut self, lines: &str) {
        assert_eq!(self.refusals(lines), BTreeMap::new());
        assert_eq!(self.try_write(lines).unwrap(), []);
    }

    /// Returns what the service turned down.
    fn try_write(&mut self, lines: &str) -> Result<Vec<(usize, String)>, Fault> {
        self.stamp.number += 1;
        self.last = Some(batch(&self.table, lines));
        self.deliver()
    }

    /// As after a crash: a new process offers the last batch again.
    fn repeat(&mut self) {
        self.connections = self.tables.connect(false, false).unwrap().0;
        self.deliver().unwrap();
    }

    fn deliver(&mut self) -> Result<Vec<(usize, String)>, Fault> {
        let (rows, lease) = (self.last.as_ref().unwrap(), &Lease::of(Lease::ENDLESS));
        match &mut self.connections.outputs[0].destination {
            Destination::Committed(committer) => {
                committer.deliver(&Delivery { stamp: &self.stamp, rows, is_former: self.is_former, lease })
            }
            Destination::Mirrored(mirror) => {
                let at_ms = &vec![chrono::Utc::now().timestamp_millis(); rows.num_rows()];
                mirror.write(Given { rows, at_ms }, lease)
            }
            Destination::Direct(_) => panic!("no service is written directly"),
        }
    }
}

/// Has the topics that every job needs, the topic `out`, and the shipped ClickHouse tables.
fn installation() -> Installation {
    let weir = Installation::new();
    migrate(&weir);
    weir
}

fn migrate(weir: &Installation) {
    let topic = "connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'out', format = 'json'";
    weir.write("job.sql", job("id BIGINT", topic)).succeeds("migrate job.sql pipelines/index_prices.sql");
}
