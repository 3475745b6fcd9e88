//! A pipeline's ledger. One transaction commits its head as a marker, and head and body as a record.

use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::{Message, Offset};
use weir_engine::{Fault, Ledger, Stamp};

use super::admin::{commit_topic, create_missing_topics, ledger_topic};
use super::client::{Cluster, Inspector, positions};
use super::committer::Names;
use super::transactions::{Marker, Session, stamp_in};

const READ_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct KafkaLedger {
    /// The transactional id, and the key of its records.
    id: String,
    topic: String,
    marker: Marker,
    former_marker: Marker,
    /// Kept, so that a standby has one less to connect when it takes over.
    reader: Option<Inspector>,
    session: Option<Session>,
}

impl KafkaLedger {
    pub fn connect(cluster: &Cluster, names: &Names) -> Result<Self, Fault> {
        let (commits, topic) = (commit_topic(&names.topic_prefix), ledger_topic(&names.topic_prefix));
        create_missing_topics(cluster, &[(commits.clone(), 1), (topic.clone(), 1)])?;
        let former_marker = Marker::of_stamps(cluster, &commits, &names.former_id);
        let marker = Marker { group: format!("{}-ledger", names.id), ..former_marker.clone() };
        Ok(Self {
            id: names.id.clone(),
            topic,
            reader: Some(marker.reader(false)?),
            marker,
            former_marker,
            session: None,
        })
    }

    fn marked_head(&mut self) -> Result<Option<String>, Fault> {
        let reader = self.reader.take().map_or_else(|| self.marker.reader(false), Ok)?;
        let head = self.marker.read(&reader)?;
        self.reader = Some(reader);
        Ok(head)
    }

    /// The record with this head. Without one, the last that was committed: it outlasts the marker.
    fn find(&self, head: Option<&str>) -> Result<Option<(String, Vec<u8>)>, Fault> {
        let settings = [
            ("group.id", self.marker.group.as_str()),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("fetch.wait.max.ms", "10"),
            // Another pipeline's open transaction must not hide it.
            ("isolation.level", if head.is_some() { "read_uncommitted" } else { "read_committed" }),
        ];
        let reader = Inspector::new(&self.marker.cluster, &settings)?;
        let fault = |error: KafkaError| reader.fault(&format!("read `{}`", self.topic), &error);
        let start = positions(&self.topic, [(0, Offset::Beginning)]);
        start.and_then(|start| reader.consumer.assign(&start)).map_err(fault)?;
        let mut last = None;
        loop {
            match reader.consumer.poll(READ_TIMEOUT) {
                Some(Ok(record)) if record.key() == Some(self.id.as_bytes()) => {
                    let entry = record.payload_view::<str>().and_then(|text| text.ok()?.split_once('\n'));
                    if let Some((own, body)) = entry.filter(|(own, _)| head.is_none_or(|head| head == *own)) {
                        last = Some((own.to_owned(), body.as_bytes().to_vec()));
                    }
                }
                Some(Ok(_)) => {}
                Some(Err(KafkaError::PartitionEOF(_))) => return Ok(last),
                Some(Err(error)) => return Err(fault(error)),
                None => return Err(fault(KafkaError::NoMessageReceived)),
            }
        }
    }
}

impl Ledger for KafkaLedger {
    fn head(&mut self) -> Result<Option<String>, Fault> {
        match self.marked_head()? {
            None => Ok(self.find(None)?.map(|(head, _)| head)),
            head => Ok(head),
        }
    }

    fn entry(&mut self) -> Result<Option<(String, Vec<u8>)>, Fault> {
        let head = self.marked_head()?;
        self.find(head.as_deref())
    }

    fn former_stamp(&mut self) -> Result<Option<Stamp>, Fault> {
        let marker = &self.former_marker;
        Ok(marker.read(&marker.reader(false)?)?.as_deref().and_then(stamp_in))
    }

    fn claim(&mut self) -> Result<Option<String>, Fault> {
        (self.reader, self.session) = (None, None);
        let (session, head) = self.marker.open(&self.id, &[("message.max.bytes", "100000000")])?;
        self.session = Some(session);
        Ok(head)
    }

    fn write(&mut self, head: &str, body: &[u8]) -> Result<(), Fault> {
        let session =
            self.session.take().ok_or_else(|| Fault::Transient("the ledger is not claimed".to_owned()))?;
        let record = [head.as_bytes(), b"\n", body].concat();
        session.transact(head, |loader| {
            loader.send(&self.topic, Some(self.id.as_bytes()), Some(&record), None)
        })?;
        self.session = Some(session);
        Ok(())
    }
}
