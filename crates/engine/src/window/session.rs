//! Closes session windows.
//!
//! A pane is shorter than the gap, so a key's rows within one belong to one session. A pane
//! *dies* when no row can follow it any more. A session whose panes have all died is given out.
//! In one that goes on, the dying panes are carried forward into its newest.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Int64Array, UInt32Array};
use datafusion::arrow::compute::{take_arrays, take_record_batch};
use datafusion::arrow::datatypes::Int64Type;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::Result;

use super::WindowOperator;
use super::chunk::{Chunk, panes_of};
use super::closing::{NEW_ROWS, last_fitting};
use super::store::Store;
use crate::dead_letter::LostResult;
use crate::groups::{Arrangement, Groups};
use crate::reduce::Finishing;
use crate::rows::Rows;

/// The last window to close in one step, if that is before `last`.
pub(crate) fn reach(operator: &WindowOperator, store: &Store, last: i64) -> Option<i64> {
    let (first_live, width) = (operator.first_live_pane(), operator.window.hop.panes());
    let first = store.first_pane_from(first_live)? + width;
    let fits = |window| store.rows_in(&(first_live..window + 1 - width)) <= NEW_ROWS;
    Some(last_fitting(first, last, fits)).filter(|&reach| reach < last)
}

pub(crate) fn close(
    operator: &WindowOperator,
    store: &mut Store,
    last: i64,
    lost: &mut Vec<LostResult>,
) -> Result<Option<Rows>> {
    let (hop, grouper) = (operator.window.hop, &operator.grouper);
    let (dying, gap_ns) =
        (operator.first_live_pane()..last + 1 - hop.panes(), operator.window.session_gap_ns.unwrap_or(0));
    let all_keys = Vec::from_iter(0..operator.window.grouping.keys.len());
    let state =
        (store.rows_in(&dying) > 0).then(|| store.fetch(&(dying.start..last + 1), &dying, Some(&all_keys)));
    let Some(state) = state.transpose()?.flatten() else { return Ok(None) };
    let (keys, states) = state.columns()[1..].split_at(grouper.first_state() - 1);
    let [firsts, lasts] = [2, 1].map(|back| states[states.len() - back].as_primitive::<Int64Type>().values());
    let panes = panes_of(&state);
    let Arrangement { mut order, ranges } = Groups::of(keys, state.num_rows())?.arrange();
    let (mut members, mut ended, mut carried) = (Vec::new(), Vec::new(), Vec::new());
    for range in ranges {
        let mut rest = &mut order[range.start as usize..range.end as usize];
        rest.sort_unstable_by_key(|&row| firsts[row as usize]);
        while let Some(&head) = rest.first() {
            let (mut end_ns, mut last_pane, mut length) = (firsts[head as usize] + gap_ns, 0, 0);
            while let Some(row) =
                rest.get(length).map(|&row| row as usize).filter(|&row| firsts[row] < end_ns)
            {
                (end_ns, last_pane, length) =
                    (end_ns.max(lasts[row] + gap_ns), last_pane.max(panes[row]), length + 1);
            }
            let session;
            (session, rest) = rest.split_at_mut(length);
            if last_pane < dying.end {
                members.extend_from_slice(session);
                let rows = (members.len() - length) as u32..members.len() as u32;
                ended.push((rows, head, end_ns, (last_pane + hop.panes()) * hop.slide_ns));
            } else {
                carried.extend(
                    session
                        .iter()
                        .filter(|&&row| panes[row as usize] < dying.end)
                        .map(|&row| (row, last_pane)),
                );
            }
        }
    }
    let (rows, new_panes): (Vec<u32>, Vec<i64>) = carried.into_iter().unzip();
    let mut columns = take_record_batch(&state, &UInt32Array::from(rows))?.columns().to_vec();
    columns[0] = Arc::new(Int64Array::from(new_panes));
    store.add(Chunk::new(grouper.merge(&RecordBatch::try_new(state.schema(), columns)?)?));
    store.compact(grouper, dying.end)?;

    let starts = Int64Array::from_iter_values(ended.iter().map(|(_, head, ..)| firsts[*head as usize]));
    let finishing = Finishing {
        ends: Int64Array::from_iter_values(ended.iter().map(|(.., closed_ns)| *closed_ns)),
        sessions: Some([starts, Int64Array::from_iter_values(ended.iter().map(|(_, _, end_ns, _)| *end_ns))]),
        keys,
        key_rows: UInt32Array::from_iter_values(ended.iter().map(|(_, head, ..)| *head)),
        states: &take_arrays(states, &UInt32Array::from(members), None)?,
        ranges: &Vec::from_iter(ended.iter().map(|(rows, ..)| rows.clone())),
    };
    Ok(Some(grouper.finish(&finishing, lost)?).filter(|rows| !rows.is_empty()))
}
