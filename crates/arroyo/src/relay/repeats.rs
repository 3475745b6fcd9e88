//! Finds the results that Arroyo writes a second time when it goes back to a checkpoint.

use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{Float64Type, UInt64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::row::{RowConverter, SortField};

/// A row is a repeat if an equal one lies within this many offsets before it. That depends on the
/// partition alone, so every relay finds the same rows in the same offsets.
pub(super) const REACH: i64 = 250_000;

/// A sum that is added up in another order ends in other digits. Dropping these leaves nine.
const UNSTEADY_BITS: u32 = 20;

#[derive(Default)]
pub(super) struct Repeats {
    last_offsets: HashMap<u64, i64>,
    in_order: VecDeque<(i64, u64)>,
}

impl Repeats {
    /// Whether each row is new. `offsets` go on rising from call to call.
    pub fn are_new(&mut self, columns: &[ArrayRef], offsets: &[i64]) -> Result<Vec<bool>, ArrowError> {
        let columns: Vec<ArrayRef> = columns.iter().map(steady).collect();
        let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
        let rows = RowConverter::new(fields.collect())?.convert_columns(&columns)?;
        let are_new = rows.iter().zip(offsets).map(|(row, &offset)| {
            while let Some((old, hash)) = self.in_order.pop_front_if(|(old, _)| *old < offset - REACH) {
                if self.last_offsets.get(&hash) == Some(&old) {
                    self.last_offsets.remove(&hash);
                }
            }
            let mut hasher = DefaultHasher::new();
            hasher.write(row.data());
            self.in_order.push_back((offset, hasher.finish()));
            self.last_offsets.insert(hasher.finish(), offset).is_none()
        });
        Ok(are_new.collect())
    }
}

fn steady(column: &ArrayRef) -> ArrayRef {
    let rounded = |float: f64| float.to_bits().wrapping_add(1 << (UNSTEADY_BITS - 1)) >> UNSTEADY_BITS;
    match column.as_primitive_opt::<Float64Type>() {
        Some(floats) => Arc::new(floats.unary::<_, UInt64Type>(rounded)),
        None => Arc::clone(column),
    }
}
