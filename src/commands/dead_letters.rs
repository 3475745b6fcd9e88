//! `weir dead-letters`.

use std::path::PathBuf;

use anyhow::Result;
use weir_tools::dead_letters;

use crate::arguments::Overrides;
use crate::output::rows;
use crate::output::set_aside::conclude_query;

/// Count late and rejected records by reason, or list those of one reason
#[derive(clap::Args)]
pub struct Args {
    /// A backtest's folder or its dead_letters.jsonl [default: the topic dead_letters]
    path: Option<PathBuf>,

    /// List the records whose reason contains TEXT, or whose outcome it is
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    #[command(flatten)]
    printing: rows::Args,

    #[command(flatten)]
    overrides: Overrides,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let project = self.overrides.open(&[])?;
        let printer = self.printing.printer(false);
        let Some(answer) =
            dead_letters::query(project, self.path.as_deref(), self.reason.as_deref(), &printer)
        else {
            eprintln!("There are no dead letters.");
            return Ok(());
        };
        conclude_query(answer, "they are not dead letters")
    }
}
