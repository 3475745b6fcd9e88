//! The table that suits a sink.

use datafusion::arrow::datatypes::DataType;
use weir_plan::{Column, Sink, TIMESTAMP, type_name};

use super::catalog::{JSON_COMMENT, Relation, ResultTable, StoredColumn};
use super::syntax::{literal, quoted};
use crate::alerts::{
    self, RESTRICT_UNTIL, RULE, SPARED_BY, SUBJECT, SUBJECT_TYPE, WINDOW_END, WOULD_RESTRICT_UNTIL,
};

/// What the engine of a keyed table goes by. Its view leaves them out.
pub(super) const ENGINE_COLUMNS: [(&str, &str); 2] = [("weir_version", "UInt64"), ("weir_deleted", "UInt8")];
const ALERT_KEY: [&str; 4] = [WINDOW_END, RULE, SUBJECT_TYPE, SUBJECT];
const ALERT_TIME: &str = "DateTime64(3, 'UTC')";

pub struct Definition {
    pub table: String,
    columns: Vec<Wanted>,
    primary_key: Vec<String>,
    /// The column that it is partitioned by, and that retention goes by.
    time: Option<String>,
    holds_alerts: bool,
}

struct Wanted {
    name: String,
    /// Or the SQL type that ClickHouse has none for.
    plain_type: Result<String, String>,
    is_nullable: bool,
    holds_json: bool,
}

impl Definition {
    pub fn of(table: &str, sink: &Sink) -> Self {
        let declared = &sink.table.columns;
        let holds_alerts = alerts::are_among(declared.iter().map(|column| column.name.as_str()));
        let key = &sink.table.primary_key;
        let is_time = |column: &usize| {
            let Column { name, data_type, nullable, .. } = &declared[*column];
            let is_present =
                !nullable || sink.event_times.contains(column) || holds_alerts && name == WINDOW_END;
            *data_type == TIMESTAMP && is_present && (key.is_empty() || key.contains(column))
        };
        let times = Vec::from_iter((0..declared.len()).filter(is_time));
        let time = times.iter().find(|&&column| declared[column].name == WINDOW_END).or(times.first());
        let time = time.map(|&column| declared[column].name.clone());
        let mut columns = Vec::from_iter(declared.iter().map(Wanted::of));
        if holds_alerts {
            fit_alerts(&mut columns, key.is_empty());
        }
        for column in columns.iter_mut().filter(|column| Some(&column.name) == time.as_ref()) {
            column.is_nullable = false;
        }
        let primary_key = key.iter().map(|&column| declared[column].name.clone()).collect();
        Self { table: table.to_owned(), columns, primary_key, time, holds_alerts }
    }

    /// The statement, and what it makes.
    pub(super) fn create(&self) -> Result<(String, Relation), String> {
        let mut columns: Vec<StoredColumn> =
            self.columns.iter().map(|column| column.stored(column.is_nullable)).collect::<Result<_, _>>()?;
        let quoted_all = |names: &mut dyn Iterator<Item = &str>| Vec::from_iter(names.map(quoted)).join(", ");
        let (engine, arguments, order) = if !self.primary_key.is_empty() {
            columns.extend(ENGINE_COLUMNS.map(|(name, of)| stored_column(name, of.to_owned(), false)));
            let arguments = format!("({})", ENGINE_COLUMNS.map(|(name, _)| name).join(", "));
            ("ReplacingMergeTree", arguments, quoted_all(&mut self.primary_key.iter().map(String::as_str)))
        } else if self.holds_alerts {
            // Folds the alerts of a pipeline that was started over, but no two that differ.
            let mut others = self.columns.iter().map(|column| column.name.as_str()).filter(|name| {
                !ALERT_KEY.contains(name) && *name != RESTRICT_UNTIL && !alerts::NOTES.contains(name)
            });
            let order =
                format!("{}, cityHash64(toString(tuple({})))", ALERT_KEY.join(", "), quoted_all(&mut others));
            ("ReplacingMergeTree", String::new(), order)
        } else {
            ("MergeTree", String::new(), quoted_all(&mut self.time.iter().map(String::as_str)))
        };
        let mut entries = Vec::from_iter(columns.iter().map(declaration));
        if self.holds_alerts {
            entries.push(format!("INDEX by_subject {SUBJECT} TYPE bloom_filter GRANULARITY 1"));
        }
        let partition = self.time.as_ref().map(|time| format!("PARTITION BY toYYYYMM({})\n", quoted(time)));
        let sql = format!(
            "CREATE TABLE IF NOT EXISTS {} (\n  {}\n) ENGINE = {engine}{arguments}\n{}ORDER BY {}({order})\n\
             SETTINGS non_replicated_deduplication_window = 1000",
            quoted(&self.table),
            entries.join(",\n  "),
            partition.unwrap_or_default(),
            if order.is_empty() { "tuple" } else { "" },
        );
        Ok((
            sql,
            Relation { name: self.table.clone(), engine: engine.to_owned(), query: String::new(), columns },
        ))
    }

    /// The table as it would be served.
    pub fn result_table(&self) -> Result<ResultTable, String> {
        let mut columns = self.create()?.1.columns;
        columns.truncate(self.columns.len());
        for column in &mut columns {
            column.is_in_sorting_key = self.primary_key.contains(&column.name);
        }
        Ok(ResultTable { name: self.table.clone(), columns, has_unique_key: !self.primary_key.is_empty() })
    }

    /// The columns that `stored` lacks. They can be null, as they are in its earlier rows.
    pub(super) fn missing_in(&self, stored: &Relation) -> Result<Vec<StoredColumn>, String> {
        let missing = self.columns.iter().filter(|column| stored.column(&column.name).is_none());
        missing.map(|column| column.stored(true)).collect()
    }
}

/// An alert has a time, a rule and a subject. Reviews go by its time in milliseconds.
fn fit_alerts(columns: &mut Vec<Wanted>, may_cut_times: bool) {
    for column in columns.iter_mut() {
        column.is_nullable &= !ALERT_KEY.contains(&column.name.as_str());
        if column.name == RESTRICT_UNTIL || column.name == WINDOW_END && may_cut_times {
            column.plain_type = Ok(ALERT_TIME.to_owned());
        }
    }
    for (name, of) in [(SPARED_BY, "String"), (WOULD_RESTRICT_UNTIL, ALERT_TIME)] {
        if columns.iter().all(|column| column.name != name) {
            let plain_type = Ok(of.to_owned());
            columns.push(Wanted { name: name.to_owned(), plain_type, is_nullable: true, holds_json: false });
        }
    }
}

impl Wanted {
    /// ClickHouse has no null array, so one that can be null is kept as JSON, like a struct.
    fn of(column: &Column) -> Self {
        let array = match &column.data_type {
            DataType::List(item) if !column.nullable => scalar_type(item.data_type()),
            _ => None,
        };
        let holds_json = column.is_json || column.data_type.is_nested() && array.is_none();
        let plain_type = match array {
            Some(item) => Some(format!("Array(Nullable({item}))")),
            None if holds_json => Some("String".to_owned()),
            None => scalar_type(&column.data_type),
        };
        let plain_type = plain_type.ok_or_else(|| type_name(&column.data_type));
        Self { name: column.name.clone(), plain_type, is_nullable: column.nullable, holds_json }
    }

    fn stored(&self, is_nullable: bool) -> Result<StoredColumn, String> {
        let plain = self.plain_type.as_ref().map_err(|sql_type| {
            format!(
                "`{}` is {sql_type}, which ClickHouse cannot take; write it as a number or as text",
                self.name
            )
        })?;
        let is_nullable = is_nullable && !plain.starts_with("Array");
        let type_name = if is_nullable { format!("Nullable({plain})") } else { plain.clone() };
        Ok(stored_column(&self.name, type_name, self.holds_json))
    }
}

fn scalar_type(data_type: &DataType) -> Option<String> {
    Some(match data_type {
        DataType::Boolean => "Bool".to_owned(),
        DataType::Float16 => return None,
        number if number.is_integer() || number.is_floating() => number.to_string(),
        DataType::Decimal128(precision, scale @ 0..) | DataType::Decimal256(precision, scale @ 0..) => {
            format!("Decimal({precision}, {scale})")
        }
        DataType::Timestamp(..) => "DateTime64(9, 'UTC')".to_owned(),
        DataType::Date32 => "Date32".to_owned(),
        DataType::Binary | DataType::Time32(_) | DataType::Time64(_) => "String".to_owned(),
        text if text.is_string() => "String".to_owned(),
        _ => return None,
    })
}

pub(super) fn stored_column(name: &str, type_name: String, holds_json: bool) -> StoredColumn {
    let comment = if holds_json { JSON_COMMENT.to_owned() } else { String::new() };
    StoredColumn { name: name.to_owned(), type_name, is_in_sorting_key: false, comment }
}

pub(super) fn declaration(column: &StoredColumn) -> String {
    let comment =
        if column.holds_json() { format!(" COMMENT {}", literal(JSON_COMMENT)) } else { String::new() };
    format!("{} {}{comment}", quoted(&column.name), column.type_name)
}
