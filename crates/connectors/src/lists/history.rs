//! Every edit of the lists, in ClickHouse.

use weir_engine::Fault;

use super::edit::Edit;
use crate::clickhouse::{Address, Database};

pub const EDITS_TABLE: &str = "weir_list_edits";

macro_rules! edits_where {
    ($rest:literal) => {
        concat!(
            "SELECT toUnixTimestamp64Milli(edited_at) AS edited_at_ms, id, list, value, action, ",
            "toUnixTimestamp64Milli(expires_at) AS expires_at_ms, note, editor FROM weir_list_edits FINAL ",
            $rest
        )
    };
}

/// The last [`Edit`] of each entry.
pub const LATEST_EDITS: &str = edits_where!("ORDER BY edited_at DESC, id DESC LIMIT 1 BY list, value");

pub struct History(Database);

impl History {
    pub fn new(address: &Address) -> Result<Self, Fault> {
        Database::new(address).map(Self)
    }

    pub fn latest(&self) -> Result<Vec<Edit>, Fault> {
        self.0.select_if_exists(LATEST_EDITS, &[])
    }

    /// Newest first. An empty `value` stands for all.
    pub fn of(&self, list: &str, value: &str) -> Result<Vec<Edit>, Fault> {
        let query = edits_where!(
            "WHERE list = {list:String} AND {value:String} IN ('', value) ORDER BY edited_at DESC, value"
        );
        self.0.select_if_exists(query, &[("list", list), ("value", value)])
    }

    pub fn record(&self, edits: &[Edit]) -> Result<(), Fault> {
        let lines = String::from_iter(edits.iter().map(|edit| format!("{}\n", edit.row())));
        self.0.insert_json(EDITS_TABLE, lines.into_bytes())
    }
}
