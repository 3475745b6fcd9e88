//! What the validators of several sinks share.

use datafusion::arrow::array::Array;
use datafusion::arrow::record_batch::RecordBatch;

/// Refuses the rows that have no value in `column`, which `user` needs.
pub(crate) fn refuse_nulls(rows: &RecordBatch, column: usize, user: &str) -> Vec<(usize, String)> {
    let Some(nulls) = rows.column(column).logical_nulls() else { return Vec::new() };
    let name = rows.schema_ref().field(column).name();
    let empty = (0..rows.num_rows()).filter(|&row| nulls.is_null(row));
    empty.map(|row| (row, format!("{user} needs `{name}`, and it is null"))).collect()
}
