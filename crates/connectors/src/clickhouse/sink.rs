//! Inserts a checkpoint's rows under a deduplication token that is used for those rows alone.
//!
//! The validator keeps rows that do not fit the table out of the checkpoint. The committer sets aside those
//! that turn out not to fit later, and inserts the rest under the same token.
//!
//! With a primary key only each key's last row is sent, so no `DELETE` touches a row of the same delivery.

use datafusion::arrow::array::BooleanArray;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::{Changes, Committer, Delivery, Fault, Lease, SystemWall, Wall, lease_left};
use weir_plan::{Options, PlanError};

use super::address::Address;
use super::delete::delete;
use super::encode::{Encoder, FORMAT, Refusals};
use super::replacing::{Replacing, SinkColumns};
use super::server::{Database, at_first_contact};
use super::syntax::quoted;
use super::table::{Name, Table};
use super::trial::Trial;
use super::validator::{TypeValidator, without_unplaced_notes};
use crate::alerts::NOTES;
use crate::keys::{arrow_fault, last_of_each_key, take_rows};
use crate::reconnecting::Connected;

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
    ("lightweight_deletes_sync", "1"),
];

#[derive(Clone)]
pub struct SinkOptions {
    pub address: Address,
    /// The table in ClickHouse.
    pub target: String,
    table: String,
    schema: SchemaRef,
    primary_key: Vec<usize>,
    /// Whether the table must have a place for what its rules in shadow would have done.
    pub(crate) needs_notes: bool,
}

impl SinkOptions {
    pub(crate) fn read(options: &mut Options, table: &weir_plan::Table) -> Result<Self, PlanError> {
        Ok(Self {
            address: Address::parse(&options.require("url")?)
                .map_err(|problem| options.error("url", problem))?,
            target: options.require("table")?,
            table: table.name.clone(),
            schema: table.schema(),
            primary_key: table.primary_key.clone(),
            needs_notes: false,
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
        if let Some(name) = NOTES.iter().find(|name| self.needs_notes && table.column(name).is_none()) {
            return Err(self.address.refusal(&format!(
                "the table `{}` has no column `{name}`, which rules in shadow need. Add it with `weir migrate`",
                self.target
            )));
        }
        if !self.primary_key.is_empty() {
            self.replacing(&table)?;
        }
        table.require_deduplication(server)?;
        Ok(table)
    }

    fn replacing(&self, table: &Table) -> Result<Replacing, Fault> {
        let all = Vec::from_iter(self.schema.fields().iter().map(|field| field.name().as_str()));
        let key = self.primary_key.iter().map(|&column| all[column]).collect();
        Replacing::of(table, &SinkColumns { all, key }).map_err(|problem| {
            let what = format!(
                "the table `{}` cannot hold one row per PRIMARY KEY of `{}`",
                self.target, self.table
            );
            self.address.refusal(&format!("{what}: {problem}"))
        })
    }

    fn encoder<'a>(&self, rows: &RecordBatch, table: &'a Table) -> Result<Encoder<'a>, Fault> {
        Encoder::new(rows, &table.columns)
            .map_err(|problem| self.address.refusal(&format!("the table `{}` {problem}", self.target)))
    }
}

pub(crate) fn connect_sink(options: &SinkOptions) -> Result<Connected, Fault> {
    let mut server = Database::new(&options.address)?;
    let known = server.texts("SELECT name AS text FROM system.settings", &[]).map_err(at_first_contact)?;
    let table = options.read_table(&server)?;
    options.encoder(&RecordBatch::new_empty(options.schema.clone()), &table)?;
    for (setting, value) in SETTINGS.iter().filter(|(setting, _)| known.iter().any(|name| name == setting)) {
        server.client.set_setting(*setting, *value);
    }
    if !options.primary_key.is_empty() && table.feeds_views() {
        tracing::warn!(
            table = options.target,
            "its materialized views will take each revision for a new row"
        );
    }
    let validator = TypeValidator::connect(&options.address, options.name(), options.schema.fields().len())?;
    let committer = ClickHouseCommitter { server, options: options.clone(), table, version_ns: 0 };
    Ok((Box::new(validator), Box::new(committer)))
}

struct ClickHouseCommitter {
    server: Database,
    options: SinkOptions,
    table: Table,
    /// The time of the last delivery, which does not follow the wall clock backwards.
    version_ns: i64,
}

/// What an insert is sent under.
#[derive(Clone, Copy)]
struct Warrant<'a> {
    token: &'a str,
    lease: &'a Lease,
}

impl Committer for ClickHouseCommitter {
    fn deliver(
        &mut self,
        Delivery { stamp, rows, lease, .. }: &Delivery,
    ) -> Result<Vec<(usize, String)>, Fault> {
        let token = &format!("weir-{}-{}-{}-{}", stamp.state, stamp.number, stamp.nonce, self.options.table);
        let rows = &without_unplaced_notes(rows, &self.table.columns, self.options.schema.fields().len());
        if self.options.primary_key.is_empty() {
            self.store_all(rows, Warrant { token, lease })
        } else {
            self.revise(&Changes::of(rows), Warrant { token, lease })
        }
    }
}

impl ClickHouseCommitter {
    /// Returns the rows that it left out.
    fn revise(
        &mut self,
        Changes { rows, is_deleted }: &Changes,
        warrant: Warrant,
    ) -> Result<Vec<(usize, String)>, Fault> {
        let replacing = self.options.replacing(&self.table)?;
        let last = last_of_each_key(rows, &self.options.primary_key)?.into_iter();
        let (inserted, mut deleted): (Vec<usize>, Vec<usize>) =
            last.partition(|&row| replacing.marks_deletions() || !is_deleted.value(row));
        let marks = BooleanArray::from_iter(inserted.iter().map(|&row| is_deleted.value(row)));
        self.version_ns = SystemWall.now_ns().max(self.version_ns + 1);
        let completed = replacing.complete(&take_rows(rows, &inserted)?, marks, self.version_ns)?;

        let mut refusals = Vec::new();
        for (place, reason) in self.store_all(&completed, warrant)? {
            let row = inserted[place];
            // The table may hold an earlier version of a row that it does not take, even as a mark.
            if is_deleted.value(row) && replacing.takes_delete {
                deleted.push(row);
            } else {
                refusals.push((row, reason));
            }
        }
        let keys = rows.project(&self.options.primary_key).map_err(arrow_fault)?;
        delete(
            &self.server,
            &self.table.name,
            &self.options.encoder(&keys, &self.table)?,
            &deleted,
            warrant.lease,
        )?;
        Ok(refusals)
    }

    /// Returns the rows that it left out.
    fn store_all(&mut self, rows: &RecordBatch, warrant: Warrant) -> Result<Vec<(usize, String)>, Fault> {
        let mut refusals = Vec::new();
        for start in (0..rows.num_rows()).step_by(ROWS_PER_INSERT) {
            let part = rows.slice(start, ROWS_PER_INSERT.min(rows.num_rows() - start));
            let refused =
                self.store(&part, Warrant { token: &format!("{}-{start}", warrant.token), ..warrant })?;
            refusals.extend(refused.into_iter().map(|(row, reason)| (start + row, reason)));
        }
        Ok(refusals)
    }

    fn store(&mut self, rows: &RecordBatch, warrant: Warrant) -> Result<Refusals, Fault> {
        let all: Vec<usize> = (0..rows.num_rows()).collect();
        let first_try =
            self.options.encoder(rows, &self.table).and_then(|encoder| self.insert(&encoder, &all, warrant));
        let Err(Fault::Permanent(cause)) = first_try else { return first_try.map(|()| Refusals::new()) };

        self.table = self.options.read_table(&self.server).map_err(|fault| after(&cause, fault))?;
        let encoder = self.options.encoder(rows, &self.table)?;
        let mut refusals = encoder.refusals();
        loop {
            let left = Vec::from_iter(all.iter().copied().filter(|row| !refusals.contains_key(row)));
            let outcome = self.insert(&encoder, &left, warrant);
            let Err(Fault::Permanent(cause)) = outcome else { return outcome.map(|()| refusals) };
            let trial = Trial { server: &self.server, encoder: &encoder };
            let guilty = trial.refusals(&self.table, &left).map_err(|fault| after(&cause, fault))?;
            if guilty.is_empty() {
                return Err(Fault::Permanent(cause));
            }
            refusals.extend(guilty);
        }
    }

    fn insert(&self, encoder: &Encoder, rows: &[usize], warrant: Warrant) -> Result<(), Fault> {
        if rows.is_empty() {
            return Ok(());
        }
        let bytes = encoder.encode(rows.iter().copied()).map_err(Fault::Permanent)?;
        let columns = Vec::from_iter(encoder.columns().map(|column| quoted(&column.name))).join(", ");
        let sql = format!("INSERT INTO {} ({columns}) FORMAT {FORMAT}", quoted(&self.options.target));
        self.server.wait(async {
            let insert = self.server.client.insert_formatted_with(sql);
            let mut insert = insert.with_setting("insert_deduplication_token", warrant.token);
            insert.send(bytes.into()).await?;
            // An insert that is dropped before its end leaves nothing.
            match lease_left(warrant.lease) {
                Ok(_) => insert.end().await.map(Ok),
                Err(lapsed) => Ok(Err(lapsed)),
            }
        })?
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
