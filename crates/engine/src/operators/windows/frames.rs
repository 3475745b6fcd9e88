//! The running aggregates of busy anchors.
//!
//! A *frame* holds an anchor's groups as of one window. To move it to another, forwards or back,
//! takes only the rows that one of the two has and the other lacks. Frames are made from the
//! history and never saved.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashMap;
use weir_state::{Cache, Entries, Key};

use super::chain::Chain;
use super::panes::Panes;
use crate::aggregates::{Change, RunningGroups, Stop, Walk};
use crate::error::Error;
use crate::operators::operator::Context;
use crate::operators::regroup::Regroup;
use crate::tags::{ADDED, RETRACTED};

#[derive(Default)]
pub(super) struct Frames {
    by_anchor: HashMap<Key, Frame>,
    bytes: usize,
}

pub(super) struct Frame {
    /// The window whose rows it holds. None while it holds none.
    pub at: Option<i64>,
    /// Each pane from `known_from` on in which the anchor has rows, in order.
    panes: VecDeque<i64>,
    pub known_from: i64,
    /// The window's own groups, and then those of each regrouping.
    levels: Vec<RunningGroups>,
}

/// A frame, and where it is to go.
pub(super) struct Trip {
    pub anchor: Key,
    pub frame: Frame,
    pub due: Vec<Range<i64>>,
    /// Rows of state, by pane: at least those that come or go on the way.
    pub rows: Vec<u32>,
    /// Rows of state that the frame has not seen.
    pub news: Range<u32>,
}

impl Frames {
    pub fn is_empty(&self) -> bool {
        self.by_anchor.is_empty()
    }

    pub fn take(&mut self, anchor: Key) -> Option<Frame> {
        let frame = self.by_anchor.remove(&anchor)?;
        self.bytes -= frame.bytes();
        Some(frame)
    }

    pub fn put(&mut self, anchor: Key, frame: Frame) {
        self.bytes += frame.bytes();
        self.by_anchor.insert(anchor, frame);
    }

    /// Drops those that are at a window before `first`.
    pub fn drop_before(&mut self, first: i64) {
        let dropped = self.by_anchor.extract_if(|_, frame| frame.at.is_none_or(|at| at < first));
        self.bytes -= dropped.map(|(_, frame)| frame.bytes()).sum::<usize>();
    }
}

impl Cache for Frames {
    fn bytes(&self) -> usize {
        self.bytes
    }

    fn shrink_to(&mut self, bytes: usize) {
        let mut by_age = Vec::from_iter(self.by_anchor.iter().map(|(&anchor, frame)| (frame.at, anchor)));
        by_age.sort_unstable();
        for (_, anchor) in by_age {
            if self.bytes <= bytes {
                break;
            }
            self.take(anchor);
        }
    }
}

impl Frame {
    pub fn new(known_from: i64, chain: &Chain) -> Self {
        let levels = (0..=chain.links.len()).map(|_| RunningGroups::default()).collect();
        Self { at: None, panes: VecDeque::new(), known_from, levels }
    }

    pub fn note_panes(&mut self, panes: impl IntoIterator<Item = i64>) {
        for pane in panes {
            if self.panes.back().is_none_or(|&last| last < pane) {
                self.panes.push_back(pane);
            } else if let Err(position) = self.panes.binary_search(&pane) {
                self.panes.insert(position, pane);
            }
        }
    }

    pub fn forget_panes_before(&mut self, first: i64) {
        while self.panes.pop_front_if(|pane| *pane < first).is_some() {}
    }

    pub fn panes_from(&self, first: i64) -> impl Iterator<Item = i64> {
        self.panes.range(self.panes.partition_point(|&pane| pane < first)..).copied()
    }

    fn bytes(&self) -> usize {
        let levels = self.levels.iter().map(|level| size_of_val(level) + level.bytes());
        2 * size_of::<Self>() + self.panes.capacity() * size_of::<i64>() + levels.sum::<usize>()
    }
}

impl Trip {
    /// The panes whose rows come or go on the way, as two ranges that may overlap.
    pub fn panes_passed(&self, width: i64) -> Option<[Range<i64>; 2]> {
        let at = self.frame.at?;
        let lowest = at.min(self.due.first()?.start);
        let highest = at.max(self.due.last()?.end - 1);
        Some([lowest - width..highest - width, lowest..highest])
    }

    /// Adds its stops and the changes on the way to them.
    fn plan(
        &mut self,
        table: usize,
        panes: &Panes,
        states: &Entries,
        stops: &mut Vec<Stop>,
        changes: &mut Vec<Change>,
    ) {
        let width = panes.width();
        let stop = |window, is_due| Stop { table, scope: self.anchor, end_ns: panes.end_ns(window), is_due };
        if let Some(at) = self.frame.at {
            let missed =
                self.news.clone().filter(|&row| (at - width..at).contains(&states.times[row as usize]));
            changes.extend(missed.map(|row| Change { stop: stops.len() as u32, row, sign: ADDED }));
            if self.due.is_empty() {
                stops.push(stop(at, false));
            }
        }
        for window in self.due.iter().cloned().flatten() {
            let covered = window - width..window;
            let before = self.frame.at.map_or(window..window, |at| at - width..at);
            for (panes, sign) in
                [(outside(&covered, &before), ADDED), (outside(&before, &covered), RETRACTED)]
            {
                let first_row =
                    |pane: i64| self.rows.partition_point(|&row| states.times[row as usize] < pane);
                let rows = self.rows[first_row(panes.start)..].iter();
                let rows = rows.take_while(|&&row| states.times[row as usize] < panes.end);
                changes.extend(rows.map(|&row| Change { stop: stops.len() as u32, row, sign }));
            }
            stops.push(stop(window, true));
            self.frame.at = Some(window);
        }
    }
}

/// What `range` has and `other`, which is as long or empty, lacks.
fn outside(range: &Range<i64>, other: &Range<i64>) -> Range<i64> {
    if other.is_empty() {
        range.clone()
    } else if other.start <= range.start {
        range.start.max(other.end)..range.end
    } else {
        range.start..range.end.min(other.start)
    }
}

/// Takes each frame through its due windows, and gives the results there.
pub(super) fn travel(
    trips: &mut [Trip],
    states: &Entries,
    panes: &Panes,
    chain: &Chain,
    context: &mut Context,
) -> Result<(), Error> {
    let mut stops = Vec::new();
    let mut changes = Vec::new();
    for (table, trip) in trips.iter_mut().enumerate() {
        trip.plan(table, panes, states, &mut stops, &mut changes);
    }
    let mut grouper = &panes.grouper;
    let mut states = states.clone();
    for (level, link) in chain.links.iter().enumerate() {
        let changed =
            Walk::new(grouper, tables(trips, level), &states, &stops, &changes)?.changes(context.lost)?;
        grouper = &link.regroup.grouper;
        changes.clear();
        states = match link.inputs(changed, context.lost)? {
            Some(rows) => {
                let change = |row: usize| Change {
                    stop: rows.tags.origin(row) as u32,
                    row: row as u32,
                    sign: rows.tags.sign(row),
                };
                changes.extend((0..rows.len()).map(change));
                grouper.start_each(&Regroup::inputs(&rows))?
            }
            None => grouper.no_states()?,
        };
    }
    let mut walk = Walk::new(grouper, tables(trips, chain.links.len()), &states, &stops, &changes)?;
    while let Some(rows) = walk.next_results(context.lost)? {
        context.emit_rows(Some(rows))?;
    }
    Ok(())
}

fn tables(trips: &mut [Trip], level: usize) -> Vec<&mut RunningGroups> {
    trips.iter_mut().map(|trip| &mut trip.frame.levels[level]).collect()
}
