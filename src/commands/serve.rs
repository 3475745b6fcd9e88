//! `weir serve`.

use std::net::SocketAddr;

use anyhow::Result;
use weir_tools::serve;

use crate::arguments::{DEFAULT_ADDRESS, Overrides};
use crate::shipped::SHIPPED;
use crate::signals::on_stop_signal;

/// Serve the checks, queries, the WebSocket and the console
///
/// It keeps no state, so any number of copies can run. The settings that start with serve_ and
/// warm_ are its own.
#[derive(clap::Args)]
pub struct Args {
    /// Any address but loopback needs tokens, such as WEIR_SERVE_READ_TOKEN
    #[arg(long, value_name = "ADDR", default_value = DEFAULT_ADDRESS)]
    listen: SocketAddr,

    #[command(flatten)]
    overrides: Overrides,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let server = serve::on_services(&SHIPPED, &self.overrides.assignments, self.listen)?;
        on_stop_signal(server.stopper())?;
        tracing::info!("console at http://{}/", server.address()?);
        Ok(server.run()?)
    }
}
