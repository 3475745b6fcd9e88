//! Hopping windows of many panes. Their state is found by key.
//!
//! A row waits until its pane ends, wakes its anchor, and joins that anchor's history. An anchor
//! with a short history is computed from all of it. A busy one keeps [running](super::frames).

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use weir_state::{Cache, Entries, Key, KeyGroups, Request, State, Update};

use super::arranged::{Arranged, Cuts};
use super::chain::Chain;
use super::frames::{Frame, Frames, Trip, travel};
use super::panes::{Arrival, HISTORY, OVERDUE, PANES, Panes, TIMERS, by_pane, due_windows, step_rows};
use crate::error::Error;
use crate::operators::operator::{Context, Delta, Operator, Step, Withdrawal};
use crate::rows::Rows;

/// To add up this many rows costs about as much as having a frame.
const FRAME_COST: usize = 48;
/// A row or a result costs about this many times more in a frame.
const RUNNING_COST: usize = 8;
/// Results are computed in parts of about this size, which stay in the processor's cache.
const CUTS_AT_ONCE: usize = 1 << 14;

pub(in crate::operators) struct Hop {
    panes: Panes,
    chain: Chain,
    /// Whether an anchor has just one group.
    is_narrow: bool,
}

/// An anchor that has news or a timer.
struct Woken {
    anchor: Key,
    /// From the first that may have changed, to the last that is due.
    windows: Range<i64>,
    news: Range<usize>,
}

/// One step's work on some key groups.
struct Round<'a, 'c> {
    hop: &'a Hop,
    context: &'a mut Context<'c>,
    frames: &'a mut Frames,
    /// By anchor and pane.
    news: Option<Entries>,
    timers: Vec<(i64, Key)>,
    withdrawals: Vec<Withdrawal>,
}

impl Operator for Hop {
    fn prepare(&self, _input: usize, rows: &Rows) -> datafusion::common::Result<Rows> {
        self.panes.prepare(rows)
    }

    fn apply(&self, deltas: Vec<Delta>, context: &mut Context) -> Result<(), Error> {
        for Arrival { states, not_before } in self.panes.arrivals(deltas)? {
            let Some(window) = not_before else {
                self.panes.keep(context.state, &states)?;
                continue;
            };
            let times = vec![window; states.len()].into();
            let values =
                [vec![Arc::new(Int64Array::new(states.times, None)) as ArrayRef], states.values].concat();
            context.state.timeline(OVERDUE).push(&Entries { times, keys: states.keys, values })?;
        }
        Ok(())
    }

    fn reach(&self, state: &mut State, step: Step) -> Option<i64> {
        let first_pane = state.timeline(PANES).first_time_from(0);
        let first_others = [OVERDUE, TIMERS].map(|name| state.timeline(name).first_time_from(0));
        let first =
            first_pane.map(|pane| pane + 1).into_iter().chain(first_others.into_iter().flatten()).min()?;
        let share = state.share().clone();
        self.panes.reach(first, step, &share, |window| due_by(state, window).rows)
    }

    fn advance(&self, context: &mut Context) -> Result<(), Error> {
        let last = self.panes.window_at(context.step.clock_ns);
        let mut frames = context.state.take_cache::<Frames>();
        let due = due_by(context.state, last);
        let mut timers = Vec::new();
        if due.rows > 0 {
            let share = context.state.share().clone();
            let parts = due.bytes.div_ceil(share.working_bytes()).max(due.rows / (2 * step_rows(&share)));
            for groups in share.groups.split(parts) {
                let (news, withdrawals) = Default::default();
                let mut round = Round { hop: self, context, frames: &mut frames, news, timers, withdrawals };
                round.run(groups, last)?;
                timers = round.timers;
            }
        }
        let state = &mut *context.state;
        state.timeline(PANES).discard_before(last);
        state.timeline(OVERDUE).discard_before(last + 1);
        state.timeline(TIMERS).discard_before(last + 1);
        state.timeline(TIMERS).push(&Entries::timers(timers))?;
        let first_kept = self.first_kept(context.step, &frames);
        let history = state.table(HISTORY, Update::Append);
        if first_kept > history.discarded_before() {
            history.discard_before(first_kept);
            frames.drop_before(first_kept + self.panes.width());
        }
        state.put_cache(frames);
        Ok(())
    }
}

/// The rows and timers that are due by a window.
fn due_by(state: &mut State, window: i64) -> weir_state::Size {
    let dues = [(PANES, window), (OVERDUE, window + 1), (TIMERS, window + 1)];
    dues.into_iter().map(|(name, end)| state.timeline(name).size_in(&(0..end))).sum()
}

impl Hop {
    pub fn new(panes: Panes, chain: Chain) -> Self {
        let is_narrow = panes.window.keeping.anchor_keys.len() == panes.grouper.key_count();
        Self { panes, chain, is_narrow }
    }

    /// The oldest pane to keep. A frame moves only when it is due, and must then find the rows that
    /// have left it meanwhile.
    fn first_kept(&self, step: Step, frames: &Frames) -> i64 {
        self.panes.first_needed(step) - if frames.is_empty() { 0 } else { self.panes.width() / 4 }
    }

    /// Whether to give a frame to an anchor with this many rows of state, of which some are new.
    fn is_busy(&self, rows: usize, news: usize, groups: usize, due_windows: usize, has_room: bool) -> bool {
        if self.panes.grouper.needs_all_rows() {
            // A frame spares such an aggregate only the windows in which its group has no news.
            if self.panes.due_for() > 1 && has_room && news < due_windows {
                return true;
            } else if self.is_narrow {
                return false;
            }
        }
        rows + groups * due_windows > FRAME_COST + RUNNING_COST * (news + due_windows)
    }
}

impl Round<'_, '_> {
    fn run(&mut self, groups: KeyGroups, last: i64) -> Result<(), Error> {
        let woken = self.wake(groups, last)?;
        let mut framed = Vec::new();
        let mut unframed = Vec::new();
        for woken in woken {
            let first_pane = woken.windows.start - self.hop.panes.width();
            match self.frames.take(woken.anchor).filter(|frame| frame.known_from <= first_pane) {
                Some(frame) => framed.push((woken, frame)),
                None => unframed.push(woken),
            }
        }
        self.move_frames(framed)?;
        self.compute_from_history(&unframed)?;
        self.context.withdraw(std::mem::take(&mut self.withdrawals))?;
        if let Some(news) = &self.news {
            let first_kept = self.hop.first_kept(self.context.step, self.frames);
            let kept = news.filter(|row| news.times[row] >= first_kept)?;
            self.context.state.table(HISTORY, Update::Append).write(&kept)?;
        }
        Ok(())
    }

    /// Takes the news, and returns the anchors to compute, in order.
    fn wake(&mut self, groups: KeyGroups, last: i64) -> Result<Vec<Woken>, Error> {
        let panes = &self.hop.panes;
        let state = &mut *self.context.state;
        let mut punctual = state.timeline(PANES).read(&(0..last), groups)?;
        // At the pace of live traffic, each checkpoint has left a row for the same pane and group.
        if let Some(states) =
            punctual.as_ref().filter(|states| states.times.iter().all(|&pane| pane == last - 1))
        {
            punctual = Some(panes.grouper.merge(states)?);
        }
        let overdue = state.timeline(OVERDUE).read(&(0..last + 1), groups)?;
        let timers = state.timeline(TIMERS).read(&(0..last + 1), groups)?;
        let punctual_rows = punctual.as_ref().map_or(0, Entries::len);
        let news = Entries::concat(punctual.into_iter().chain(overdue.as_ref().map(by_pane)))?;

        // Each cause as its anchor, its pane and its row. A timer comes first, and has no row.
        let mut causes = Vec::new();
        for (entries, is_timer) in [(&news, false), (&timers, true)] {
            let Some(Entries { keys, times, .. }) = entries else { continue };
            causes.extend(
                (0..keys.len()).map(|row| (keys[row], if is_timer { -1 } else { times[row] }, row as u32)),
            );
        }
        causes.sort_unstable();
        let first_changed = |&(_, pane, row): &(Key, i64, u32)| match (&timers, &overdue) {
            (Some(timers), _) if pane < 0 => timers.times[row as usize],
            (_, Some(overdue)) if row as usize >= punctual_rows => {
                overdue.times[row as usize - punctual_rows]
            }
            _ => pane + 1,
        };
        let revisable = panes.window_at(self.context.step.final_ns) + 1;
        let mut order = Vec::with_capacity(causes.len());
        let mut woken = Vec::new();
        for causes in causes.chunk_by(|one, next| one.0 == next.0) {
            let first_row = order.len();
            order.extend(causes.iter().filter(|(_, pane, _)| *pane >= 0).map(|(.., row)| *row));
            let first = causes.iter().map(first_changed).min().unwrap_or(last).max(revisable);
            woken.push(Woken { anchor: causes[0].0, windows: first..last + 1, news: first_row..order.len() });
        }
        self.news = news.map(|news| news.take(order)).transpose()?;
        Ok(woken)
    }

    /// Finds the anchor's due windows among its sorted `panes`, withdraws those that were given
    /// before, and sets a timer on the next.
    fn schedule(&mut self, woken: &Woken, panes: impl IntoIterator<Item = i64>, due: &mut Vec<Range<i64>>) {
        let shape = &self.hop.panes;
        let (due_for, end) = (shape.due_for(), woken.windows.end);
        let mut next = None;
        let panes = panes.into_iter().inspect(|pane| {
            if next.is_none() && pane + due_for >= end {
                next = Some(end.max(pane + 1));
            }
        });
        due.clear();
        due_windows(panes, due_for, &woken.windows, due);
        self.timers.extend(next.map(|window| (window, woken.anchor)));
        let closed = shape.window_at(self.context.step.closed_ns);
        let revised = due.iter().cloned().flatten().take_while(|&window| window <= closed);
        self.withdrawals
            .extend(revised.map(|window| Withdrawal { time_ns: shape.end_ns(window), scope: woken.anchor }));
    }

    fn move_frames(&mut self, framed: Vec<(Woken, Frame)>) -> Result<(), Error> {
        let width = self.hop.panes.width();
        let forgotten = self.context.state.table(HISTORY, Update::Append).discarded_before();
        let mut trips = Vec::new();
        let mut requests = Vec::new();
        for (woken, mut frame) in framed {
            frame.forget_panes_before(forgotten);
            frame.note_panes(self.news.iter().flat_map(|news| &news.times[woken.news.clone()]).copied());
            let mut due = Vec::new();
            self.schedule(&woken, frame.panes_from(woken.windows.start - self.hop.panes.due_for()), &mut due);
            let news = woken.news.start as u32..woken.news.end as u32;
            let trip = Trip { anchor: woken.anchor, frame, due, rows: Vec::new(), news };
            let passed = match trip.panes_passed(width) {
                Some([early, late]) if early.end < late.start => vec![early, late],
                Some([early, late]) => Vec::from_iter(Some(early.start..late.end)),
                None => Vec::from_iter(Some(0..0)),
            };
            requests.extend(passed.into_iter().map(|times| Request { key: woken.anchor, times }));
            trips.push(trip);
        }
        let mut requests = &requests[..];
        while !requests.is_empty() {
            let found = self.context.state.table(HISTORY, Update::Append).read(requests)?;
            let last_anchor = requests[found.served - 1].key;
            requests = &requests[found.served..];
            let mut served =
                Vec::from_iter(trips.drain(..trips.partition_point(|trip| trip.anchor <= last_anchor)));
            let news = served.iter().map(|trip| trip.news.start as usize..trip.news.end as usize);
            let mut next_new = found.entries.as_ref().map_or(0, Entries::len) as u32;
            let history_keys = found.entries.as_ref().map(|history| history.keys.clone()).unwrap_or_default();
            let states = self.with_news(found.entries, news)?;
            for trip in &mut served {
                trip.news = next_new..next_new + trip.news.len() as u32;
                next_new = trip.news.end;
                let first_row = |is_after: bool| {
                    history_keys.partition_point(|&key| key < trip.anchor || is_after && key == trip.anchor)
                };
                trip.rows =
                    (first_row(false) as u32..first_row(true) as u32).chain(trip.news.clone()).collect();
                trip.rows.sort_by_key(|&row| states.times[row as usize]);
            }
            self.travel(served, &states)?;
        }
        Ok(())
    }

    /// `history`, followed by these parts of the news.
    fn with_news(
        &self,
        history: Option<Entries>,
        news: impl Iterator<Item = Range<usize>>,
    ) -> Result<Entries, Error> {
        let rows = Vec::from_iter(news.flatten().map(|row| row as u32));
        let news = match (&self.news, &rows[..]) {
            (Some(news), [first, .., last]) if (last - first) as usize + 1 == rows.len() => {
                Some(news.slice(*first as usize..*last as usize + 1))
            }
            (Some(news), _) => Some(news.take(rows)?),
            (None, _) => None,
        };
        Ok(Entries::concat(history.into_iter().chain(news))?
            .map_or_else(|| self.hop.panes.grouper.no_states(), Ok)?)
    }

    fn travel(&mut self, mut trips: Vec<Trip>, states: &Entries) -> Result<(), Error> {
        travel(&mut trips, states, &self.hop.panes, &self.hop.chain, self.context)?;
        trips.into_iter().for_each(|trip| self.frames.put(trip.anchor, trip.frame));
        let room_bytes = self.context.state.share().memory_bytes / 2;
        if self.frames.bytes() > room_bytes {
            self.frames.shrink_to(room_bytes / 4 * 3);
        }
        Ok(())
    }

    fn compute_from_history(&mut self, mut woken: &[Woken]) -> Result<(), Error> {
        let width = self.hop.panes.width();
        while !woken.is_empty() {
            let some = &woken[..woken.len().min(CUTS_AT_ONCE / 4)];
            let request =
                |woken: &Woken| Request { key: woken.anchor, times: woken.windows.start - width..i64::MAX };
            let found = self
                .context
                .state
                .table(HISTORY, Update::Append)
                .read(&Vec::from_iter(some.iter().map(request)))?;
            let (served, rest) = woken.split_at(found.served);
            let states = self.with_news(found.entries, served.iter().map(|woken| woken.news.clone()))?;
            self.compute(served, &states)?;
            woken = rest;
        }
        Ok(())
    }

    /// `states` hold all that the anchors have for their windows.
    fn compute(&mut self, woken: &[Woken], states: &Entries) -> Result<(), Error> {
        let Hop { panes, chain, .. } = self.hop;
        let has_room = self.frames.bytes() < self.context.state.share().memory_bytes / 4;
        let arranged = Arranged::new(panes, states, Some(&states.keys))?;
        let mut cuts = Cuts::default();
        let mut busy = Vec::new();
        let mut due = Vec::new();
        let mut scratch = Vec::new();
        let mut groups = 0..0;
        for woken in woken {
            if groups.end == arranged.group_count()
                || states.keys[arranged.first_row(groups.end)] != woken.anchor
            {
                continue;
            }
            groups = arranged.cluster_from(groups.end, &states.keys);
            let recent = arranged.panes_from(&groups, woken.windows.start - panes.due_for(), &mut scratch);
            self.schedule(woken, recent.iter().copied(), &mut due);
            let rows = arranged.rows_of(&groups);
            let due_count = due.iter().map(|windows| (windows.end - windows.start) as usize).sum();
            if due_count > 0
                && self.hop.is_busy(rows.len(), woken.news.len(), groups.len(), due_count, has_room)
            {
                let frame = Frame::new(woken.windows.start - panes.width(), chain);
                busy.push(Trip {
                    anchor: woken.anchor,
                    frame,
                    due: due.clone(),
                    rows: rows.to_vec(),
                    news: 0..0,
                });
                continue;
            }
            groups.clone().for_each(|group| arranged.cut(group, &due, &mut cuts));
            if cuts.size() >= CUTS_AT_ONCE {
                self.emit(&arranged, std::mem::take(&mut cuts))?;
            }
        }
        self.emit(&arranged, cuts)?;
        self.start_frames(busy, states)
    }

    fn emit(&mut self, arranged: &Arranged, cuts: Cuts) -> Result<(), Error> {
        let is_revisable = self.context.step.is_revisable();
        let rows = arranged.results(cuts, is_revisable, self.context.lost)?;
        let rows = self.hop.chain.results(rows, is_revisable, self.context.lost)?;
        self.context.emit_rows(rows)
    }

    /// The rows of `trips` are in any order.
    fn start_frames(&mut self, mut trips: Vec<Trip>, states: &Entries) -> Result<(), Error> {
        if trips.is_empty() {
            return Ok(());
        }
        let mut taken = Vec::new();
        for trip in &mut trips {
            trip.rows.sort_by_key(|&row| states.times[row as usize]);
            trip.frame.note_panes(trip.rows.iter().map(|&row| states.times[row as usize]));
            let positions = taken.len() as u32..(taken.len() + trip.rows.len()) as u32;
            taken.append(&mut std::mem::replace(&mut trip.rows, positions.collect()));
        }
        self.travel(trips, &states.take(taken)?)
    }
}
