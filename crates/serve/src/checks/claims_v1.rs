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
    /// The tallies of all that a user has earned, and of the user's claims of one tag.
    tallies: [Option<usize>; 2],
    /// Whether a tag's list can outlast its user's. If not, the latter shows whether there is anything to move.
    has_lasting_tags: bool,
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
        let tallies = [plan.tallies.iter().position(adds_up), plan.tallies.iter().position(counts_tag)];
        let [day_ms, minute_ms] = tallies.map(|tally| plan.tallies[tally?].span_ms);
        let has_lasting_tags = minute_ms > day_ms;
        let claims = Self {
            tag: column("tag")?,
            op_id: column("op_id")?,
            amount: column("amount")?,
            tallies,
            has_lasting_tags,
        };
        (check.name == REWARD && plan.shard_column == Some(column("user_id")?)).then_some(claims)
    }

    /// If none of these exists, there is nothing to take over.
    pub fn telling_keys(&self, user: &str, columns: &[ArrayRef], row: usize) -> Vec<String> {
        self.keys(user, columns, row, self.has_lasting_tags)
    }

    /// Those of the answer, the user's list and the tag's list.
    fn keys(&self, user: &str, columns: &[ArrayRef], row: usize, with_tag: bool) -> Vec<String> {
        let [tag, op_id] =
            [self.tag, self.op_id].map(|column| cell_text(&columns[column], row).unwrap_or_default());
        let prefix =
            Address::key_beside(&format!("claims:v1:{}", user.len()), &restriction_key("user", user));
        let answer = [&prefix, ":answer:", &tag.len().to_string(), ":", &tag, ":", &op_id].concat();
        let mut keys = vec![answer, [&prefix, ":earned"].concat()];
        keys.extend(with_tag.then(|| [&prefix, ":tag:", &tag].concat()));
        keys
    }

    /// Gives the reply if this very claim was answered then.
    pub async fn take_over(
        &self,
        mut link: Link,
        check: &Check,
        asked: &Asked,
        columns: &[ArrayRef],
        row: usize,
    ) -> RedisResult<Option<Reply>> {
        let amount = cell_text(&columns[self.amount], row).unwrap_or_default();
        let mut call =
            MOVE.key(self.keys(asked.question.shard.as_deref().unwrap_or_default(), columns, row, true));
        for tally in self.tallies {
            call.key(tally.map_or_else(|| asked.answer_key.clone(), |tally| asked.tally_key(check, tally)));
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
