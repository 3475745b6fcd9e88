//! Counts why records were set aside, in bounded memory.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::dead_letter::shortened;

/// Patterns for the values and places that a reason quotes, each with its replacement. Reasons that
/// are the same after all of them, in this order, are of one kind.
pub const REASON_PARTICULARS: [(&str, &str); 5] = [
    (r"(?s) is .*?, which ", " is …, which "),
    (r"(?s)(starts with|its fields are) .*", "$1 …"),
    (r"(string|value|from) '[^']*'", "$1 '…'"),
    (r"(panicked:|the value of) `[^`]*`", "$1 `…`"),
    (r"(^|[ (=])-?[0-9](?:[0-9T:.Z+-]*[0-9Z])?", "$1…"),
];

/// A kind that has more than one in this many of all reasons is sure to be among those kept.
const MAX_KINDS: usize = 64;

static PARTICULARS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let compiled = |(pattern, replacement)| Some((Regex::new(pattern).ok()?, replacement));
    REASON_PARTICULARS.into_iter().filter_map(compiled).collect()
});

#[derive(Clone, Debug, Default)]
pub struct Reasons(Vec<Reason>);

#[derive(Clone, Debug)]
pub struct Reason {
    kind: String,
    /// The first of its kind, in full.
    pub example: String,
    /// Since the kind was last taken in. With very many kinds, there may have been more before.
    pub count: u64,
    /// With the count of the kind it displaced, so that a newcomer is not the next to go.
    weight: u64,
}

impl Reasons {
    /// Counts `reason` that many `times`.
    pub fn add(&mut self, reason: &str, times: u64) {
        if let Some(known) = self.0.iter_mut().find(|known| known.example == reason) {
            known.count += times;
            known.weight += times;
            return;
        }
        let example = shortened(reason);
        self.take_in(Reason { kind: kind_of(&example), example, count: times, weight: times });
    }

    pub fn merge(&mut self, more: Self) {
        more.0.into_iter().for_each(|reason| self.take_in(reason));
    }

    /// The earliest, if several are as common.
    pub fn commonest(&self) -> Option<&Reason> {
        self.0.iter().rev().max_by_key(|reason| reason.count)
    }

    fn take_in(&mut self, reason: Reason) {
        if let Some(known) = self.0.iter_mut().find(|known| known.kind == reason.kind) {
            known.count += reason.count;
            known.weight += reason.weight;
        } else if self.0.len() < MAX_KINDS {
            self.0.push(reason);
        } else if let Some(rarest) = self.0.iter_mut().min_by_key(|known| known.weight) {
            *rarest = Reason { weight: rarest.weight + reason.weight, ..reason };
        }
    }
}

fn kind_of(reason: &str) -> String {
    let mut kind = reason.to_owned();
    for (pattern, replacement) in PARTICULARS.iter() {
        if let Cow::Owned(replaced) = pattern.replace_all(&kind, *replacement) {
            kind = replaced;
        }
    }
    kind
}
