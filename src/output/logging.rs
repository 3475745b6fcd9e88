//! Logs and summaries go to standard error, as text or as JSON lines.

use std::sync::atomic::{AtomicBool, Ordering};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
#[command(next_help_heading = "Logging")]
pub struct Args {
    /// How log lines are written to standard error
    #[arg(long, global = true, value_enum, default_value = "text")]
    log_format: Format,

    /// Also log what the Kafka client is doing
    #[arg(long, short, global = true)]
    verbose: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Args {
    pub fn start(&self) {
        // Only our own events: those of libraries can quote queries and addresses.
        let ours = Targets::new().with_target("weir", if self.verbose { Level::DEBUG } else { Level::INFO });
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = if self.log_format == Format::Json {
            lines.json().flatten_event(true).boxed()
        } else {
            lines.boxed()
        };
        IS_JSON.store(self.log_format == Format::Json, Ordering::Relaxed);
        tracing_subscriber::registry().with(lines).with(ours).init();
    }
}

pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

pub fn fatal(message: &str) {
    if is_json() {
        tracing::error!("{message}");
    } else {
        eprintln!("error: {message}");
    }
}

pub fn warn(message: &str) {
    if is_json() {
        tracing::warn!("{message}");
    } else {
        eprintln!("warning: {message}");
    }
}

/// Whoever was reading the output, such as `head`, has seen enough.
pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

/// 1234567 as 1,234,567.
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}
