//! A check's state in memory, for tests, backtests and the demo. It answers as the script in Redis does.

use std::collections::{HashMap, VecDeque};

use weir_connectors::lists::NEVER_MS;
use weir_plan::check::{FactKind, TallyKind};

use crate::check::Check;
use crate::question::{Amount, Decision, Effect, MAX_TOTAL, Question, Readings, Reply, TOO_LARGE, Test};

/// Of one check.
#[derive(Default)]
pub struct MemoryStore {
    /// By key, with the fingerprint.
    answers: HashMap<String, (String, Decision)>,
    /// By tally and partition.
    histories: HashMap<(usize, String), History>,
    /// How many answers there were after the last sweep.
    swept_answers: usize,
}

/// The allowed requests of one partition, oldest first. A member is here only with its latest time.
#[derive(Default)]
struct History(VecDeque<Entry>);

struct Entry {
    time_ms: i64,
    /// The sum of all entries up to this one, and the same without it.
    total: i128,
    before: i128,
    member: Option<String>,
}

/// One window of one request.
struct Window<'a> {
    entries: &'a VecDeque<Entry>,
    /// The place of the oldest that counts.
    start: usize,
    kind: TallyKind,
    own: Option<&'a Amount>,
    span_ms: Option<i64>,
}

enum Reading<'a> {
    Window(Window<'a>),
    /// Until when.
    Restricted(i64),
}

impl MemoryStore {
    /// `restricted_until` takes the key of a restriction. `now_ms` never goes back.
    pub fn decide(
        &mut self,
        check: &Check,
        question: &Question,
        now_ms: i64,
        restricted_until: &dyn Fn(&str) -> Option<i64>,
    ) -> Reply {
        let is_remembered = |known: &&(String, Decision)| known.1.decided_at_ms + check.memory_ms > now_ms;
        match self.answers.get(&question.key).filter(is_remembered) {
            Some((fingerprint, _)) if *fingerprint != question.fingerprint => return Reply::Conflict,
            Some((_, decision)) => return Reply::Decided(Decision { is_repeat: true, ..decision.clone() }),
            None => {}
        }
        let none = History::default();
        let read = |(fact, restriction): (&FactKind, &Option<String>)| match *fact {
            FactKind::Restricted { .. } => {
                Reading::Restricted(restriction.as_deref().and_then(restricted_until).unwrap_or(0))
            }
            FactKind::Window { tally, span_ms } => {
                let own = &question.contributions[tally];
                let History(entries) = self.histories.get(&(tally, own.partition.clone())).unwrap_or(&none);
                let start = entries.partition_point(|entry| has_lapsed(entry.time_ms, span_ms, now_ms));
                let (kind, own) = (check.plan.tallies[tally].kind, own.amount.as_ref());
                Reading::Window(Window { entries, start, kind, own, span_ms })
            }
        };
        let facts = check.plan.facts.iter().map(|fact| &fact.kind);
        let readings = Vec::from_iter(facts.zip(&question.restrictions).map(read));
        let reply = judge(check, question, &readings, now_ms);
        if let Reply::Decided(decision) = &reply {
            self.remember(check, question, decision);
        }
        reply
    }

    fn remember(&mut self, check: &Check, question: &Question, decision: &Decision) {
        let now_ms = decision.decided_at_ms;
        self.answers.insert(question.key.clone(), (question.fingerprint.clone(), decision.clone()));
        let counts = decision.reason.is_none() && !(check.is_in_shadow() && decision.shadow_reason.is_some());
        for (tally, own) in question.contributions.iter().enumerate().filter(|_| counts) {
            if let Some(amount) = &own.amount {
                let history = self.histories.entry((tally, own.partition.clone())).or_default();
                history.add(amount, now_ms, check.plan.tallies[tally].span_ms);
            }
        }
        if self.answers.len() > 2 * self.swept_answers {
            self.answers.retain(|_, (_, known)| known.decided_at_ms + check.memory_ms > now_ms);
            self.histories.retain(|&(tally, _), History(entries)| {
                entries
                    .back()
                    .is_some_and(|last| !has_lapsed(last.time_ms, check.plan.tallies[tally].span_ms, now_ms))
            });
            self.swept_answers = self.answers.len().max(self.histories.len());
        }
    }
}

fn has_lapsed(time_ms: i64, span_ms: Option<i64>, now_ms: i64) -> bool {
    span_ms.is_some_and(|span_ms| time_ms + span_ms <= now_ms)
}

fn judge(check: &Check, question: &Question, readings: &[Reading], now_ms: i64) -> Reply {
    let value = |reading: &Reading| match reading {
        Reading::Window(window) => window.result(),
        Reading::Restricted(until_ms) => Some((*until_ms > now_ms).into()),
    };
    if readings.iter().filter_map(value).any(|total| total > MAX_TOTAL.into()) {
        return Reply::Failed(TOO_LARGE.to_owned());
    }
    let values = || -> Readings { readings.iter().map(|of| value(of).map(|total| total as i64)).collect() };
    if check
        .assumed_facts
        .iter()
        .any(|&fact| value(&readings[fact]) != question.assumed[fact].map(i128::from))
    {
        return Reply::Reassume(values());
    }
    let (mut reason, mut shadow_reason, mut retry_at_ms) = (None, None, 0);
    for clause in &question.clauses {
        let until_ms = holds_until(&clause.test, readings);
        match &clause.effect {
            _ if until_ms <= now_ms => {}
            Effect::Allow => break,
            Effect::Deny(why) => {
                reason.get_or_insert_with(|| why.clone());
                retry_at_ms = until_ms.max(retry_at_ms);
            }
            _ if reason.is_some() => {}
            Effect::Note(why) => _ = shadow_reason.get_or_insert_with(|| why.clone()),
            Effect::Fail(cause) => return Reply::Failed(cause.clone()),
        }
    }
    let retry_at_ms = (1..NEVER_MS).contains(&retry_at_ms).then_some(retry_at_ms);
    Reply::Decided(Decision { decided_at_ms: now_ms, reason, shadow_reason, retry_at_ms, is_repeat: false })
}

fn holds_until(test: &Test, readings: &[Reading]) -> i64 {
    match test {
        Test::Until(until_ms) => *until_ms,
        Test::All(parts) => parts.iter().map(|part| holds_until(part, readings)).min().unwrap_or(NEVER_MS),
        Test::Any(parts) => parts.iter().map(|part| holds_until(part, readings)).max().unwrap_or(0),
        Test::Restricted { fact } | Test::Exceeds { fact, .. } => match (&readings[*fact], test) {
            (Reading::Restricted(until_ms), _) => *until_ms,
            (Reading::Window(window), Test::Exceeds { limit, .. }) => window.exceeds_until((*limit).into()),
            (Reading::Window(_), _) => 0,
        },
    }
}

impl Window<'_> {
    /// The members that count, besides the request's own.
    fn others(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        let own = if let Some(Amount::Member(own)) = self.own { Some(own) } else { None };
        self.entries.range(self.start..).filter(move |entry| entry.member.as_ref() != own)
    }

    fn own_units(&self) -> i128 {
        self.own.map_or(0, |own| if let Amount::Units(units) = own { (*units).into() } else { 1 })
    }

    /// A sum of nothing is null.
    fn result(&self) -> Option<i128> {
        let earlier = match (self.kind, self.entries.get(self.start), self.entries.back()) {
            (TallyKind::Distinct, ..) => self.others().count() as i128,
            (_, Some(first), Some(last)) => last.total - first.before,
            (TallyKind::Sum { .. }, ..) if self.own.is_none() => return None,
            _ => 0,
        };
        Some(earlier + self.own_units())
    }

    fn exceeds_until(&self, limit: i128) -> i64 {
        if self.result().is_none_or(|result| result <= limit) {
            return 0;
        }
        let room = limit - self.own_units();
        let must_lapse = match (self.kind, self.entries.back()) {
            _ if room < 0 => None,
            (TallyKind::Distinct, _) => self.others().nth_back(room as usize),
            (_, last) => last.and_then(|last| {
                self.entries.get(self.entries.partition_point(|entry| entry.total < last.total - room))
            }),
        };
        must_lapse.zip(self.span_ms).map_or(NEVER_MS, |(entry, span_ms)| entry.time_ms + span_ms)
    }
}

impl History {
    fn add(&mut self, amount: &Amount, time_ms: i64, span_ms: Option<i64>) {
        let Self(entries) = self;
        let before = entries.back().map_or(0, |last| last.total);
        while entries.front().is_some_and(|first| has_lapsed(first.time_ms, span_ms, time_ms)) {
            entries.pop_front();
        }
        match amount {
            Amount::Units(units) => {
                entries.push_back(Entry {
                    time_ms,
                    total: before + i128::from(*units),
                    before,
                    member: None,
                });
            }
            Amount::Member(member) => {
                entries.retain(|entry| entry.member.as_ref() != Some(member));
                entries.push_back(Entry { time_ms, total: 0, before: 0, member: Some(member.clone()) });
            }
        }
    }
}
