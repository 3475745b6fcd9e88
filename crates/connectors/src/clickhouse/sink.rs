//! Inserts a checkpoint's rows under a deduplication token that is used for those rows alone.

use datafusion::arrow::array::Array;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::arrow::record_batch::RecordBatch;
use serde::Deserialize;
use weir_engine::{Courier, Delivery, Fault, Output, Screen};
use weir_plan::{Options, PlanError, Table};

use super::server::{Address, Database, at_first_contact, quoted};

/// Below ClickHouse's block size, so that an insert is one block and cannot be cut differently.
const ROWS_PER_INSERT: usize = 500_000;

#[derive(Clone)]
pub struct SinkOptions {
    pub address: Address,
    /// The table in ClickHouse.
    pub target: String,
    table: String,
    columns: Vec<String>,
}

impl SinkOptions {
    pub(crate) fn read(options: &mut Options, table: &Table) -> Result<Self, PlanError> {
        Ok(Self {
            address: Address::parse(&options.require("url")?)
                .map_err(|problem| options.error("url", problem))?,
            target: options.require("table")?,
            table: table.name.clone(),
            columns: table.columns.iter().map(|column| column.name.clone()).collect(),
        })
    }
}

#[derive(Deserialize)]
struct StoredColumn {
    name: String,
    #[serde(rename = "type")]
    data_type: String,
}

#[derive(Deserialize)]
struct StoredTable {
    engine: String,
    engine_full: String,
    default_window: String,
}

pub(crate) fn connect_sink(options: &SinkOptions) -> Result<(Output, Box<dyn Courier>), Fault> {
    let (database, target) = (Database::new(&options.address)?, &options.target);
    let refuse = |problem: String| {
        Err(Fault::Permanent(format!("ClickHouse at {}: {problem}", options.address.origin)))
    };
    let tables = "SELECT engine, engine_full, (SELECT any(value) FROM system.merge_tree_settings \
                  WHERE name = 'non_replicated_deduplication_window') AS default_window \
                  FROM system.tables WHERE database = currentDatabase() AND name = {table:String}";
    let Some(stored) =
        database.select::<StoredTable>(tables, &[("table", target)]).map_err(at_first_contact)?.pop()
    else {
        return refuse(format!(
            "the database `{}` has no table `{target}`. Create it with `weir migrate`",
            options.address.database
        ));
    };
    if !stored.deduplicates() {
        return refuse(format!(
            "the {} table `{target}` would take a retried insert twice. Use a MergeTree table, and run \
             ALTER TABLE {} MODIFY SETTING non_replicated_deduplication_window = 1000",
            stored.engine,
            quoted(target)
        ));
    }
    let columns =
        "SELECT name, type FROM system.columns WHERE database = currentDatabase() AND table = {table:String}";
    let stored: Vec<StoredColumn> = database.select(columns, &[("table", target)])?;
    let mut required = Vec::new();
    for name in &options.columns {
        match stored.iter().find(|column| column.name == *name) {
            None => {
                return refuse(format!(
                    "the table `{target}` has no column `{name}`. Add it in a new file under sql/, and run `weir migrate`"
                ));
            }
            Some(column) => required.push(!column.data_type.contains("Nullable(")),
        }
    }
    let courier = ClickHouseCourier { database, options: options.clone() };
    Ok((Output { screen: Some(Box::new(NullScreen { required })), sink: None }, Box::new(courier)))
}

impl StoredTable {
    fn deduplicates(&self) -> bool {
        let own =
            self.engine_full.split_once("non_replicated_deduplication_window = ").map(|(_, window)| window);
        let is_replicated = self.engine.starts_with("Replicated") || self.engine.starts_with("Shared");
        is_replicated
            || self.engine.ends_with("MergeTree") && !own.unwrap_or(&self.default_window).starts_with('0')
    }
}

/// ClickHouse would turn a null into 0 or the empty string.
struct NullScreen {
    required: Vec<bool>,
}

impl Screen for NullScreen {
    fn refusals(&self, rows: &RecordBatch) -> Vec<(usize, String)> {
        let mut refusals = Vec::new();
        for ((field, column), &required) in
            rows.schema_ref().fields().iter().zip(rows.columns()).zip(&self.required)
        {
            let nulls = (0..column.len())
                .take_while(|_| required && column.null_count() > 0)
                .filter(|&row| column.is_null(row));
            refusals.extend(nulls.map(|row| {
                (row, format!("`{}` is null, and its ClickHouse column is not Nullable", field.name()))
            }));
        }
        refusals
    }
}

struct ClickHouseCourier {
    database: Database,
    options: SinkOptions,
}

impl Courier for ClickHouseCourier {
    fn name(&self) -> &str {
        &self.options.table
    }

    fn deliver(&mut self, Delivery { stamp, parcels, .. }: &Delivery) -> Result<(), Fault> {
        let Some(parcel) = parcels.iter().find(|parcel| parcel.table == self.options.table) else {
            return Ok(());
        };
        for start in (0..parcel.rows.num_rows()).step_by(ROWS_PER_INSERT) {
            let token =
                format!("weir-{}-{}-{}-{}-{start}", stamp.state, stamp.number, stamp.nonce, parcel.table);
            self.insert(
                &parcel.rows.slice(start, ROWS_PER_INSERT.min(parcel.rows.num_rows() - start)),
                &token,
            )?;
        }
        Ok(())
    }
}

impl ClickHouseCourier {
    fn insert(&self, rows: &RecordBatch, token: &str) -> Result<(), Fault> {
        let columns: Vec<String> =
            rows.schema_ref().fields().iter().map(|field| quoted(field.name())).collect();
        let sql = format!(
            "INSERT INTO {} ({}) FORMAT ArrowStream",
            quoted(&self.options.target),
            columns.join(", ")
        );
        let bytes = arrow_stream(rows)
            .map_err(|error| Fault::Permanent(format!("cannot encode rows for ClickHouse: {error}")))?;
        self.database.wait(async {
            let mut insert = (self.database.client.insert_formatted_with(sql))
                .with_setting("async_insert", "0")
                .with_setting("insert_deduplicate", "1")
                .with_setting("insert_deduplication_token", token)
                .with_setting("max_partitions_per_insert_block", "0");
            insert.send(bytes.into()).await?;
            insert.end().await
        })
    }
}

fn arrow_stream(rows: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
    writer.write(rows)?;
    writer.into_inner()
}
