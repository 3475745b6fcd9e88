//! A [`Tracker`] for each kind of [`Summary`].

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Decimal256Array, Float64Array, Int64Array,
};
use datafusion::arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Float64Type, Int64Type, i256};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Result;
use weir_state::{RowDecoder, RowEncoder};

use super::accumulator::{Accumulator, Distinct, Tracker};
use super::bits::Bits;
use super::gather::unpack;
use super::moments::Moments;
use super::multiset::{Bytes, Multiset, entry_bytes};
use super::ranked::Ranked;
use super::reducer::{Ranges, Reducer, Summary, indices, one_each};
use super::stateful::Merges;
use super::top_values::Greatest;

/// `buckets` are those of the rows of `states`.
pub(super) fn tracker(
    reducer: &dyn Reducer,
    states: &[ArrayRef],
    buckets: &ScalarBuffer<i64>,
) -> Result<Box<dyn Tracker>> {
    let types = || states.iter().map(|column| column.data_type().clone());
    Ok(match reducer.summary() {
        Summary::ExactSum => Box::new(ExactSums::new(states)),
        Summary::FloatSum => Box::new(FloatSums::new(states)),
        Summary::First(order) => {
            let fields = types().zip(order).map(|(of, &options)| SortField::new_with_options(of, options));
            let converter = RowConverter::new(fields.collect())?;
            let rows = converter.convert_columns(states)?;
            Box::new(Firsts { converter, rows, summaries: Vec::new() })
        }
        Summary::Distinct(inner) => {
            let (items, lists) = unpack(&states[0], &one_each(states[0].len()));
            let of_items = inner.start(&items[items.len() - 1..], &one_each(items[0].len()))?;
            let inner = tracker(inner, &of_items, buckets)?;
            Box::new(DistinctItems { items: RowEncoder::new(&items)?, lists, inner, item: Vec::new() })
        }
        Summary::Moments(moments) => Box::new(Moments::new(moments, states)),
        Summary::Bits(is_set) => Box::new(Bits::new(is_set, &states[0])?),
        Summary::Ranked(quantile) => Box::new(Ranked::new(quantile, &states[0])?),
        Summary::Greatest(count) => Box::new(Greatest::new(count, &states[0])?),
        Summary::Merged(steps) => Box::new(Merges::new(steps, &states[0])),
        Summary::All => Box::new(AllRows {
            rows: RowEncoder::new(states)?,
            buckets: buckets.clone(),
            summaries: RowDecoder::new(&Vec::from_iter(types()), 0)?,
            types: types().collect(),
            row: Vec::new(),
        }),
    })
}

/// The aggregate of each range of a tracker's summaries.
pub(super) fn finish(reducer: &dyn Reducer, summaries: &[ArrayRef], ranges: &Ranges) -> Result<ArrayRef> {
    match reducer.summary() {
        Summary::Distinct(inner) => inner.finish(summaries, ranges),
        Summary::Ranked(quantile) => Ranked::finish(quantile, summaries, ranges),
        _ => reducer.finish(summaries, ranges),
    }
}

struct ExactSums {
    sums: Vec<i256>,
    counts: Vec<i64>,
    types: Vec<DataType>,
    summaries: Vec<(i256, i64)>,
}

impl ExactSums {
    fn new(states: &[ArrayRef]) -> Self {
        let column = &states[0];
        let sums = match column.data_type() {
            DataType::Int64 => {
                column.as_primitive::<Int64Type>().iter().map(|sum| sum.unwrap_or(0).into()).collect()
            }
            DataType::Decimal128(..) => column
                .as_primitive::<Decimal128Type>()
                .iter()
                .map(|sum| i256::from_i128(sum.unwrap_or(0)))
                .collect(),
            _ => column.as_primitive::<Decimal256Type>().iter().map(Option::unwrap_or_default).collect(),
        };
        let counts = match states.get(1) {
            Some(counts) => counts.as_primitive::<Int64Type>().values().to_vec(),
            None => (0..column.len()).map(|row| column.is_valid(row).into()).collect(),
        };
        let types = states.iter().map(|column| column.data_type().clone()).collect();
        Self { sums, counts, types, summaries: Vec::new() }
    }
}

impl Tracker for ExactSums {
    fn accumulator(&self) -> Accumulator {
        Accumulator::Exact { sum: i256::ZERO, count: 0 }
    }

    fn update(&mut self, accumulator: &mut Accumulator, row: usize, sign: i64) -> isize {
        if let Accumulator::Exact { sum, count } = accumulator {
            *sum = if sign > 0 { sum.wrapping_add(self.sums[row]) } else { sum.wrapping_sub(self.sums[row]) };
            *count += sign * self.counts[row];
        }
        0
    }

    fn summarize(&mut self, accumulator: &Accumulator) -> usize {
        let &Accumulator::Exact { sum, count } = accumulator else { return 0 };
        self.summaries.push((sum, count));
        1
    }

    fn take_summaries(&mut self) -> Result<Vec<ArrayRef>> {
        let summaries = std::mem::take(&mut self.summaries);
        let sums = summaries.iter().map(|(sum, _)| *sum);
        let nulls = Some(NullBuffer::from_iter(summaries.iter().map(|(_, count)| *count > 0)));
        let sums: ArrayRef = match self.types[0].clone() {
            DataType::Int64 => Arc::new(Int64Array::from_iter_values(sums.map(|sum| sum.as_i128() as i64))),
            of @ DataType::Decimal128(..) => {
                Arc::new(Decimal128Array::new(sums.map(i256::as_i128).collect(), nulls).with_data_type(of))
            }
            of => Arc::new(Decimal256Array::new(sums.collect(), nulls).with_data_type(of)),
        };
        let counts = Arc::new(Int64Array::from_iter_values(summaries.iter().map(|(_, count)| *count)));
        Ok([sums, counts][..self.types.len()].to_vec())
    }
}

struct FloatSums {
    sums: ScalarBuffer<f64>,
    errors: ScalarBuffer<f64>,
    counts: ScalarBuffer<i64>,
    summaries: Vec<(f64, i64)>,
}

impl FloatSums {
    fn new(states: &[ArrayRef]) -> Self {
        let [sums, errors] =
            [0, 1].map(|column| states[column].as_primitive::<Float64Type>().values().clone());
        Self {
            sums,
            errors,
            counts: states[2].as_primitive::<Int64Type>().values().clone(),
            summaries: Vec::new(),
        }
    }
}

impl Tracker for FloatSums {
    fn accumulator(&self) -> Accumulator {
        Accumulator::Float(Box::default())
    }

    fn update(&mut self, accumulator: &mut Accumulator, row: usize, sign: i64) -> isize {
        if let Accumulator::Float(sum) = accumulator {
            sum.update(self.sums[row], sign);
            sum.update(self.errors[row], sign);
            sum.count += sign * self.counts[row];
        }
        0
    }

    fn summarize(&mut self, accumulator: &Accumulator) -> usize {
        let Accumulator::Float(sum) = accumulator else { return 0 };
        let before = self.summaries.len();
        self.summaries.push((0.0, sum.count));
        self.summaries.extend(sum.terms().map(|term| (term, 0)));
        self.summaries.len() - before
    }

    fn take_summaries(&mut self) -> Result<Vec<ArrayRef>> {
        let (sums, counts): (Vec<f64>, Vec<i64>) = self.summaries.drain(..).unzip();
        let errors = Float64Array::from(vec![0.0; sums.len()]);
        Ok(vec![Arc::new(Float64Array::from(sums)), Arc::new(errors), Arc::new(Int64Array::from(counts))])
    }
}

/// Keeps rows in Arrow's row format, in which bytes sort as values do.
struct Firsts {
    converter: RowConverter,
    rows: Rows,
    summaries: Vec<Bytes>,
}

impl Tracker for Firsts {
    fn accumulator(&self) -> Accumulator {
        Accumulator::Rows(Multiset::new())
    }

    fn update(&mut self, accumulator: &mut Accumulator, row: usize, sign: i64) -> isize {
        update_rows(accumulator, self.rows.row(row).data(), sign)
    }

    fn summarize(&mut self, accumulator: &Accumulator) -> usize {
        let Accumulator::Rows(rows) = accumulator else { return 0 };
        let Some(first) = rows.first() else { return 0 };
        self.summaries.push(first);
        1
    }

    fn take_summaries(&mut self) -> Result<Vec<ArrayRef>> {
        let (parser, summaries) = (self.converter.parser(), std::mem::take(&mut self.summaries));
        Ok(self.converter.convert_rows(summaries.iter().map(|row| parser.parse(row)))?)
    }
}

fn update_rows(accumulator: &mut Accumulator, row: &[u8], sign: i64) -> isize {
    if let Accumulator::Rows(rows) = accumulator { rows.update(row, sign) } else { 0 }
}

struct DistinctItems {
    items: RowEncoder,
    /// The items of each row.
    lists: Vec<std::ops::Range<u32>>,
    inner: Box<dyn Tracker>,
    item: Vec<u8>,
}

impl Tracker for DistinctItems {
    fn accumulator(&self) -> Accumulator {
        Accumulator::Distinct(Box::new(Distinct {
            items: Default::default(),
            inner: self.inner.accumulator(),
        }))
    }

    fn update(&mut self, accumulator: &mut Accumulator, row: usize, sign: i64) -> isize {
        let Accumulator::Distinct(distinct) = accumulator else { return 0 };
        if distinct.items.is_empty() {
            distinct.items.reserve(self.lists[row].len());
        }
        let mut grown = 0;
        for item in indices(&self.lists[row]) {
            self.item.clear();
            self.items.append(item, &mut self.item);
            let copies = distinct.items.entry(Bytes::from_slice(&self.item)).or_insert(0);
            let was_absent = *copies == 0;
            *copies += sign;
            let is_absent = *copies == 0;
            if is_absent {
                distinct.items.remove(&self.item[..]);
            }
            if was_absent || is_absent {
                grown += sign as isize * entry_bytes(&self.item)
                    + self.inner.update(&mut distinct.inner, item, sign);
            }
        }
        grown
    }

    fn summarize(&mut self, accumulator: &Accumulator) -> usize {
        let Accumulator::Distinct(distinct) = accumulator else { return 0 };
        self.inner.summarize(&distinct.inner)
    }

    fn take_summaries(&mut self) -> Result<Vec<ArrayRef>> {
        self.inner.take_summaries()
    }
}

/// Keeps each row after its bucket, so that they come out in time order and need little sorting.
struct AllRows {
    rows: RowEncoder,
    buckets: ScalarBuffer<i64>,
    types: Vec<DataType>,
    summaries: RowDecoder,
    row: Vec<u8>,
}

impl Tracker for AllRows {
    fn accumulator(&self) -> Accumulator {
        Accumulator::Rows(Multiset::new())
    }

    fn update(&mut self, accumulator: &mut Accumulator, row: usize, sign: i64) -> isize {
        self.row.clear();
        self.row.extend(self.buckets[row].to_be_bytes());
        self.rows.append(row, &mut self.row);
        update_rows(accumulator, &self.row, sign)
    }

    fn summarize(&mut self, accumulator: &Accumulator) -> usize {
        let Accumulator::Rows(rows) = accumulator else { return 0 };
        let mut count = 0;
        rows.for_each(|row| {
            self.summaries.push(&row[size_of::<i64>()..]);
            count += 1;
        });
        count
    }

    fn take_summaries(&mut self) -> Result<Vec<ArrayRef>> {
        Ok(std::mem::replace(&mut self.summaries, RowDecoder::new(&self.types, 0)?).finish()?)
    }
}
