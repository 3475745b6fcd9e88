//! Finds the rows that made the server refuse an insert.
//!
//! Constraints, computed columns, keys and materialized views are the server's to evaluate. A trial
//! has it evaluate them in a `SELECT`, so nothing is stored and the insert's token stays unused.

use base64::Engine as _;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use weir_engine::Fault;

use super::encode::{Encoder, FORMAT, Refusals};
use super::server::Database;
use super::syntax::{literal, quoted, split};
use super::table::{Follower, Name, Table};

const ROWS_PER_TRIAL: usize = 10_000;
/// Stands for the rows on trial in the text of a query. No definition that the server prints holds a NUL.
const ROWS: &str = "\0";

pub(super) struct Trial<'a> {
    pub server: &'a Database,
    pub encoder: &'a Encoder<'a>,
}

#[derive(Deserialize)]
struct Verdict {
    is_broken: bool,
}

impl Trial<'_> {
    /// Fails for good if the trial cannot be held, whatever the rows.
    pub fn refusals(&self, table: &Table, rows: &[usize]) -> Result<Refusals, Fault> {
        let given = Vec::from_iter(self.encoder.columns().map(|column| column.name.clone()));
        let stored = as_stored(table, ROWS, &given);
        let mut queries = vec![evaluation(table, &stored)];
        self.run::<IgnoredAny>(&queries[0], &[])?;
        for query in evaluations_of_followers(table, &stored) {
            match self.run::<IgnoredAny>(&query, &[]) {
                Ok(_) => queries.push(query),
                // A view may read what this user may not, and need not be the one that failed.
                Err(Fault::Permanent(_)) => {}
                Err(transient) => return Err(transient),
            }
        }
        let mut refusals = Refusals::new();
        for rows in rows.chunks(ROWS_PER_TRIAL) {
            self.find_violations(table, &stored, rows, &mut refusals)?;
            for query in &queries {
                let left: Vec<usize> =
                    rows.iter().copied().filter(|row| !refusals.contains_key(row)).collect();
                self.isolate(query, &left, &mut refusals)?;
            }
        }
        Ok(refusals)
    }

    /// The quick way for the commonest cause: one query, however many rows break a constraint.
    fn find_violations(
        &self,
        table: &Table,
        stored: &str,
        rows: &[usize],
        refusals: &mut Refusals,
    ) -> Result<(), Fault> {
        for constraint in table.constraints() {
            let query = format!("SELECT {} AS is_broken FROM ({stored})", is_broken(constraint.condition));
            let verdicts: Vec<Verdict> = match self.run(&query, rows) {
                // Some row cannot even be evaluated, which `isolate` will find.
                Err(Fault::Permanent(_)) => continue,
                verdicts => verdicts?,
            };
            let reason = format!(
                "it breaks the ClickHouse constraint `{}`: CHECK {}",
                constraint.name, constraint.condition
            );
            for (&row, verdict) in rows.iter().zip(verdicts) {
                if verdict.is_broken {
                    refusals.entry(row).or_insert_with(|| reason.clone());
                }
            }
        }
        Ok(())
    }

    /// Halves the rows for which `query` fails, until each failure is a single row.
    fn isolate(&self, query: &str, rows: &[usize], refusals: &mut Refusals) -> Result<(), Fault> {
        match (self.run::<IgnoredAny>(query, rows), rows) {
            (Err(Fault::Permanent(cause)), &[row]) => {
                refusals.insert(row, cause);
                Ok(())
            }
            (Err(Fault::Permanent(_)), [_, _, ..]) => {
                let (first, second) = rows.split_at(rows.len() / 2);
                self.isolate(query, first, refusals)?;
                self.isolate(query, second, refusals)
            }
            (outcome, _) => outcome.map(drop),
        }
    }

    fn run<T: DeserializeOwned>(&self, query: &str, rows: &[usize]) -> Result<Vec<T>, Fault> {
        let sql = query.replace(ROWS, &self.select(rows)?);
        let query = (self.server.client.query_raw(&sql))
            .with_setting("max_query_size", (sql.len() + 1).to_string())
            // One thread answers in the order of the rows.
            .with_setting("max_threads", "1");
        self.server.fetch(query)
    }

    /// A query that gives these rows.
    fn select(&self, rows: &[usize]) -> Result<String, Fault> {
        if rows.is_empty() {
            // Given no rows, `format` in ClickHouse 25.8 has no columns either.
            let columns =
                self.encoder.columns().map(|column| format!("{} {}", quoted(&column.name), column.type_name));
            let structure = literal(&Vec::from_iter(columns).join(", "));
            return Ok(format!("SELECT * FROM format(JSONEachRow, {structure}, '{{}}') LIMIT 0"));
        }
        let bytes = self.encoder.encode(rows.iter().copied()).map_err(Fault::Permanent)?;
        let data = base64::engine::general_purpose::STANDARD.encode(bytes);
        Ok(format!("SELECT * FROM format({FORMAT}, base64Decode('{data}'))"))
    }
}

/// The rows of the query `source`, whose columns are `given`, with the table's types and other columns.
fn as_stored(table: &Table, source: &str, given: &[String]) -> String {
    let columns = table.columns.iter().map(|column| {
        let (name, type_name) = (quoted(&column.name), literal(&column.type_name));
        let value = if given.contains(&column.name) {
            name.clone()
        } else if column.default_expression.is_empty() {
            format!("defaultValueOfTypeName({type_name})")
        } else {
            column.default_expression.clone()
        };
        format!("CAST(({value}), {type_name}) AS {name}")
    });
    format!("SELECT {} FROM ({source})", Vec::from_iter(columns).join(", "))
}

/// A query that fails where the table would refuse the rows `stored`.
fn evaluation(table: &Table, stored: &str) -> String {
    let columns = table.columns.iter().filter(|column| column.default_kind != "ALIAS");
    let mut evaluated: Vec<String> = columns.map(|column| quoted(&column.name)).collect();
    for key in [&table.definition.partition_key, &table.definition.sorting_key] {
        // A sorting key may give directions, which are no part of an expression.
        evaluated.extend(split(key, ',').iter().map(|part| part.trim_end_matches(" DESC").to_owned()));
    }
    evaluated.retain(|expression| !expression.is_empty());
    for constraint in table.constraints() {
        let message =
            literal(&format!("a row breaks the constraint `{}` of `{}`", constraint.name, table.name.table));
        evaluated.push(format!("throwIf({}, {message})", is_broken(constraint.condition)));
    }
    format!("SELECT sum(ignore({})) FROM ({stored})", evaluated.join(", "))
}

fn evaluations_of_followers(table: &Table, stored: &str) -> Vec<String> {
    let mut queries = Vec::new();
    for follower in &table.followers {
        let selected = selected_from(&table.name, stored, follower);
        let passed_on = as_stored(&follower.table, &selected, &follower.selected);
        queries.push(evaluation(&follower.table, &passed_on));
        queries.extend(evaluations_of_followers(&follower.table, &passed_on));
    }
    queries
}

/// The follower's query, reading the rows `stored` in place of the table `source`.
fn selected_from(source: &Name, stored: &str, follower: &Follower) -> String {
    let stand_in = quoted(&source.table);
    let mut select = follower.select.clone();
    // The server prints the database's name, and quotes a name only where it must.
    for database in [&source.database, &quoted(&source.database)] {
        for table in [&source.table, &stand_in] {
            select = select.replace(&format!("FROM {database}.{table}"), &format!("FROM {table}"));
        }
    }
    format!("WITH {stand_in} AS ({stored}) SELECT * FROM ({select})")
}

/// A null breaks a constraint too.
fn is_broken(condition: &str) -> String {
    format!("toBool(NOT ifNull(({condition}), 0))")
}
