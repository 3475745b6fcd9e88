//! How a sink knows that Redis still has all that it wrote.
//!
//! After each write the sink leaves a receipt with a higher count on every shard. A shard loses its
//! writes from the newest back, whether to a flush, an older file or a replica that lags. So if it has
//! lost any, it has lost the last receipt.

use std::fmt;
use std::sync::LazyLock;

use redis::Cmd;
use weir_engine::Stamp;

use super::fence::{Deadline, Fenced};

/// So that a sink that was removed leaves nothing behind.
const LIFETIME_MS: i64 = 30 * 86_400_000;

static REPLACE: LazyLock<Fenced> = LazyLock::new(|| Fenced::new(include_str!("receipt.lua")));

#[derive(Clone)]
struct Receipt {
    /// Drawn anew whenever everything is written again.
    series: u64,
    count: u64,
    /// The state and number of the last stamp that was vouched for.
    vouched: Option<(String, u64)>,
}

impl Receipt {
    fn parse(text: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(text).ok()?.splitn(4, ' ');
        let (series, count) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        let number = words.next().and_then(|number| number.parse().ok());
        Some(Self { series, count, vouched: words.next().map(str::to_owned).zip(number) })
    }

    fn covers(&self, stamp: &Stamp) -> bool {
        self.vouched.as_ref().is_some_and(|(state, number)| *state == stamp.state && *number >= stamp.number)
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.series, self.count)?;
        self.vouched.iter().try_for_each(|(state, number)| write!(out, " {number} {state}"))
    }
}

/// The receipts of one series that the shards are known to have taken.
pub(super) struct Receipts {
    /// By shard.
    keys: Vec<String>,
    /// The last that was sent. It may have arrived even if no reply did.
    sent: Receipt,
    /// The count that every shard has confirmed. None until the series has begun.
    confirmed: Option<u64>,
}

impl Receipts {
    /// A series that has yet to begin.
    pub fn new(keys: Vec<String>) -> Self {
        let series = rand::random();
        Self { keys, sent: Receipt { series, count: 0, vouched: None }, confirmed: None }
    }

    /// Takes up the series of an earlier process, if each shard has all up to `delivered`.
    pub fn resume(keys: Vec<String>, stored: &[Option<Vec<u8>>], delivered: &Stamp) -> Option<Self> {
        let read =
            |text: &Option<Vec<u8>>| Receipt::parse(text.as_ref()?).filter(|held| held.covers(delivered));
        let receipts: Vec<Receipt> = stored.iter().map(read).collect::<Option<_>>()?;
        let oldest = receipts.iter().min_by_key(|receipt| receipt.count)?;
        let count = receipts.iter().map(|receipt| receipt.count).max()?;
        let is_one_series = receipts.iter().all(|receipt| receipt.series == oldest.series);
        let sent = Receipt { count, ..oldest.clone() };
        is_one_series.then_some(Self { keys, sent, confirmed: Some(oldest.count) })
    }

    pub fn has_begun(&self) -> bool {
        self.confirmed.is_some()
    }

    pub fn are_at(&self, keys: &[String]) -> bool {
        self.keys == keys
    }

    pub fn are_among(&self, stored: &[Option<Vec<u8>>]) -> bool {
        let Some(confirmed) = self.confirmed else { return true };
        stored.iter().all(|text| {
            let held = text.as_deref().and_then(Receipt::parse);
            held.is_some_and(|held| held.series == self.sent.series && held.count >= confirmed)
        })
    }

    /// One command for each shard, which answers whether it still had the receipt before.
    pub fn next(&mut self, vouched: Option<&Stamp>, deadlines: &[Deadline]) -> Vec<Cmd> {
        self.sent.count += 1;
        if let Some(stamp) = vouched {
            self.sent.vouched = Some((stamp.state.clone(), stamp.number));
        }
        let command = |(key, &deadline)| {
            let mut command = REPLACE.command(std::slice::from_ref(key), deadline);
            command.arg(self.sent.to_string()).arg(LIFETIME_MS);
            if let Some(confirmed) = self.confirmed {
                command.arg(self.sent.series).arg(confirmed);
            }
            command
        };
        self.keys.iter().zip(deadlines).map(command).collect()
    }

    /// After every shard has said yes to [`Self::next`].
    pub fn confirm(&mut self) {
        self.confirmed = Some(self.sent.count);
    }
}
