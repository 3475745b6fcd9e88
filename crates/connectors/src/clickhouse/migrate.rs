//! Applies a project's SQL scripts to ClickHouse.

use datafusion::sql::sqlparser::dialect::ClickHouseDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use serde::Deserialize;
use weir_engine::Fault;

use super::server::{Address, Database, at_first_contact, quoted};

pub struct Script {
    pub name: String,
    pub sql: String,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

/// Runs each script whose name starts with a digit once ever, in the order of names, and then the
/// others, which define views, every time. Returns the numbered ones that it ran.
pub fn migrate(address: &Address, scripts: &[Script]) -> Result<Vec<String>, Fault> {
    let database = Database::new(address)?;
    if let Err(fault) = database.execute("SELECT 1", &[]) {
        if !fault.to_string().contains("(UNKNOWN_DATABASE)") {
            return Err(at_first_contact(fault));
        }
        let mut system = address.clone();
        system.database = "system".to_owned();
        Database::new(&system)?
            .execute(&format!("CREATE DATABASE IF NOT EXISTS {}", quoted(&address.database)), &[])?;
    }
    let ledger = "CREATE TABLE IF NOT EXISTS weir_migrations (name String, applied_at DateTime('UTC') DEFAULT now()) \
                  ENGINE = MergeTree ORDER BY name";
    database.execute(ledger, &[])?;
    let applied: Vec<Named> = database.select("SELECT name FROM weir_migrations", &[])?;
    let is_numbered = |script: &Script| script.name.starts_with(|c: char| c.is_ascii_digit());
    let mut due: Vec<&Script> =
        scripts.iter().filter(|script| applied.iter().all(|done| done.name != script.name)).collect();
    due.sort_by_key(|script| (!is_numbered(script), &script.name));
    for script in &due {
        let in_script =
            |cause: &dyn std::fmt::Display| Fault::Permanent(format!("sql/{}: {cause}", script.name));
        for statement in statements(&script.sql).map_err(|cause| in_script(&cause))? {
            database.execute(&statement, &[]).map_err(|fault| in_script(&fault))?;
        }
        if is_numbered(script) {
            database.execute(
                "INSERT INTO weir_migrations (name) SELECT {name:String}",
                &[("name", &script.name)],
            )?;
        }
    }
    Ok(due.into_iter().filter(|script| is_numbered(script)).map(|script| script.name.clone()).collect())
}

/// ClickHouse takes one statement per request.
fn statements(sql: &str) -> Result<Vec<String>, String> {
    let tokens = Tokenizer::new(&ClickHouseDialect {}, sql.trim_start_matches('\u{feff}'))
        .with_unescape(false)
        .tokenize();
    let tokens = tokens.map_err(|error| error.to_string())?;
    let statements = tokens.split(|token| *token == Token::SemiColon);
    let statements =
        statements.filter(|tokens| tokens.iter().any(|token| !matches!(token, Token::Whitespace(_))));
    Ok(statements.map(|tokens| tokens.iter().map(Token::to_string).collect()).collect())
}

/// Makes `table` drop rows `days` after the time it is partitioned by, or keep them if `days` is
/// 0. Returns whether that is a change.
pub fn set_retention(address: &Address, table: &str, days: u32) -> Result<bool, Fault> {
    #[derive(Deserialize)]
    struct Stored {
        partition_key: String,
        engine_full: String,
    }
    let database = Database::new(address)?;
    let query = "SELECT partition_key, engine_full FROM system.tables WHERE database = currentDatabase() AND name = {table:String}";
    let Some(stored) = database.select::<Stored>(query, &[("table", table)])?.pop() else { return Ok(false) };
    let Some(column) = stored.partition_key.strip_prefix("toYYYYMM(").and_then(|rest| rest.strip_suffix(')'))
    else {
        return Ok(false);
    };
    // As ClickHouse prints it, which tells our own rule from one that the user wrote.
    let rule = format!(" TTL toDateTime({column}) + toIntervalDay(");
    let change = match stored.engine_full.split_once(&rule).and_then(|(_, rest)| rest.split_once(')')) {
        Some((current, _)) if current == days.to_string() => return Ok(false),
        None if days == 0 || stored.engine_full.contains(" TTL ") => return Ok(false),
        _ if days == 0 => "REMOVE TTL".to_owned(),
        _ => format!("MODIFY{rule}{days})"),
    };
    database.execute(&format!("ALTER TABLE {} {change}", quoted(table)), &[]).map(|()| true)
}
