//! What the user is told while a tool is still at work.

use std::time::Duration;

pub trait Reporter {
    fn warn(&mut self, message: &str);

    fn progress_interval(&self) -> Duration;

    fn show_progress(&mut self, progress: &Progress);

    /// The jobs have ended.
    fn clear_progress(&mut self);
}

/// Of all the jobs that run together.
#[derive(Default)]
pub struct Progress {
    pub records_read: u64,
    pub rows_written: u64,
    /// Offsets not yet read.
    pub lag: u64,
    /// From 0 to 1, if the size of the input is known.
    pub share_done: Option<f64>,
    pub elapsed: Duration,
}
