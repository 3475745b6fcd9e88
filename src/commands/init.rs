//! `weir init`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::shipped::SHIPPED;

/// Write the shipped project (settings, pipelines, checks, UDFs and ClickHouse schema) to a folder
#[derive(clap::Args)]
pub struct Args {
    /// Created if it is missing. No file in it is overwritten
    dir: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let files = SHIPPED.write_to(&self.dir)?;
        Ok(writeln!(
            std::io::stdout(),
            "Wrote {files} files to {}. To try a backtest there:\n\n  \
             weir generate logins --output data\n  \
             weir run pipelines/login_anomalies.sql --input logins=data/logins.jsonl --output results",
            self.dir.display()
        )?)
    }
}
