//! Deletes rows by their keys, with ClickHouse's lightweight `DELETE`. Repeating one is harmless.

use weir_engine::{Fault, Lease, lease_left};

use super::encode::Encoder;
use super::server::Database;
use super::syntax::quoted;
use super::table::Name;

/// Keeps a statement below the server's limits on the length of a query and on its elements.
const KEY_BYTES_PER_STATEMENT: usize = 100_000;

/// `keys` holds the key's columns alone.
pub(super) fn delete(
    server: &Database,
    table: &Name,
    keys: &Encoder,
    rows: &[usize],
    lease: &Lease,
) -> Result<(), Fault> {
    let mut lists: Vec<String> = Vec::new();
    for &row in rows {
        // A key that does not fit the table was never stored.
        let Some(key) = keys.tuple(row) else { continue };
        match lists.last_mut() {
            Some(list) if list.len() + key.len() < KEY_BYTES_PER_STATEMENT => *list += &format!(", {key}"),
            _ => lists.push(key),
        }
    }
    let columns = Vec::from_iter(keys.columns().map(|column| quoted(&column.name))).join(", ");
    for list in lists {
        let sql = format!("DELETE FROM {} WHERE ({columns}) IN ({list})", table.in_sql());
        // One key alone may be longer than the server allows by default.
        let query = server.client.query_raw(&sql).with_setting("max_query_size", (sql.len() + 1).to_string());
        lease_left(lease)?;
        server.execute_query(query)?;
    }
    Ok(())
}
