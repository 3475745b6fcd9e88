//! `weir status`.

use std::io::Write;

use anyhow::{Result, bail};

use crate::output::status::describe;
use crate::shipped::SHIPPED;

/// Say how each running pipeline is doing: its role, lag, clock and sinks
#[derive(clap::Args)]
pub struct Args {
    /// The metrics address of a `weir run`, such as http://127.0.0.1:9464 [default: the setting pipeline_urls]
    #[arg(value_name = "URL")]
    urls: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let assignment = (!self.urls.is_empty()).then(|| format!("pipeline_urls={}", self.urls.join(",")));
        let origins = weir_tools::serve::pipeline_origins(&SHIPPED, assignment.as_slice())?;
        let (mut out, mut silent) = (std::io::stdout().lock(), Vec::new());
        for origin in &origins {
            match weir_tools::serve::ask_pipelines(origin) {
                Ok(pipelines) => {
                    pipelines.iter().try_for_each(|health| write!(out, "{}", describe(health, origin)))?
                }
                Err(cause) => silent.push(format!("{origin} ({cause})")),
            }
        }
        if origins.is_empty() {
            bail!("name the metrics address of a `weir run`, here or in the setting pipeline_urls");
        } else if !silent.is_empty() {
            bail!("no `weir run` answers at {}", silent.join(", nor at "));
        }
        Ok(())
    }
}
