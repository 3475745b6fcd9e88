//! Rows on their way to a keyed operator, each as the bytes of an item.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, BinaryArray, Int8Array, Int64Array, NullArray, UInt64Array,
};
use datafusion::arrow::buffer::{OffsetBuffer, ScalarBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Int8Type, Int64Type, SchemaRef, UInt64Type};
use datafusion::common::{Result, exec_err};
use datafusion::physical_expr::PhysicalExpr;
use weir_plan::expr;
use weir_plan::keyed::KeyedInput;
use weir_state::{Entries, Id, Item, ItemParts, KeyHasher, take_columns};

use super::work::{Change, Condensed, Encoding, Origins, PerKey, RowFormat, TIMER, Timer};
use crate::rows::{Rows, evaluate_all};
use crate::tags::Tags;

/// When a row is due that waits for nothing.
pub(super) const AT_ONCE: i64 = i64::MAX;
/// Is added to the input of a row that can match no other.
const NO_MATCH: i8 = 2;
/// Fewer are not worth condensing.
const FEW_ROWS: usize = 4;

pub(super) struct Intake {
    keys: Vec<Arc<dyn PhysicalExpr>>,
    time: Option<Arc<dyn PhysicalExpr>>,
    plan: KeyedInput,
    hashers: [KeyHasher; 2],
}

impl Intake {
    pub fn new(plan: &KeyedInput, schema: &SchemaRef, hasher: KeyHasher) -> Result<Self> {
        let time = plan.wait.as_ref().and_then(|wait| wait.time.as_ref());
        Ok(Self {
            keys: expr::compile_all(&plan.keys, schema)?,
            time: time.map(|time| expr::compile(time, schema)).transpose()?,
            plan: plan.clone(),
            hashers: [hasher, hasher.labelled("check")],
        })
    }

    pub fn waits(&self) -> bool {
        self.plan.wait.is_some()
    }

    /// That of an operator without keys.
    pub fn only_id(&self) -> Id {
        Id { key: self.hashers[0].seed, check: self.hashers[1].seed }
    }

    /// Rows with the columns of a [`Mail`], which are due at their times.
    pub fn prepare(&self, operator: &impl PerKey, input: usize, rows: &Rows) -> Result<Rows> {
        let mut rows = rows.clone();
        rows.tags.times = self.times(&rows)?;
        let unread = || Arc::new(NullArray::new(rows.len())) as ArrayRef;
        let columns = rows.batch.columns().iter().zip(&self.plan.kept);
        let kept =
            Vec::from_iter(columns.map(|(column, is_kept)| if *is_kept { column.clone() } else { unread() }));
        let mut keys = evaluate_all(&self.keys, &rows)?;
        let may_condense = !self.waits() && rows.len() >= FEW_ROWS;
        let condensed = may_condense.then(|| operator.condense(&rows, &keys, &kept)).transpose()?.flatten();
        let (tags, encoding) = match condensed {
            Some(Condensed { chosen, encoding }) => {
                keys = take_columns(&keys, &chosen)?;
                (rows.tags.take(chosen.values()), encoding)
            }
            None => (rows.tags.clone(), operator.encoding(input, &rows, &kept)?),
        };
        let can_match = |row: usize| encoding.can_match.as_ref().is_none_or(|can_match| can_match.value(row));
        let mail = Mail {
            checks: self.hashers[1].keys(&keys, tags.len())?.into(),
            times_ns: tags.times.clone(),
            item_times: encoding.times.clone().unwrap_or_else(|| vec![0; tags.len()].into()),
            items: items(&encoding, &tags)?,
            inputs: (0..tags.len())
                .map(|row| input as i8 + if can_match(row) { 0 } else { NO_MATCH })
                .collect(),
            signs: (0..tags.len()).map(|row| tags.sign(row)).collect(),
        };
        let due = |time_ns: &i64| {
            let wait = self.plan.wait.as_ref();
            wait.map_or(AT_ONCE, |wait| time_ns.saturating_add(1 + wait.lag_ns).clamp(0, AT_ONCE - 1))
        };
        let scopes = Some(self.hashers[0].keys(&keys, tags.len())?.into());
        Rows::of(mail.into_columns(), Tags { scopes, ..Tags::at(tags.times.iter().map(due).collect()) })
    }

    fn times(&self, rows: &Rows) -> Result<ScalarBuffer<i64>> {
        let (Some(time), Some(wait)) = (&self.time, &self.plan.wait) else {
            let shift_ns = self.plan.wait.as_ref().map_or(0, |wait| wait.shift_ns);
            let times = &rows.tags.times;
            return Ok(if shift_ns == 0 {
                times.clone()
            } else {
                times.iter().map(|time_ns| time_ns - shift_ns).collect()
            });
        };
        let times = cast(&time.evaluate(&rows.batch)?.into_array(rows.len())?, &DataType::Int64)?;
        Ok(times.as_primitive::<Int64Type>().values().iter().map(|time_ns| time_ns - wait.shift_ns).collect())
    }
}

fn items(encoding: &Encoding, tags: &Tags) -> Result<BinaryArray> {
    let mut bytes = Vec::with_capacity(64 * tags.len());
    let mut offsets = Vec::with_capacity(tags.len() + 1);
    offsets.push(0);
    for row in 0..tags.len() {
        let parts = ItemParts {
            order: |out: &mut Vec<u8>| encoding.order.iter().for_each(|order| order.append(row, out)),
            row: |out: &mut Vec<u8>| match &encoding.row {
                RowFormat::None => {}
                RowFormat::Plain(encoder) => encoder.append(row, out),
                RowFormat::Sortable(encoder) => encoder.append(row, out),
            },
            extra: |out: &mut Vec<u8>| append_extras(encoding, row, out),
            origin: match &encoding.origins {
                Origins::None => Some(0),
                Origins::Always => Some(tags.origin(row)).filter(|&origin| origin != 0),
                Origins::Given(origins) => Some(origins[row]),
            },
        };
        parts.append(&mut bytes);
        let Ok(end) = i32::try_from(bytes.len()) else { return exec_err!("a row is too large to keep") };
        offsets.push(end);
    }
    Ok(BinaryArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), None))
}

fn append_extras(encoding: &Encoding, row: usize, out: &mut Vec<u8>) {
    let Some((last, others)) = encoding.extras.split_last() else { return };
    for part in others {
        let start = out.len();
        out.extend_from_slice(&[0; size_of::<u32>()]);
        part.append(row, out);
        let length = (out.len() - start - size_of::<u32>()) as u32;
        out[start..][..size_of::<u32>()].copy_from_slice(&length.to_le_bytes());
    }
    last.append(row, out);
}

/// Changes and timers in columns, as they are exchanged and as they wait in a timeline.
pub(super) struct Mail {
    pub checks: ScalarBuffer<u64>,
    times_ns: ScalarBuffer<i64>,
    pub item_times: ScalarBuffer<i64>,
    items: BinaryArray,
    inputs: ScalarBuffer<i8>,
    signs: ScalarBuffer<i8>,
}

impl Mail {
    pub fn of(columns: &[ArrayRef]) -> Self {
        let integers = |column: usize| columns[column].as_primitive::<Int64Type>().values().clone();
        let bytes = |column: usize| columns[column].as_primitive::<Int8Type>().values().clone();
        Self {
            checks: columns[0].as_primitive::<UInt64Type>().values().clone(),
            times_ns: integers(1),
            item_times: integers(2),
            items: columns[3].as_binary().clone(),
            inputs: bytes(4),
            signs: bytes(5),
        }
    }

    fn into_columns(self) -> Vec<ArrayRef> {
        vec![
            Arc::new(UInt64Array::new(self.checks, None)),
            Arc::new(Int64Array::new(self.times_ns, None)),
            Arc::new(Int64Array::new(self.item_times, None)),
            Arc::new(self.items),
            Arc::new(Int8Array::new(self.inputs, None)),
            Arc::new(Int8Array::new(self.signs, None)),
        ]
    }

    /// Brings these scattered rows into the processor's cache. A tight loop waits for many of them at once.
    pub fn fetch(&self, rows: &[u32]) {
        let mut sum = 0;
        for row in rows.iter().map(|&row| row as usize) {
            let item = self.items.value(row);
            let ends = [item.first(), item.last()].map(|byte| byte.map_or(0, |&byte| i64::from(byte)));
            sum ^= self.times_ns[row] ^ self.item_times[row] ^ ends[0] ^ ends[1];
        }
        std::hint::black_box(sum);
    }

    pub fn change(&self, row: usize) -> Change {
        Change {
            time_ns: self.times_ns[row],
            input: (self.inputs[row] % NO_MATCH) as usize,
            sign: self.signs[row],
            can_match: self.inputs[row] < NO_MATCH,
            item: Item::from_bytes(self.item_times[row], self.items.value(row)),
        }
    }

    pub fn of_timers(timers: &[Timer]) -> Entries {
        let mail = Self {
            checks: timers.iter().map(|timer| timer.id.check).collect(),
            times_ns: timers.iter().map(|timer| timer.values[0]).collect(),
            item_times: timers.iter().map(|timer| timer.values[1]).collect(),
            items: BinaryArray::from_iter_values(timers.iter().map(|_| [])),
            inputs: vec![0; timers.len()].into(),
            signs: vec![TIMER; timers.len()].into(),
        };
        let times = timers.iter().map(|timer| timer.due_ns).collect();
        Entries {
            times,
            keys: timers.iter().map(|timer| timer.id.key).collect(),
            values: mail.into_columns(),
        }
    }

    /// Prepared rows, for the first input, that are due at once.
    pub fn of_items(items: &[(Id, &Item)], sign: i8) -> Result<Rows> {
        let mail = Self {
            checks: items.iter().map(|(id, _)| id.check).collect(),
            times_ns: items.iter().map(|(_, item)| item.time).collect(),
            item_times: items.iter().map(|(_, item)| item.time).collect(),
            items: BinaryArray::from_iter_values(items.iter().map(|(_, item)| item.bytes())),
            inputs: vec![0; items.len()].into(),
            signs: vec![sign; items.len()].into(),
        };
        let scopes = Some(items.iter().map(|(id, _)| id.key).collect());
        Rows::of(mail.into_columns(), Tags { scopes, ..Tags::at(vec![AT_ONCE; items.len()].into()) })
    }
}
