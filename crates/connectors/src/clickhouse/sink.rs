//! Inserts a checkpoint's rows under a deduplication token that is used for those rows alone.
//!
//! The validator keeps rows that do not fit the table out of the checkpoint. The committer sets aside those
//! that turn out not to fit later, and inserts the rest under the same token.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::{Committer, Delivery, Fault, Output, Validator};
use weir_plan::{Options, PlanError};

use super::address::Address;
use super::encode::{Encoder, FORMAT, Refusals};
use super::server::{Database, at_first_contact};
use super::syntax::quoted;
use super::table::{Column, Name, Table};
use super::trial::Trial;

/// Below ClickHouse's block size, so that an insert is one block and cannot be cut differently.
const ROWS_PER_INSERT: usize = 500_000;

/// Each is sent if the server knows it. Several undo a default that differs between versions.
const SETTINGS: &[(&str, &str)] = &[
    ("async_insert", "0"),
    ("insert_deduplicate", "1"),
    ("deduplicate_insert", "enable"),
    ("deduplicate_blocks_in_dependent_materialized_views", "1"),
    ("distributed_foreground_insert", "1"),
    ("max_partitions_per_insert_block", "0"),
    ("input_format_with_names_use_header", "1"),
    ("input_format_with_types_use_header", "1"),
    ("input_format_binary_read_json_as_string", "1"),
];

/// Before it refuses a row, the validator reads the columns again if it last did so this long ago.
const COLUMNS_FRESH: Duration = Duration::from_millis(250);
/// The job waits meanwhile, so a server that does not answer gets little time, and is then left alone.
const VALIDATOR_TIME_LIMIT: Duration = Duration::from_secs(2);
const VALIDATOR_PAUSE_AFTER_FAULT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct SinkOptions {
    pub address: Address,
    /// The table in ClickHouse.
    pub target: String,
    table: String,
    schema: SchemaRef,
}

impl SinkOptions {
    pub(crate) fn read(options: &mut Options, table: &weir_plan::Table) -> Result<Self, PlanError> {
        Ok(Self {
            address: Address::parse(&options.require("url")?)
                .map_err(|problem| options.error("url", problem))?,
            target: options.require("table")?,
            table: table.name.clone(),
            schema: table.schema(),
        })
    }

    fn name(&self) -> Name {
        Name { database: self.address.database.clone(), table: self.target.clone() }
    }

    /// Fails unless the table can take the sink's rows exactly once.
    fn read_table(&self, server: &Database) -> Result<Table, Fault> {
        let Some(table) = Table::read(server, self.name())? else {
            return Err(self.address.refusal(&format!(
                "the database `{}` has no table `{}`. Create it with `weir migrate`",
                self.address.database, self.target
            )));
        };
        table.require_deduplication(server)?;
        Ok(table)
    }

    fn encoder<'a>(&self, rows: &RecordBatch, table: &'a Table) -> Result<Encoder<'a>, Fault> {
        Encoder::new(rows, &table.columns)
            .map_err(|problem| self.address.refusal(&format!("the table `{}` {problem}", self.target)))
    }
}

pub(crate) fn connect_sink(options: &SinkOptions) -> Result<(Output, Box<dyn Committer>), Fault> {
    let mut server = Database::new(&options.address)?;
    let known = server.texts("SELECT name AS text FROM system.settings", &[]).map_err(at_first_contact)?;
    let table = options.read_table(&server)?;
    options.encoder(&RecordBatch::new_empty(options.schema.clone()), &table)?;
    for (setting, value) in SETTINGS.iter().filter(|(setting, _)| known.iter().any(|name| name == setting)) {
        server.client.set_setting(*setting, *value);
    }
    let validator = TypeValidator::connect(options)?;
    let committer = ClickHouseCommitter { server, options: options.clone(), table, refusals: Vec::new() };
    Ok((Output { validator: Some(Box::new(validator)), sink: None }, Box::new(committer)))
}

struct TypeValidator {
    server: Database,
    table: Name,
    known: RefCell<KnownColumns>,
}

struct KnownColumns {
    columns: Vec<Column>,
    trusted_until: Instant,
}

impl TypeValidator {
    fn connect(options: &SinkOptions) -> Result<Self, Fault> {
        let mut server = Database::new(&options.address)?;
        let table = options.name();
        let known = KnownColumns { columns: table.columns(&server)?, trusted_until: Instant::now() };
        server.time_limit = VALIDATOR_TIME_LIMIT;
        Ok(Self { server, table, known: RefCell::new(known) })
    }
}

impl KnownColumns {
    /// A table that has no place for a whole column is no row's fault, and is the committer's to report.
    fn refusals(&self, rows: &RecordBatch) -> Refusals {
        Encoder::new(rows, &self.columns).map(|encoder| encoder.refusals()).unwrap_or_default()
    }
}

impl Validator for TypeValidator {
    fn refusals(&self, rows: &RecordBatch) -> Vec<(usize, String)> {
        let mut known = self.known.borrow_mut();
        let mut refusals = known.refusals(rows);
        // The user may have widened the column for these very values.
        if !refusals.is_empty() && Instant::now() >= known.trusted_until {
            match self.table.columns(&self.server) {
                Ok(columns) => {
                    *known = KnownColumns { columns, trusted_until: Instant::now() + COLUMNS_FRESH };
                    refusals = known.refusals(rows);
                }
                Err(_) => known.trusted_until = Instant::now() + VALIDATOR_PAUSE_AFTER_FAULT,
            }
        }
        refusals.into_iter().collect()
    }
}

struct ClickHouseCommitter {
    server: Database,
    options: SinkOptions,
    table: Table,
    /// Of the last delivery.
    refusals: Vec<(usize, String)>,
}

impl Committer for ClickHouseCommitter {
    fn name(&self) -> &str {
        &self.options.table
    }

    fn deliver(&mut self, Delivery { stamp, batches, .. }: &Delivery) -> Result<(), Fault> {
        self.refusals.clear();
        let Some(batch) = batches.iter().find(|batch| batch.table == self.options.table) else {
            return Ok(());
        };
        for start in (0..batch.rows.num_rows()).step_by(ROWS_PER_INSERT) {
            let token =
                format!("weir-{}-{}-{}-{}-{start}", stamp.state, stamp.number, stamp.nonce, batch.table);
            let rows = batch.rows.slice(start, ROWS_PER_INSERT.min(batch.rows.num_rows() - start));
            let refusals = self.store(&rows, &token)?;
            self.refusals.extend(refusals.into_iter().map(|(row, reason)| (start + row, reason)));
        }
        Ok(())
    }

    fn take_refusals(&mut self) -> Vec<(usize, String)> {
        std::mem::take(&mut self.refusals)
    }
}

impl ClickHouseCommitter {
    /// Returns the rows that it left out.
    fn store(&mut self, rows: &RecordBatch, token: &str) -> Result<Refusals, Fault> {
        let all: Vec<usize> = (0..rows.num_rows()).collect();
        let first_try =
            self.options.encoder(rows, &self.table).and_then(|encoder| self.insert(&encoder, &all, token));
        let Err(Fault::Permanent(cause)) = first_try else { return first_try.map(|()| Refusals::new()) };

        self.table = self.options.read_table(&self.server).map_err(|fault| after(&cause, fault))?;
        let encoder = self.options.encoder(rows, &self.table)?;
        let mut refusals = encoder.refusals();
        loop {
            let left = Vec::from_iter(all.iter().copied().filter(|row| !refusals.contains_key(row)));
            let outcome = self.insert(&encoder, &left, token);
            let Err(Fault::Permanent(cause)) = outcome else { return outcome.map(|()| refusals) };
            let trial = Trial { server: &self.server, encoder: &encoder };
            let guilty = trial.refusals(&self.table, &left).map_err(|fault| after(&cause, fault))?;
            if guilty.is_empty() {
                return Err(Fault::Permanent(cause));
            }
            refusals.extend(guilty);
        }
    }

    fn insert(&self, encoder: &Encoder, rows: &[usize], token: &str) -> Result<(), Fault> {
        if rows.is_empty() {
            return Ok(());
        }
        let bytes = encoder.encode(rows.iter().copied()).map_err(Fault::Permanent)?;
        let columns = Vec::from_iter(encoder.columns().map(|column| quoted(&column.name))).join(", ");
        let sql = format!("INSERT INTO {} ({columns}) FORMAT {FORMAT}", quoted(&self.options.target));
        self.server.wait(async {
            let insert = self.server.client.insert_formatted_with(sql);
            let mut insert = insert.with_setting("insert_deduplication_token", token);
            insert.send(bytes.into()).await?;
            insert.end().await
        })
    }
}

/// Keeps the server's refusal of an insert in sight when the search for its cause fails too.
fn after(refusal: &str, fault: Fault) -> Fault {
    match fault {
        Fault::Permanent(cause) => {
            Fault::Permanent(format!("{refusal}. While looking for the cause: {cause}"))
        }
        transient => transient,
    }
}
