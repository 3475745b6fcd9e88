//! The SQL for a query. Names are quoted, and values are always bound.

use weir_connectors::clickhouse::quoted;

use crate::store::dataset::{Column, Kind, TIE};
use crate::store::query::{Part, Query, Search};

#[derive(Default)]
pub struct Statement {
    pub sql: String,
    /// Those of the parameters `p0`, `p1` and so on.
    pub values: Vec<String>,
}

impl Statement {
    /// Gives one row more than the limit, if there is one. The dataset's rows are those of all `relations`.
    pub fn rows(query: &Query, relations: &[String]) -> Self {
        let (mut statement, dataset) = (Self::default(), &query.dataset);
        let mut conditions = statement.conditions(query);
        conditions.extend(statement.beyond_cursor(query));
        let direction = if query.is_descending { "DESC" } else { "ASC" };
        let order =
            dataset.time.iter().chain(&dataset.identity).map(|name| format!("{} {direction}", quoted(name)));
        let (order, conditions) = (Vec::from_iter(order).join(", "), conditions.join(" AND "));
        let (skipped, limit) = (query.skipped(), query.limit + 1);
        // Each relation is read in its own order, and only as far as the page can reach.
        let leading = |relation| {
            format!(
                "(SELECT * FROM {relation} WHERE {conditions} ORDER BY {order} LIMIT {})",
                skipped + limit
            )
        };
        let tie = dataset.identity.last().filter(|last| *last == TIE).cloned();
        statement.sql = format!(
            "SELECT {} FROM ({}) ORDER BY {order} LIMIT {limit} OFFSET {skipped}",
            Vec::from_iter(dataset.columns.iter().map(shown).chain(tie)).join(", "),
            Vec::from_iter(relations.iter().map(leading)).join(" UNION ALL "),
        );
        statement
    }

    /// Gives `total`.
    pub fn count(query: &Query, relations: &[String]) -> Self {
        let mut statement = Self::default();
        let conditions = statement.conditions(query).join(" AND ");
        let count = |relation| format!("(SELECT count() FROM {relation} WHERE {conditions})");
        statement.sql =
            format!("SELECT {} AS total", Vec::from_iter(relations.iter().map(count)).join(" + "));
        statement
    }

    pub fn bind(&mut self, value: impl ToString, of: &str) -> String {
        self.values.push(value.to_string());
        format!("{{p{}:{of}}}", self.values.len() - 1)
    }

    pub fn bind_time(&mut self, time_ms: i64) -> String {
        format!("fromUnixTimestamp64Milli({}, 'UTC')", self.bind(time_ms, "Int64"))
    }

    fn conditions(&mut self, query: &Query) -> Vec<String> {
        let mut conditions = vec!["true".to_owned()];
        for (name, value) in &query.equal {
            let column = quoted(name);
            conditions.push(match query.dataset.kind_of(name) {
                Kind::Text => format!("{column} = {}", self.bind(value, "String")),
                Kind::Texts => format!("has({column}, {})", self.bind(value, "String")),
                Kind::Integer if value.parse::<i64>().is_ok() => {
                    format!("{column} = {}", self.bind(value, "Int64"))
                }
                _ => format!("toString({column}) = {}", self.bind(value, "String")),
            });
        }
        conditions.extend(
            query.search.as_ref().map(|search| self.search(search, query.dataset.kind_of(search.column))),
        );
        for (bound_ms, comparison) in [(query.from_ms, ">="), (query.to_ms, "<")] {
            if let Some((bound_ms, time)) = bound_ms.zip(query.dataset.time.as_ref()) {
                conditions.push(format!("{} {comparison} {}", quoted(time), self.bind_time(bound_ms)));
            }
        }
        conditions
    }

    fn search(&mut self, Search { column, text }: &Search, kind: Kind) -> String {
        let wanted = self.bind(text, "String");
        if kind != Kind::Json {
            return format!("positionCaseInsensitiveUTF8({column}, {wanted}) > 0");
        }
        // Finding the text is quick, and spares most rows from being parsed.
        let in_json = serde_json::Value::from(text.as_str()).to_string();
        let in_json = self.bind(&in_json[1..in_json.len() - 1], "String");
        format!(
            "position({column}, {in_json}) > 0 AND \
             arrayExists(member -> member.2 = {wanted}, JSONExtractKeysAndValues({column}, 'String'))"
        )
    }

    fn beyond_cursor(&mut self, query: &Query) -> Vec<String> {
        let (Some(cursor), dataset) = (&query.after, &query.dataset) else { return Vec::new() };
        let beyond = if query.is_descending { '<' } else { '>' };
        let (mut columns, mut values, mut conditions) = (Vec::new(), Vec::new(), Vec::new());
        if let Some(time) = &dataset.time {
            let instant = match cursor.position.time_ns {
                time_ns if time_ns % 1_000_000 == 0 => self.bind_time(time_ns / 1_000_000),
                time_ns => format!("fromUnixTimestamp64Nano({}, 'UTC')", self.bind(time_ns, "Int64")),
            };
            // This is the condition that the table's index can use.
            conditions.push(format!("{} {beyond}= {instant}", quoted(time)));
            columns.push(quoted(time));
            values.push(instant);
        }
        for (column, part) in dataset.identity.iter().zip(&cursor.position.identity) {
            columns.push(quoted(column));
            values.push(match part {
                Part::Integer(integer) => self.bind(integer, "Int64"),
                Part::Text(text) => self.bind(text, "String"),
            });
        }
        let or_at = if dataset.is_unique { "" } else { "=" };
        conditions.push(format!(
            "tuple({}) {beyond}{or_at} tuple({})",
            columns.join(", "),
            values.join(", ")
        ));
        conditions
    }
}

fn shown(Column { name, kind }: &Column) -> String {
    let name = quoted(name);
    if *kind == Kind::Decimal { format!("toString({name}) AS {name}") } else { name }
}
