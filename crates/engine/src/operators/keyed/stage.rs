//! Runs a keyed operator: holds rows until they are due, brings each key its changes, and ages the keys.

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use weir_plan::keyed::Lifetime;
use weir_state::{Derived, Draft, Entries, Id, Keyed, State, Visit};

use super::intake::{AT_ONCE, Intake, Mail};
use super::work::{Change, PerKey, TIMER, Timer, Turn, Work};
use crate::error::Error;
use crate::groups::{Arrangement, Groups};
use crate::operators::operator::{Context, Delta, Label, Operator, Step};
use crate::rows::Rows;
use crate::tags::RETRACTED;
use crate::time::END;

/// Timelines, by when their entries are due.
const WAITING: &str = "waiting";
const TIMERS: &str = "timers";
/// Has an entry once an operator that starts by itself has done so.
const STARTED: &str = "started";

/// Few enough that their state stays in the processor's cache.
const KEYS_AT_ONCE: usize = 1 << 12;
/// A step gives at most about this many results for each row that it may take.
const RESULTS_PER_ROW: usize = 8;

pub(super) struct Stage<K> {
    pub operator: K,
    pub intakes: Vec<Intake>,
    pub aging: Aging,
    /// In how many windows a row may count further on.
    pub fan_out: usize,
    pub schema: SchemaRef,
    /// Whether its results have no time.
    pub is_updating: bool,
    pub label: Label,
}

/// When keys are forgotten.
#[derive(Clone, Copy)]
pub(super) struct Aging {
    /// None: once the time at which the key was last changed is final.
    pub lifetime: Option<Lifetime>,
    /// How far behind the clock the times of its rows may be.
    pub lag_ns: i64,
    pub grace_ns: i64,
    /// Only for a lifetime without a bound.
    pub ttl_ns: Option<i64>,
    /// In a pipeline without a clock.
    pub is_by_wall: bool,
}

impl<K: PerKey> Operator for Stage<K> {
    fn prepare(&self, input: usize, rows: &Rows) -> Result<Rows> {
        self.intakes[input].prepare(&self.operator, input, rows)
    }

    fn apply(&self, deltas: Vec<Delta>, context: &mut Context) -> Result<(), Error> {
        let (mut waiting, mut at_once) = (Vec::new(), Vec::new());
        for Rows { batch, tags } in deltas.into_iter().filter_map(|delta| delta.rows) {
            let parts = if tags.times.first() == Some(&AT_ONCE) { &mut at_once } else { &mut waiting };
            let keys = tags.scopes.unwrap_or_default();
            parts.push(Entries { times: tags.times, keys, values: batch.columns().to_vec() });
        }
        if let Some(waiting) = Entries::concat(waiting)? {
            context.state.timeline(WAITING).push(&waiting)?;
        }
        Entries::concat(at_once)?.map_or(Ok(()), |changes| self.work(&changes, context.step, context))
    }

    fn reach(&self, state: &mut State, step: Step) -> Option<i64> {
        let Some(first_ns) = first_due(state).filter(|&first_ns| first_ns <= step.clock_ns) else {
            return self.has_to_start(state).then_some(step.clock_ns);
        };
        let most_rows = (step.most_rows * RESULTS_PER_ROW / self.fan_out).clamp(1, step.most_rows);
        let mut fits = |until_ns: i64| {
            let rows = [WAITING, TIMERS]
                .map(|name| state.timeline(name).size_in(&(0..until_ns.saturating_add(1))).rows);
            rows[0] + rows[1] <= most_rows
        };
        if fits(step.clock_ns) {
            return Some(step.clock_ns);
        }
        let (mut fitting, mut too_many) = (first_ns, step.clock_ns);
        while too_many - fitting > 1 {
            let middle = fitting.midpoint(too_many);
            if fits(middle) { fitting = middle } else { too_many = middle }
        }
        Some(fitting)
    }

    fn advance(&self, context: &mut Context) -> Result<(), Error> {
        let step = Step { clock_ns: context.step.clock_ns.max(context.step.next_final_ns), ..context.step };
        if self.has_to_start(context.state) {
            context.state.timeline(STARTED).push(&Entries::timers(vec![(0, 0)]))?;
            let timer = Timer { due_ns: 0, id: self.intakes[0].only_id(), values: [0; 2] };
            self.work(&Mail::of_timers(&[timer]), step, context)?;
        }
        let mut final_ns = step.final_ns;
        while let Some(first_ns) = first_due(context.state).filter(|&first_ns| first_ns <= step.clock_ns) {
            // So a key can have expired only before its first row.
            let clock_ns =
                step.clock_ns.min(self.aging.ttl_ns.map_or(END, |ttl_ns| first_ns.saturating_add(ttl_ns)));
            let next_final_ns = step.next_final_ns.min(clock_ns).max(final_ns);
            self.release(Step { clock_ns, final_ns, next_final_ns, ..step }, context)?;
            final_ns = next_final_ns;
        }
        if let Some(time_ns) = self.aging.forgotten_before(step) {
            let mut keyed = Keyed::<K::Derived>::open(context.state);
            keyed.discard_before(context.state, time_ns);
            keyed.close(context.state);
        }
        Ok(())
    }

    fn give_again(&self, context: &mut Context) -> Result<(), Error> {
        let (ids, mut turn) = (Keyed::<()>::ids(context.state)?, self.turn(context.step)?);
        let mut rest = &ids[..];
        while !rest.is_empty() {
            let keys = read_some(context.state, &mut rest)?;
            self.operator.give_again(&keys, &mut turn)?;
            self.hand_on(&mut turn, context)?;
        }
        Ok(())
    }

    fn held_rows(&self, state: &mut State, sign: i8) -> Result<Vec<Rows>, Error> {
        let ids = Keyed::<()>::ids(state)?;
        let (mut rest, mut parts) = (&ids[..], Vec::new());
        while !rest.is_empty() {
            let (ids, keys) = (rest, read_some::<()>(state, &mut rest)?);
            let items = ids.iter().zip(&keys).flat_map(|(id, key)| key.bag(0).iter().map(|item| (*id, item)));
            parts.push(Mail::of_items(&Vec::from_iter(items), sign)?);
        }
        Ok(parts)
    }
}

/// The first few of `ids`, which it takes off. What is changed in them is not kept.
fn read_some<D: Derived>(state: &mut State, ids: &mut &[Id]) -> Result<Vec<Visit<D>>, Error> {
    let keys = Keyed::default().take(state, &ids[..ids.len().min(KEYS_AT_ONCE)])?;
    *ids = &ids[keys.len()..];
    Ok(keys)
}

fn first_due(state: &mut State) -> Option<i64> {
    [WAITING, TIMERS].into_iter().filter_map(|name| state.timeline(name).first_time_from(0)).min()
}

impl<K: PerKey> Stage<K> {
    fn has_to_start(&self, state: &mut State) -> bool {
        self.operator.starts_by_itself() && state.timeline(STARTED).first_time_from(0).is_none()
    }

    /// Works on all that is due by the step's clock.
    fn release(&self, step: Step, context: &mut Context) -> Result<(), Error> {
        let due = 0..step.clock_ns.saturating_add(1);
        let slices = [WAITING, TIMERS].map(|name| context.state.timeline(name).slices(&due, None));
        for groups in slices.into_iter().max_by_key(Vec::len).unwrap_or_default() {
            let [rows, timers] =
                [WAITING, TIMERS].map(|name| context.state.timeline(name).read(&due, groups));
            if let Some(changes) = Entries::concat(rows?.into_iter().chain(timers?))? {
                self.work(&changes, step, context)?;
            }
        }
        for name in [WAITING, TIMERS] {
            context.state.timeline(name).discard_before(due.end);
        }
        Ok(())
    }

    fn work(&self, changes: &Entries, step: Step, context: &mut Context) -> Result<(), Error> {
        let mail = Mail::of(&changes.values);
        let id = |row: usize| Id { key: changes.keys[row], check: mail.checks[row] };
        let mut groups = Groups::of_hashes(&changes.keys, |one, other| id(one) == id(other));
        groups.sort_by_row(id);
        let Arrangement { mut order, ranges } = groups.arrange();
        let ids = Vec::from_iter(groups.firsts.iter().map(|&row| id(row as usize)));
        let mut turn = self.turn(step)?;
        let mut keyed = Keyed::open(context.state);
        let mut draft = Draft::new(context.state, changes.bytes());
        let mut done = 0;
        while done < ids.len() {
            let mut visits = keyed.take(context.state, &ids[done..ids.len().min(done + KEYS_AT_ONCE)])?;
            let own = done..done + visits.len();
            mail.fetch(&order[ranges[own.start].start as usize..ranges[own.end - 1].end as usize]);
            let works = visits.iter_mut().zip(own.clone()).map(|(key, index)| {
                let rows = &mut order[ranges[index].start as usize..ranges[index].end as usize];
                rows.sort_by_key(|&row| mail.item_times[row as usize]);
                let changes = rows.iter().map(|&row| mail.change(row as usize)).collect();
                let changes = self.net_changes(changes, &turn);
                Work { id: ids[index], key, changes, is_over: step.clock_ns >= END - 1 }
            });
            self.visit(works.collect(), step, &mut turn)?;
            keyed.put_back(context.state, &mut draft, &ids[own.clone()], visits)?;
            self.hand_on(&mut turn, context)?;
            done = own.end;
        }
        draft.write(context.state)?;
        keyed.close(context.state);
        Ok(context.state.timeline(TIMERS).push(&Mail::of_timers(&turn.timers))?)
    }

    fn turn(&self, step: Step) -> Result<Turn> {
        let Aging { lag_ns, grace_ns, ttl_ns, .. } = self.aging;
        Ok(Turn {
            clock_ns: step.clock_ns,
            reached_ns: step.clock_ns.max(step.closed_ns),
            lag_ns,
            frontier_ns: step.clock_ns.saturating_sub(lag_ns),
            horizon_ns: step.final_ns.saturating_sub(lag_ns),
            next_horizon_ns: step.next_final_ns.saturating_sub(lag_ns),
            grace_ns,
            ttl_ns,
            output: self.operator.output()?,
            timers: Vec::new(),
        })
    }

    /// Without those that undo each other, or that come after all rows of their key are forgotten.
    fn net_changes(&self, mut changes: Vec<Change>, turn: &Turn) -> Vec<Change> {
        if self.aging.lifetime == Some(Lifetime::Instant) {
            changes.retain(|change| change.time_ns >= turn.horizon_ns);
        }
        let cancels = |change: &Change| self.operator.cancels_rows(change.input);
        if !changes.iter().any(|change| change.sign == RETRACTED && cancels(change)) {
            return changes;
        }
        let records = Vec::from_iter(changes.extract_if(.., |change| !cancels(change)));
        fn row(change: &Change) -> impl Ord {
            (&change.item, change.input, change.time_ns, change.can_match)
        }
        changes.sort_by(|one, other| row(one).cmp(&row(other)));
        let mut net: Vec<Change> = Vec::with_capacity(changes.len());
        for change in changes {
            if net.pop_if(|last| last.sign * change.sign < 0 && row(last) == row(&change)).is_none() {
                net.push(change);
            }
        }
        net.extend(records);
        net
    }

    fn visit(&self, mut works: Vec<Work<K::Derived>>, step: Step, turn: &mut Turn) -> Result<()> {
        let spans = Vec::from_iter(works.iter().map(|work| self.times_of(&work.changes, step)));
        if let Some(ttl_ns) = self.aging.ttl_ns {
            let is_expired = |key: &Visit<_>, span: &Option<[i64; 2]>| {
                span.is_some_and(|[first_ns, _]| !key.is_empty() && first_ns - key.touched() > ttl_ns)
            };
            let expired = works.iter_mut().zip(&spans).filter(|(work, span)| is_expired(work.key, span));
            let expired = expired.map(|(work, _)| Work {
                id: work.id,
                key: work.key,
                changes: Vec::new(),
                is_over: true,
            });
            let mut expired = Vec::from_iter(expired);
            self.operator.work(&mut expired, turn)?;
            expired.into_iter().for_each(|work| work.key.clear());
        }
        self.operator.work(&mut works, turn)?;
        for (work, span) in works.into_iter().zip(spans) {
            self.aging.keep(work.key, span.map(|[_, last_ns]| last_ns), step);
        }
        Ok(())
    }

    /// No later than the first of these rows, and no earlier than the last. None if all are timers.
    fn times_of(&self, changes: &[Change], step: Step) -> Option<[i64; 2]> {
        let rows = changes.iter().filter(|change| change.sign != TIMER);
        let spans = rows.map(|change| match self.intakes[change.input].waits() {
            true => [change.time_ns; 2],
            false if self.aging.is_by_wall => [step.wall_ns; 2],
            false if step.clock_ns == 0 => [0, step.wall_ns],
            false => [step.final_ns, step.clock_ns.min(step.wall_ns)],
        });
        spans.reduce(|all, own| [all[0].min(own[0]), all[1].max(own[1])])
    }

    fn hand_on(&self, turn: &mut Turn, context: &mut Context) -> Result<(), Error> {
        let failures = turn.output.failures.drain(..);
        context.lost.extend(failures.map(|(columns, reason)| self.label.lost_columns(&columns, 0, reason)));
        for mut rows in turn.output.take_parts()? {
            if self.is_updating {
                rows.tags.times = vec![0; rows.len()].into();
                rows.tags.origins = None;
            }
            context.emit_rows(Some(rows.conform(&self.schema)?))?;
        }
        Ok(())
    }
}

impl Aging {
    /// `last_ns` is the time of the key's newest row in this step.
    fn keep<D: Derived>(self, key: &mut Visit<D>, last_ns: Option<i64>, step: Step) {
        match (self.lifetime, last_ns, self.ttl_ns) {
            (None, ..) if !step.is_revisable() => key.clear(),
            (None, ..) => key.keep_until(step.clock_ns.max(step.closed_ns), self.grace_ns),
            (Some(Lifetime::Unbounded), _, None) => key.keep_until(END, 0),
            (_, None, _) => {}
            (Some(Lifetime::Unbounded), Some(last_ns), Some(ttl_ns)) => {
                key.touch(last_ns);
                key.keep_until(last_ns.saturating_add(ttl_ns), ttl_ns);
            }
            (Some(Lifetime::Instant), Some(last_ns), _)
                if last_ns < step.next_final_ns.saturating_sub(self.lag_ns) =>
            {
                key.clear()
            }
            (Some(Lifetime::Instant), Some(last_ns), _) => key.keep_until(last_ns, 0),
            (Some(Lifetime::Span(span_ns)), Some(last_ns), _) => {
                // Writing a key anew takes as long as it has rows, and a session may have very old ones.
                let age_ns = key.bag(0).first().map_or(0, |oldest| last_ns - oldest.time);
                key.keep_until(last_ns.saturating_add(span_ns), span_ns.max(self.grace_ns).max(age_ns));
            }
        }
    }

    /// Keys that are not kept until this time can go.
    fn forgotten_before(self, step: Step) -> Option<i64> {
        match (self.lifetime, self.ttl_ns) {
            (None, _) => Some(step.next_final_ns),
            (Some(Lifetime::Unbounded), None) => None,
            (Some(Lifetime::Unbounded), _) if self.is_by_wall => Some(step.wall_ns),
            _ => Some(step.next_final_ns.saturating_sub(self.lag_ns)),
        }
    }
}
