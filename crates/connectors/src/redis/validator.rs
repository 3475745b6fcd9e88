//! The rows that a Redis sink cannot store as they are.

use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::{Changes, Validator};
use weir_plan::meaning::Digits;

use super::options::{SinkOptions, Target};
use crate::format::{Format, cell_text};
use crate::validation::refuse_nulls;

/// A double holds every number of this many digits.
const SAFE_DIGITS: usize = 15;

impl Validator for SinkOptions {
    fn refusals(&self, batch: &RecordBatch) -> Vec<(usize, String)> {
        let Changes { rows, is_deleted } = Changes::of(batch);
        let mut needed = Vec::from_iter(self.expiry_column);
        if self.format == Format::RawString {
            needed.push(0);
        }
        let mut of_values = Vec::new();
        if let Target::SortedSet { score, .. } = self.target {
            needed.push(score);
            of_values = refuse_scores(&rows, score);
        }
        let refuse_nulls = |column| refuse_nulls(&rows, column, "Redis");
        of_values.extend(needed.into_iter().flat_map(refuse_nulls));
        // A deletion needs only its place, where an earlier version of its row may well be.
        of_values.retain(|&(row, _)| !is_deleted.value(row));
        self.place_columns().into_iter().flat_map(refuse_nulls).chain(of_values).collect()
    }
}

/// Redis keeps a score as a double.
fn refuse_scores(rows: &RecordBatch, column: usize) -> Vec<(usize, String)> {
    let scores = rows.column(column);
    // A quotient is rounded already, so only what stands before its point must be kept.
    let is_rounded = Digits::of(scores.data_type()).is_some_and(Digits::is_quotient);
    let is_kept = |score: &str| match score.split_once('.') {
        Some((whole, _)) if is_rounded => survives_as_double(whole),
        _ => survives_as_double(score),
    };
    let refusal = |row| match cell_text(scores, row)? {
        score if score == "NaN" => Some((row, "its score is not a number".to_owned())),
        score if scores.data_type().is_floating() || is_kept(&score) => None,
        score => Some((row, format!("Redis would round the score {score}; CAST it to DOUBLE to allow that"))),
    };
    (0..rows.num_rows()).filter_map(refusal).collect()
}

/// Whether an integer or decimal reads back as it was written, as 19.99 does.
fn survives_as_double(number: &str) -> bool {
    let shortest =
        if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number };
    shortest.len() <= SAFE_DIGITS || number.parse::<f64>().is_ok_and(|double| double.to_string() == shortest)
}
