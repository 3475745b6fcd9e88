//! Claims as release 0.1 stored them. A user's move to the state of the check `reward` at that user's
//! next claim, and their answers are given until they expire.

use std::sync::LazyLock;

use datafusion::arrow::array::ArrayRef;
use redis::{RedisResult, Script};
use weir_check::{Check, Decision, Reply};
use weir_connectors::alerts::restriction_key;
use weir_connectors::format::cell_text;
use weir_connectors::redis::Address;
use weir_plan::check::{Tally, TallyKind};

use super::script::Asked;
use crate::store::Link;
use crate::time;

pub const REWARD: &str = "reward";

static MOVE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("claims_v1.lua")));

/// Where the check has what those claims had.
pub struct ClaimsV1 {
    tag: usize,
    op_id: usize,
    amount: usize,
    /// The tallies of a user's claims of one tag, and of all that the user has earned.
    tallies: [Option<usize>; 2],
}

impl ClaimsV1 {
    /// None for any other check.
    pub fn of(check: &Check) -> Option<Self> {
        let plan = &check.plan;
        let column = |name: &str| plan.request.columns.iter().position(|column| column.name == name);
        let is_by = |tally: &Tally, names: &[&str]| {
            tally.span_ms.is_some()
                && tally.partition.iter().map(|key| plan.column_name(key)).eq(names.iter().copied().map(Some))
        };
        let counts_tag = |tally: &Tally| {
            tally.kind == TallyKind::Count
                && !tally.value.any_column_refs()
                && is_by(tally, &["user_id", "tag"])
        };
        let adds_up = |tally: &Tally| {
            tally.kind == (TallyKind::Sum { scale: 0 })
                && plan.column_name(&tally.value) == Some("amount")
                && is_by(tally, &["user_id"])
        };
        let tallies = [plan.tallies.iter().position(counts_tag), plan.tallies.iter().position(adds_up)];
        let claims =
            Self { tag: column("tag")?, op_id: column("op_id")?, amount: column("amount")?, tallies };
        (check.name == REWARD && plan.shard_column == Some(column("user_id")?)).then_some(claims)
    }

    /// Those of the answer, the tag's list and the user's list.
    pub fn keys(&self, user: &str, columns: &[ArrayRef], row: usize) -> Vec<String> {
        let [tag, op_id] =
            [self.tag, self.op_id].map(|column| cell_text(&columns[column], row).unwrap_or_default());
        let prefix =
            Address::key_beside(&format!("claims:v1:{}", user.len()), &restriction_key("user", user));
        vec![
            format!("{prefix}:answer:{}:{tag}:{op_id}", tag.len()),
            [&prefix, ":tag:", &tag].concat(),
            [&prefix, ":earned"].concat(),
        ]
    }

    pub fn amount(&self, columns: &[ArrayRef], row: usize) -> String {
        cell_text(&columns[self.amount], row).unwrap_or_default()
    }

    /// Gives the reply if this very claim was answered then.
    pub async fn take_over(
        &self,
        mut link: Link,
        check: &Check,
        asked: &Asked,
        amount: &str,
    ) -> RedisResult<Option<Reply>> {
        let mut call = MOVE.key(&asked.former_keys);
        for tally in self.tallies {
            call.key(tally.map_or_else(|| asked.answer_key(), |tally| asked.tally_key(check, tally)));
            let span_ms = tally.and_then(|tally| check.plan.tallies[tally].span_ms);
            call.arg(span_ms.map(|span_ms| span_ms.to_string()).unwrap_or_default());
        }
        let answer: Option<String> = call.invoke_async(&mut link).await?;
        Ok(answer.map(|answer| match answer.split(' ').collect::<Vec<_>>()[..] {
            [claimed, reason, retry_at] if claimed == amount => Reply::Decided(Decision {
                decided_at_ms: time::now_ms(),
                reason: (reason != "ok").then(|| reason.to_owned()),
                shadow_reason: None,
                retry_at_ms: retry_at.parse().ok().filter(|&retry_at_ms| retry_at_ms > 0),
                is_repeat: true,
            }),
            _ => Reply::Conflict,
        }))
    }
}
