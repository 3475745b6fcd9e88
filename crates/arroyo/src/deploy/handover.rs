//! Where a new job takes over: which results are its to write, and which records it needs for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_connectors::kafka::{Cluster, Topics};
use weir_engine::{Fault, RawBatch};

use crate::route::{Input, MILLISECOND_NS, Route, TIME, relay_group};

const LABEL_START: &str = "-- weir: ";
/// Parallel writers finish a window at different moments, so the newest result need not be last.
const TAIL_RECORDS: i64 = 20_000;
/// A row may be this far ahead of its Kafka record's timestamp.
const MAX_AHEAD_MS: i64 = 3_600_000;
/// Without a last checkpoint, some windows may lag this far behind the job's noted progress.
const UNCLEAN_MARGIN_NS: i64 = 600_000 * MILLISECOND_NS;

/// The first line of a deployed query. Arroyo keeps nothing else of ours.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Label {
    pub revision: String,
    pub parallelism: usize,
    /// By sink table.
    pub topics: BTreeMap<String, String>,
    /// By sink table: results up to this time were someone else's to write.
    pub cuts_ns: BTreeMap<String, i64>,
}

impl Label {
    pub fn of(query: &str) -> Option<Self> {
        serde_json::from_str(query.lines().next()?.strip_prefix(LABEL_START)?).ok()
    }

    pub fn line(&self) -> String {
        format!("{LABEL_START}{}\n", serde_json::to_string(self).unwrap_or_default())
    }
}

/// The time up to which every source's windows have closed, if all have got anywhere.
pub(super) fn progress_ns(route: &Route) -> Result<Option<i64>, Fault> {
    let noted = tail(route.home(), &relay_group(&route.inputs[0].topic), &route.progress_topic)?;
    let of_source = |input: &Input| {
        let own = noted.iter().filter(|row| row["source"] == input.source.table.name);
        own.filter_map(|row| row[TIME].as_i64()).max()
    };
    Ok(route.inputs.iter().map(of_source).min().flatten())
}

/// By sink table, the time up to which the job labelled `old` has written its results.
///
/// A job that stopped with a checkpoint wrote whole windows, so its newest result marks the spot.
/// Otherwise the new job goes back further, and the relay drops what it then repeats.
pub(super) fn cuts_ns(route: &Route, old: &Label, is_clean: bool) -> Result<BTreeMap<String, i64>, Fault> {
    let margin_ns = if is_clean { 0 } else { UNCLEAN_MARGIN_NS };
    let progress_ns = progress_ns(route)?.map(|time_ns| time_ns - margin_ns);
    let mut cuts_ns = BTreeMap::new();
    for output in &route.outputs {
        let table = &output.table.name;
        let written = match old.topics.get(table) {
            Some(topic) if is_clean && output.is_windowed => {
                tail(&output.cluster, &relay_group(topic), topic)?
            }
            _ => Vec::new(),
        };
        let newest_ns = written.iter().filter_map(|row| row[TIME].as_i64()).max();
        let old_cut_ns = old.cuts_ns.get(table).or(old.cuts_ns.values().min()).copied();
        cuts_ns.extend(progress_ns.max(newest_ns).max(old_cut_ns).map(|cut_ns| (table.clone(), cut_ns)));
    }
    Ok(cuts_ns)
}

/// Makes the input topic ready. If it is new, the relay fills it from `from_ns` on.
///
/// A job always reads that topic from its start. Arroyo commits a group's offsets when a checkpoint
/// begins, so a job that began at those could fail early and resume without its state.
pub(super) fn prepare(input: &Input, partitions: usize, from_ns: Option<i64>) -> Result<(), Fault> {
    let (source, topic) = (&input.kafka, &input.topic);
    let relays = Topics::for_group(input.cluster(), &relay_group(topic), "read_committed")?;
    if relays.partitions(topic)?.is_none() {
        let since_ms = from_ns.map(|from_ns| from_ns / MILLISECOND_NS - MAX_AHEAD_MS);
        relays.set_offsets(&source.topic, &relays.first_offsets(source, since_ms)?)?;
    }
    relays.provide(topic, partitions)
}

/// The last records of each partition. A missing topic has none.
///
/// Reading takes a `group` that the user may use. It is not joined, and its offsets stay as they are.
fn tail(cluster: &Cluster, group: &str, topic: &str) -> Result<Vec<Value>, Fault> {
    let topics = Topics::for_group(cluster, group, "read_committed")?;
    let mut rows = Vec::new();
    if topics.partitions(topic)?.is_some() {
        for (partition, extent) in topics.extents(topic)? {
            topics.read(
                topic,
                partition,
                extent.start.max(extent.end - TAIL_RECORDS)..extent.end,
                |batch: RawBatch| {
                    rows.extend(
                        batch.payloads().filter_map(|(_, bytes)| serde_json::from_slice::<Value>(bytes).ok()),
                    );
                    Ok(true)
                },
            )?;
        }
    }
    Ok(rows)
}
