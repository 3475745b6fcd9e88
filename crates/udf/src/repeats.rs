//! Calls a function once for each distinct text, where a batch has only a few.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringArray, UInt32Array};

/// With fewer rows for each distinct text than this, finding them costs more than it saves.
const ROWS_PER_TEXT: usize = 8;
/// This many rows may all differ before the search is given up.
const PATIENT_ROWS: usize = 24;
const FEWEST_ROWS: usize = 256;

/// The arguments with one row for each distinct text, and for each given row its place among those.
pub(crate) struct Distinct {
    pub arguments: Vec<ArrayRef>,
    pub count: usize,
    pub places: UInt32Array,
}

/// None unless just one argument varies, which is text that repeats. A column of one row is a constant.
pub(crate) fn distinct(arguments: &[ArrayRef], rows: usize) -> Option<Distinct> {
    let mut varying = arguments.iter().enumerate().filter(|(_, argument)| argument.len() > 1);
    let (position, column) = varying.next().filter(|_| rows >= FEWEST_ROWS && varying.next().is_none())?;
    let mut texts = Vec::new();
    let mut known: HashMap<Option<&str>, u32, foldhash::fast::RandomState> = HashMap::default();
    let mut places = Vec::with_capacity(rows);
    for (row, text) in column.as_string_opt::<i32>()?.iter().enumerate() {
        places.push(*known.entry(text).or_insert_with(|| {
            texts.push(text);
            texts.len() as u32 - 1
        }));
        if texts.len() > PATIENT_ROWS + row / ROWS_PER_TEXT {
            return None;
        }
    }
    let mut arguments = arguments.to_vec();
    let count = texts.len();
    arguments[position] = Arc::new(StringArray::from(texts));
    Some(Distinct { arguments, count, places: places.into() })
}
