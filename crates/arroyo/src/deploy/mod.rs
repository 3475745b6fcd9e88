//! Starts, replaces and stops a pipeline's job. Any step may be interrupted and run again.

mod handover;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use weir_connectors::kafka::Topics;
use weir_plan::{Place, PlanError};

use self::handover::Label;
use crate::client::{Client, Job, Pipeline};
use crate::error::Error;
use crate::route::{Route, digest, relay_group};
use crate::translate::{Secrets, Statement, Target, Translation};

const POLL: Duration = Duration::from_millis(250);
/// A job is "Running" before its tasks have reached Kafka, so it has to stay so for this long.
const SETTLE: Duration = Duration::from_secs(2);

pub struct Deployer {
    pub client: Client,
    /// How long a job may take to start or stop.
    pub timeout: Duration,
}

pub struct Request {
    /// By default, the most partitions of any source.
    pub parallelism: Option<usize>,
    pub checkpoint_interval: Duration,
    /// For a first deployment: write only the results of windows that end after this.
    pub since_ns: Option<i64>,
    /// The partitions of new output topics.
    pub partitions: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Unchanged,
    Started,
    Resumed,
    Replaced,
}

pub struct Status {
    pub id: String,
    /// In Arroyo's words.
    pub state: String,
    pub parallelism: usize,
    /// Whether the job runs what the file and settings say now.
    pub is_current: bool,
    pub progress_ns: Option<i64>,
    pub problem: Option<String>,
}

impl Deployer {
    pub fn deploy(&self, translation: &Translation, request: &Request) -> Result<Outcome, Error> {
        self.try_deploy(translation, request).map_err(|error| without_secrets(translation, error))
    }

    fn try_deploy(&self, translation: &Translation, request: &Request) -> Result<Outcome, Error> {
        let route = &translation.route;
        let mut known = self.known(route)?;
        let partitions = source_partitions(route)?;
        let parallelism = parallelism(route, &partitions, request.parallelism)?;
        let revision = revision(translation, parallelism)?;
        let old = known.pop();
        if let Some((pipeline, _)) = old.as_ref().filter(|(_, label)| label.revision == revision) {
            let outcome = self.resume(pipeline, request.checkpoint_interval)?;
            return self.retire(&known).map(|()| outcome);
        }
        self.validate(translation, parallelism)?;
        let cuts_ns = match &old {
            Some((pipeline, label)) => {
                tracing::info!(pipeline = route.pipeline, "stopping the old job");
                let is_clean = self.stop_job(pipeline)?;
                handover::cuts_ns(route, label, is_clean)?
            }
            None => translation.cuts_since(request.since_ns),
        };
        known.iter().try_for_each(|(pipeline, _)| self.stop_job(pipeline).map(drop))?;
        prepare_topics(route, &partitions, &cuts_ns, request.partitions)?;
        let statements =
            translation.statements(&Target { parallelism, cuts_ns: &cuts_ns, secrets: Secrets::Included })?;
        let topics =
            route.outputs.iter().map(|output| (output.table.name.clone(), output.topic.clone())).collect();
        let query = Label { revision, parallelism, topics, cuts_ns }.line() + &Statement::join(&statements);
        tracing::info!(pipeline = route.pipeline, parallelism, "starting the job");
        let new = self.client.create(
            &route.job,
            &query,
            &translation.udfs,
            parallelism,
            request.checkpoint_interval,
        )?;
        let outcome = if old.is_some() { Outcome::Replaced } else { Outcome::Started };
        known.extend(old);
        self.yield_to_rival(route, &new, &known)?;
        self.await_running(&new, Job::has_ended)?;
        self.retire(&known).map(|()| outcome)
    }

    /// None if the pipeline has never been deployed.
    pub fn status(&self, translation: &Translation) -> Result<Option<Status>, Error> {
        let Some((pipeline, label)) = self.known(&translation.route)?.pop() else { return Ok(None) };
        let job = self.client.job(&pipeline.id)?;
        let problem = self.problem(&pipeline, &job)?.map(|problem| hide(translation, &problem));
        Ok(Some(Status {
            is_current: label.revision == revision(translation, label.parallelism)?,
            progress_ns: handover::progress_ns(&translation.route)?.map(|time_ns| time_ns + 1),
            parallelism: label.parallelism,
            id: pipeline.id,
            state: job.state,
            problem,
        }))
    }

    /// Stops the job with a checkpoint. False if the pipeline has never been deployed.
    pub fn stop(&self, route: &Route) -> Result<bool, Error> {
        let known = self.known(route)?;
        known.iter().try_for_each(|(pipeline, _)| self.stop_job(pipeline).map(drop))?;
        Ok(!known.is_empty())
    }

    /// Whether each of the pipeline's sinks has a relay.
    pub fn is_relayed(route: &Route) -> Result<bool, Error> {
        for output in &route.outputs {
            if !Topics::new(&output.cluster)?.has_members(&relay_group(&output.topic))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Oldest first.
    fn known(&self, route: &Route) -> Result<Vec<(Pipeline, Label)>, Error> {
        let labelled = self.client.pipelines(&route.job)?.into_iter().map(|pipeline| match Label::of(&pipeline.query) {
            Some(label) => Ok((pipeline, label)),
            None => Err(Error::Refused(format!(
                "Arroyo's pipeline {} is called `{}`, but Weir did not deploy it. Delete it, or rename the file",
                pipeline.id, pipeline.name
            ))),
        });
        labelled.collect()
    }

    fn validate(&self, translation: &Translation, parallelism: usize) -> Result<(), Error> {
        let target = Target { parallelism, cuts_ns: &BTreeMap::new(), secrets: Secrets::Hidden };
        let statements = translation.statements(&target)?;
        let complaint = |count: usize| -> Result<Option<String>, Error> {
            let errors =
                self.client.validate_query(&Statement::join(&statements[..count]), &translation.udfs)?;
            Ok(errors.into_iter().find(|error| !error.contains("does not contain a query")))
        };
        if let Some(mut message) = complaint(statements.len())? {
            // Arroyo does not say where, so look for the shortest beginning that it refuses.
            let (mut accepted, mut refused) = (0, statements.len());
            while refused - accepted > 1 {
                let middle = accepted.midpoint(refused);
                match complaint(middle)? {
                    Some(earlier) => (refused, message) = (middle, earlier),
                    None => accepted = middle,
                }
            }
            let place =
                statements.get(refused - 1).map_or(Place { line: 1, column: 1 }, |statement| statement.place);
            return Err(PlanError::new(place, format!("Arroyo refuses this statement: {message}")).into());
        }
        for udf in &translation.udfs {
            tracing::info!("Arroyo is compiling {}", udf.path.display());
            let messages = self.client.validate_udf(udf)?;
            if !messages.is_empty() {
                // They come as JSON strings without their quotes.
                let unescaped = messages
                    .into_iter()
                    .map(|text| serde_json::from_str(&format!("\"{text}\"")).unwrap_or(text));
                let messages = unescaped.collect::<Vec<String>>().join("\n");
                let messages = messages.replace("src/lib.rs", &udf.path.display().to_string());
                return Err(Error::Udf { path: udf.path.clone(), messages });
            }
        }
        for property in translation.stored_secrets().keys() {
            tracing::warn!(
                "Arroyo cannot read the Kafka property `{property}` from its environment, so it stores it"
            );
        }
        Ok(())
    }

    fn resume(&self, pipeline: &Pipeline, checkpoint_interval: Duration) -> Result<Outcome, Error> {
        if u128::from(pipeline.checkpoint_interval_micros) != checkpoint_interval.as_micros() {
            self.client.set_checkpoint_interval(&pipeline.id, checkpoint_interval)?;
        }
        let mut job = self.client.job(&pipeline.id)?;
        if job.running_desired && job.state == "Running" {
            return Ok(Outcome::Unchanged);
        }
        if !job.running_desired {
            job = self.await_end(pipeline)?;
            self.client.set_stop(&pipeline.id, "none")?;
        }
        if job.state == "Failed" {
            self.client.restart(&pipeline.id)?;
        }
        // Until Arroyo acts on that, it still shows how the last run ended.
        self.await_running(pipeline, |now| {
            now.has_ended() && (now.run_id > job.run_id || now.state != job.state)
        })?;
        Ok(Outcome::Resumed)
    }

    /// Whether its last results are those of its last checkpoint.
    fn stop_job(&self, pipeline: &Pipeline) -> Result<bool, Error> {
        let before = self.client.job(&pipeline.id)?;
        if before.has_ended() {
            return Ok(before.state == "Stopped");
        }
        self.client.set_stop(&pipeline.id, "checkpoint")?;
        let after = self.await_end(pipeline)?;
        Ok(before.state == "Running" && after.state == "Stopped" && after.run_id == before.run_id)
    }

    fn await_end(&self, pipeline: &Pipeline) -> Result<Job, Error> {
        self.watch(pipeline, "stop", Job::has_ended)
    }

    fn await_running(&self, pipeline: &Pipeline, has_failed: impl Fn(&Job) -> bool) -> Result<(), Error> {
        let (mut running_since, mut recoveries) = (None, 0);
        let job = self.watch(pipeline, "start", |job| {
            if job.state != "Running" {
                recoveries += usize::from(running_since.take().is_some());
                return has_failed(job) || recoveries > 1;
            }
            running_since.get_or_insert_with(Instant::now).elapsed() >= SETTLE
        })?;
        if job.state == "Running" {
            return Ok(());
        }
        let problem = self.problem(pipeline, &job)?.unwrap_or("its workers' logs have the cause".to_owned());
        Err(Error::Arroyo(format!(
            "Arroyo's pipeline {} does not run ({}): {problem}",
            pipeline.id, job.state
        )))
    }

    fn watch(
        &self,
        pipeline: &Pipeline,
        to: &str,
        mut is_done: impl FnMut(&Job) -> bool,
    ) -> Result<Job, Error> {
        let started = Instant::now();
        loop {
            let job = self.client.job(&pipeline.id)?;
            if is_done(&job) {
                return Ok(job);
            } else if started.elapsed() > self.timeout {
                let problem = self.problem(pipeline, &job)?.map(|problem| format!(": {problem}"));
                return Err(Error::Arroyo(format!(
                    "Arroyo's pipeline {} did not {to} within --timeout, and is {}{}",
                    pipeline.id,
                    job.state,
                    problem.unwrap_or_default()
                )));
            }
            std::thread::sleep(POLL);
        }
    }

    fn problem(&self, pipeline: &Pipeline, job: &Job) -> Result<Option<String>, Error> {
        let last = self
            .client
            .last_error(&pipeline.id, job)?
            .map(|error| format!("{} {}", error.message, error.details));
        let parts = Vec::from_iter(job.failure_message.clone().into_iter().chain(last));
        Ok(Some(parts.join("; ")).filter(|problem| !problem.is_empty()))
    }

    /// Arroyo lets two pipelines share a name. Of two deployments at once, the later one withdraws.
    fn yield_to_rival(
        &self,
        route: &Route,
        new: &Pipeline,
        replaced: &[(Pipeline, Label)],
    ) -> Result<(), Error> {
        let mut fresh = self.client.pipelines(&route.job)?.into_iter();
        let first = fresh.find(|pipeline| replaced.iter().all(|(old, _)| old.id != pipeline.id));
        if first.is_none_or(|first| first.id == new.id) {
            return Ok(());
        }
        self.client.set_stop(&new.id, "immediate")?;
        self.await_end(new)?;
        self.client.delete(&new.id)?;
        Err(Error::Refused(
            "someone else has deployed this pipeline in the meantime; deploy again".to_owned(),
        ))
    }

    fn retire(&self, replaced: &[(Pipeline, Label)]) -> Result<(), Error> {
        replaced.iter().try_for_each(|(pipeline, _)| {
            self.stop_job(pipeline).and_then(|_| self.client.delete(&pipeline.id))
        })
    }
}

fn source_partitions(route: &Route) -> Result<Vec<usize>, Error> {
    let counts =
        route.inputs.iter().map(|input| Ok(Topics::new(input.cluster())?.require(&input.kafka.topic)?.len()));
    counts.collect()
}

fn parallelism(route: &Route, partitions: &[usize], asked: Option<usize>) -> Result<usize, Error> {
    let widest = route.inputs.iter().zip(partitions).max_by_key(|(_, count)| **count);
    let Some((input, &count)) = widest else { return Ok(1) };
    match asked {
        Some(asked) if asked < count => Err(Error::Refused(format!(
            "`{}` has {count} partitions, and Arroyo loses rows when one reader has several. \
             Use a --parallelism of {count} or more",
            input.kafka.topic
        ))),
        asked => Ok(asked.unwrap_or(count)),
    }
}

/// Equal for two deployments only if one's job can stand for the other's.
fn revision(translation: &Translation, parallelism: usize) -> Result<String, Error> {
    let target = Target { parallelism, cuts_ns: &BTreeMap::new(), secrets: Secrets::Included };
    let statements = translation.statements(&target)?;
    let sources = translation.udfs.iter().map(|udf| &udf.source);
    Ok(digest(statements.iter().map(|statement| &statement.sql).chain(sources)))
}

fn prepare_topics(
    route: &Route,
    source_partitions: &[usize],
    cuts_ns: &BTreeMap<String, i64>,
    output_partitions: usize,
) -> Result<(), Error> {
    Topics::new(route.home())?.provide(&route.progress_topic, 1)?;
    for output in &route.outputs {
        let topics = Topics::new(&output.cluster)?;
        // More partitions would send a repeat to another one than its original.
        if topics.partitions(&output.topic)?.is_none() {
            topics.provide(&output.topic, output_partitions)?;
        }
    }
    let earliest_cut_ns = route.outputs.iter().map(|output| cuts_ns.get(&output.table.name)).min().flatten();
    let from_ns = earliest_cut_ns.map(|cut_ns| cut_ns - route.history_ns);
    for (input, &partitions) in route.inputs.iter().zip(source_partitions) {
        handover::prepare(input, partitions, from_ns)?;
    }
    Ok(())
}

/// Arroyo's messages may quote the options that it was given.
fn hide(translation: &Translation, text: &str) -> String {
    let secrets = translation.stored_secrets().into_values().filter(|secret| !secret.is_empty());
    secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "<hidden>"))
}

fn without_secrets(translation: &Translation, error: Error) -> Error {
    match error {
        Error::Arroyo(text) => Error::Arroyo(hide(translation, &text)),
        other => other,
    }
}
