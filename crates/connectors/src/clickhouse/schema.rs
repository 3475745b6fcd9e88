//! A database whose definitions are changed: on one server, or on every replica of a cluster.

use std::cell::RefCell;
use std::rc::Rc;

use weir_engine::Fault;

use super::address::Address;
use super::script::statements;
use super::server::{Database, at_first_contact};
use super::syntax::quoted;
use super::table::{Name, Table};

pub struct Schema {
    pub(super) database: Database,
    cluster: Option<String>,
    /// In a dry run, the statements that would have been sent.
    withheld: Option<Rc<RefCell<Vec<String>>>>,
}

impl Schema {
    /// Creates the database wherever it is missing. If it `is_dry`, nothing is changed, now or later.
    pub fn open(address: &Address, cluster: Option<&str>, is_dry: bool) -> Result<Self, Fault> {
        let withheld = is_dry.then(Rc::default);
        let at = |address: &Address| {
            let (cluster, withheld) = (cluster.map(str::to_owned), withheld.clone());
            Ok::<_, Fault>(Self { database: Database::new(address)?, cluster, withheld })
        };
        let schema = at(address)?;
        let exists = match schema.database.texts("SELECT '' AS text", &[]) {
            Ok(_) => true,
            Err(fault) if fault.to_string().contains("(UNKNOWN_DATABASE)") => false,
            Err(fault) => return Err(at_first_contact(fault)),
        };
        if exists {
            schema.check_not_local()?;
        }
        if !exists || cluster.is_some() {
            let mut system = address.clone();
            system.database = "system".to_owned();
            let system = at(&system)?;
            system.check_cluster()?;
            system.run(&format!("CREATE DATABASE IF NOT EXISTS {}", quoted(&address.database)))?;
        }
        Ok(schema)
    }

    /// With more shards, each would have its own record of migrations and its own part of the results.
    fn check_cluster(&self) -> Result<(), Fault> {
        let Some(cluster) = &self.cluster else { return Ok(()) };
        let query =
            "SELECT DISTINCT toString(shard_num) AS text FROM system.clusters WHERE cluster = {name:String}";
        let problem = match self.database.texts(query, &[("name", cluster)])?.len() {
            1 => return Ok(()),
            0 => format!("has no cluster `{cluster}`"),
            shards => format!("has {shards} shards in the cluster `{cluster}`"),
        };
        Err(Fault::Permanent(format!(
            "ClickHouse at {} {problem}. Set clickhouse_cluster to a cluster of one shard from system.clusters",
            self.database.address.origin
        )))
    }

    /// Tables that exist would stay as they are, beside replicated ones of the same names on the other servers.
    fn check_not_local(&self) -> Result<(), Fault> {
        let query = "SELECT name AS text FROM system.tables WHERE database = currentDatabase() \
                     AND name = 'weir_migrations' AND NOT startsWith(engine, 'Replicated')";
        if self.cluster.is_none() || self.database.texts(query, &[])?.is_empty() {
            return Ok(());
        }
        Err(Fault::Permanent(format!(
            "the database `{}` was made without clickhouse_cluster, so its tables are not replicated. \
             Name a new database in clickhouse_url, or leave that setting empty",
            self.database.address.database
        )))
    }

    /// Runs statements that were written for one server. None runs unless all can be read.
    pub(super) fn run(&self, script: &str) -> Result<(), Fault> {
        for statement in statements(script, self.cluster.as_deref()).map_err(Fault::Permanent)? {
            if let Some(withheld) = &self.withheld {
                withheld.borrow_mut().push(statement);
                continue;
            }
            let mut query = self.database.client.query_raw(&statement);
            if self.cluster.is_some() {
                // Otherwise one server's failure could come after the status 200, behind another's success.
                query = query.with_setting("distributed_ddl_output_mode", "none");
            }
            self.database.execute_query(query)?;
        }
        Ok(())
    }

    /// Writes to one of Weir's own records.
    pub(super) fn note(&self, insert: &str, parameters: &[(&str, &str)]) -> Result<(), Fault> {
        if self.is_dry() { Ok(()) } else { self.database.execute(insert, parameters) }
    }

    pub(super) fn is_dry(&self) -> bool {
        self.withheld.is_some()
    }

    /// The statements that a dry run has not sent.
    pub fn withheld(&self) -> Vec<String> {
        self.withheld.as_ref().map(|withheld| withheld.take()).unwrap_or_default()
    }

    /// That of a Distributed table's shard on this server, if there is one.
    pub(super) fn shard_engine(&self, table: &str) -> Result<String, Fault> {
        let name = Name { database: self.database.address.database.clone(), table: table.to_owned() };
        let table = Table::read(&self.database, name)?;
        Ok(table
            .as_ref()
            .and_then(Table::shard)
            .map(|shard| shard.definition.engine.clone())
            .unwrap_or_default())
    }

    /// Creates one of Weir's own tables, and waits for what was written to it through other replicas.
    pub(super) fn open_ledger(&self, name: &str, definition: &str) -> Result<(), Fault> {
        if self.is_dry() {
            return Ok(());
        }
        self.run(&format!("CREATE TABLE IF NOT EXISTS {name} {definition}"))?;
        if self.cluster.is_some() {
            self.run(&format!("SYSTEM SYNC REPLICA {name}"))?;
        }
        Ok(())
    }

    /// Whether `table` has replicas that a definition would not reach. A `Replicated` database reaches them itself.
    pub(super) fn leaves_out_replicas_of(&self, table: &str) -> Result<bool, Fault> {
        let query = "SELECT t.name AS text FROM system.tables AS t JOIN system.databases AS d ON t.database = d.name \
                     WHERE d.name = currentDatabase() AND d.engine = 'Atomic' \
                     AND t.name = {table:String} AND startsWith(t.engine, 'Replicated')";
        Ok(self.cluster.is_none() && !self.database.texts_if_exists(query, &[("table", table)])?.is_empty())
    }
}
