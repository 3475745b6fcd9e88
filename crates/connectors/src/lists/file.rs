//! Entries of lists in files: to be imported, or to stand in for the lists in a test or a backtest.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use weir_engine::{Fault, Source};
use weir_plan::{TIMESTAMP, Table};

use super::declared::List;
use super::edit::{Action, Change, Edit};
use super::entries::{Lists, MAX_ENTRIES};
use crate::file::{FileSource, SmallRow, each_row, small_table};
use crate::format::{Format, without_defusing};

/// What tests and backtests call the table of all lists.
pub const STAND_IN: &str = "lists";

pub fn stand_in_table() -> Table {
    let required = [("list", DataType::Utf8), ("value", DataType::Utf8)];
    small_table(STAND_IN, &required, &[("expires_at", TIMESTAMP)])
}

/// Takes in the records of [`stand_in_table`].
pub fn load(lists: &Lists, source: &mut dyn Source) -> Result<(), Fault> {
    let mut edited_at_ms = 0;
    each_row(source, &stand_in_table(), |row| {
        let list = lists.find(row.text("list").unwrap_or_default())?;
        let Change { action, value, expires_at_ms, note } = change(list, row)?;
        edited_at_ms += 1;
        let (id, list, editor) = (String::new(), list.name.clone(), String::new());
        lists.merge([Edit { edited_at_ms, id, list, value, action, expires_at_ms, note, editor }]);
        Ok(())
    })
}

/// An addition for each row of a file with the columns `value`, and perhaps `expires_at` and `note`.
pub fn changes_in(path: &Path, list: &List) -> Result<Vec<Change>, Fault> {
    let optional = [("expires_at", TIMESTAMP), ("note", DataType::Utf8)];
    let table = small_table(&list.name, &[("value", DataType::Utf8)], &optional);
    let mut source = FileSource::new(vec![path.to_owned()], Format::JSON.layout(&table), Arc::default());
    let mut changes = Vec::new();
    each_row(&mut source, &table, |row| {
        if changes.len() == MAX_ENTRIES {
            return Err(format!("a list has at most {MAX_ENTRIES} entries"));
        }
        changes.push(change(list, row)?);
        Ok(())
    })?;
    if changes.is_empty() {
        return Err(Fault::Permanent(format!("{} has no entries", path.display())));
    }
    Ok(changes)
}

fn change(list: &List, row: &SmallRow) -> Result<Change, String> {
    let text = |column| without_defusing(row.text(column).unwrap_or_default());
    Ok(Change {
        action: Action::Add,
        value: list.canonical(text("value"))?,
        expires_at_ms: row.time_ms("expires_at"),
        note: text("note").to_owned(),
    })
}
