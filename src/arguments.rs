//! The arguments that several commands take.

use std::path::PathBuf;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use weir_connectors::format::TimeFormat;
use weir_project::Project;
use weir_tools::backtest::TableInput;

use crate::shipped::SHIPPED;

/// Where the console and the API listen.
pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

#[derive(clap::Args)]
pub struct Overrides {
    /// Give a setting a value, over WEIR_<NAME> and weir.toml; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE")]
    pub assignments: Vec<String>,
}

impl Overrides {
    /// The project of the pipelines at `paths`, with these settings.
    pub fn open(&self, paths: &[PathBuf]) -> Result<Project> {
        Project::open(&SHIPPED, paths, &self.assignments)
    }

    /// The same for a command that has no use for checks.
    pub fn open_pipelines(&self, paths: &[PathBuf]) -> Result<Project> {
        let project = self.open(paths)?;
        if let Some(check) = project.checks.first().filter(|_| !paths.is_empty()) {
            bail!(
                "{} is a check, which `weir serve` runs; this command takes pipelines",
                check.path.display()
            );
        }
        Ok(project)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Resources")]
pub struct Resources {
    /// Threads per pipeline [default: the number of cores, at most 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: Option<u16>,

    /// The memory that one pipeline may use for its state and the work on it. The rest goes to disk
    #[arg(long, value_name = "SIZE", default_value = "2GiB")]
    memory_limit: ByteSize,
}

impl Resources {
    pub fn limits(&self) -> weir_project::Resources {
        weir_project::Resources {
            threads: self.threads.map(usize::from),
            memory_limit_bytes: usize::try_from(self.memory_limit.as_u64()).unwrap_or(usize::MAX),
        }
    }
}

pub fn table_inputs(arguments: &[String]) -> Vec<TableInput> {
    arguments.iter().map(|argument| TableInput::parse(argument)).collect()
}

/// Reads a time as events may spell it, into epoch milliseconds.
pub fn time_ms(text: &str) -> Result<i64, String> {
    TimeFormat::Rfc3339
        .parse(text)
        .map(|time_ns| time_ns / 1_000_000)
        .map_err(|_| "write a time like 2026-01-31T09:00:00Z".to_owned())
}
