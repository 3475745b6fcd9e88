//! The mark that tells "not restricted" from "lost".
//!
//! Each slot has one, so the script that reads a restriction reads its mark in the same step. A flush
//! takes the mark with it, and one from before a restart or a failover names another server.
//!
//! | state | meaning |
//! |---|---|
//! | `emptied` | being restored: the mark has gone |
//! | `unknown` | being restored: there was no mark, and there may never have been one |
//! | `replaced` | being restored: the mark was another server's |
//! | `assumed` | ClickHouse could not be asked in time, and the slot is used as it is |
//! | `restored` | the slot has all that ClickHouse knows of |

use weir_connectors::redis::Slot;

pub const MARK: &str = "restored:v1";

/// `slot` is None on a server without slots.
pub fn mark_key(slot: Option<Slot>) -> String {
    slot.map_or_else(|| MARK.to_owned(), |slot| slot.key(MARK))
}

/// Puts `mark.lua` before `script`. Without comments, since a cluster may be sent it once for each slot.
pub fn after_mark(script: &str) -> String {
    let lines = include_str!("mark.lua").lines().chain(script.lines()).map(str::trim_start);
    Vec::from_iter(lines.filter(|line| !line.starts_with("--"))).join("\n")
}
