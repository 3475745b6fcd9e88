//! What the server says of a table, and whether it can take an insert exactly once.

use serde::Deserialize;
use weir_engine::Fault;

use super::column_type::ColumnType;
use super::server::Database;
use super::syntax::{Call, Words, quoted, split, unquoted};

/// Views that feed each other in a circle are followed no further.
const MAX_DEPTH: usize = 16;

#[derive(Clone)]
pub(super) struct Name {
    pub database: String,
    pub table: String,
}

pub(super) struct Table {
    pub name: Name,
    pub columns: Vec<Column>,
    pub definition: Definition,
    pub followers: Vec<Follower>,
}

#[derive(Deserialize)]
pub(super) struct Definition {
    pub engine: String,
    engine_full: String,
    create_table_query: String,
    as_select: String,
    uuid: String,
    pub partition_key: String,
    pub sorting_key: String,
    dependencies_database: Vec<String>,
    dependencies_table: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Column {
    pub name: String,
    pub type_name: String,
    /// `DEFAULT`, `MATERIALIZED`, `ALIAS`, `EPHEMERAL` or empty.
    pub default_kind: String,
    pub default_expression: String,
    server_zone: String,
    /// None if Weir cannot write it.
    #[serde(skip)]
    pub column_type: Option<ColumnType>,
}

/// A table that inserts go on to: a materialized view's target, or a Distributed table's shard.
pub(super) struct Follower {
    /// The query that makes its rows, and the columns of that query.
    pub select: String,
    pub selected: Vec<String>,
    pub table: Table,
    is_shard: bool,
}

pub(super) struct Constraint<'a> {
    pub name: String,
    pub condition: &'a str,
}

impl Name {
    pub fn in_sql(&self) -> String {
        format!("{}.{}", quoted(&self.database), quoted(&self.table))
    }

    fn parameters(&self) -> [(&str, &str); 2] {
        [("database", &self.database), ("table", &self.table)]
    }

    pub fn columns(&self, server: &Database) -> Result<Vec<Column>, Fault> {
        let query = "SELECT name, type AS type_name, default_kind, default_expression, timezone() AS server_zone \
                     FROM system.columns WHERE database = {database:String} AND table = {table:String}";
        let mut columns: Vec<Column> = server.select(query, &self.parameters())?;
        for column in &mut columns {
            column.column_type = ColumnType::parse(&column.type_name, &column.server_zone);
        }
        Ok(columns)
    }

    fn definition(&self, server: &Database) -> Result<Option<Definition>, Fault> {
        let query = "SELECT engine, engine_full, create_table_query, as_select, uuid, partition_key, sorting_key, \
                     dependencies_database, dependencies_table \
                     FROM system.tables WHERE database = {database:String} AND name = {table:String}";
        Ok(server.select(query, &self.parameters())?.pop())
    }
}

impl Column {
    /// Whether the server computes it, so that an insert must not name it.
    pub fn is_computed(&self) -> bool {
        matches!(self.default_kind.as_str(), "MATERIALIZED" | "ALIAS")
    }
}

impl Table {
    /// None if it does not exist, or the user may not see it. The same leaves a follower out.
    pub fn read(server: &Database, name: Name) -> Result<Option<Self>, Fault> {
        Self::read_down_to(server, name, MAX_DEPTH)
    }

    fn read_down_to(server: &Database, name: Name, depth: usize) -> Result<Option<Self>, Fault> {
        let Some(depth) = depth.checked_sub(1) else { return Ok(None) };
        let Some(definition) = name.definition(server)? else { return Ok(None) };
        let columns = name.columns(server)?;
        let names = |columns: &[Column]| columns.iter().map(|column| column.name.clone()).collect();
        let mut followers = Vec::new();
        if let Some(shard) = definition.shard()
            && let Some(table) = Self::read_down_to(server, shard, depth)?
        {
            let select = format!("SELECT * FROM {}", name.in_sql());
            followers.push(Follower { select, selected: names(&columns), table, is_shard: true });
        }
        for (database, table) in definition.dependencies_database.iter().zip(&definition.dependencies_table) {
            let view = Name { database: database.clone(), table: table.clone() };
            if let Some(defined) = view.definition(server)?
                && let Some(target) = defined.view_target(&view)
                && let Some(table) = Self::read_down_to(server, target, depth)?
            {
                let selected = names(&view.columns(server)?);
                followers.push(Follower { select: defined.as_select, selected, table, is_shard: false });
            }
        }
        Ok(Some(Self { name, columns, definition, followers }))
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Of a Distributed table, on this server.
    pub fn shard(&self) -> Option<&Self> {
        self.followers.iter().find(|follower| follower.is_shard).map(|follower| &follower.table)
    }

    pub fn feeds_views(&self) -> bool {
        self.followers.iter().any(|follower| !follower.is_shard || follower.table.feeds_views())
    }

    pub fn constraints(&self) -> Vec<Constraint<'_>> {
        let mut constraints = Vec::new();
        for entry in Call::parse(&self.definition.create_table_query).arguments {
            if let ["CONSTRAINT", name, "CHECK", ..] = split(entry, ' ')[..] {
                let condition = &entry[format!("CONSTRAINT {name} CHECK ").len()..];
                constraints.push(Constraint { name: unquoted(name), condition });
            }
        }
        constraints
    }

    /// Fails unless this table and its followers drop an insert whose token they have seen.
    pub fn require_deduplication(&self, server: &Database) -> Result<(), Fault> {
        let Definition { engine, .. } = &self.definition;
        if let Some(advice) = self.what_deduplication_lacks(server)? {
            let problem =
                format!("the {engine} table `{}` would take a retried insert twice", self.name.table);
            return Err(server.address.refusal(&format!("{problem}. {advice}")));
        }
        self.followers.iter().try_for_each(|follower| follower.require_deduplication(server))
    }

    fn what_deduplication_lacks(&self, server: &Database) -> Result<Option<String>, Fault> {
        let engine = &self.definition.engine;
        if engine == "Distributed" {
            return Ok(self.what_sharding_lacks().map(str::to_owned));
        }
        let is_replicated = engine.starts_with("Replicated") || engine.starts_with("Shared");
        let (defaults, windows) = if is_replicated {
            let windows = [
                ("replicated_deduplication_window", 1000),
                ("replicated_deduplication_window_seconds", 604_800),
            ];
            ("replicated_merge_tree_settings", windows.to_vec())
        } else {
            ("merge_tree_settings", vec![("non_replicated_deduplication_window", 1000)])
        };
        for (window, advised) in windows {
            let alter = format!("ALTER TABLE {} MODIFY SETTING {window} = {advised}", self.name.in_sql());
            if !engine.ends_with("MergeTree") {
                return Ok(Some(format!("Use a MergeTree table, and run {alter}")));
            }
            let size = match self.definition.setting(window) {
                Some(own) => Some(own),
                None => server_default(server, defaults, window)?,
            };
            // Where the server keeps its defaults to itself, ClickHouse's own are assumed.
            let is_open = size.map_or(is_replicated, |size| size != "0");
            if !is_open {
                return Ok(Some(format!("Run {alter}")));
            }
        }
        Ok(None)
    }

    fn what_sharding_lacks(&self) -> Option<&'static str> {
        if Words::of(self.definition.sharding_key()).is_volatile() {
            return Some("Shard it by its columns, so that a row goes to the same shard every time");
        }
        if self.shard().is_none() {
            return Some("Connect to a server that has one of its shards, as a user who may see that table");
        }
        None
    }
}

impl Follower {
    fn require_deduplication(&self, server: &Database) -> Result<(), Fault> {
        let Table { name, definition: Definition { engine, .. }, followers, .. } = &self.table;
        if self.is_shard || engine.ends_with("MergeTree") || engine == "Distributed" {
            return self.table.require_deduplication(server);
        }
        if engine != "Null" {
            tracing::warn!(
                table = name.table,
                engine,
                "a materialized view's target cannot drop a retried insert"
            );
        }
        followers.iter().try_for_each(|follower| follower.require_deduplication(server))
    }
}

impl Definition {
    fn setting(&self, name: &str) -> Option<String> {
        let (_, rest) = self.engine_full.split_once(&format!(" {name} = "))?;
        Some(unquoted(split(rest, ',')[0]))
    }

    fn engine_arguments(&self) -> Vec<&str> {
        let Call { head, arguments } = Call::parse(&self.engine_full);
        // The first parentheses may be those of a later clause.
        if head == self.engine { arguments } else { Vec::new() }
    }

    /// The columns among the engine's arguments, which follow a replicated table's path and name.
    pub fn engine_columns(&self) -> Vec<String> {
        let arguments = self.engine_arguments().into_iter();
        arguments
            .filter(|argument| !argument.is_empty() && !argument.starts_with('\''))
            .map(unquoted)
            .collect()
    }

    /// Empty if there is none.
    pub fn sharding_key(&self) -> &str {
        self.engine_arguments().get(3).copied().filter(|_| self.engine == "Distributed").unwrap_or_default()
    }

    pub fn has_projection_against_delete(&self) -> bool {
        let entries = Call::parse(&self.create_table_query).arguments;
        entries.iter().any(|entry| entry.starts_with("PROJECTION "))
            && self.setting("lightweight_mutation_projection_mode").is_none_or(|mode| mode == "throw")
    }

    fn shard(&self) -> Option<Name> {
        let Call { head: "Distributed", arguments } = Call::parse(&self.engine_full) else { return None };
        Some(Name { database: unquoted(arguments.get(1)?), table: unquoted(arguments.get(2)?) })
    }

    fn view_target(&self, view: &Name) -> Option<Name> {
        if self.engine != "MaterializedView" {
            return None;
        }
        if let ["CREATE", "MATERIALIZED", "VIEW", _, "TO", target, ..] =
            split(&self.create_table_query, ' ')[..]
            && let [database, table] = split(target, '.')[..]
        {
            return Some(Name { database: unquoted(database), table: unquoted(table) });
        }
        Some(Name { database: view.database.clone(), table: format!(".inner_id.{}", self.uuid) })
    }
}

/// None if the user lacks the grant for that system table.
fn server_default(server: &Database, system_table: &str, setting: &str) -> Result<Option<String>, Fault> {
    let query = format!("SELECT value AS text FROM system.{system_table} WHERE name = {{setting:String}}");
    match server.texts(&query, &[("setting", setting)]) {
        Err(Fault::Permanent(_)) => Ok(None),
        answer => Ok(answer?.pop()),
    }
}
