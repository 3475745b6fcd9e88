//! Pairs the rows that two inputs give for the same window.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Int64Array, UInt32Array};
use datafusion::arrow::compute::{concat, take_arrays};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::physical_expr::PhysicalExpr;
use weir_plan::{Node, expr};

use crate::dead_letter::LostResult;
use crate::groups::{Arrangement, Groups};
use crate::rows::{Rows, isolate};

/// A join without keys pairs everything, so candidates are tested this many at a time.
const PAIRS_AT_ONCE: usize = 1 << 16;

/// A row of each side, or of only one.
type Pair = (Option<u32>, Option<u32>);

pub(crate) struct Join {
    keys: [Vec<Arc<dyn PhysicalExpr>>; 2],
    filter: Option<Arc<dyn PhysicalExpr>>,
    keeps_unmatched: [bool; 2],
    /// The left columns followed by the right ones.
    both: SchemaRef,
}

impl Join {
    pub fn new(join: &weir_plan::Join, [left, right]: [&SchemaRef; 2]) -> Result<Self> {
        let both = expr::schema(left.fields().iter().chain(right.fields()).map(|field| field.data_type()));
        let left_keys = join.keys.iter().map(|(key, _)| expr::compile(key, left)).collect::<Result<_>>()?;
        let right_keys = join.keys.iter().map(|(_, key)| expr::compile(key, right)).collect::<Result<_>>()?;
        let filter = join.filter.as_ref().map(|filter| expr::compile(filter, &both)).transpose()?;
        Ok(Self {
            keys: [left_keys, right_keys],
            filter,
            keeps_unmatched: [join.keeps_left, join.keeps_right],
            both,
        })
    }

    pub fn apply(&self, node: &Node, sides: [&Rows; 2], lost: &mut Vec<LostResult>) -> Result<Rows> {
        let left = self.usable(node, 0, sides[0], lost)?;
        let right = self.usable(node, 1, sides[1], lost)?;
        let keys = self.key_columns(0, &left)?.into_iter().zip(self.key_columns(1, &right)?);
        let keys: Vec<ArrayRef> =
            keys.map(|(left, right)| concat(&[&left, &right])).collect::<Result<_, _>>()?;
        let Arrangement { order, ranges } = Groups::of(&keys, left.len() + right.len())?.arrange();
        let nulls: Vec<_> = keys.iter().filter_map(|key| key.logical_nulls()).collect();
        let groups = ranges.iter().map(|range| &order[range.start as usize..range.end as usize]);
        let first_right = left.len() as u32;
        let mut candidates = groups
            .filter(|rows| nulls.iter().all(|nulls| nulls.is_valid(rows[0] as usize)))
            .flat_map(|rows| {
                let (lefts, rights) = rows.split_at(rows.partition_point(|&row| row < first_right));
                lefts.iter().flat_map(move |&left| {
                    rights.iter().map(move |&right| (Some(left), Some(right - first_right)))
                })
            });
        let mut pairs: Vec<Pair> = Vec::new();
        while let some @ [_, ..] = &Vec::from_iter(candidates.by_ref().take(PAIRS_AT_ONCE))[..] {
            let (kept, failures) = isolate(some.len(), |part| self.passing([&left, &right], &some[part]));
            pairs.extend(kept.into_iter().flatten());
            for (pair, reason) in failures {
                let row = self.combined([&left, &right], &some[pair..=pair])?;
                lost.push(LostResult::new(&node.view, reason, &node.names, row.batch.columns(), 0));
            }
        }
        let mut is_matched = [vec![false; left.len()], vec![false; right.len()]];
        for (left, right) in pairs.iter().filter_map(|&(left, right)| left.zip(right)) {
            (is_matched[0][left as usize], is_matched[1][right as usize]) = (true, true);
        }
        for side in [0, 1].into_iter().filter(|&side| self.keeps_unmatched[side]) {
            let alone = (0..).zip(&is_matched[side]).filter(|(_, is_matched)| !**is_matched);
            pairs.extend(alone.map(|(row, _)| if side == 0 { (Some(row), None) } else { (None, Some(row)) }));
        }
        self.combined([&left, &right], &pairs)?.conform(&node.schema)
    }

    /// The rows whose keys can be computed.
    fn usable(&self, node: &Node, side: usize, rows: &Rows, lost: &mut Vec<LostResult>) -> Result<Rows> {
        let (parts, failures) = isolate(rows.len(), |part| {
            self.key_columns(side, &rows.slice(part.clone())).map(|_| rows.slice(part))
        });
        let names = &node.names[side * (node.names.len() - rows.batch.num_columns())..];
        lost.extend(
            failures
                .into_iter()
                .map(|(row, reason)| LostResult::new(&node.view, reason, names, rows.batch.columns(), row)),
        );
        Rows::concat(rows.batch.schema_ref(), parts)
    }

    fn key_columns(&self, side: usize, rows: &Rows) -> Result<Vec<ArrayRef>> {
        let keys = self.keys[side].iter().map(|key| key.evaluate(&rows.batch)?.into_array(rows.len()));
        [Ok(Arc::new(rows.tags.clone()) as ArrayRef)].into_iter().chain(keys).collect()
    }

    fn passing(&self, sides: [&Rows; 2], pairs: &[Pair]) -> Result<Vec<Pair>> {
        let Some(filter) = &self.filter else { return Ok(pairs.to_vec()) };
        let passes = filter.evaluate(&self.combined(sides, pairs)?.batch)?.into_array(pairs.len())?;
        Ok(pairs
            .iter()
            .zip(as_boolean_array(&passes)?)
            .filter(|(_, passes)| *passes == Some(true))
            .map(|(pair, _)| *pair)
            .collect())
    }

    fn combined(&self, [left, right]: [&Rows; 2], pairs: &[Pair]) -> Result<Rows> {
        let tag = |pair: &Pair| {
            pair.0.map_or_else(
                || right.tags.value(pair.1.unwrap_or(0) as usize),
                |row| left.tags.value(row as usize),
            )
        };
        let lefts = take_arrays(
            left.batch.columns(),
            &UInt32Array::from_iter(pairs.iter().map(|pair| pair.0)),
            None,
        )?;
        let rights = take_arrays(
            right.batch.columns(),
            &UInt32Array::from_iter(pairs.iter().map(|pair| pair.1)),
            None,
        )?;
        Rows::new(
            &self.both,
            lefts.into_iter().chain(rights),
            Int64Array::from_iter_values(pairs.iter().map(tag)),
        )
    }
}
