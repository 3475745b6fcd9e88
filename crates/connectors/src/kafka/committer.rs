//! Writes one table's parcels to its topic, each in a transaction that also commits the parcel's stamp.

use datafusion::arrow::array::BooleanArray;
use datafusion::arrow::compute::filter_record_batch;
use weir_engine::{Committer, Delivery, Fault, Stamp, Validator, lease_left};

use super::admin::{commit_topic, create_missing_topics, require_topic, topic_rules};
use super::options::SinkOptions;
use super::rules::TopicRules;
use super::topic_sink::{TopicSink, check_keyed};
use super::transactions::{Marker, Session, marker_of, stamp_in};
use crate::keys::arrow_fault;
use crate::reconnecting::Connected;

/// What a pipeline is called in Kafka.
#[derive(Clone)]
pub(crate) struct Names {
    pub id: String,
    /// The transactional id that checkpoints up to format 3 were delivered to the sink's cluster with.
    pub former_id: String,
    pub topic_prefix: String,
}

/// Checks that the sink's topic exists and can take its rows. Changes nothing.
pub(crate) fn inspect_sink(sink: &SinkOptions) -> Result<(), Fault> {
    check_keyed(sink, rules_of(sink)?)
}

pub(crate) fn connect_sink(options: &SinkOptions, names: &Names) -> Result<Connected, Fault> {
    let topic = commit_topic(&names.topic_prefix);
    let sink = TopicSink::new(options.clone(), rules_of(options)?)?;
    create_missing_topics(&options.cluster, &[(topic.clone(), 1)])?;
    let id = format!("{}:{}", names.id, options.table);
    let committer = KafkaCommitter {
        marker: Marker::of_stamps(&options.cluster, &topic, &id),
        former_marker: Marker::of_stamps(&options.cluster, &topic, &names.former_id),
        sink: sink.clone(),
        id,
        open: None,
    };
    Ok((Box::new(sink), Box::new(committer)))
}

fn rules_of(SinkOptions { cluster, topic, .. }: &SinkOptions) -> Result<TopicRules, Fault> {
    require_topic(cluster, topic)?;
    topic_rules(cluster, &[topic])?
        .pop()
        .ok_or_else(|| Fault::Transient(format!("Kafka has not described `{topic}`")))
}

struct KafkaCommitter {
    sink: TopicSink,
    /// The transactional id.
    id: String,
    marker: Marker,
    former_marker: Marker,
    open: Option<Open>,
}

struct Open {
    session: Session,
    sink: TopicSink,
    /// Of the last parcel that has arrived.
    last: Option<Stamp>,
    /// Its first rows may have been validated long ago, under other settings of the topic.
    is_new: bool,
}

impl Committer for KafkaCommitter {
    fn deliver(&mut self, delivery: &Delivery) -> Result<Vec<(usize, String)>, Fault> {
        let Delivery { stamp, rows, .. } = *delivery;
        let mut open = self.open.take().map_or_else(|| self.open(), Ok)?;
        let mut refusals = if open.is_new { open.sink.refusals(rows) } else { Vec::new() };
        let mut keep = vec![true; rows.num_rows()];
        refusals.retain(|&(row, _)| std::mem::take(&mut keep[row]));
        if !self.has_arrived(open.last.as_ref(), delivery)? {
            open.sink.keep_updates_whole(rows, &mut keep)?;
            let rows = filter_record_batch(rows, &BooleanArray::from(keep)).map_err(arrow_fault)?;
            open.session.transact(&marker_of(stamp), |loader| {
                open.sink.send(loader, &rows)?;
                lease_left(delivery.lease).map(drop)
            })?;
            open.last = Some(stamp.clone());
        }
        self.open = Some(Open { is_new: false, ..open });
        Ok(refusals)
    }
}

impl KafkaCommitter {
    fn open(&self) -> Result<Open, Fault> {
        let rules = rules_of(&self.sink.options)?;
        let (sink, limit) = (self.sink.under(rules)?, rules.max_message_bytes);
        let (batch, message) =
            (limit.min(1_000_000).to_string(), limit.clamp(1_000_000, 1_000_000_000).to_string());
        let (session, marker) =
            self.marker.open(&self.id, &[("batch.size", &batch), ("message.max.bytes", &message)])?;
        Ok(Open { session, sink, last: marker.as_deref().and_then(stamp_in), is_new: true })
    }

    fn has_arrived(&self, last: Option<&Stamp>, delivery: &Delivery) -> Result<bool, Fault> {
        let stamp = delivery.stamp;
        if last.is_some_and(|last| last.state == stamp.state && last.number >= stamp.number) {
            return Ok(true);
        }
        let former = &self.former_marker;
        Ok(delivery.is_former && former.read(&former.reader(true)?)? == Some(marker_of(stamp)))
    }
}
