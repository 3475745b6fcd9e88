//! `weir serve`.

use std::net::SocketAddr;

use anyhow::Result;
use weir_serve::{Backend, Config, Server};

use crate::project::Project;
use crate::settings::Overrides;
use crate::supervisor::on_stop_signal;
use crate::udfs;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

/// Serve the risk check, queries, the WebSocket and the console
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
        let server = bind(self.listen, &self.open_project()?, Backend::Services)?;
        on_stop_signal(server.stopper())?;
        tracing::info!("console at http://{}/", server.address()?);
        Ok(server.run()?)
    }

    /// The server's own settings fall back on the shipped ones, so that a token given in the
    /// environment counts even if weir.toml does not name it.
    fn open_project(&self) -> Result<Project> {
        let name_of = |assignment: &str| assignment.split('=').next().unwrap_or_default().to_owned();
        let (own, others): (Vec<_>, _) =
            self.overrides.assignments.iter().cloned().partition(|given| Config::owns(&name_of(given)));
        let assigned = Vec::from_iter(own.iter().map(|given| name_of(given)));
        let mut project = Project::open(&[], &Overrides { assignments: others })?;
        for (name, value) in Project::shipped(&Overrides { assignments: own })?.settings.0 {
            if Config::owns(&name) && (assigned.contains(&name) || !project.settings.0.contains_key(&name)) {
                project.settings.0.insert(name, value);
            }
        }
        Ok(project)
    }
}

pub fn bind(address: SocketAddr, project: &Project, backend: Backend) -> Result<Server> {
    let udfs = project.udfs(udfs::NETWORK_FUNCTION)?;
    let network_rule = udfs::network_rule(udfs, project.settings.text("trusted_proxies")?)?;
    Ok(Server::bind(address, Config::read(&project.settings.0)?, network_rule, backend)?)
}
