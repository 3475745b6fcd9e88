//! Reads every partition of a topic, each through its own queue so that one can be paused.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use weir_engine::{Bookmark, Fault, Origin, PartitionEnd, RawBatch, Source, Span};

use super::client::{Inspector, Reader, SLOW_REQUESTS, offsets_in, positions};
use super::epochs::{epochs_in, validate};
use super::options::{FirstOffset, SourceOptions};
use super::probe::{PROBE_TIMEOUT, Prober, recreated};
use super::queue::Queue;

const BATCH_RECORDS: usize = 4096;
const BATCH_BYTES: usize = 1 << 20;
const START_TIMEOUT: Duration = Duration::from_secs(30);

pub struct KafkaSource {
    options: SourceOptions,
    skip_gaps: bool,
    /// Sees the ends of partitions even inside open transactions, whose rows are still to come.
    inspector: Arc<Inspector>,
    topic_id: Option<String>,
    reading: Option<Reading>,
}

struct Reading {
    partitions: Vec<Partition>,
    consumer: Arc<Reader>,
    prober: Prober,
    /// The first probe reports it, since producers may still be held up.
    outage_at_start: Option<Fault>,
    span: Span,
    /// The partition to poll first, so that none starves.
    turn: usize,
}

struct Partition {
    id: i32,
    queue: Queue,
    next: i64,
    /// Of the last record or marker before `next`, where that is known.
    leader_epoch: Option<i32>,
    /// `i64::MAX` when reading without end.
    end: i64,
}

impl KafkaSource {
    pub fn connect(options: &SourceOptions, skip_gaps: bool) -> Result<Self, Fault> {
        let inspector = Inspector::new(&options.cluster, &[("isolation.level", "read_uncommitted")])?;
        inspector.require_topic(&options.topic)?;
        let inspector = Arc::new(inspector);
        Ok(Self { options: options.clone(), skip_gaps, inspector, topic_id: None, reading: None })
    }

    fn reader(&self) -> Result<Inspector, Fault> {
        let settings = [
            ("group.id", self.options.group.as_str()),
            ("isolation.level", self.options.isolation),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", if self.skip_gaps { "earliest" } else { "error" }),
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.error.backoff.ms", "100"),
            // These two apply to each partition's queue.
            ("queued.min.messages", "20000"),
            ("queued.max.messages.kbytes", "8192"),
            ("fetch.max.bytes", "52428800"),
            SLOW_REQUESTS,
        ];
        Inspector::new(&self.options.cluster, &settings)
    }

    /// Stops the job, unless the user has agreed to go on.
    fn gap(&self, description: String) -> Result<(), Fault> {
        if !self.skip_gaps {
            return Err(Fault::Permanent(format!(
                "{description}. Pass --skip-gaps to go on from the oldest record there is"
            )));
        }
        tracing::warn!("{description}; going on from the oldest record there is");
        Ok(())
    }

    /// Where to carry on in each partition, given what the topic holds now.
    fn resume(&self, bookmark: &Bookmark, oldest: &BTreeMap<i32, i64>) -> Result<BTreeMap<i32, i64>, Fault> {
        let topic = &self.options.topic;
        if bookmark.topic != *topic {
            return self
                .gap(format!("the saved state has read the topic `{}`, not `{topic}`", bookmark.topic))
                .map(|()| oldest.clone());
        } else if bookmark.topic_id.is_some() && bookmark.topic_id != self.topic_id {
            return self.gap(recreated(topic)).map(|()| oldest.clone());
        }
        let ends = self.inspector.offsets(
            topic,
            &Vec::from_iter(oldest.keys().copied()),
            Offset::End,
            START_TIMEOUT,
        )?;
        let mut next = BTreeMap::new();
        for (&partition, &oldest) in oldest {
            let saved = bookmark.next_offsets.get(&partition).copied().unwrap_or(0);
            let missing =
                missing(topic, partition, saved, oldest, ends.get(&partition).copied().unwrap_or(oldest));
            next.insert(partition, missing.map_or(Ok(saved), |missing| self.gap(missing).map(|()| oldest))?);
        }
        Ok(next)
    }

    fn first_offsets(
        &self,
        reader: &Inspector,
        oldest: &BTreeMap<i32, i64>,
        ends: &BTreeMap<i32, i64>,
    ) -> Result<BTreeMap<i32, i64>, Fault> {
        match self.options.first_offset {
            FirstOffset::Earliest => Ok(oldest.clone()),
            FirstOffset::Latest => Ok(ends.clone()),
            FirstOffset::Group => {
                let committed = positions(
                    &self.options.topic,
                    oldest.keys().map(|&partition| (partition, Offset::Invalid)),
                )
                .and_then(|asked| offsets_in(&reader.consumer.committed_offsets(asked, START_TIMEOUT)?))
                .map_err(|error| reader.fault("read the group's offsets", &error))?;
                let next_offsets = oldest.clone().into_iter().chain(committed).collect();
                self.resume(
                    &Bookmark { topic: self.options.topic.clone(), next_offsets, ..Bookmark::default() },
                    oldest,
                )
            }
        }
    }

    /// A start waits for a lost broker to be replaced, so that broker's absence is all that is left to see.
    fn recent_outage(&self) -> Option<Fault> {
        let SourceOptions { cluster, topic, .. } = &self.options;
        let broker = match self.inspector.placement(topic, PROBE_TIMEOUT) {
            Ok(placement) => placement?.lost_broker?,
            Err(fault) => return Some(fault),
        };
        Some(Fault::Transient(format!(
            "Kafka at {} has lost broker {broker}, which held `{topic}`",
            cluster.brokers
        )))
    }

    fn read_error(&self, partition: Option<(i32, i64)>, error: &KafkaError) -> Result<(), Fault> {
        let topic = &self.options.topic;
        if let (Some((id, next)), Some(Code::AutoOffsetReset | Code::OffsetOutOfRange)) =
            (partition, error.rdkafka_error_code())
        {
            let offset = |at| self.inspector.offsets(topic, &[id], at, PROBE_TIMEOUT).ok()?.remove(&id);
            let missing = offset(Offset::Beginning)
                .zip(offset(Offset::End))
                .and_then(|(oldest, end)| missing(topic, id, next, oldest, end));
            let missing = missing.unwrap_or_else(|| rewritten(topic, id, next));
            return Err(Fault::Permanent(format!(
                "{missing}. Restart with --skip-gaps to go on with what it holds"
            )));
        }
        match self.options.cluster.fault(&format!("read `{topic}`"), error) {
            Fault::Transient(message) if matches!(error, KafkaError::MessageConsumptionFatal(_)) => {
                Err(Fault::Permanent(message))
            }
            // librdkafka retries by itself, and probes report the outage.
            Fault::Transient(_) => Ok(()),
            permanent => Err(permanent),
        }
    }
}

fn rewritten(topic: &str, partition: i32, next: i64) -> String {
    format!(
        "partition {partition} of `{topic}` was read up to offset {next}, but has lost some of those records and given their offsets to others"
    )
}

fn missing(topic: &str, partition: i32, next: i64, oldest: i64, end: i64) -> Option<String> {
    if next < oldest {
        Some(format!(
            "offsets {next} to {} of partition {partition} of `{topic}` were deleted before they were read",
            oldest - 1
        ))
    } else {
        (next > end).then(|| format!("partition {partition} of `{topic}` ends at offset {end}, but was read up to {next}; it was truncated or recreated"))
    }
}

impl Source for KafkaSource {
    fn start(&mut self, bookmark: Option<&Bookmark>, span: Span) -> Result<(), Fault> {
        self.reading = None;
        let (reader, topic) = (self.reader()?, &self.options.topic);
        let ids = reader.require_topic(topic)?;
        self.topic_id = self.inspector.topic_id(topic, START_TIMEOUT)?;
        let oldest = reader.offsets(topic, &ids, Offset::Beginning, START_TIMEOUT)?;
        let mut ends = reader.offsets(topic, &ids, Offset::End, START_TIMEOUT)?;
        let mut next = match bookmark {
            Some(bookmark) => self.resume(bookmark, &oldest)?,
            None => self.first_offsets(&reader, &oldest, &ends)?,
        };
        match span {
            Span::Endless => ends.clear(),
            Span::UntilCaughtUp => {}
            Span::Replay { since_ns } => {
                let since =
                    reader.offsets(topic, &ids, Offset::Offset(since_ns / 1_000_000), START_TIMEOUT)?;
                ends = next.clone();
                next.extend(since);
            }
        }
        let outage_at_start = self.recent_outage();
        let consumer = Arc::new(reader.consumer);
        let prober = Prober::new(&self.inspector, &consumer, topic, self.topic_id.clone());
        let mut reading =
            Reading { partitions: Vec::new(), consumer, prober, outage_at_start, span, turn: 0 };
        reading.assign(
            &self.options,
            next.into_iter().map(|(id, next)| (id, next, ends.get(&id).copied().unwrap_or(i64::MAX))),
        )?;
        if let Some(bookmark) = bookmark.filter(|bookmark| bookmark.topic_id == self.topic_id) {
            reading.validate(&self.options, bookmark)?;
        }
        self.reading = Some(reading);
        Ok(())
    }

    fn open_partitions(&self) -> Vec<i32> {
        let partitions = self.reading.iter().flat_map(|reading| &reading.partitions);
        partitions.filter(|partition| partition.next < partition.end).map(|partition| partition.id).collect()
    }

    fn poll(&mut self, paused: &[i32], wanted: usize) -> Result<Vec<RawBatch>, Fault> {
        let Some(reading) = &mut self.reading else { return Ok(Vec::new()) };
        let (mut batches, mut errors) = (Vec::new(), Vec::new());
        let (count, mut empty_in_a_row) = (reading.partitions.len(), 0);
        let origin = Origin::Topic(self.options.topic.as_str().into());
        while batches.len() < wanted.max(count.min(64)) && empty_in_a_row < count {
            reading.turn = (reading.turn + 1) % count;
            let partition = &mut reading.partitions[reading.turn];
            let mut batch = RawBatch::new(origin.clone(), partition.id);
            if !paused.contains(&partition.id)
                && let Err(error) = partition.fill(&mut batch)
            {
                errors.push((Some((partition.id, partition.next)), error));
            }
            empty_in_a_row = if batch.records.is_empty() { empty_in_a_row + 1 } else { 0 };
            batches.extend((!batch.records.is_empty()).then_some(batch));
        }
        // Partitions have their own queues, so this one only carries the client's errors.
        errors.extend(
            std::iter::from_fn(|| reading.consumer.poll(Duration::ZERO)?.err()).map(|error| (None, error)),
        );
        if batches.is_empty() {
            reading.skip_markers();
        }
        errors.iter().try_for_each(|(partition, error)| self.read_error(*partition, error))?;
        Ok(batches)
    }

    fn probe(&mut self) -> Result<Vec<PartitionEnd>, Fault> {
        let Some(reading) = &mut self.reading else { return Ok(Vec::new()) };
        reading.outage_at_start.take().map_or(Ok(()), Err)?;
        reading.skip_markers();
        let ends = reading.prober.ends()?;
        if reading.span == Span::Endless {
            reading.add_partitions(&self.options, ends.keys().copied())?;
        }
        let lag = |partition: &Partition| {
            Some(PartitionEnd {
                partition: partition.id,
                lag: (ends.get(&partition.id)? - partition.next).max(0),
            })
        };
        Ok(reading.partitions.iter().filter_map(lag).collect())
    }

    fn oldest(&mut self) -> Result<BTreeMap<i32, i64>, Fault> {
        let ids = Vec::from_iter(self.bookmark().next_offsets.into_keys());
        self.inspector.offsets(&self.options.topic, &ids, Offset::Beginning, START_TIMEOUT)
    }

    fn bookmark(&self) -> Bookmark {
        let partitions = self.reading.iter().flat_map(|reading| &reading.partitions);
        let mut bookmark = Bookmark {
            topic: self.options.topic.clone(),
            topic_id: self.topic_id.clone(),
            ..Bookmark::default()
        };
        for partition in partitions {
            bookmark.next_offsets.insert(partition.id, partition.next);
            if let Some(epoch) = partition.leader_epoch {
                bookmark.leader_epochs.insert(partition.id, epoch);
            }
        }
        bookmark
    }
}

impl Reading {
    /// Takes each partition's id, next offset and end.
    fn assign(
        &mut self,
        options: &SourceOptions,
        partitions: impl Iterator<Item = (i32, i64, i64)>,
    ) -> Result<(), Fault> {
        let (topic, mut assigned) = (&options.topic, Vec::new());
        for (id, next, end) in partitions {
            // Splitting before assigning keeps every record out of the shared queue.
            let queue = Queue::split(&self.consumer, topic, id);
            let queue = queue.ok_or_else(|| Fault::Permanent(format!("`{topic}` has no partition {id}")))?;
            self.partitions.push(Partition { id, queue, next, leader_epoch: None, end });
            assigned.extend((next < end).then_some((id, Offset::Offset(next))));
        }
        let assigned =
            positions(topic, assigned).and_then(|assigned| self.consumer.incremental_assign(&assigned));
        assigned.map_err(|error| Fault::Permanent(format!("cannot start reading `{topic}`: {error}")))
    }

    /// Reads those of `ids` that are new, from their start.
    fn add_partitions(
        &mut self,
        options: &SourceOptions,
        ids: impl Iterator<Item = i32>,
    ) -> Result<(), Fault> {
        let added = Vec::from_iter(ids.filter(|id| self.partitions.iter().all(|known| known.id != *id)));
        if added.is_empty() {
            return Ok(());
        }
        tracing::info!(topic = options.topic, ?added, "reading new partitions");
        self.consumer
            .fetch_metadata(Some(&options.topic), PROBE_TIMEOUT)
            .map_err(|error| options.cluster.fault("reach a broker", &error))?;
        self.assign(options, added.into_iter().map(|id| (id, 0, i64::MAX)))
    }

    /// Has the brokers confirm that the partitions still hold what was read before `bookmark`.
    fn validate(&mut self, options: &SourceOptions, bookmark: &Bookmark) -> Result<(), Fault> {
        for partition in &mut self.partitions {
            if bookmark.next_offsets.get(&partition.id) == Some(&partition.next) {
                partition.leader_epoch = bookmark.leader_epochs.get(&partition.id).copied();
            }
            if let Some(epoch) = partition.leader_epoch.filter(|_| partition.next < partition.end) {
                validate(&self.consumer, &options.topic, partition.id, partition.next, epoch).map_err(
                    |error| options.cluster.fault(&format!("resume in `{}`", options.topic), &error),
                )?;
            }
        }
        Ok(())
    }

    /// Transaction markers and aborted records take up offsets without ever being returned.
    fn skip_markers(&mut self) {
        let Ok(positions) = self.consumer.position() else { return };
        let (offsets, epochs) = (offsets_in(&positions).unwrap_or_default(), epochs_in(&positions));
        for partition in &mut self.partitions {
            let position =
                offsets.get(&partition.id).map_or(partition.next, |&offset| offset.min(partition.end));
            if position > partition.next {
                partition.next = position;
                partition.leader_epoch = epochs.get(&partition.id).copied();
            }
        }
    }
}

impl Partition {
    /// Records that come with an error are kept too, since they will not be fetched again.
    fn fill(&mut self, batch: &mut RawBatch) -> Result<(), KafkaError> {
        let (mut outcome, mut has_more) = (Ok(()), true);
        while has_more
            && self.next < self.end
            && batch.records.len() < BATCH_RECORDS
            && batch.bytes.len() < BATCH_BYTES
        {
            has_more = self.queue.drain(|fetched| match fetched {
                Ok(record) if record.offset >= self.end => {
                    self.next = self.end;
                    self.leader_epoch = record.leader_epoch;
                }
                Ok(record) => {
                    // With --skip-gaps, librdkafka goes back to where the logs part, and says nothing.
                    if record.offset < self.next {
                        let (Origin::Topic(topic) | Origin::File(topic)) = &batch.origin;
                        tracing::warn!(
                            "{}; going on from offset {}",
                            rewritten(topic, self.id, self.next),
                            record.offset
                        );
                    }
                    self.next = record.offset + 1;
                    self.leader_epoch = record.leader_epoch;
                    batch.push(record.offset, record.timestamp_ms, record.key, record.payload);
                }
                Err(error) => outcome = Err(error),
            });
            if has_more && batch.records.capacity() < BATCH_RECORDS {
                batch.bytes.reserve((batch.bytes.len() * 17).min(BATCH_BYTES));
                batch.records.reserve(BATCH_RECORDS);
            }
        }
        outcome
    }
}
