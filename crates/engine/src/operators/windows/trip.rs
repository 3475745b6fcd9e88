//! Moves frames through their due windows.

use std::ops::Range;

use datafusion::common::Result;
use weir_state::{Entries, Key};

use super::chain::{Chain, Link};
use super::frames::Frame;
use super::panes::Panes;
use super::screen::skip_stops;
use super::solos::Promotion;
use crate::aggregates::{Change, RunningGroups, Stop, Walk, solo_changes};
use crate::dead_letter::LostResult;
use crate::error::Error;
use crate::operators::operator::Context;
use crate::operators::regroup::Regroup;
use crate::rows::Rows;
use crate::tags::{ADDED, RETRACTED};

/// A frame, and where it is to go.
pub(super) struct Trip {
    pub anchor: Key,
    pub frame: Frame,
    pub due: Vec<Range<i64>>,
    /// Rows of state, by pane: at least those of `panes_needed`, and the news.
    pub rows: Vec<u32>,
    /// Rows of state that the frame has not seen.
    pub news: Range<u32>,
    /// The groups that were alone with a row that the frame holds, until the news.
    promotions: Vec<Promotion>,
}

/// The stops of some trips, and what changes on the way to each.
#[derive(Default)]
struct Route {
    stops: Vec<Stop>,
    accumulated: Vec<Change>,
    alone: Vec<Change>,
}

impl Trip {
    pub fn new(anchor: Key, frame: Frame, due: Vec<Range<i64>>) -> Self {
        Self { anchor, frame, due, rows: Vec::new(), news: 0..0, promotions: Vec::new() }
    }

    /// Tells the frame of rows that are new to it, given by their groups and panes.
    pub fn note_groups(&mut self, rows: impl ExactSizeIterator<Item = (Key, i64)>, width: i64) {
        let held = self.frame.panes_held(width);
        self.frame.solos.reserve(rows.len());
        for (group, pane) in rows {
            self.promotions
                .extend(self.frame.solos.note(group, pane).filter(|first| held.contains(&first.pane)));
        }
    }

    /// The panes of the history that it needs, in order.
    pub fn panes_needed(&self, width: i64) -> Vec<Range<i64>> {
        let mut needed = Vec::from_iter(self.promotions.iter().map(|first| first.pane..first.pane + 1));
        if let (Some(at), Some(first), Some(last)) = (self.frame.at, self.due.first(), self.due.last()) {
            let lowest = at.min(first.start);
            let highest = at.max(last.end - 1);
            needed.extend([lowest - width..highest - width, lowest..highest]);
        }
        needed.sort_unstable_by_key(|panes| panes.start);
        needed.dedup_by(|later, earlier| {
            let overlaps = later.start <= earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        needed
    }

    /// `groups` has the group of each row of `states`, if groups can be alone.
    fn plan(
        &mut self,
        table: usize,
        panes: &Panes,
        states: &Entries,
        groups: Option<&[Key]>,
        route: &mut Route,
    ) {
        let width = panes.width();
        let pane_of = |row: u32| states.times[row as usize];
        let rows_in = |wanted: Range<i64>| {
            let later = &self.rows[self.rows.partition_point(|&row| pane_of(row) < wanted.start)..];
            later.iter().copied().take_while(move |&row| pane_of(row) < wanted.end)
        };
        let change = |route: &mut Route, row: u32, sign| {
            let is_alone = groups.is_some_and(|groups| self.frame.solos.is_alone(groups[row as usize]));
            let stop = route.stops.len() as u32;
            if is_alone { &mut route.alone } else { &mut route.accumulated }.push(Change { stop, row, sign });
        };
        let stop = |window, is_due| Stop { table, scope: self.anchor, end_ns: panes.end_ns(window), is_due };

        let mut held = self.frame.panes_held(width);
        for Promotion { group, pane } in &self.promotions {
            let is_first =
                |row: &u32| groups.is_some_and(|of| of[*row as usize] == *group) && !self.news.contains(row);
            if let Some(row) = rows_in(*pane..pane + 1).find(is_first) {
                let stop = route.stops.len() as u32;
                route.alone.push(Change { stop, row, sign: RETRACTED });
                route.accumulated.push(Change { stop, row, sign: ADDED });
            }
        }
        self.news
            .clone()
            .filter(|&row| held.contains(&pane_of(row)))
            .for_each(|row| change(route, row, ADDED));
        let mut at = self.frame.at;
        if let Some(window) = at.filter(|_| self.due.is_empty()) {
            route.stops.push(stop(window, false));
        }
        for window in self.due.iter().cloned().flatten() {
            let covered = window - width..window;
            rows_in(outside(&covered, &held)).for_each(|row| change(route, row, ADDED));
            rows_in(outside(&held, &covered)).for_each(|row| change(route, row, RETRACTED));
            route.stops.push(stop(window, true));
            held = covered;
            at = Some(window);
        }
        self.frame.at = at;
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
    groups: Option<&[Key]>,
    panes: &Panes,
    chain: &Chain,
    context: &mut Context,
) -> Result<(), Error> {
    let mut route = Route::default();
    for (table, trip) in trips.iter_mut().enumerate() {
        trip.plan(table, panes, states, groups, &mut route);
    }
    let Route { mut stops, accumulated: mut changes, alone } = route;
    let mut grouper = &panes.grouper;
    let mut of_solos = solo_changes(grouper, states, &stops, &alone, context.lost)?;
    let mut states = if alone.is_empty() { states.clone() } else { only_changed(states, &mut changes)? };
    for (level, link) in chain.links.iter().enumerate() {
        let changed =
            Walk::new(grouper, tables(trips, level), &states, &stops, &changes)?.changes(context.lost)?;
        grouper = &link.regroup.grouper;
        (states, changes) =
            regrouped(link, Rows::concat(of_solos.take().into_iter().chain(changed))?, context.lost)?;
    }
    if let Some(screen) = chain.last_screen() {
        let walk = Walk::new(
            &screen.regroup.grouper,
            tables(trips, chain.links.len() + 1),
            &states,
            &stops,
            &changes,
        )?;
        if let Some(passing) = screen.passing_stops(walk)? {
            skip_stops(&mut stops, &mut changes, &passing);
        }
    }
    let mut walk = Walk::new(grouper, tables(trips, chain.links.len()), &states, &stops, &changes)?;
    while let Some(rows) = walk.next_results(context.lost)? {
        context.emit_rows(Some(rows))?;
    }
    Ok(())
}

/// A row of state for each of the changes, which then point at those.
fn only_changed(states: &Entries, changes: &mut [Change]) -> Result<Entries> {
    let rows = (0..).zip(changes).map(|(position, change)| std::mem::replace(&mut change.row, position));
    Ok(states.take(rows.collect())?)
}

/// The changes to one level's results, as states and changes for the next.
fn regrouped(
    link: &Link,
    changed: Option<Rows>,
    lost: &mut Vec<LostResult>,
) -> Result<(Entries, Vec<Change>)> {
    let grouper = &link.regroup.grouper;
    let Some(rows) = link.inputs(changed, lost)? else { return Ok((grouper.no_states()?, Vec::new())) };
    let change = |row: usize| Change {
        stop: rows.tags.origin(row) as u32,
        row: row as u32,
        sign: rows.tags.sign(row),
    };
    let mut changes = Vec::from_iter((0..rows.len()).map(change));
    changes.sort_by_key(|change| change.stop);
    Ok((grouper.start_each(&Regroup::inputs(&rows))?, changes))
}

fn tables(trips: &mut [Trip], level: usize) -> Vec<&mut RunningGroups> {
    trips.iter_mut().map(|trip| &mut trip.frame.levels[level]).collect()
}
