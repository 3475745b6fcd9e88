//! Carries a pipeline's records to Arroyo, and its results from Arroyo to the sinks.
//!
//! Each table is a lane with a consumer group of its own. All that a lane must remember is in its
//! group's commits, so any process can take over any partition.

mod intake;
mod outlet;
mod pace;
mod repeats;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use weir_connectors::kafka::{Cluster, Member, SinkOptions, TopicSink, Topics, Transaction};
use weir_engine::{DeadLetter, Fault, Monitor, Phase, dead_letter_rows};

use crate::route::Route;

const PAUSE: Duration = Duration::from_millis(500);
const RETRIES_PER_WARNING: u64 = 30;

pub struct Relay<'a> {
    pub route: &'a Route,
    pub monitor: &'a Monitor,
    /// The partitions of an output topic, if it has to be created.
    pub partitions: usize,
    /// Go on when Kafka has deleted records that were not read yet.
    pub skip_gaps: bool,
}

trait Lane {
    /// Takes over `partitions` from their last commits, and returns where to read on.
    fn resume(&mut self, member: &mut Member, partitions: &[i32]) -> Result<BTreeMap<i32, i64>, Fault>;

    /// Carries one batch. After a failure the lane is resumed.
    fn step(&mut self, member: &mut Member) -> Result<(), Fault>;
}

impl Relay<'_> {
    /// Runs until the monitor is told to stop, or a lane fails for good.
    pub fn run(&self) -> Result<(), Fault> {
        let (mut intakes, mut outlets) = (Vec::new(), Vec::new());
        for input in &self.route.inputs {
            intakes.push((input, intake::Intake::connect(self, input)?));
        }
        for output in &self.route.outputs {
            outlets.push((output, outlet::Outlet::connect(self, output)?));
        }
        self.monitor.stats().phase = Phase::Running;
        let outcome = std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for (input, mut lane) in intakes {
                let table = &input.source.table.name;
                threads.push(scope.spawn(move || {
                    let _stop_the_rest = StopOnDrop(self.monitor);
                    match self.persist(table, || lane.join())? {
                        Some(member) => self.drive(table, &mut lane, member),
                        None => Ok(()),
                    }
                }));
            }
            for (output, (mut lane, member)) in outlets {
                threads.push(scope.spawn(move || {
                    let _stop_the_rest = StopOnDrop(self.monitor);
                    self.drive(&output.table.name, &mut lane, member)
                }));
            }
            let bug = || Fault::Permanent("Weir has a bug; the message above says where".to_owned());
            let outcomes = threads.into_iter().map(|thread| thread.join().unwrap_or_else(|_| Err(bug())));
            outcomes.collect::<Vec<_>>().into_iter().collect()
        });
        self.monitor.stats().phase = Phase::Ended;
        outcome
    }

    fn drive(&self, table: &str, lane: &mut dyn Lane, mut member: Member) -> Result<(), Fault> {
        let mut is_resumed = false;
        let mut turn = || {
            if std::mem::take(&mut is_resumed) && !member.has_changed() {
                lane.step(&mut member)?;
            } else {
                // Hears of rebalances. What it reads is read again.
                if let Err(fault @ Fault::Permanent(_)) = member.poll(Duration::ZERO, 1) {
                    return Err(fault);
                }
                let partitions = member.partitions()?;
                self.monitor.stats().partitions.retain(|(of, _), _| of != table);
                if partitions.is_empty() {
                    return Ok(());
                }
                let offsets = lane.resume(&mut member, &partitions)?;
                member.read_from(&offsets)?;
                tracing::info!(pipeline = self.route.pipeline, table, ?partitions, "relaying");
            }
            is_resumed = true;
            Ok(())
        };
        while self.persist(table, &mut turn)?.is_some() {}
        Ok(())
    }

    /// Tries until it works or fails for good. None if the relay is stopped first.
    fn persist<T>(
        &self,
        table: &str,
        mut attempt: impl FnMut() -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        let pipeline = &self.route.pipeline;
        while !self.monitor.is_stopping() {
            let outcome = attempt();
            let mut stats = self.monitor.stats();
            let service = stats.services.entry(table.to_owned()).or_default();
            match outcome {
                Ok(value) => {
                    service.down = None;
                    return Ok(Some(value));
                }
                Err(Fault::Transient(cause)) => {
                    service.retries += 1;
                    if service.down.is_none() || service.retries.is_multiple_of(RETRIES_PER_WARNING) {
                        tracing::warn!(pipeline, table, cause, "waiting");
                    }
                    service.down = Some(cause);
                }
                Err(Fault::Permanent(cause)) => return Err(Fault::Permanent(format!("{table}: {cause}"))),
            }
            drop(stats);
            std::thread::sleep(PAUSE);
        }
        Ok(None)
    }

    /// Where to read on from a `committed` offset, in a partition that holds `extent`.
    fn start(&self, topic: &str, partition: i32, committed: i64, extent: &Range<i64>) -> Result<i64, Fault> {
        let problem = match committed {
            _ if (extent.start..=extent.end).contains(&committed) => return Ok(committed),
            _ if committed < extent.start => {
                format!("has deleted the offsets {committed} to {}", extent.start - 1)
            }
            _ => format!("no longer has the offset {committed}"),
        };
        let problem =
            format!("Kafka {problem} of `{topic}`, partition {partition}, where the relay was to read on");
        if !self.skip_gaps {
            return Err(Fault::Permanent(format!("{problem}. Pass --skip-gaps to go on from its start")));
        }
        tracing::warn!(pipeline = self.route.pipeline, "{problem}");
        Ok(extent.start)
    }

    fn dead_letters(&self, cluster: &Cluster, topics: &Topics) -> Result<DeadLetters, Fault> {
        let sink = SinkOptions::dead_letters(cluster, &self.route.topic_prefix);
        if topics.partitions(&sink.topic)?.is_none() {
            weir_connectors::kafka::create_missing_topics(
                cluster,
                &[(sink.topic.clone(), self.partitions as i32)],
            )?;
        }
        Ok(DeadLetters { pipeline: self.route.pipeline.clone(), sink: topics.sink(&sink)? })
    }

    fn note_write(&self, table: &str, started: Instant) {
        let mut stats = self.monitor.stats();
        let service = stats.services.entry(table.to_owned()).or_default();
        (service.writes, service.busy) = (service.writes + 1, service.busy + started.elapsed());
    }
}

/// A pipeline with one lane missing would look alive and deliver only part of its results.
struct StopOnDrop<'a>(&'a Monitor);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stop();
    }
}

struct DeadLetters {
    pipeline: String,
    sink: TopicSink,
}

impl DeadLetters {
    fn send(&self, transaction: &Transaction, letters: &[DeadLetter]) -> Result<(), Fault> {
        transaction.send_rows(&self.sink, &dead_letter_rows(&self.pipeline, letters).map_err(internal)?)
    }
}

fn internal(error: impl ToString) -> Fault {
    Fault::Permanent(error.to_string())
}
