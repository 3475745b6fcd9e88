//! `weir send`.

use anyhow::Result;
use weir_tools::send::send_lines;

use crate::arguments::Overrides;
use crate::output::logging::count;

/// Send each line of standard input to a Kafka topic, to try a pipeline live
#[derive(clap::Args)]
#[command(after_help = "Example:
  weir send payments < payments.jsonl")]
pub struct Args {
    /// As a pipeline names it, without `topic_prefix`
    topic: String,

    #[command(flatten)]
    overrides: Overrides,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (topic, sent) = send_lines(&self.overrides.open(&[])?, &self.topic, std::io::stdin().lock())?;
        eprintln!("Sent {} records to the topic {topic}", count(sent));
        Ok(())
    }
}
