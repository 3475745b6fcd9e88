//! Given alerts, as the restrictions that they would have been in Redis.

use std::collections::HashMap;

use weir_connectors::alerts::{RESTRICT_UNTIL, SUBJECT, SUBJECT_TYPE, WINDOW_END, restriction_key};
use weir_connectors::file::each_row;
use weir_engine::{Fault, Source};

use super::tables::restrictions_table;

/// By key: each alert's time, and the longest restriction of all up to it. Oldest first.
#[derive(Default)]
pub(super) struct Restrictions(HashMap<String, Vec<(i64, i64)>>);

impl Restrictions {
    /// An alert without a `window_end` restricts from the start.
    pub fn load(source: &mut dyn Source) -> Result<Self, Fault> {
        let mut by_key = HashMap::<String, Vec<(i64, i64)>>::new();
        each_row(source, &restrictions_table(), |row| {
            let key = restriction_key(
                row.text(SUBJECT_TYPE).unwrap_or_default(),
                row.text(SUBJECT).unwrap_or_default(),
            );
            if let Some(until_ms) = row.time_ms(RESTRICT_UNTIL) {
                by_key.entry(key).or_default().push((row.time_ms(WINDOW_END).unwrap_or(i64::MIN), until_ms));
            }
            Ok(())
        })?;
        for alerts in by_key.values_mut() {
            alerts.sort_unstable();
            for later in 1..alerts.len() {
                alerts[later].1 = alerts[later].1.max(alerts[later - 1].1);
            }
        }
        Ok(Self(by_key))
    }

    pub fn until_ms(&self, key: &str, now_ms: i64) -> Option<i64> {
        let alerts = self.0.get(key)?;
        let fired = alerts.partition_point(|&(from_ms, _)| from_ms <= now_ms);
        Some(alerts[..fired].last()?.1)
    }
}
