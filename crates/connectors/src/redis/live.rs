//! Which of the rows that a sink was given still matter. Does no I/O.

use weir_engine::{Changes, Fault, Given};

use super::options::SinkOptions;
use super::updates::{expiry_ms, updates};

/// A failover can lose a deletion too. No replica that is promoted lags by this much.
const DELETIONS_KEPT_MS: i64 = 600_000;

pub(super) fn live_rows(options: &SinkOptions, given: Given, now_ms: i64) -> Result<Vec<usize>, Fault> {
    let changes = Changes::of(given.rows);
    let expires = options.expiry_column.is_some() || options.ttl_ms.is_some();
    let has_expired =
        |row: usize| expires && expiry_ms(options, &changes.rows, row, given.at_ms[row]) <= now_ms;
    let deletes = |row| changes.is_deleted.value(row) || options.can_shorten_expiry() && has_expired(row);
    let mut live = Vec::new();
    for update in updates(options, &changes, given.at_ms, now_ms)? {
        let removed = update.removals.iter().map(|removal| removal.row);
        live.extend(removed.filter(|&row| deletes(row) && now_ms - given.at_ms[row] < DELETIONS_KEPT_MS));
        live.extend(update.writes.into_iter().flat_map(|write| write.rows).filter(|&row| !has_expired(row)));
    }
    live.sort_unstable();
    Ok(live)
}
