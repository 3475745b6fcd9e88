//! What `decide.lua` is given, and what its replies mean.

use std::borrow::Cow;
use std::sync::LazyLock;

use futures_util::future::try_join_all;
use redis::{Cmd, ErrorKind, RedisResult, Script, ServerErrorKind};
use serde_json::json;
use weir_check::{Check, Decision, Question, Reply, TOO_LARGE, no_parts, push_part};
use weir_connectors::alerts::restriction_key;
use weir_connectors::redis::{Address, Slot};
use weir_plan::check::{FactKind, TallyKind};

use super::wire::{Detail, NEVER_MS, Restriction, Shape};
use crate::store::{Link, Reading, after_mark};

static DECIDE: LazyLock<Script> = LazyLock::new(|| Script::new(&after_mark(include_str!("decide.lua"))));

const USUAL_KEY_BYTES: usize = 96;

/// A question with the names of its keys.
pub struct Asked {
    pub question: Question,
    /// What its keys start with.
    pub prefix: String,
    pub answer_key: String,
    /// The shard as a part of a key or partition. The prefix has it, and Redis pays for every byte of a name.
    shard_part: String,
    /// Those in which release 0.1 kept what bears on it.
    pub former_keys: Vec<String>,
}

pub enum Outcome {
    Replied(Reply),
    /// Restrictions may be missing, so nothing was decided.
    Untrusted,
    /// Nothing was decided, since some of the former keys exist.
    HasFormerKeys,
}

pub struct Outcomes {
    pub each: Vec<Outcome>,
    pub has_replica: bool,
}

impl Asked {
    /// The keys of a shard lie in the slot of the restriction of a user of that name. So where requests
    /// are sharded by user, the script that decides also reads that restriction.
    pub fn new(check: &Check, question: Question) -> Self {
        let prefix = match &question.shard {
            Some(shard) => Address::key_beside(
                &format!("check:v1:{}:{}", check.name, shard.len()),
                &restriction_key("user", shard),
            ),
            None => format!("check:v1:{{{}}}", check.name),
        };
        let mut shard_part = no_parts();
        if let Some(shard) = &question.shard {
            push_part(&mut shard_part, Some(shard));
        }
        let rest = question.key.strip_suffix(&shard_part).unwrap_or(&question.key);
        let answer_key = [&prefix, ":answer", rest].concat();
        Self { question, prefix, answer_key, shard_part, former_keys: Vec::new() }
    }

    pub fn tally_key(&self, check: &Check, tally: usize) -> String {
        let partition = &self.question.contributions[tally].partition;
        let rest = partition.strip_prefix(&self.shard_part).unwrap_or(partition);
        [&self.prefix, ":", &check.plan.tallies[tally].identity, rest].concat()
    }
}

/// All that the script needs to know of `check`. Its places count from 1.
pub fn describe(check: &Check) -> String {
    let tallies = check.plan.tallies.iter().map(|tally| {
        let kind = match tally.kind {
            TallyKind::Count => "count",
            TallyKind::Sum { .. } => "sum",
            TallyKind::Distinct => "distinct",
        };
        let lifetime = tally.span_ms.map_or(json!(false), |span_ms| span_ms.to_string().into());
        json!({"kind": kind, "span": tally.span_ms.unwrap_or(NEVER_MS), "lifetime": lifetime})
    });
    let facts = check.plan.facts.iter().enumerate().map(|(index, fact)| {
        let is_assumed = check.assumed_facts.contains(&index);
        match fact.kind {
            FactKind::Window { tally, span_ms } => {
                json!({"tally": tally + 1, "span": span_ms.unwrap_or(NEVER_MS), "is_assumed": is_assumed})
            }
            FactKind::Restricted { .. } => json!({"is_assumed": is_assumed}),
        }
    });
    let described = json!({
        "tallies": Vec::from_iter(tallies),
        "facts": Vec::from_iter(facts),
        "assumes": !check.assumed_facts.is_empty(),
        "is_in_shadow": check.is_in_shadow(),
        "memory": check.memory_ms.to_string(),
    });
    described.to_string()
}

/// All of `requests` are in one slot. On a cluster, restrictions in other slots are read just before the
/// script, which is told what they said.
pub async fn decide(
    mut link: Link,
    check: &Check,
    described: &str,
    requests: &[&Asked],
) -> RedisResult<Outcomes> {
    let own_slot = link.has_shards().then(|| Slot::of(&requests[0].prefix));
    let is_elsewhere = |key: &&String| own_slot.is_some_and(|slot| Slot::of(key) != slot);
    let elsewhere =
        requests.iter().flat_map(|asked| asked.question.restrictions.iter().flatten()).filter(is_elsewhere);
    let readings = try_join_all(Vec::from_iter(elsewhere.map(|key| Reading::of(link.clone(), key)))).await?;
    if readings.iter().any(|reading| !reading.is_trusted) {
        return Ok(Outcomes {
            each: requests.iter().map(|_| Outcome::Untrusted).collect(),
            has_replica: false,
        });
    }
    let mut readings =
        readings.into_iter().map(|reading| reading.held.map_or(0, |held| held.until_ms.unwrap_or(NEVER_MS)));
    let mut keys = vec![Cow::from(link.mark_beside(&requests[0].prefix))];
    let (mut shapes, mut details) = (Vec::new(), Vec::new());
    for asked in requests {
        let Question { fingerprint, contributions, restrictions, clauses, assumed, .. } = &asked.question;
        keys.extend([&asked.answer_key].into_iter().chain(&asked.former_keys).map(Cow::from));
        let restrictions = Vec::from_iter(restrictions.iter().map(|key| match key {
            None => Restriction::Until(0),
            Some(key) if is_elsewhere(&key) => Restriction::Until(readings.next().unwrap_or_default()),
            Some(key) => {
                keys.push(key.into());
                Restriction::IsAmongKeys(true)
            }
        }));
        keys.extend((0..contributions.len()).map(|tally| asked.tally_key(check, tally).into()));
        let shape = Shape { former_keys: asked.former_keys.len(), restrictions, clauses, assumed };
        let place = shapes.iter().position(|known| *known == shape).unwrap_or_else(|| {
            shapes.push(shape);
            shapes.len() - 1
        });
        details.extend([Detail::Shape(place + 1), Detail::Text(fingerprint)]);
        details.extend(contributions.iter().map(|own| Detail::Amount(own.amount.as_ref())));
    }
    let wire = serde_json::to_vec(&(shapes, details)).map_err(std::io::Error::other)?;
    // Not `Script::key`, which gives each key a buffer of its own.
    let mut call =
        Cmd::with_capacity(keys.len() + 5, keys.len() * USUAL_KEY_BYTES + described.len() + wire.len());
    call.arg("EVALSHA").arg(DECIDE.get_hash()).arg(keys.len()).arg(&keys).arg(described).arg(wire);
    let replies: Vec<String> = match call.query_async(&mut link).await {
        Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
            DECIDE.load_async(&mut link).await?;
            call.query_async(&mut link).await?
        }
        replies => replies?,
    };
    let now_ms = replies.get(1).and_then(|time| time.parse().ok());
    let each =
        replies.iter().skip(2).zip(requests).map(|(reply, asked)| outcome(reply, &asked.question, now_ms?));
    let each =
        each.collect::<Option<_>>().ok_or_else(|| std::io::Error::other("a stored answer is unreadable"))?;
    Ok(Outcomes { each, has_replica: replies.first().is_some_and(|flag| flag == "1") })
}

fn outcome(reply: &str, question: &Question, now_ms: i64) -> Option<Outcome> {
    let (letter, details) = reply.split_at_checked(1)?;
    Some(Outcome::Replied(match letter {
        "u" => return Some(Outcome::Untrusted),
        "f" => return Some(Outcome::HasFormerKeys),
        "y" => Reply::Decided(Decision {
            decided_at_ms: now_ms,
            reason: None,
            shadow_reason: None,
            retry_at_ms: None,
            is_repeat: false,
        }),
        "a" => Reply::Reassume(details.split(' ').map(|value| value.parse().ok()).collect()),
        "e" => Reply::Failed(details.to_owned()),
        "l" => Reply::Failed(TOO_LARGE.to_owned()),
        _ => {
            let mut fields = details.splitn(5, ' ');
            if fields.next()? != question.fingerprint {
                return Some(Outcome::Replied(Reply::Conflict));
            }
            let mut number = || fields.next()?.parse::<i64>().ok();
            let (decided_at_ms, retry_at_ms, length) = (number()?, number()?, number()?);
            let (reason, shadow_reason) = fields.next()?.split_at_checked(length as usize)?;
            let named = |reason: &str| (!reason.is_empty()).then(|| reason.to_owned());
            Reply::Decided(Decision {
                decided_at_ms,
                reason: named(reason),
                shadow_reason: named(shadow_reason),
                retry_at_ms: (retry_at_ms > 0).then_some(retry_at_ms),
                is_repeat: letter == "r",
            })
        }
    }))
}
