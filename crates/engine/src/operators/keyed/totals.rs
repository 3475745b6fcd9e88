//! What the operators that group share: a key's rows become rows of state, and those are folded.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::physical_expr::PhysicalExpr;
use weir_plan::{Node, Retractions, Timing, expr};
use weir_state::{Derived, Item, RowEncoder, Visit, take_columns};
use xxhash_rust::xxh3::xxh3_64;

use super::cursor::Cursor;
use super::work::{Change, Condensed, Encoding, Origins, RowFormat, Turn, Work};
use crate::aggregates::{Encoded, EncodedRows, Folder, Grouper, Tape};
use crate::groups::Groups;
use crate::rows::{Rows, evaluate_all};
use crate::tags::ADDED;

/// Bags. Each item of the first has the key as its row, and a row of state as its extra.
pub(super) const STATES: usize = 0;
/// The results that may yet be retracted.
pub(super) const GIVEN: usize = 1;

/// States are first folded once they take this much.
const SPARE_BYTES: usize = 256;
/// The origin of a change that holds a row of state in place of operands.
const CONDENSED: u64 = 1;
/// A row of state costs about as much as this many of operands.
const ROWS_PER_STATE: usize = 3;

pub(super) struct Totals {
    grouper: Grouper,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    key_types: Vec<DataType>,
    input: Timing,
    /// Whether its states have no time. They then sort by a hash, which finds one without reading the others.
    is_unordered: bool,
}

/// `T` is what the operator derives besides.
#[derive(Default)]
pub(super) struct Total<T> {
    cursor: Cursor,
    /// What the last fold has allowed its states, beyond [`SPARE_BYTES`], until the next.
    room_bytes: usize,
    pub own: T,
}

impl<T: Default + Send + 'static> Derived for Total<T> {
    fn memory_bytes(&self) -> usize {
        self.cursor.running.memory_bytes()
    }
}

impl<T> Total<T> {
    /// Call when states have left their bag without it.
    pub fn restart(&mut self) {
        self.cursor = Cursor::default();
    }
}

impl Totals {
    pub fn new(
        node: &Node,
        keys: &[datafusion::logical_expr::Expr],
        calls: &[AggregateFunction],
        input: &Node,
    ) -> Result<Self> {
        let schema: &SchemaRef = &input.schema;
        let keys = expr::compile_all(keys, schema)?;
        Ok(Self {
            grouper: Grouper::without_keys(node, calls, schema)?,
            key_types: keys.iter().map(|key| key.data_type(schema)).collect::<Result<_>>()?,
            keys,
            input: input.properties.timing,
            is_unordered: false,
        })
    }

    /// For an operator that reads all of a key's states together.
    pub fn without_panes(self) -> Self {
        let is_unordered = self.input.retractions() != Retractions::Never && self.input.lag_ns().is_none();
        Self { is_unordered, ..self }
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// Of the keys, and then of the aggregates.
    pub fn types(&self) -> impl Iterator<Item = DataType> {
        self.key_types.iter().chain(self.grouper.result_types()).cloned()
    }

    pub fn encoding(&self, rows: &Rows) -> Result<Encoding> {
        Ok(Encoding {
            times: Some(rows.tags.times.clone()),
            row: RowFormat::Plain(RowEncoder::new(&evaluate_all(&self.keys, rows)?)?),
            extras: vec![self.grouper.encoded_inputs(rows)?],
            ..Encoding::default()
        })
    }

    /// One row of state for each key, for an operator without panes. None unless that saves much.
    pub fn condense(&self, rows: &Rows, keys: &[ArrayRef]) -> Result<Option<Condensed>> {
        if self.input.retractions() != Retractions::Never {
            return Ok(None);
        }
        let groups = Groups::of(keys, rows.len())?;
        if ROWS_PER_STATE * groups.firsts.len() > rows.len() {
            return Ok(None);
        }
        let states = self.grouper.states_of(rows, groups.arrange())?;
        let chosen = UInt32Array::from(groups.firsts);
        let encoding = Encoding {
            row: RowFormat::Plain(RowEncoder::new(&take_columns(keys, &chosen)?)?),
            extras: vec![RowEncoder::new(&states)?],
            origins: Origins::Given(vec![CONDENSED; chosen.len()].into()),
            ..Encoding::default()
        };
        Ok(Some(Condensed { chosen, encoding }))
    }

    /// Rows before this will never be retracted.
    fn final_before(&self, turn: &Turn) -> i64 {
        match (self.input.retractions(), self.input.lag_ns()) {
            (Retractions::Never, _) => i64::MAX,
            (_, Some(_)) => turn.next_horizon_ns,
            (_, None) => i64::MIN,
        }
    }

    /// Applies the rows of each key. Those that are final share a row of state with the others of
    /// their pane, whose time `pane_of` gives.
    pub fn take_in<T: Default + Send + 'static>(
        &self,
        works: &mut [Work<Total<T>>],
        turn: &Turn,
        pane_of: impl Fn(i64) -> i64,
    ) -> Result<Tape<'_>> {
        let final_before = self.final_before(turn);
        let is_final = |change: &Change| change.sign == ADDED && change.time_ns < final_before;
        let rows = Vec::from_iter(works.iter_mut().map(Work::take_rows));
        let mut folder = Folder::new(&self.grouper)?;
        let mut groups = Vec::new();
        for (index, rows) in rows.iter().enumerate() {
            let shares_state = |one: &Change, next: &Change| {
                is_final(one) && is_final(next) && pane_of(one.time_ns) == pane_of(next.time_ns)
            };
            for group in rows.chunk_by(shares_state) {
                folder.add_group(group.iter().map(|Change { item, .. }| match item.origin() {
                    CONDENSED => Encoded::State(item.extra()),
                    _ => Encoded::Operands(item.extra()),
                }));
                groups.push((index, &group[0]));
            }
        }
        let (states, mut tape) = (folder.finish()?, Tape::new(&self.grouper)?);
        for (group, (index, first)) in groups.into_iter().enumerate() {
            let time_ns = match is_final(first) {
                true => pane_of(first.time_ns),
                false if self.is_unordered => xxh3_64(states.bytes(group)).cast_signed(),
                false => first.time_ns,
            };
            let item = Item::new(time_ns, [&[], first.item.row(), states.bytes(group)], 0);
            let key = &mut *works[index].key;
            let position =
                if first.sign == ADDED { Some(key.insert(STATES, item)) } else { key.remove(STATES, &item) };
            if position.is_some_and(|position| key.derived().cursor.follow(position, first.sign)) {
                tape.enter(index, Encoded::State(states.bytes(group)), first.sign);
            }
        }
        Ok(tape)
    }

    /// Asks for the aggregates of the states at `positions`, of the key with this `index`.
    pub fn read<T: Default + Send + 'static>(
        tape: &mut Tape,
        index: usize,
        key: &mut Visit<Total<T>>,
        positions: Range<usize>,
    ) {
        let (states, total) = key.bag_and_derived(STATES);
        total
            .cursor
            .move_to(positions, states, |state, sign| tape.enter(index, Encoded::State(state.extra()), sign));
        tape.read(index);
    }

    pub fn play<T: Default + Send + 'static>(
        tape: Tape,
        works: &mut [Work<Total<T>>],
    ) -> Result<EncodedRows> {
        tape.play(&mut Vec::from_iter(works.iter_mut().map(|work| &mut work.key.derived().cursor.running)))
    }

    /// Leaves keys that have grown one row of state for the final rows of each pane.
    pub fn fold<T: Default + Send + 'static>(
        &self,
        works: &mut [Work<Total<T>>],
        turn: &Turn,
        pane_of: impl Fn(i64) -> i64,
    ) -> Result<()> {
        let final_before = self.final_before(turn);
        let mut folder = Folder::new(&self.grouper)?;
        let mut folded: Vec<(usize, i64, Vec<u8>)> = Vec::new();
        let mut grown = Vec::new();
        for (index, Work { key, .. }) in works.iter_mut().enumerate() {
            let bytes = key.bag(STATES).memory_bytes();
            if bytes < key.derived().room_bytes + SPARE_BYTES {
                continue;
            }
            let count = key.bag(STATES).count_before(final_before);
            grown.push((index, bytes, count == key.bag(STATES).len()));
            if count < 2 {
                continue;
            }
            key.derived().restart();
            for pane in
                key.drain(STATES, 0..count).chunk_by(|one, next| pane_of(one.time) == pane_of(next.time))
            {
                folder.add_group(pane.iter().map(|state| Encoded::State(state.extra())));
                folded.push((index, pane_of(pane[0].time), pane[0].row().to_vec()));
            }
        }
        let states = folder.finish()?;
        for (group, (index, time_ns, keys)) in folded.into_iter().enumerate() {
            works[index].key.insert(STATES, Item::new(time_ns, [&[], &keys, states.bytes(group)], 0));
        }
        for (index, bytes, was_final) in grown {
            let left = works[index].key.bag(STATES).memory_bytes();
            // Distinct values that seldom repeat do not fold, and every try has them counted anew.
            let growth = if was_final && 2 * left > bytes { 4 } else { 2 };
            works[index].key.derived().room_bytes = growth * left;
        }
        Ok(())
    }
}
