//! What a test or a backtest gives a check.

use datafusion::arrow::datatypes::DataType;
use weir_check::Check;
use weir_connectors::alerts::{RESTRICT_UNTIL, SUBJECT, SUBJECT_TYPE, WINDOW_END};
use weir_connectors::file::small_table;
use weir_connectors::lists;
use weir_plan::check::REQUEST_TIME;
use weir_plan::{TIMESTAMP, Table};

/// The table that it writes.
pub const DECISIONS: &str = "decisions";

/// The check's own, and the time. It only names what a record holds, and is not used to read one.
pub fn request_table(check: &Check) -> Table {
    let mut table = check.plan.request.clone();
    table.columns.extend(time_table().columns);
    table
}

pub(super) fn time_table() -> Table {
    small_table(REQUEST_TIME, &[(REQUEST_TIME, TIMESTAMP)], &[])
}

/// Those that are empty unless they are given.
pub fn optional_tables() -> [Table; 2] {
    [lists::stand_in_table(), restrictions_table()]
}

/// A pipeline's alerts fit it.
pub(super) fn restrictions_table() -> Table {
    let subject = [(SUBJECT_TYPE, DataType::Utf8), (SUBJECT, DataType::Utf8)];
    small_table("restrictions", &subject, &[(RESTRICT_UNTIL, TIMESTAMP), (WINDOW_END, TIMESTAMP)])
}
