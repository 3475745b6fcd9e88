//! How far each stage has come, and which rows are too late for it.

use serde::{Deserialize, Serialize};

use crate::rows::Rows;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Marks {
    /// Results due up to here have been given. It never goes back, although the clock may.
    pub closed_ns: i64,
    /// Results due up to here can no longer change, and their state is forgotten.
    pub final_ns: i64,
}

/// For the rows of records that enter one stage.
#[derive(Clone, Copy, Default)]
pub(super) struct Lateness {
    /// The watermark as of the last step. Windows that end later are open.
    pub settled_ns: i64,
    /// An earlier row counts only in open windows.
    pub final_ns: i64,
    /// An earlier row is too late for some sink. That with the shortest grace decides.
    pub late_before_ns: i64,
}

impl Lateness {
    /// Adds the records of `given` that have missed a window to `late`, and makes those that are too
    /// late for all sinks due at the first open window.
    pub fn judge(self, given: &Rows, prepared: &mut Rows, late: &mut Vec<(usize, i64)>) {
        let times = &given.tags.times;
        if times.iter().all(|&time_ns| time_ns >= self.late_before_ns) {
            return;
        }
        let mut dues = prepared.tags.times.to_vec();
        for ((&time_ns, due_ns), record) in times.iter().zip(&mut dues).zip(given.tags.records()) {
            if time_ns < self.late_before_ns && *due_ns <= self.settled_ns.max(self.late_before_ns) {
                late.push((record, self.late_before_ns));
            }
            if time_ns < self.final_ns {
                *due_ns = (*due_ns).max(self.settled_ns.max(self.final_ns).saturating_add(1));
            }
        }
        prepared.tags.times = dues.into();
    }
}
