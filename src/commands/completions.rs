//! `weir completions`.

use std::io::Write;

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(weir completions bash)")]
pub struct Args {
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self, mut weir: clap::Command) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut weir, "weir", &mut script);
        Ok(std::io::stdout().write_all(&script)?)
    }
}
