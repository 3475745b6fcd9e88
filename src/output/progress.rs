//! A spinner on a terminal, and otherwise a log line now and then.

use std::io::IsTerminal;
use std::time::Duration;

use indicatif::ProgressBar;
use weir_tools::reporter::{Progress, Reporter};

use super::logging::{self, count};

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);
/// How often progress is logged when nobody is watching a terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

pub struct StderrReporter {
    is_terminal: bool,
    spinner: Option<ProgressBar>,
}

impl StderrReporter {
    pub fn new() -> Self {
        Self { is_terminal: std::io::stderr().is_terminal() && !logging::is_json(), spinner: None }
    }
}

impl Reporter for StderrReporter {
    fn warn(&mut self, message: &str) {
        logging::warn(message);
    }

    fn progress_interval(&self) -> Duration {
        if self.is_terminal { REDRAW_INTERVAL } else { LOG_INTERVAL }
    }

    fn show_progress(&mut self, progress: &Progress) {
        let rest = match progress.share_done {
            Some(share) => format!("{:.0}% of the input", share * 100.0),
            None => format!("{} behind", count(progress.lag)),
        };
        if self.is_terminal {
            self.spinner.get_or_insert_with(ProgressBar::new_spinner).set_message(format!(
                "{} records read, {rest}, {} rows written, {} s",
                count(progress.records_read),
                count(progress.rows_written),
                progress.elapsed.as_secs()
            ));
        } else {
            tracing::info!(read = progress.records_read, written = progress.rows_written, "{rest}");
        }
    }

    fn clear_progress(&mut self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }
}
