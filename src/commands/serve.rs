//! `weir serve`.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use weir_serve::{Backend, Config, NetworkRule, Server};
use weir_udf::UdfFile;

use crate::project::Project;
use crate::settings::Overrides;
use crate::supervisor::on_stop_signal;
use crate::udfs;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";
const NETWORK_FUNCTION: &str = "ip_network";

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
    Ok(Server::bind(address, Config::read(&project.settings.0)?, network_rule(project)?, backend)?)
}

/// The very function that the pipelines call, which a project may have replaced with its own.
fn network_rule(project: &Project) -> Result<NetworkRule> {
    let own =
        project.folder("udfs", "rs")?.into_iter().map(|file| UdfFile { path: file.path, source: file.text });
    let functions = udfs::functions(&udfs::available(NETWORK_FUNCTION, &Vec::from_iter(own))?);
    let function = functions.scalars.into_iter().find(|function| function.name() == NETWORK_FUNCTION);
    let function = function.with_context(|| format!("{NETWORK_FUNCTION} must not be an aggregate"))?;
    if function.return_type(&[DataType::Utf8])? != DataType::Utf8 {
        bail!("{NETWORK_FUNCTION} must return text");
    }
    let (text, options) = (Arc::new(Field::new("", DataType::Utf8, true)), Arc::<ConfigOptions>::default());
    Ok(Box::new(move |ip| {
        let network = function.invoke_with_args(ScalarFunctionArgs {
            args: vec![ColumnarValue::Scalar(ip.into())],
            arg_fields: vec![Arc::clone(&text)],
            number_rows: 1,
            return_field: Arc::clone(&text),
            config_options: Arc::clone(&options),
        });
        match ScalarValue::try_from_array(&network.ok()?.into_array(1).ok()?, 0).ok()? {
            ScalarValue::Utf8(network) => network,
            _ => None,
        }
    }))
}
