//! `top_values`. Its state is a list like its result, so it never holds more values than it gives.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, UInt32Array, make_comparator};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::Field;
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Result;

use super::accumulator::{Accumulator, Tracker};
use super::multiset::{Bytes, Multiset};
use super::reducer::{Ranges, Reducer, Summary, indices};

const DESCENDING: SortOptions = SortOptions { descending: true, nulls_first: false };

pub(super) struct TopValues {
    pub count: usize,
}

impl TopValues {
    /// A list for each range of `values`. That of a range with only nulls is null.
    fn pick(&self, values: &ArrayRef, ranges: impl Iterator<Item = Range<usize>>) -> Result<ArrayRef> {
        let compare = make_comparator(values, values, DESCENDING)?;
        let (mut picked, mut lengths, mut top) = (Vec::new(), Vec::new(), Vec::<u32>::new());
        for range in ranges {
            // Where values begin with their time, the last rows win and the others lose at once.
            for row in range.rev().filter(|&row| values.is_valid(row)) {
                let last = top.last().map(|&last| compare(last as usize, row));
                let place = match last {
                    None | Some(Ordering::Less) => Err(top.len()),
                    Some(Ordering::Equal) => continue,
                    Some(Ordering::Greater) => top.binary_search_by(|&kept| compare(kept as usize, row)),
                };
                if let Some(place) = place.err().filter(|&place| place < self.count) {
                    top.truncate(self.count - 1);
                    top.insert(place, row as u32);
                }
            }
            lengths.push(top.len());
            picked.append(&mut top);
        }
        lists(take(values, &UInt32Array::from(picked), None)?, lengths)
    }
}

fn lists(items: ArrayRef, lengths: Vec<usize>) -> Result<ArrayRef> {
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let nulls = NullBuffer::from_iter(lengths.iter().map(|&length| length > 0));
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), items, Some(nulls))?))
}

impl Reducer for TopValues {
    fn start(&self, inputs: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.pick(&inputs[0], ranges.iter().map(indices))?])
    }

    fn merge(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.finish(states, ranges)?])
    }

    fn finish(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<ArrayRef> {
        let lists = states[0].as_list::<i32>();
        let offset = |row: u32| lists.value_offsets()[row as usize] as usize;
        self.pick(lists.values(), ranges.iter().map(|range| offset(range.start)..offset(range.end)))
    }

    fn summary(&self) -> Summary<'_> {
        Summary::Greatest(self.count)
    }
}

/// Keeps the items of all lists in order. A summary is one list of the greatest.
pub(super) struct Greatest {
    count: usize,
    converter: RowConverter,
    items: Rows,
    offsets: OffsetBuffer<i32>,
    summaries: Vec<Bytes>,
    lengths: Vec<usize>,
}

impl Greatest {
    pub fn new(count: usize, states: &ArrayRef) -> Result<Self> {
        let states = states.as_list::<i32>();
        let converter =
            RowConverter::new(vec![SortField::new_with_options(states.value_type(), DESCENDING)])?;
        let items = converter.convert_columns(std::slice::from_ref(states.values()))?;
        let offsets = states.offsets().clone();
        Ok(Self { count, converter, items, offsets, summaries: Vec::new(), lengths: Vec::new() })
    }
}

impl Tracker for Greatest {
    fn accumulator(&self) -> Accumulator {
        Accumulator::Rows(Multiset::new())
    }

    fn update(&mut self, accumulator: &mut Accumulator, row: usize, sign: i64) -> isize {
        let Accumulator::Rows(kept) = accumulator else { return 0 };
        let items = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        items.map(|item| kept.update(self.items.row(item).data(), sign)).sum()
    }

    fn summarize(&mut self, accumulator: &Accumulator) -> usize {
        let Accumulator::Rows(kept) = accumulator else { return 0 };
        let greatest = kept.first_different(self.count);
        self.lengths.push(greatest.len());
        self.summaries.extend(greatest);
        1
    }

    fn take_summaries(&mut self) -> Result<Vec<ArrayRef>> {
        let (parser, summaries) = (self.converter.parser(), std::mem::take(&mut self.summaries));
        let items = self.converter.convert_rows(summaries.iter().map(|item| parser.parse(item)))?.remove(0);
        Ok(vec![lists(items, std::mem::take(&mut self.lengths))?])
    }
}
