//! Joins of rows that come at any time, within an interval or without a bound.
//!
//! A pair is given when its second row comes. A row without a match waits until the clock says that
//! none can come, unless the join has no bound: then it is given at once, and retracted if one does.

use std::ops::Range;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use weir_plan::keyed::Gives;
use weir_state::{Derived, Item, RowDecoder, RowEncoder, Visit, append_flag, mix, null_row};

use super::output::{Output, Tag};
use super::work::{Change, Encoding, Origins, PerKey, RowFormat, Turn, Work};
use crate::operators::matching::{Guards, PAIRS_AT_ONCE, PairFilter};
use crate::rows::Rows;
use crate::tags::{ADDED, RETRACTED, Tags};

/// Each side has four bags, at these numbers plus its own. The first has the rows that have a
/// match, and all rows of a side for which that makes no difference.
const MATCHED: usize = 0;
const WAITING: usize = 2;
/// Given as having no match.
const ALONE: usize = 4;
/// Those that can match none.
const UNFIT: usize = 6;
const ALL: [usize; 3] = [MATCHED, WAITING, ALONE];

/// Few enough that their columns stay in the processor's cache for the operators that follow.
const PAIRS_PER_PART: usize = 1 << 13;
/// How many candidates a row is first tried with, where one match is enough.
const FIRST_TRY: usize = 2;

pub(super) struct Join {
    pub gives: Gives,
    pub guards: Guards,
    pub filter: Option<PairFilter>,
    /// Of a right row's time minus a left row's.
    pub range_ns: Option<[i64; 2]>,
    /// By side, like the next.
    pub lags_ns: [i64; 2],
    /// Of the columns that it keeps.
    pub types: [Vec<DataType>; 2],
    /// Updating results need none.
    pub has_origins: bool,
}

#[derive(Default)]
pub(super) struct Armed(i64);

impl Derived for Armed {}

/// Two rows whose keys and times fit, and the sign of their pair.
type Candidate<'a> = ([&'a Item; 2], i8);

/// The changes to one key, by side and in time order.
#[derive(Default)]
struct News {
    added: [Vec<Item>; 2],
    removed: [Vec<Item>; 2],
}

/// A row of which it is in doubt whether it has a match.
struct Trial {
    /// The index of its key.
    key: usize,
    side: usize,
    row: Item,
    /// The bag that it is in, unless it is new.
    bag: Option<usize>,
    has_match: bool,
}

impl PerKey for Join {
    type Derived = Armed;

    fn encoding(&self, input: usize, rows: &Rows, kept: &[ArrayRef]) -> Result<Encoding> {
        Ok(Encoding {
            times: self.range_ns.map(|_| rows.tags.times.clone()),
            row: RowFormat::Plain(RowEncoder::new(kept)?),
            origins: if self.has_origins { Origins::Always } else { Origins::None },
            can_match: self.guards.passing(input, rows)?,
            ..Encoding::default()
        })
    }

    fn output(&self) -> Result<Output> {
        match self.gives {
            Gives::Pairs { .. } => Output::new(self.types.concat()),
            Gives::Left { .. } => Output::new(self.types[0].iter().cloned().chain([DataType::Boolean])),
        }
    }

    fn work(&self, works: &mut [Work<Armed>], turn: &mut Turn) -> Result<()> {
        let singles = Singles::new(self);
        let news = Vec::from_iter(works.iter_mut().map(|work| self.sort_out(work, &singles, turn)));
        if matches!(self.gives, Gives::Pairs { .. }) {
            self.give_pairs(works, &news, turn)?;
        }
        let mut trials = self.trials(works, &news, turn);
        self.try_all(&mut trials, works, &news)?;
        for trial in trials {
            self.settle(&mut *works[trial.key].key, trial, &singles, turn);
        }
        for (work, news) in works.iter_mut().zip(news) {
            for (side, added) in news.added.into_iter().enumerate() {
                for row in added.into_iter().filter(|row| !self.is_judged(side, row, turn)) {
                    work.key.insert(MATCHED + side, row);
                }
            }
            self.pass_time(work, &singles, turn);
        }
        Ok(())
    }

    fn give_again(&self, keys: &[Visit<Self::Derived>], turn: &mut Turn) -> Result<()> {
        let (singles, mut candidates) = (Singles::new(self), Vec::new());
        for key in keys {
            for (bag, side) in [(MATCHED, 0), (ALONE, 0), (ALONE, 1), (UNFIT, 0), (UNFIT, 1)] {
                key.bag(bag + side)
                    .iter()
                    .for_each(|row| singles.give(side, row, bag == MATCHED, ADDED, turn));
            }
            for left in Self::held(key, 0, 0..1).filter(|_| matches!(self.gives, Gives::Pairs { .. })) {
                for right in Self::held(key, 1, 0..1) {
                    self.propose(([left, right], ADDED), &mut candidates, turn)?;
                }
            }
        }
        self.give_passing(&mut candidates, turn)
    }
}

impl Join {
    /// Whether it makes a difference if a row of this side has a match.
    fn judges(&self, side: usize) -> bool {
        self.gives.unmatched(side) || side == 0 && matches!(self.gives, Gives::Left { .. })
    }

    /// Not once it is too late, when its matches may be forgotten.
    fn is_judged(&self, side: usize, row: &Item, turn: &Turn) -> bool {
        self.judges(side) && row.time >= self.first_open(side, turn)
    }

    fn first_open(&self, side: usize, turn: &Turn) -> i64 {
        self.range_ns.map_or(i64::MIN, |_| turn.horizon_ns.saturating_add(turn.lag_ns) - self.delay_ns(side))
    }

    /// How far the clock must be past a row for all its matches to have come.
    fn delay_ns(&self, side: usize) -> i64 {
        self.lags_ns[side].max(self.lags_ns[1 - side] + self.times_for(side, 0).end - 1)
    }

    /// The times of the other side's rows that can match a row of `side` at `time_ns`.
    fn times_for(&self, side: usize, time_ns: i64) -> Range<i64> {
        match self.range_ns {
            None => 0..1,
            Some([least_ns, most_ns]) if side == 0 => time_ns + least_ns..time_ns + most_ns + 1,
            Some([least_ns, most_ns]) => time_ns - most_ns..time_ns - least_ns + 1,
        }
    }

    /// Whether all that has come is new rows of one side, which meet none and need no verdict.
    fn only_stores(&self, work: &Work<Armed>) -> bool {
        let Some(&Change { input: side, .. }) = work.changes.first() else { return false };
        let is_plain = |change: &Change| change.input == side && change.sign == ADDED && change.can_match;
        !self.judges(side)
            && ALL.into_iter().all(|bag| work.key.bag(bag + 1 - side).is_empty())
            && work.changes.iter().all(is_plain)
    }

    /// Gives the rows that can match none, and takes out those that are retracted.
    fn sort_out(&self, work: &mut Work<Armed>, singles: &Singles, turn: &mut Turn) -> News {
        let mut news = News::default();
        if self.only_stores(work) {
            for Change { input: side, item, .. } in work.take_rows() {
                work.key.insert(MATCHED + side, item);
            }
            return news;
        }
        for Change { input: side, sign, item, can_match, .. } in work.take_rows() {
            if !can_match {
                singles.give(side, &item, false, sign, turn);
                // Kept only to be given again.
                match sign {
                    _ if self.range_ns.is_some() || !self.gives.unmatched(side) => {}
                    ADDED => drop(work.key.insert(UNFIT + side, item)),
                    _ => drop(work.key.remove(UNFIT + side, &item)),
                }
            } else if sign == ADDED {
                news.added[side].push(item);
            } else if let Some(bag) = ALL.into_iter().find(|bag| work.key.remove(bag + side, &item).is_some())
            {
                if bag != WAITING {
                    singles.give(side, &item, bag == MATCHED, RETRACTED, turn);
                }
                news.removed[side].push(item);
            }
        }
        news
    }

    /// The rows of `side` at `times_ns` that were there before and still are.
    fn held(key: &Visit<Armed>, side: usize, times_ns: Range<i64>) -> impl Iterator<Item = &Item> {
        let bags = ALL.into_iter().map(move |bag| key.bag(bag + side)).filter(|bag| !bag.is_empty());
        bags.flat_map(move |bag| bag.range(bag.count_before(times_ns.start)..bag.count_before(times_ns.end)))
    }

    fn give_pairs(&self, works: &[Work<Armed>], news: &[News], turn: &mut Turn) -> Result<()> {
        let mut candidates: Vec<Candidate> = Vec::new();
        for (work, news) in works.iter().zip(news) {
            for (changed, sign) in [(&news.removed, RETRACTED), (&news.added, ADDED)] {
                for (side, row) in
                    [0, 1].into_iter().flat_map(|side| changed[side].iter().map(move |row| (side, row)))
                {
                    let times_ns = self.times_for(side, row.time);
                    // A pair of two rows that change alike is found from its left one.
                    let alike = if side == 0 { within(&changed[1], &times_ns) } else { &[] };
                    for other in Self::held(work.key, 1 - side, times_ns).chain(alike) {
                        let pair = if side == 0 { [row, other] } else { [other, row] };
                        self.propose((pair, sign), &mut candidates, turn)?;
                    }
                }
            }
        }
        self.give_passing(&mut candidates, turn)
    }

    fn propose<'a>(
        &self,
        pair: Candidate<'a>,
        candidates: &mut Vec<Candidate<'a>>,
        turn: &mut Turn,
    ) -> Result<()> {
        candidates.push(pair);
        if candidates.len() < PAIRS_PER_PART { Ok(()) } else { self.give_passing(candidates, turn) }
    }

    /// Leaves no candidates.
    fn give_passing(&self, candidates: &mut Vec<Candidate>, turn: &mut Turn) -> Result<()> {
        if candidates.is_empty() {
            return Ok(());
        }
        let by_time = usize::from(self.gives == Gives::Pairs { keeps: [false, true] });
        let tag = |([left, right], sign): &Candidate| {
            let (time_ns, origin) = ([left, right][by_time].time, mix(left.origin(), right.origin()));
            Tag { time_ns, origin, sign: *sign }
        };
        let mut pairs = self.columns_of(candidates.iter().map(|(pair, _)| *pair))?;
        if let Some(filter) = &self.filter {
            let verdicts = filter.verdicts(&pairs);
            for (([left, right], sign), verdict) in candidates.iter().zip(&verdicts) {
                if let (Err(reason), ADDED) = (verdict, *sign) {
                    turn.output.fail(
                        &[left.row(), right.row()].concat(),
                        pairs.batch.num_columns(),
                        reason,
                    )?;
                }
            }
            pairs = pairs.filter_by(|pair| verdicts[pair] == Ok(true))?;
            let mut verdicts = verdicts.into_iter();
            candidates.retain(|_| verdicts.next() == Some(Ok(true)));
        }
        let tags = Vec::from_iter(candidates.drain(..).map(|candidate| tag(&candidate)));
        turn.output.push_columns(pairs.batch.columns().to_vec(), &tags)
    }

    fn columns_of<'a>(&self, pairs: impl ExactSizeIterator<Item = [&'a Item; 2]>) -> Result<Rows> {
        let count = pairs.len();
        let mut columns = RowDecoder::new(self.types.iter().flatten(), count)?;
        pairs.for_each(|pair| columns.push_parts(pair.map(Item::row)));
        Rows::of(columns.finish()?, Tags::at(vec![0; count].into()))
    }

    /// For each pair: whether it passes the filter, or why that cannot be said.
    fn verdicts<'a>(
        &self,
        pairs: impl ExactSizeIterator<Item = [&'a Item; 2]>,
    ) -> Result<Vec<Result<bool, String>>> {
        let count = pairs.len();
        let Some(filter) = self.filter.as_ref().filter(|_| count > 0) else {
            return Ok(vec![Ok(true); count]);
        };
        Ok(filter.verdicts(&self.columns_of(pairs)?))
    }

    /// The new rows, those that may have gained their first match, and those that may have lost their last.
    fn trials(&self, works: &[Work<Armed>], news: &[News], turn: &Turn) -> Vec<Trial> {
        let mut trials = Vec::new();
        for (key, (work, news)) in works.iter().zip(news).enumerate() {
            for side in [0, 1].into_iter().filter(|&side| self.judges(side)) {
                let mut add = |row: &Item, bag| {
                    trials.push(Trial { key, side, row: row.clone(), bag, has_match: false })
                };
                news.added[side]
                    .iter()
                    .filter(|row| self.is_judged(side, row, turn))
                    .for_each(|row| add(row, None));
                let other = 1 - side;
                let all_match = self.filter.is_none() && self.range_ns.is_none();
                let still_match = all_match
                    && (!news.added[other].is_empty() || Self::held(work.key, other, 0..1).next().is_some());
                let removed = if still_match { &[][..] } else { &news.removed[other] };
                for (bag, causes) in
                    [(WAITING, &news.added[other][..]), (ALONE, &news.added[other]), (MATCHED, removed)]
                {
                    let rows = work.key.bag(bag + side);
                    let mut next = rows.count_before(self.first_open(side, turn));
                    for times_ns in causes
                        .iter()
                        .take_while(|_| !rows.is_empty())
                        .map(|cause| self.times_for(other, cause.time))
                    {
                        let reached =
                            next.max(rows.count_before(times_ns.start))..rows.count_before(times_ns.end);
                        rows.range(reached.clone()).for_each(|row| add(row, Some(bag)));
                        next = next.max(reached.end);
                    }
                }
            }
        }
        trials
    }

    /// Looks at ever more candidates of each row, until it has a match or there are none.
    fn try_all(&self, trials: &mut [Trial], works: &[Work<Armed>], news: &[News]) -> Result<()> {
        let searches = trials.iter().enumerate().map(|(index, trial)| {
            let (other, times_ns) = (1 - trial.side, self.times_for(trial.side, trial.row.time));
            let added = within(&news[trial.key].added[other], &times_ns);
            // A row without a match has been tried with the others.
            let times_ns = if matches!(trial.bag, Some(WAITING | ALONE)) { 0..0 } else { times_ns };
            (index, trial, added.iter().chain(Self::held(works[trial.key].key, other, times_ns)).peekable())
        });
        let mut has_match = vec![false; trials.len()];
        let mut searches = searches.peekable();
        while searches.peek().is_some() {
            let mut open = Vec::from_iter(searches.by_ref().take(PAIRS_AT_ONCE / FIRST_TRY));
            let mut count = if self.filter.is_some() { FIRST_TRY } else { 1 };
            while !open.is_empty() {
                let (mut pairs, each) = (Vec::new(), count.min(PAIRS_AT_ONCE / open.len()));
                for (index, Trial { side, row, .. }, candidates) in &mut open {
                    let pair = |other| (*index, if *side == 0 { [&*row, other] } else { [other, &*row] });
                    pairs.extend(candidates.by_ref().take(each).map(pair));
                }
                for ((index, _), verdict) in
                    pairs.iter().zip(self.verdicts(pairs.iter().map(|(_, pair)| *pair))?)
                {
                    has_match[*index] |= verdict == Ok(true);
                }
                open.retain_mut(|(index, _, candidates)| !has_match[*index] && candidates.peek().is_some());
                count = count.saturating_mul(4);
            }
        }
        trials.iter_mut().zip(has_match).for_each(|(trial, has_match)| trial.has_match = has_match);
        Ok(())
    }

    fn settle(&self, key: &mut Visit<Armed>, trial: Trial, singles: &Singles, turn: &mut Turn) {
        let Trial { side, row, bag, has_match, .. } = trial;
        if let Some(bag) = bag {
            if has_match == (bag == MATCHED) {
                return;
            }
            key.remove(bag + side, &row);
            if bag != WAITING {
                singles.give(side, &row, bag == MATCHED, RETRACTED, turn);
            }
        }
        let bag = match has_match {
            true => MATCHED,
            false if self.gives.unmatched(side) && !self.is_due(side, &row, turn) => WAITING,
            false => ALONE,
        };
        if bag != WAITING {
            singles.give(side, &row, has_match, ADDED, turn);
        }
        key.insert(bag + side, row);
    }

    fn is_due(&self, side: usize, row: &Item, turn: &Turn) -> bool {
        self.range_ns.is_none() || row.time + self.delay_ns(side) < turn.clock_ns
    }

    /// Gives the rows whose match has not come, and forgets those that nothing can meet any more.
    fn pass_time(&self, work: &mut Work<Armed>, singles: &Singles, turn: &mut Turn) {
        let Some([least_ns, most_ns]) = self.range_ns else { return };
        let needed_ns = turn.next_horizon_ns.saturating_sub(most_ns.max(0) - least_ns.min(0));
        for side in [0, 1] {
            work.key.forget_before(MATCHED + side, needed_ns);
            if !self.judges(side) {
                continue;
            }
            let due = work.key.bag(WAITING + side).count_while(|row| self.is_due(side, row, turn));
            for row in work.key.drain(WAITING + side, 0..due) {
                singles.give(side, &row, false, ADDED, turn);
                work.key.insert(ALONE + side, row);
            }
            if let Some(due_ns) =
                work.key.bag(WAITING + side).first().map(|row| row.time + self.delay_ns(side) + 1)
            {
                turn.wake_at(work.id, due_ns, &mut work.key.derived().0);
            }
            work.key.forget_before(ALONE + side, needed_ns);
        }
    }
}

/// `rows` are in time order.
fn within<'a>(rows: &'a [Item], times_ns: &Range<i64>) -> &'a [Item] {
    let rest = &rows[rows.partition_point(|row| row.time < times_ns.start)..];
    &rest[..rest.partition_point(|row| row.time < times_ns.end)]
}

/// Gives the results that are of one row alone.
struct Singles {
    gives: Gives,
    /// What stands for the other side: for a left row and a right one without a match, and for a left one with.
    rests: [Vec<u8>; 3],
}

impl Singles {
    fn new(join: &Join) -> Self {
        let flag = |has_match: bool| {
            let mut bytes = Vec::new();
            append_flag(has_match, &mut bytes);
            bytes
        };
        let rests = match join.gives {
            Gives::Pairs { .. } => [null_row(&join.types[1]), null_row(&join.types[0]), Vec::new()],
            Gives::Left { .. } => [flag(false), Vec::new(), flag(true)],
        };
        Self { gives: join.gives, rests }
    }

    /// Unless the join gives no such row.
    fn give(&self, side: usize, row: &Item, has_match: bool, sign: i8, turn: &mut Turn) {
        let parts = match (has_match, side) {
            (true, 0) if matches!(self.gives, Gives::Left { matched: true, .. }) => {
                [row.row(), &self.rests[2]]
            }
            (false, 0) if self.gives.unmatched(0) => [row.row(), &self.rests[0]],
            (false, 1) if self.gives.unmatched(1) => [&self.rests[1][..], row.row()],
            _ => return,
        };
        turn.output.push(&parts, Tag { time_ns: row.time, origin: mix(row.origin(), side as u64), sign });
    }
}
