//! The table of decisions: each request, and its answer.

use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::{ArrayRef, BooleanArray, StringArray, TimestampNanosecondArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::record_batch::RecordBatch;
use weir_check::{Check, Decision};
use weir_plan::check::REQUEST_TIME;
use weir_plan::{Column, Place, TIMESTAMP, Table};

use super::tables::DECISIONS;

const ANSWER: [(&str, DataType); 6] = [
    ("check", DataType::Utf8),
    ("allow", DataType::Boolean),
    ("reason", DataType::Utf8),
    ("retry_at", TIMESTAMP),
    ("shadow_reason", DataType::Utf8),
    ("replayed", DataType::Boolean),
];

/// A column of the request that is called like one of the answer has `request_` before its name.
pub(super) fn table(check: &Check) -> Table {
    let plain = |name: &str, data_type: &DataType| Column::plain(name, data_type.clone(), Place::default());
    let given = check.plan.request.columns.iter().map(|column| {
        let prefix = if ANSWER.iter().any(|(name, _)| *name == column.name) { "request_" } else { "" };
        Column { is_json: column.is_json, ..plain(&format!("{prefix}{}", column.name), &column.data_type) }
    });
    let answer = ANSWER.iter().map(|(name, data_type)| plain(name, data_type));
    let columns = given.chain([plain(REQUEST_TIME, &TIMESTAMP)]).chain(answer).collect();
    Table::unconnected(DECISIONS, columns, Place::default())
}

/// Each decision comes with its row of `requests`, whose last column is the time.
pub(super) fn rows(check: &Check, requests: &[ArrayRef], decided: &[(u32, Decision)]) -> Result<RecordBatch> {
    let places = UInt32Array::from_iter_values(decided.iter().map(|(row, _)| *row));
    let mut columns =
        requests.iter().map(|column| take(column, &places, None)).collect::<Result<Vec<_>, _>>()?;
    let decisions = || decided.iter().map(|(_, decision)| decision);
    let retry_at_ns = decisions().map(|decision| decision.retry_at_ms?.checked_mul(1_000_000));
    columns.extend([
        Arc::new(StringArray::from_iter_values(decisions().map(|_| &check.name))) as ArrayRef,
        Arc::new(BooleanArray::from_iter(decisions().map(|decision| decision.reason.is_none()))),
        Arc::new(StringArray::from_iter_values(decisions().map(Decision::reason_or_ok))),
        Arc::new(TimestampNanosecondArray::from_iter(retry_at_ns)),
        Arc::new(StringArray::from_iter(decisions().map(|decision| decision.shadow_reason.as_deref()))),
        Arc::new(BooleanArray::from_iter(decisions().map(|decision| decision.is_repeat))),
    ]);
    Ok(RecordBatch::try_new(table(check).schema(), columns)?)
}
