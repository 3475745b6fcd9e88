//! The tables and views of a database. A table with a view `<table>_view` holds results, so nothing
//! else has to record which tables there are to serve.

use serde::Deserialize;

use super::syntax::quoted;
use crate::alerts::{self, RESTRICT_UNTIL, RULE, SPARED_BY, SUBJECT, SUBJECT_TYPE, VALUE, WINDOW_END};

/// Gives each [`Relation`].
pub const RELATIONS: &str = "SELECT t.name AS name, t.engine AS engine, t.as_select AS query, c.columns AS columns \
    FROM (SELECT name, engine, as_select FROM system.tables WHERE database = currentDatabase()) AS t JOIN ( \
    SELECT table, arrayMap(c -> (c.2, c.3, c.4, c.5), arraySort(groupArray( \
    (position, name, type, toBool(is_in_sorting_key), comment)))) AS columns \
    FROM system.columns WHERE database = currentDatabase() GROUP BY table) AS c ON t.name = c.table ORDER BY name";

/// The comment of a `String` column that holds JSON.
pub(super) const JSON_COMMENT: &str = "JSON";

#[derive(Clone, Deserialize)]
pub struct Relation {
    pub name: String,
    pub engine: String,
    /// Of a view.
    pub query: String,
    pub columns: Vec<StoredColumn>,
}

#[derive(Clone, Deserialize)]
pub struct StoredColumn {
    pub name: String,
    pub type_name: String,
    pub is_in_sorting_key: bool,
    pub comment: String,
}

/// A table of results, with the columns that its view shows.
#[derive(Clone)]
pub struct ResultTable {
    pub name: String,
    pub columns: Vec<StoredColumn>,
    /// Whether it keeps one row for each value of its sorting key.
    pub has_unique_key: bool,
}

pub fn view_of(table: &str) -> String {
    format!("{table}_view")
}

impl Relation {
    pub(super) fn column(&self, name: &str) -> Option<&StoredColumn> {
        self.columns.iter().find(|column| column.name == name)
    }
}

impl StoredColumn {
    /// Without `Nullable` and `LowCardinality`.
    pub fn plain_type(&self) -> &str {
        let unwrap =
            |name, wrapper| str::strip_prefix(name, wrapper).and_then(|inner| inner.strip_suffix(')'));
        let inner = unwrap(&self.type_name, "LowCardinality(").unwrap_or(&self.type_name);
        unwrap(inner, "Nullable(").unwrap_or(inner)
    }

    pub fn is_nullable(&self) -> bool {
        self.type_name.trim_start_matches("LowCardinality(").starts_with("Nullable(")
    }

    pub fn is_time(&self) -> bool {
        self.plain_type().starts_with("DateTime")
    }

    pub fn holds_json(&self) -> bool {
        self.comment == JSON_COMMENT
    }
}

impl ResultTable {
    pub fn all_in(relations: &[Relation]) -> Vec<Self> {
        let result = |table: &Relation| {
            let view = relations.iter().find(|view| view.name == view_of(&table.name))?;
            // Only the table knows a column's part in the key, and its comment.
            let described = |shown: &StoredColumn| StoredColumn {
                type_name: shown.type_name.clone(),
                ..table.column(&shown.name).unwrap_or(shown).clone()
            };
            let has_unique_key = table.engine.ends_with("ReplacingMergeTree")
                && view.query.ends_with(" FINAL")
                && table
                    .columns
                    .iter()
                    .all(|column| !column.is_in_sorting_key || view.column(&column.name).is_some());
            Some(Self {
                name: table.name.clone(),
                columns: view.columns.iter().map(described).collect(),
                has_unique_key,
            })
        };
        relations.iter().filter(|table| table.engine != "View").filter_map(result).collect()
    }

    pub fn column(&self, name: &str) -> Option<&StoredColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn holds_alerts(&self) -> bool {
        alerts::are_among(self.columns.iter().map(|column| column.name.as_str()))
            && [WINDOW_END, RESTRICT_UNTIL]
                .iter()
                .all(|name| self.column(name).is_some_and(StoredColumn::is_time))
    }

    /// For [`Self::select_alerts`]. It is empty for an alert that was not spared.
    pub fn spared_by(&self) -> String {
        let stored =
            if self.column(SPARED_BY).is_some() { "ifNull(toString(stored.spared_by), '')" } else { "''" };
        format!("{stored} AS {SPARED_BY}")
    }

    /// A `SELECT` of the six columns of its alerts, in types that all sources share, and then of `more`.
    /// `value` is an expression over `stored.value`.
    pub fn select_alerts(&self, value: &str, more: &[String]) -> String {
        const TIME: &str = "DateTime64(3, 'UTC')";
        let fitted = |name: &str, wanted: &str, converted: String| match self.column(name) {
            Some(column) if column.plain_type() == wanted && !column.is_nullable() => {
                format!("stored.{name}")
            }
            _ => converted,
        };
        let text = |name| fitted(name, "String", format!("ifNull(toString(stored.{name}), '')"));
        let columns = [
            (
                WINDOW_END,
                fitted(WINDOW_END, TIME, format!("CAST(assumeNotNull(stored.{WINDOW_END}) AS {TIME})")),
            ),
            (RULE, text(RULE)),
            (SUBJECT_TYPE, text(SUBJECT_TYPE)),
            (SUBJECT, text(SUBJECT)),
            (VALUE, value.to_owned()),
            (RESTRICT_UNTIL, format!("CAST(stored.{RESTRICT_UNTIL} AS Nullable({TIME}))")),
        ];
        let columns =
            columns.iter().map(|(name, expr)| format!("{expr} AS {name}")).chain(more.iter().cloned());
        format!(
            "SELECT {} FROM {} AS stored",
            Vec::from_iter(columns).join(", "),
            quoted(&view_of(&self.name))
        )
    }
}
