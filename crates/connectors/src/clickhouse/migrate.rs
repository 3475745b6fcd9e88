//! Brings a database up to date: a project's scripts, its sinks' tables, and the views over them.
//!
//! Nothing is dropped, and no column that exists is changed.

use weir_engine::Fault;

use super::catalog::{RELATIONS, Relation, ResultTable, view_of};
use super::definition::{Definition, ENGINE_COLUMNS, declaration};
use super::outline::{created_by, only_unites_views};
use super::schema::Schema;
use super::script::statements;
use super::syntax::quoted;
use crate::alerts::VALUE;

const LEDGER: &str =
    "(name String, applied_at DateTime('UTC') DEFAULT now()) ENGINE = MergeTree ORDER BY name";
const ALERTS_VIEW: &str = "alerts_view";
/// One of the tables that `weir serve` writes. Retention applies to it as to results.
pub const DECISIONS_TABLE: &str = "weir_decisions";

pub struct Script {
    pub name: String,
    pub sql: String,
}

pub enum Done {
    RanScript(String),
    CreatedTable(String),
    CreatedView(String),
    AddedColumns { table: String, columns: Vec<String> },
}

pub struct Migration<'a> {
    schema: &'a Schema,
    /// What the database has, or in a dry run would have by now.
    known: Vec<Relation>,
    report: &'a mut dyn FnMut(Done),
}

impl<'a> Migration<'a> {
    pub fn new(schema: &'a Schema, report: &'a mut dyn FnMut(Done)) -> Result<Self, Fault> {
        Ok(Self { schema, known: schema.database.select_if_exists(RELATIONS, &[])?, report })
    }

    /// Runs each script whose name starts with a digit once ever, in the order of names. The others
    /// define views, and run every time, once the sinks have their tables and columns.
    pub fn run(mut self, scripts: &[Script], sinks: &[Definition], is_served: bool) -> Result<(), Fault> {
        let mut scripts = Vec::from_iter(scripts);
        scripts.sort_by_key(|script| &script.name);
        let (numbered, views): (Vec<_>, Vec<_>) =
            scripts.iter().partition(|script| script.name.starts_with(|c: char| c.is_ascii_digit()));
        self.run_once(&numbered)?;
        let mut tables = Vec::from_iter(sinks.iter().map(|sink| sink.table.as_str()));
        if is_served {
            self.create_own_tables()?;
            tables.push("reviews");
        }
        sinks.iter().try_for_each(|sink| self.fit_table(sink))?;
        tables.iter().try_for_each(|table| self.fit_view(table))?;
        let mut defines_alerts = false;
        for script in views {
            for statement in statements_of(script)? {
                let is_alerts = created_by(&statement).is_some_and(|made| made.name == ALERTS_VIEW);
                // Such a one fails once its sources differ in their evidence. Weir's has the same rows.
                if !is_alerts || !only_unites_views(&statement) {
                    defines_alerts |= is_alerts;
                    self.execute(&statement).map_err(|fault| in_script(script, &fault))?;
                }
            }
        }
        if defines_alerts { Ok(()) } else { self.unite_alerts() }
    }

    fn run_once(&mut self, scripts: &[&Script]) -> Result<(), Fault> {
        let schema = self.schema;
        schema.open_ledger("weir_migrations", LEDGER)?;
        let applied = schema.database.texts_if_exists("SELECT name AS text FROM weir_migrations", &[])?;
        for script in scripts.iter().filter(|script| !applied.contains(&script.name)) {
            self.require_all_replicas()?;
            schema.run(&script.sql).map_err(|fault| in_script(script, &fault))?;
            schema
                .note("INSERT INTO weir_migrations (name) SELECT {name:String}", &[("name", &script.name)])?;
            self.learn(&statements_of(script)?)?;
            (self.report)(Done::RanScript(script.name.clone()));
        }
        Ok(())
    }

    fn create_own_tables(&mut self) -> Result<(), Fault> {
        for statement in statements(include_str!("own_tables.sql"), None).map_err(Fault::Permanent)? {
            if let Some(table) = created_by(&statement).filter(|table| self.find(&table.name).is_none()) {
                self.change(&statement, Done::CreatedTable(table.name.clone()))?;
                self.remember(table);
            }
        }
        Ok(())
    }

    fn fit_table(&mut self, sink: &Definition) -> Result<(), Fault> {
        let table = &sink.table;
        let unfit = |problem| Fault::Permanent(format!("the table `{table}`: {problem}"));
        let Some(mut stored) = self.find(table).cloned() else {
            let (sql, created) = sink.create().map_err(unfit)?;
            self.change(&sql, Done::CreatedTable(table.clone()))?;
            self.remember(created);
            return Ok(());
        };
        // A Distributed table, for one, would gain columns that its shards lack.
        let missing =
            if stored.engine.ends_with("MergeTree") { sink.missing_in(&stored) } else { Ok(Vec::new()) };
        let missing = missing.map_err(unfit)?;
        if missing.is_empty() {
            return Ok(());
        }
        let additions =
            missing.iter().map(|column| format!("\n  ADD COLUMN IF NOT EXISTS {}", declaration(column)));
        let columns = missing.iter().map(|column| column.name.clone()).collect();
        let sql = format!("ALTER TABLE {}{}", quoted(table), Vec::from_iter(additions).join(","));
        self.change(&sql, Done::AddedColumns { table: table.clone(), columns })?;
        stored.columns.extend(missing);
        self.remember(stored);
        Ok(())
    }

    /// A view that does more than show its table is someone's own, and stays.
    fn fit_view(&mut self, table: &str) -> Result<(), Fault> {
        let (name, Some(mut view)) = (view_of(table), self.find(table).cloned()) else { return Ok(()) };
        let count = view.columns.len();
        view.columns.retain(|column| ENGINE_COLUMNS.iter().all(|(name, _)| column.name != *name));
        let is_settled = |known: &Relation| {
            !only_unites_views(&known.query)
                || view.columns.iter().all(|column| known.column(&column.name).is_some())
        };
        if self.find(&name).is_some_and(is_settled) {
            return Ok(());
        }
        let hidden = format!(" EXCEPT ({})", ENGINE_COLUMNS.map(|(name, _)| name).join(", "));
        let query = format!(
            "SELECT *{} FROM {}{}",
            if view.columns.len() < count { &hidden } else { "" },
            quoted(table),
            if view.engine.ends_with("ReplacingMergeTree") || self.shards_replace(&view)? {
                " FINAL"
            } else {
                ""
            }
        );
        self.change(
            &format!("CREATE OR REPLACE VIEW {} AS {query}", quoted(&name)),
            Done::CreatedView(name.clone()),
        )?;
        self.remember(Relation { name, engine: "View".to_owned(), query, columns: view.columns });
        Ok(())
    }

    fn shards_replace(&self, table: &Relation) -> Result<bool, Fault> {
        Ok(table.engine == "Distributed"
            && self.schema.shard_engine(&table.name)?.ends_with("ReplacingMergeTree"))
    }

    /// For dashboards. Its values are floats only if some source's are no integers.
    fn unite_alerts(&mut self) -> Result<(), Fault> {
        self.learn(&[])?;
        let mut sources = ResultTable::all_in(&self.known);
        sources.retain(ResultTable::holds_alerts);
        if sources.is_empty() {
            return Ok(());
        }
        let is_integer =
            |source: &ResultTable| source.column(VALUE).is_some_and(|of| of.plain_type() == "Int64");
        let value = if sources.iter().all(is_integer) {
            "stored.value"
        } else {
            "toFloat64OrNull(toString(stored.value))"
        };
        let select = |source: &ResultTable| source.select_alerts(value, &[source.spared_by()]);
        let selects = Vec::from_iter(sources.iter().map(select)).join("\nUNION ALL ");
        self.execute(&format!("CREATE OR REPLACE VIEW {ALERTS_VIEW} AS\n{selects}"))
    }

    fn change(&mut self, sql: &str, done: Done) -> Result<(), Fault> {
        self.require_all_replicas()?;
        self.schema.run(sql)?;
        (self.report)(done);
        Ok(())
    }

    fn execute(&mut self, statement: &str) -> Result<(), Fault> {
        self.schema.run(statement)?;
        if let Some(made) = created_by(statement).filter(|made| made.name.ends_with("_view")) {
            // In a dry run it is taken to show its table.
            let shown = self.find(made.name.trim_end_matches("_view")).map(|table| table.columns.clone());
            self.remember(Relation { columns: shown.unwrap_or_default(), ..made });
        }
        Ok(())
    }

    fn learn(&mut self, statements: &[String]) -> Result<(), Fault> {
        if !self.schema.is_dry() {
            self.known = self.schema.database.select(RELATIONS, &[])?;
            return Ok(());
        }
        for made in statements.iter().filter_map(|statement| created_by(statement)) {
            if self.find(&made.name).is_none() {
                self.remember(made);
            }
        }
        Ok(())
    }

    fn require_all_replicas(&self) -> Result<(), Fault> {
        if !self.schema.leaves_out_replicas_of("weir_migrations")? {
            return Ok(());
        }
        Err(Fault::Permanent(format!(
            "the database `{}` is replicated, and migrations would change only one server. Set clickhouse_cluster",
            self.schema.database.address.database
        )))
    }

    fn find(&self, name: &str) -> Option<&Relation> {
        self.known.iter().find(|known| known.name == name)
    }

    fn remember(&mut self, relation: Relation) {
        self.known.retain(|known| known.name != relation.name);
        self.known.push(relation);
        self.known.sort_by(|left, right| left.name.cmp(&right.name));
    }
}

fn statements_of(script: &Script) -> Result<Vec<String>, Fault> {
    statements(&script.sql, None).map_err(|problem| in_script(script, &problem))
}

fn in_script(script: &Script, problem: &dyn std::fmt::Display) -> Fault {
    Fault::Permanent(format!("sql/{}: {problem}", script.name))
}
