//! Applies a project's SQL scripts to ClickHouse.

use datafusion::sql::sqlparser::dialect::ClickHouseDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use weir_engine::Fault;

use super::address::Address;
use super::server::{Database, at_first_contact};
use super::syntax::quoted;

pub struct Script {
    pub name: String,
    pub sql: String,
}

/// Runs each script whose name starts with a digit once ever, in the order of names, and then the
/// others, which define views, every time. Returns the numbered ones that it ran.
pub fn migrate(address: &Address, scripts: &[Script]) -> Result<Vec<String>, Fault> {
    let database = Database::new(address)?;
    if let Err(fault) = database.texts("SELECT '' AS text", &[]) {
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
    let applied = database.texts("SELECT name AS text FROM weir_migrations", &[])?;
    let is_numbered = |script: &Script| script.name.starts_with(|c: char| c.is_ascii_digit());
    let mut due: Vec<&Script> = scripts.iter().filter(|script| !applied.contains(&script.name)).collect();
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
