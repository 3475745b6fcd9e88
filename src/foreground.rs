//! Runs tasks as a service does: with metrics, until they end or a signal stops them.

use std::net::SocketAddr;

use anyhow::Result;
use weir_tools::metrics;
use weir_tools::supervisor::{Outcome, Task, stopper, supervise, watch};

use crate::output::progress::StderrReporter;
use crate::signals::on_stop_signal;

pub fn run(tasks: Vec<Task>, metrics_address: Option<SocketAddr>) -> Result<Vec<Outcome>> {
    metrics::serve(metrics_address, watch(&tasks))?;
    on_stop_signal(stopper(&tasks))?;
    supervise(tasks, &|| None, &mut StderrReporter::new())
}
