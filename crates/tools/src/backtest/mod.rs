//! Runs pipelines and checks with files for sources and sinks. No service is touched.

mod inputs;
mod sinks;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use weir_check::Check;
use weir_engine::{Arrival, Ending, Job, Monitor};
use weir_project::{Connectors, Environment, Planned, Resources, StandInSinks, wire};

pub(crate) use self::inputs::Inputs;
pub use self::inputs::TableInput;
pub use self::sinks::own_dead_letters;
use self::sinks::{OwnFiles, ResultFolder};
use crate::checks::Replay;
use crate::reporter::Reporter;
use crate::supervisor::{Outcome, Task, supervise};

pub struct Backtest {
    pub arrival: Arrival,
    pub resources: Resources,
}

impl Backtest {
    /// Writes each sink table to `folder`. A pipeline that fails leaves earlier results as they were.
    pub fn run(
        &self,
        pipelines: &[Planned],
        checks: &[Check],
        given: &[TableInput],
        folder: &Path,
        reporter: &mut dyn Reporter,
    ) -> Result<Vec<Outcome>> {
        let inputs = Inputs::new(given, pipelines, checks)?;
        let mut lists = pipelines
            .iter()
            .map(|planned| &planned.language.lists)
            .chain(checks.iter().map(|check| &check.lists));
        if lists.any(|lists| lists.are_called()) && !inputs.has_lists() {
            reporter.warn("every list is empty here; --input lists=FILE would fill them");
        }
        let mut results = ResultFolder::create(folder, &inputs)?;
        let mut tasks = Vec::new();
        for planned in pipelines {
            tasks.push(self.task(planned, &inputs, &mut results)?);
        }
        for check in checks {
            let monitor = Arc::<Monitor>::default();
            let replay = Replay::wire(check, &inputs, &mut results, &monitor)?;
            let (name, watched) = (check.name.clone(), Arc::clone(&monitor));
            tasks.push(Task {
                name,
                monitor,
                work: Box::new(move || require_records(replay.run()?, &watched)),
            });
        }
        let outcomes = supervise(tasks, &|| inputs.share_done(), reporter)?;
        results.publish(&outcomes, reporter)?;
        Ok(outcomes)
    }

    /// Runs a pipeline whose own tables are files.
    pub fn run_on_own_files(&self, planned: &Planned, reporter: &mut dyn Reporter) -> Result<Outcome> {
        let inputs = Inputs::new(&[], std::slice::from_ref(planned), &[])?;
        let mut results = OwnFiles::create(&planned.name, &inputs)?;
        let task = self.task(planned, &inputs, &mut results)?;
        let outcome = supervise(vec![task], &|| inputs.share_done(), reporter)?.remove(0);
        results.publish(&outcome, reporter)?;
        Ok(outcome)
    }

    fn task(
        &self,
        planned: &Planned,
        inputs: &Inputs,
        sinks: &mut dyn StandInSinks,
    ) -> Result<Task<'static>> {
        let config = self.resources.config(&planned.name, self.arrival);
        let environment = Environment::new(Connectors::StandIns { sources: inputs, sinks });
        let monitor = Arc::<Monitor>::default();
        let job = wire(planned, config, environment, &monitor)?;
        Ok(Task {
            name: planned.name.clone(),
            monitor: Arc::clone(&monitor),
            work: Box::new(move || run_over_files(job, &monitor)),
        })
    }
}

pub(crate) fn run_over_files(job: Job, monitor: &Monitor) -> Result<Ending> {
    require_records(job.run()?, monitor)
}

/// Fails if the input was empty, since an empty result must not pass for "no alerts".
pub(crate) fn require_records(ending: Ending, monitor: &Monitor) -> Result<Ending> {
    if monitor.stats().records.values().all(|counts| counts.read == 0) && !monitor.is_stopping() {
        bail!("the input holds no records");
    }
    Ok(ending)
}
