//! Rows on their way to a mirror ahead of their checkpoint.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::crew::Bell;
use super::dated::Dated;

/// Has only rows that came since the last snapshot. Earlier ones arrive in its parcel.
#[derive(Default)]
pub(crate) struct EarlyRows {
    /// Each with the number of rows that this process gave the sink before it.
    batches: Mutex<VecDeque<(u64, Dated)>>,
    pub bell: Bell,
}

impl EarlyRows {
    pub fn push(&self, given_before: u64, rows: Dated) {
        self.batches().push_back((given_before, rows));
        self.bell.ring();
    }

    pub fn clear(&self) {
        self.batches().clear();
    }

    /// Those that follow the first `written` rows without a gap.
    pub fn take_after(&self, written: u64) -> Vec<Dated> {
        let mut batches = self.batches();
        let is_next = batches.front().is_some_and(|(given_before, _)| *given_before == written);
        if is_next { batches.drain(..).map(|(_, rows)| rows).collect() } else { Vec::new() }
    }

    fn batches(&self) -> MutexGuard<'_, VecDeque<(u64, Dated)>> {
        self.batches.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
