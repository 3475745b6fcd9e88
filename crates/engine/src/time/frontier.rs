//! How far the rows of one partition have come.

use serde::{Deserialize, Serialize};

/// A row that is further than this ahead of those before it is believed only if the next one agrees.
pub const LEAP_NS: i64 = 60_000_000_000;

/// Event times are positive, so 0 stands for "nothing yet".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Frontier {
    /// The latest event time that is believed.
    pub newest_ns: i64,
    /// The time of the last row, if it leapt ahead.
    pub unconfirmed_ns: i64,
}

impl Frontier {
    /// Takes in the times of the next rows, in their order. Rows up to about `expected_ns` are no leap.
    pub fn observe(&mut self, times_ns: impl IntoIterator<Item = i64>, expected_ns: i64, delay_ns: i64) {
        let leap_ns = LEAP_NS.max(delay_ns);
        for time_ns in times_ns {
            if self.unconfirmed_ns - time_ns <= leap_ns {
                self.confirm();
            }
            self.unconfirmed_ns = 0;
            if time_ns - leap_ns <= self.newest_ns.max(expected_ns) {
                self.newest_ns = self.newest_ns.max(time_ns);
            } else {
                self.unconfirmed_ns = time_ns;
            }
        }
    }

    /// Believes the row that leapt ahead, if there is one, and returns its time.
    pub fn confirm(&mut self) -> Option<i64> {
        let leapt_ns = std::mem::take(&mut self.unconfirmed_ns);
        self.newest_ns = self.newest_ns.max(leapt_ns);
        (leapt_ns > 0).then_some(leapt_ns)
    }
}
