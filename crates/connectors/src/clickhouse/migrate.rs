//! Applies a project's SQL scripts to ClickHouse.

use weir_engine::Fault;

use super::schema::Schema;

const LEDGER: &str =
    "(name String, applied_at DateTime('UTC') DEFAULT now()) ENGINE = MergeTree ORDER BY name";

pub struct Script {
    pub name: String,
    pub sql: String,
}

/// Runs each script whose name starts with a digit once ever, in the order of names, and then the
/// others, which define views, every time. Returns the numbered ones that it ran.
pub fn migrate(schema: &Schema, scripts: &[Script]) -> Result<Vec<String>, Fault> {
    let database = &schema.database;
    schema.open_ledger("weir_migrations", LEDGER)?;
    let applied = database.texts("SELECT name AS text FROM weir_migrations", &[])?;
    let is_numbered = |script: &Script| script.name.starts_with(|c: char| c.is_ascii_digit());
    let mut due: Vec<&Script> = scripts.iter().filter(|script| !applied.contains(&script.name)).collect();
    due.sort_by_key(|script| (!is_numbered(script), &script.name));
    if due.iter().any(|script| is_numbered(script)) && schema.leaves_out_replicas_of("weir_migrations")? {
        return Err(Fault::Permanent(format!(
            "the database `{}` is replicated, and migrations would change only one server. Set clickhouse_cluster",
            database.address.database
        )));
    }
    for script in &due {
        schema.run(&script.sql).map_err(|fault| Fault::Permanent(format!("sql/{}: {fault}", script.name)))?;
        if is_numbered(script) {
            database.execute(
                "INSERT INTO weir_migrations (name) SELECT {name:String}",
                &[("name", &script.name)],
            )?;
        }
    }
    Ok(due.into_iter().filter(|script| is_numbered(script)).map(|script| script.name.clone()).collect())
}
