//! Applies the setting for retention to a table, unless the table's TTL is the user's own.
//!
//! A user's TTL can read just like Weir's, so the table `weir_retention` records what Weir set.

use serde::Deserialize;
use weir_engine::Fault;

use super::schema::Schema;
use super::syntax::{quoted, split};

const LEDGER: &str = "(name String, ttl String, set_at DateTime64(6, 'UTC') DEFAULT now64(6)) \
                      ENGINE = ReplacingMergeTree(set_at) ORDER BY name";

pub enum Retention {
    Unchanged,
    Changed,
    /// The table keeps a TTL that Weir did not set.
    UsersOwn,
}

#[derive(Deserialize)]
struct Stored {
    partition_key: String,
    engine_full: String,
}

/// Makes `table` drop rows `days` after the time it is partitioned by, or keep them if `days` is 0.
pub fn set_retention(schema: &Schema, table: &str, days: u32) -> Result<Retention, Fault> {
    let database = &schema.database;
    let query = "SELECT partition_key, engine_full FROM system.tables WHERE database = currentDatabase() AND name = {table:String}";
    let Some(stored) = database.select_if_exists::<Stored>(query, &[("table", table)])?.pop() else {
        return Ok(Retention::Unchanged);
    };
    let Some(column) = stored.partition_key.strip_prefix("toYYYYMM(").and_then(|rest| rest.strip_suffix(')'))
    else {
        return Ok(Retention::Unchanged);
    };
    // Spelled as the server prints it. Empty stands for no TTL.
    let rule = format!("toDateTime({column}) + toIntervalDay(");
    let wanted = if days == 0 { String::new() } else { format!("{rule}{days})") };
    let current = stored.ttl();
    if days == 0 && !current.starts_with(&rule) {
        return Ok(Retention::Unchanged);
    }

    schema.open_ledger("weir_retention", LEDGER)?;
    let query = "SELECT ttl AS text FROM weir_retention FINAL WHERE name = {table:String}";
    let recorded = database.texts_if_exists(query, &[("table", table)])?.pop().unwrap_or_default();
    // A TTL that agrees with the setting counts as Weir's, which also makes up for a crash before the record.
    let is_ours = current.is_empty() || current == recorded || current == wanted;
    if !is_ours {
        return Ok(Retention::UsersOwn);
    }
    if current != wanted {
        let change = if wanted.is_empty() { "REMOVE TTL".to_owned() } else { format!("MODIFY TTL {wanted}") };
        schema.run(&format!("ALTER TABLE {} {change}", quoted(table)))?;
    }
    if recorded != wanted {
        let record = "INSERT INTO weir_retention (name, ttl) SELECT {table:String}, {ttl:String}";
        schema.note(record, &[("table", table), ("ttl", &wanted)])?;
    }
    Ok(if current == wanted { Retention::Unchanged } else { Retention::Changed })
}

impl Stored {
    fn ttl(&self) -> String {
        let words = split(&self.engine_full, ' ').into_iter().skip_while(|&word| word != "TTL").skip(1);
        Vec::from_iter(words.take_while(|&word| word != "SETTINGS")).join(" ")
    }
}
