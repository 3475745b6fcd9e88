//! `min`, `max`, `first_value` and `last_value`: the row that sorts first.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::{SortOptions, take, take_arrays};
use datafusion::common::Result;

use super::reducer::{Ranges, Reducer, Summary, indices, is_each_row, moved};
use super::row_order::RowOrder;

/// Its inputs and its state are the columns to sort by. The last one is the value.
pub(super) struct Pick {
    pub order: Vec<SortOptions>,
}

impl Pick {
    fn best_rows(&self, columns: &[ArrayRef], ranges: &Ranges) -> Result<UInt32Array> {
        if ranges.iter().all(|range| range.len() == 1) {
            return Ok(UInt32Array::from_iter_values(ranges.iter().map(|range| range.start)));
        }
        let order = RowOrder::new(columns, &self.order)?;
        if ranges.is_sorted_by(|earlier, later| earlier.end <= later.start) {
            let best = |range| indices(range).min_by(|&left, &right| order.compare(left, right));
            return Ok(ranges.iter().map(|range| best(range).map(|row| row as u32)).collect());
        }
        // Rows that could still be the best once those before them have left the window.
        let mut contenders: VecDeque<usize> = VecDeque::new();
        let mut window = 0..0;
        let best = ranges.iter().map(|range| {
            while contenders.pop_front_if(|row| *row < range.start as usize).is_some() {}
            for row in moved(&window, range).1 {
                while contenders.pop_back_if(|earlier| order.compare(*earlier, row).is_ge()).is_some() {}
                contenders.push_back(row);
            }
            window = range.clone();
            contenders.front().map(|&row| row as u32)
        });
        Ok(best.collect())
    }
}

impl Reducer for Pick {
    fn start(&self, inputs: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>> {
        self.merge(inputs, ranges)
    }

    fn merge(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>> {
        if is_each_row(ranges, states[0].len()) {
            return Ok(states.to_vec());
        }
        Ok(take_arrays(states, &self.best_rows(states, ranges)?, None)?)
    }

    fn finish(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<ArrayRef> {
        let values = &states[states.len() - 1];
        if is_each_row(ranges, values.len()) {
            return Ok(Arc::clone(values));
        }
        Ok(take(values, &self.best_rows(states, ranges)?, None)?)
    }

    fn summary(&self) -> Summary<'_> {
        Summary::First(&self.order)
    }
}
