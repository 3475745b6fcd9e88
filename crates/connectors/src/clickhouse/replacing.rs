//! Whether a table can hold one row per primary key, and which of its columns Weir fills to that end.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, TimestampNanosecondArray};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::Fault;

use super::column_type::ColumnType;
use super::syntax::{Call, Words, quoted, split, unquoted};
use super::table::{Column, Table};
use crate::keys::arrow_fault;

/// Defaults that refer to each other are followed no further.
const MAX_DEPTH: usize = 16;

/// A table whose engine keeps the last row of each key.
pub(super) struct Replacing {
    /// None where the server fills it, or all rows tie. Then the later insert wins.
    version: Option<Version>,
    is_deleted: Option<String>,
    pub takes_delete: bool,
}

struct Version {
    column: String,
    unit: Unit,
}

enum Unit {
    Time,
    Seconds,
    Nanoseconds,
}

/// The names of a sink's columns.
pub(super) struct SinkColumns<'a> {
    pub all: Vec<&'a str>,
    pub key: Vec<&'a str>,
}

impl Replacing {
    /// The error says what to change.
    pub fn of(table: &Table, sink: &SinkColumns) -> Result<Self, String> {
        let mut stored = table;
        while let Some(shard) = stored.shard() {
            stored = shard;
        }
        let engine = &stored.definition.engine;
        let order_by =
            format!("ORDER BY ({})", Vec::from_iter(sink.key.iter().map(|name| quoted(name))).join(", "));
        if !engine.ends_with("ReplacingMergeTree") {
            return Err(format!("it is a {engine}. Use ENGINE = ReplacingMergeTree with {order_by}"));
        }
        let own = stored.definition.engine_columns();
        if let Some(name) = own.iter().find(|name| sink.all.contains(&name.as_str())) {
            return Err(format!(
                "its engine takes `{name}` to say which row counts. Leave that column out of the sink, and Weir fills it"
            ));
        }
        let keys = KeyCheck { sink, engine_columns: &own };
        keys.check_order(stored).map_err(|problem| format!("{problem}. Create it with {order_by}"))?;
        keys.check_placement(stored, &stored.definition.partition_key, "partition")?;
        keys.check_placement(table, table.definition.sharding_key(), "shard")?;

        let column = |name: &String| {
            table.column(name).ok_or_else(|| format!("it lacks the column `{name}` of its shards. Add that"))
        };
        let version = own.first().map(column).transpose()?;
        let is_deleted = own.get(1).map(column).transpose()?;
        if let Some(column) = is_deleted.filter(|column| column.is_computed()) {
            return Err(format!(
                "Weir has to fill `{}`, which is {}. Make it a plain column",
                column.name, column.default_kind
            ));
        }
        let delete_problem = delete_problem(table, sink);
        if let (None, Some(problem)) = (is_deleted, &delete_problem) {
            return Err(problem.clone());
        }
        Ok(Self {
            version: version.map(|column| Version::of(column, table)).transpose()?.flatten(),
            is_deleted: is_deleted.map(|column| column.name.clone()),
            takes_delete: delete_problem.is_none(),
        })
    }

    /// Whether a deletion is an inserted row.
    pub fn marks_deletions(&self) -> bool {
        self.is_deleted.is_some()
    }

    /// Adds the columns that Weir fills.
    pub fn complete(
        &self,
        rows: &RecordBatch,
        is_deleted: BooleanArray,
        now_ns: i64,
    ) -> Result<RecordBatch, Fault> {
        let mut fields = rows.schema_ref().fields().to_vec();
        let mut columns = rows.columns().to_vec();
        let mut add = |name: &str, values: ArrayRef| {
            fields.push(Arc::new(Field::new(name, values.data_type().clone(), false)));
            columns.push(values);
        };
        if let Some(version) = &self.version {
            add(&version.column, version.values(now_ns, rows.num_rows()));
        }
        if let Some(name) = &self.is_deleted {
            add(name, Arc::new(is_deleted));
        }
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns).map_err(arrow_fault)
    }
}

fn delete_problem(table: &Table, sink: &SinkColumns) -> Option<String> {
    const ADVICE: &str =
        "ENGINE = ReplacingMergeTree(version, is_deleted), with two columns of UInt64 and UInt8";
    if table.shard().is_some() {
        return Some(format!("a Distributed table takes no DELETE. Give its shards {ADVICE}"));
    }
    if table.definition.has_projection_against_delete() {
        return Some(format!(
            "its projections forbid DELETE. Run ALTER TABLE {} MODIFY SETTING lightweight_mutation_projection_mode = 'rebuild'",
            table.name.in_sql()
        ));
    }
    let is_nested = |column: &&Column| column.column_type.as_ref().is_some_and(ColumnType::is_nested);
    let Column { name, type_name, .. } =
        sink.key.iter().filter_map(|name| table.column(name)).find(is_nested)?;
    Some(format!("Weir cannot DELETE by `{name}`, which is {type_name}. Use {ADVICE}"))
}

impl Version {
    fn of(column: &Column, table: &Table) -> Result<Option<Self>, String> {
        if !column.default_expression.is_empty() {
            let words = Words::of(&column.default_expression);
            if words.is_random() || words.names.iter().any(|name| table.column(name).is_some()) {
                return Err(format!(
                    "its version `{}` is {}, which a revision may lower. Take that default away, and Weir fills it",
                    column.name, column.default_expression
                ));
            }
            return Ok(None);
        }
        let unit = match &column.column_type {
            Some(ColumnType::Exact(exact)) if exact.bytes >= 8 => Unit::Nanoseconds,
            Some(ColumnType::Exact(exact)) if exact.bytes == 4 => Unit::Seconds,
            Some(
                ColumnType::Date
                | ColumnType::Date32
                | ColumnType::DateTime(_)
                | ColumnType::DateTime64 { .. },
            ) => Unit::Time,
            _ => return Ok(None),
        };
        Ok(Some(Self { column: column.name.clone(), unit }))
    }

    fn values(&self, now_ns: i64, rows: usize) -> ArrayRef {
        match self.unit {
            Unit::Time => Arc::new(TimestampNanosecondArray::from_value(now_ns, rows)),
            Unit::Seconds => Arc::new(Int64Array::from_value(now_ns / 1_000_000_000, rows)),
            Unit::Nanoseconds => Arc::new(Int64Array::from_value(now_ns, rows)),
        }
    }
}

/// ClickHouse replaces a row only by one with the same sorting key, partition and shard.
struct KeyCheck<'a> {
    sink: &'a SinkColumns<'a>,
    engine_columns: &'a [String],
}

impl KeyCheck<'_> {
    fn check_order(&self, table: &Table) -> Result<(), String> {
        let sorting_key = &table.definition.sorting_key;
        let parts = match Call::parse(sorting_key) {
            Call { head: "", arguments } if split(sorting_key, ',').len() == 1 => arguments,
            _ => split(sorting_key, ','),
        };
        let sorted_by = Vec::from_iter(parts.iter().map(|part| unquoted(part.trim_end_matches(" DESC"))));
        if let Some(name) = self.sink.key.iter().find(|name| !sorted_by.iter().any(|part| part == *name)) {
            return Err(format!("its ORDER BY lacks `{name}`, so different keys would replace each other"));
        }
        match self.unsteady_column(table, sorting_key, MAX_DEPTH) {
            Some(name) => {
                Err(format!("its ORDER BY depends on `{name}`, so a revision would be a second row"))
            }
            None => Ok(()),
        }
    }

    fn check_placement(&self, table: &Table, expression: &str, place: &str) -> Result<(), String> {
        match self.unsteady_column(table, expression, MAX_DEPTH) {
            Some(name) => Err(format!(
                "a row's {place} depends on `{name}`, so a revision could land in another. Choose it by columns of the PRIMARY KEY"
            )),
            None => Ok(()),
        }
    }

    /// A column in `expression` that may differ between two rows of one key.
    fn unsteady_column(&self, table: &Table, expression: &str, depth: usize) -> Option<String> {
        Words::of(expression).names.into_iter().find(|name| {
            let Some(column) = table.column(name).filter(|_| !self.sink.key.contains(&name.as_str())) else {
                return false;
            };
            let default = &column.default_expression;
            self.sink.all.contains(&name.as_str())
                || self.engine_columns.contains(name)
                || Words::of(default).is_volatile()
                || depth == 0
                || self.unsteady_column(table, default, depth - 1).is_some()
        })
    }
}
