//! Runs one version after the other. Nothing is written anywhere.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail};
use weir_connectors::alerts::COLUMNS;
use weir_engine::{Arrival, Input, Monitor, Stats};
use weir_project::{Connectors, Environment, Planned, Project, Resources, wire};

use super::capped::Caps;
use super::findings::{Findings, Gathering, holds_alerts};
use super::versions::Version;
use crate::backtest::{Inputs, TableInput, require_records};
use crate::checks::Replay;
use crate::reporter::Reporter;
use crate::supervisor::{Task, supervise};

pub struct Comparison<'a> {
    project: &'a Project,
    /// Without any, the sources are read from their topics.
    inputs: Vec<TableInput>,
    /// Findings of other times are left out.
    times_ms: Range<i64>,
    resources: Resources,
    caps: Caps,
}

pub struct Ran {
    pub findings: Findings,
    pub stats: Stats,
}

impl<'a> Comparison<'a> {
    pub fn new(
        project: &'a Project,
        inputs: Vec<TableInput>,
        times_ms: Range<i64>,
        resources: Resources,
    ) -> Result<Self> {
        if inputs.iter().any(|input| input.place == "-") {
            bail!("each version reads the input anew, so save standard input to a file first");
        }
        Ok(Self { project, inputs, times_ms, resources, caps: Caps::default() })
    }

    pub fn run(&mut self, version: &Version, reporter: &mut dyn Reporter) -> Result<Ran> {
        let (monitor, Version { file, settings, .. }) = (Arc::<Monitor>::default(), version);
        let (check, mut gathering);
        let work: Box<dyn FnOnce() -> _ + Send> = if version.is_check {
            check = self.project.plan_check(file, settings, settings.lists()?)?;
            gathering = Gathering::of_denials(check.plan.request.primary_key.clone());
            let inputs = Inputs::new(&self.inputs, &[], std::slice::from_ref(&check))?;
            let replay = Replay::wire(&check, &inputs, &mut gathering, &monitor)?;
            Box::new(|| replay.run())
        } else {
            gathering = Gathering::default();
            let job = self.job(&self.project.plan(file, settings)?, &mut gathering, &monitor)?;
            Box::new(|| Ok(job.run()?))
        };
        let task = Task { name: file.stem(), monitor: Arc::clone(&monitor), work };
        let outcome = supervise(vec![task], &|| None, reporter)?.remove(0);
        require_records(outcome.ending?, &monitor)?;
        let mut findings = gathering.take();
        findings.retain(|finding, _| self.times_ms.contains(&finding.time_ms));
        Ok(Ran { findings, stats: outcome.stats })
    }

    fn job(
        &mut self,
        planned: &Planned,
        sinks: &mut Gathering,
        monitor: &Arc<Monitor>,
    ) -> Result<weir_engine::Job> {
        if !planned.pipeline.sinks.iter().any(|sink| holds_alerts(&sink.table)) {
            bail!(
                "{} writes no alerts: no sink has the columns {}",
                planned.file.path.display(),
                COLUMNS.join(", ")
            );
        }
        let topics =
            Vec::from_iter(planned.tables.sources.iter().map(|source| Some(source.kafka()?.topic.clone())));
        if !self.inputs.is_empty() || topics.iter().all(Option::is_none) {
            let sources = &Inputs::new(&self.inputs, std::slice::from_ref(planned), &[])?;
            let environment = Environment::new(Connectors::StandIns { sources, sinks });
            return wire(
                planned,
                self.resources.config(&planned.name, Arrival::Complete),
                environment,
                monitor,
            );
        }
        let environment = Environment::new(Connectors::ReadOnly { from_now: false, sinks });
        let mut job = wire(
            planned,
            self.resources.config(&planned.name, Arrival::UntilCaughtUp),
            environment,
            monitor,
        )?;
        let cap =
            |(input, topic): (Input, _)| Input { source: self.caps.apply(topic, input.source), ..input };
        job.wiring.inputs = std::mem::take(&mut job.wiring.inputs).into_iter().zip(topics).map(cap).collect();
        self.caps.next_version();
        Ok(job)
    }
}
