//! SIGINT and SIGTERM.

use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// The first SIGINT or SIGTERM calls `stop`. A second ends the process at once.
pub fn on_stop_signal(stop: impl FnOnce() + Send + 'static) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM]).context("cannot listen for signals")?;
    std::thread::Builder::new().name("signals".to_owned()).spawn(move || {
        signals.forever().next();
        stop();
        std::process::exit(128 + signals.forever().next().unwrap_or(SIGTERM));
    })?;
    Ok(())
}
