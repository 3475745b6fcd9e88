//! What `decide.lua` is given, and what its replies mean.

use std::sync::LazyLock;

use futures_util::future::try_join_all;
use redis::{RedisResult, Script};
use serde::ser::{Serialize, SerializeSeq, Serializer};
use serde_json::json;
use weir_check::{Amount, Check, Clause, Decision, Effect, Question, Reply, TOO_LARGE, Test};
use weir_connectors::alerts::restriction_key;
use weir_connectors::redis::{Address, Slot};
use weir_plan::check::{FactKind, TallyKind};

use crate::store::{Link, Reading, after_mark};

static DECIDE: LazyLock<Script> = LazyLock::new(|| Script::new(&after_mark(include_str!("decide.lua"))));

/// As in the script. No time is later, and no window longer.
const NEVER_MS: i64 = 1 << 53;

/// A question with the names of its keys.
pub struct Asked {
    pub question: Question,
    /// What its keys start with.
    pub prefix: String,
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
        Self { question, prefix, former_keys: Vec::new() }
    }

    pub fn answer_key(&self) -> String {
        [&self.prefix, ":answer", &self.question.key].concat()
    }

    pub fn tally_key(&self, check: &Check, tally: usize) -> String {
        [
            &self.prefix,
            ":",
            &check.plan.tallies[tally].identity,
            &self.question.contributions[tally].partition,
        ]
        .concat()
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
    let mut call = DECIDE.key(link.mark_beside(&requests[0].prefix));
    let mut wire = Vec::with_capacity(requests.len());
    for asked in requests {
        let Question { fingerprint, contributions, restrictions, clauses, assumed, .. } = &asked.question;
        call.key(asked.answer_key()).key(&asked.former_keys);
        let restrictions = Vec::from_iter(restrictions.iter().map(|key| match key {
            None => Restriction::Until(0),
            Some(key) if is_elsewhere(&key) => Restriction::Until(readings.next().unwrap_or_default()),
            Some(key) => {
                call.key(key);
                Restriction::IsAmongKeys(true)
            }
        }));
        for tally in 0..contributions.len() {
            call.key(asked.tally_key(check, tally));
        }
        let restriction_keys =
            restrictions.iter().filter(|of| matches!(of, Restriction::IsAmongKeys(_))).count();
        let amounts: Vec<&Option<Amount>> = contributions.iter().map(|own| &own.amount).collect();
        let clauses = Vec::from_iter(clauses.iter().map(Wired));
        wire.push((
            fingerprint,
            asked.former_keys.len(),
            restriction_keys,
            amounts,
            restrictions,
            clauses,
            assumed,
        ));
    }
    let wire = serde_json::to_vec(&wire).map_err(std::io::Error::other)?;
    let replies: Vec<String> = call.arg(described).arg(wire).invoke_async(&mut link).await?;
    let each = replies.iter().skip(1).zip(requests).map(|(reply, asked)| outcome(reply, &asked.question));
    let each =
        each.collect::<Option<_>>().ok_or_else(|| std::io::Error::other("a stored answer is unreadable"))?;
    Ok(Outcomes { each, has_replica: replies.first().is_some_and(|flag| flag == "1") })
}

fn outcome(reply: &str, question: &Question) -> Option<Outcome> {
    let (letter, details) = reply.split_at_checked(1)?;
    Some(Outcome::Replied(match letter {
        "u" => return Some(Outcome::Untrusted),
        "f" => return Some(Outcome::HasFormerKeys),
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

#[derive(serde::Serialize)]
#[serde(untagged)]
enum Restriction {
    Until(i64),
    IsAmongKeys(bool),
}

/// Spells a clause or a test as an array, which Lua reads quickest.
struct Wired<'a, T>(&'a T);

impl Serialize for Wired<'_, Clause> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (effect, text) = match &self.0.effect {
            Effect::Allow => ("allow", ""),
            Effect::Deny(reason) => ("deny", reason.as_str()),
            Effect::Note(reason) => ("note", reason.as_str()),
            Effect::Fail(cause) => ("fail", cause.as_str()),
        };
        (Wired(&self.0.test), effect, text).serialize(out)
    }
}

impl Serialize for Wired<'_, Test> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (kind, parts) = match self.0 {
            Test::Until(until_ms) => return out.serialize_i64(NEVER_MS.min(*until_ms)),
            Test::Restricted { fact } => return ("restricted", fact + 1).serialize(out),
            Test::Exceeds { fact, limit } => return ("exceeds", fact + 1, limit).serialize(out),
            Test::All(parts) => ("all", parts),
            Test::Any(parts) => ("any", parts),
        };
        let mut items = out.serialize_seq(None)?;
        items.serialize_element(kind)?;
        parts.iter().try_for_each(|part| items.serialize_element(&Wired(part)))?;
        items.end()
    }
}
