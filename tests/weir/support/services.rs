//! A project wired to the real services, with its own topics and databases.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::{Deref, DerefMut};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_json::Value;
use weir_connectors::clickhouse::{Address, Database};

use super::{Project, assert_mentions, eventually, repository, text_of};

pub const TIMEOUT: Duration = Duration::from_secs(60);

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run the tests with scripts/test"))
}

pub struct Installation {
    project: Project,
    pub prefix: String,
    pub brokers: String,
    pub redis_url: String,
    pub clickhouse_url: String,
}

impl Installation {
    pub fn new() -> Self {
        Self::on(&variable)
    }

    pub fn on(variable: &dyn Fn(&str) -> String) -> Self {
        static REDIS_DATABASE: AtomicU32 = AtomicU32::new(1);
        let name = format!("t{:08x}", rand::random::<u32>());
        let mut installation = Self {
            project: Project::new(),
            prefix: format!("{name}."),
            brokers: variable("WEIR_KAFKA_BROKERS"),
            redis_url: format!(
                "{}/{}",
                variable("WEIR_REDIS_URL"),
                REDIS_DATABASE.fetch_add(1, Ordering::Relaxed)
            ),
            clickhouse_url: format!("{}/{name}", variable("WEIR_CLICKHOUSE_URL")),
        };
        let Self { project, prefix, brokers, redis_url, clickhouse_url } = &mut installation;
        for (setting, value) in [
            ("topic_prefix", prefix),
            ("kafka_brokers", brokers),
            ("redis_url", redis_url),
            ("clickhouse_url", clickhouse_url),
        ] {
            project.set(setting, value);
        }
        redis::cmd("FLUSHDB").exec(&mut installation.redis()).unwrap();
        installation
    }

    pub fn topic(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    pub fn kafka(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.brokers);
        config
    }

    pub fn admin(&self) -> AdminClient<DefaultClientContext> {
        self.kafka().create().unwrap()
    }

    /// Takes each record's partition and payload.
    pub fn produce<P: AsRef<[u8]>>(&self, topic: &str, records: impl IntoIterator<Item = (i32, P)>) {
        let producer: BaseProducer = self
            .kafka()
            .set("enable.idempotence", "true")
            .set("message.max.bytes", "20000000")
            .set("queue.buffering.max.messages", "1000000")
            .create()
            .unwrap();
        let topic = self.topic(topic);
        for (partition, payload) in records {
            producer
                .send(BaseRecord::<(), [u8]>::to(&topic).partition(partition).payload(payload.as_ref()))
                .map_err(|(error, _)| error)
                .unwrap();
            producer.poll(Duration::ZERO);
        }
        producer.flush(TIMEOUT).unwrap();
    }

    /// Deals the lines out over four partitions.
    pub fn produce_lines(&self, topic: &str, text: &str) {
        self.produce(topic, (0..4).cycle().zip(text.lines()));
    }

    /// As a `read_committed` consumer sees them now.
    pub fn records(&self, topic: &str) -> Vec<OwnedMessage> {
        let mut config = self.kafka();
        config
            .set("group.id", "tests")
            .set("enable.auto.commit", "false")
            .set("enable.partition.eof", "true")
            .set("fetch.wait.max.ms", "10");
        let (consumer, topic): (BaseConsumer, _) = (config.create().unwrap(), self.topic(topic));
        let mut unread =
            consumer.fetch_metadata(Some(&topic), TIMEOUT).unwrap().topics()[0].partitions().len();
        let mut partitions = TopicPartitionList::new();
        (0..unread).for_each(|partition| {
            partitions.add_partition_offset(&topic, partition as i32, Offset::Offset(0)).unwrap()
        });
        consumer.assign(&partitions).unwrap();
        let (mut rows, mut ended) = (Vec::new(), vec![false; unread]);
        while unread > 0 {
            match consumer.poll(TIMEOUT).expect("Kafka stopped answering") {
                Ok(record) => rows.push(record.detach()),
                Err(KafkaError::PartitionEOF(partition)) => {
                    unread -= usize::from(!std::mem::replace(&mut ended[partition as usize], true))
                }
                Err(error) => eprintln!("while reading {topic}: {error}"),
            }
        }
        rows
    }

    /// Each key and row.
    pub fn consume_with_keys(&self, topic: &str) -> Vec<(String, Value)> {
        let read = |record: OwnedMessage| {
            let key = String::from_utf8_lossy(record.key().unwrap_or_default()).into_owned();
            (key, serde_json::from_slice(record.payload().unwrap()).unwrap())
        };
        self.records(topic).into_iter().map(read).collect()
    }

    pub fn consume(&self, topic: &str) -> Vec<Value> {
        self.consume_with_keys(topic).into_iter().map(|(_, row)| row).collect()
    }

    pub fn await_rows(&self, topic: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} rows in {topic}"), || {
            Some(self.consume(topic)).filter(|rows| rows.len() >= count)
        })
    }

    /// By partition: the group's committed offset and the end of the log.
    pub fn offsets(&self, pipeline: &str, topic: &str) -> BTreeMap<i32, (Option<i64>, i64)> {
        let group = format!("weir-{}{pipeline}", self.prefix);
        let (consumer, topic): (BaseConsumer, _) =
            (self.kafka().set("group.id", group).create().unwrap(), self.topic(topic));
        let mut asked = TopicPartitionList::new();
        asked.add_partition_range(
            &topic,
            0,
            consumer.fetch_metadata(Some(&topic), TIMEOUT).unwrap().topics()[0].partitions().len() as i32 - 1,
        );
        let committed = consumer.committed_offsets(asked, TIMEOUT).unwrap();
        let end = |partition| consumer.fetch_watermarks(&topic, partition, TIMEOUT).unwrap().1;
        let offset = |offset: Offset| offset.to_raw().filter(|&offset| offset >= 0);
        committed
            .elements()
            .iter()
            .map(|entry| (entry.partition(), (offset(entry.offset()), end(entry.partition()))))
            .collect()
    }

    pub fn await_no_lag(&self, pipeline: &str, topic: &str) {
        eventually("the lag to reach zero", || {
            self.offsets(pipeline, topic)
                .values()
                .all(|(committed, end)| *committed == Some(*end))
                .then_some(())
        });
    }

    /// Runs `file` live over `events`, and then to its end. Returns how many rows found their window
    /// closed. None would in a backlog that is read at once, so each part waits for the one before.
    pub fn replay(&self, file: &str, topic: &str, events: &[Value]) -> u64 {
        let process = self.start(&format!("run {file} --checkpoint-interval 100ms"));
        process.await_ready();
        let (mut sent, partitions) = (0, self.offsets("any", topic).len() as i32);
        for part in events.chunks(events.len().div_ceil(8)) {
            self.produce(topic, (0..partitions).cycle().zip(part.iter().map(Value::to_string)));
            sent += part.len() as u64;
            process.await_records(sent);
        }
        let revising = process.total("weir_revising_rows_total");
        assert_mentions(&process.stop(), &["+ 0 late + 0 rejected"]);
        self.succeeds(&format!("run {file} --until-caught-up"));
        assert_eq!(self.consume("dead_letters"), [] as [Value; 0]);
        revising
    }

    pub fn redis(&self) -> redis::Connection {
        redis::Client::open(self.redis_url.as_str()).unwrap().get_connection().unwrap()
    }

    pub fn database(&self) -> Database {
        Database::new(&Address::parse(&self.clickhouse_url).unwrap()).unwrap()
    }

    pub fn select(&self, query: &str) -> Vec<Value> {
        self.database()
            .select(&format!("{query} SETTINGS output_format_json_quote_denormals = 1"), &[])
            .unwrap()
    }

    /// ClickHouse writes 5.0 as 5, so numbers take the kind they have in `like`.
    pub fn select_like(&self, query: &str, like: &[Value]) -> Vec<Value> {
        let mut rows = self.select(query);
        for (name, value) in rows.iter_mut().flat_map(|row| row.as_object_mut().unwrap()) {
            if like[0][name].is_f64() {
                *value = value.as_f64().into();
            }
        }
        rows
    }
}

impl Deref for Installation {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl DerefMut for Installation {
    fn deref_mut(&mut self) -> &mut Project {
        &mut self.project
    }
}

/// Services for one test alone, which it may kill or set up differently.
pub struct OwnServices {
    folder: tempfile::TempDir,
    exports: String,
}

impl OwnServices {
    pub fn up(names: &[&str]) -> Self {
        let mut services = Self { folder: tempfile::tempdir().unwrap(), exports: String::new() };
        services.exports = services.script(&[&["up"], names].concat());
        services
    }

    pub fn script(&self, arguments: &[&str]) -> String {
        let output = Command::new(repository("scripts/services"))
            .args(arguments)
            .env("WEIR_SERVICES_DIR", self.folder.path())
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", text_of(&output));
        String::from_utf8(output.stdout).unwrap()
    }

    /// For a service that is not among these, the shared one's.
    pub fn variable(&self, name: &str) -> String {
        let start = format!("export {name}=");
        let own = self.exports.lines().find_map(|line| line.strip_prefix(&start));
        own.map_or_else(|| variable(name), |value| value.trim_matches(['\'', '"']).to_owned())
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for OwnServices {
    fn drop(&mut self) {
        self.script(&["down"]);
    }
}

/// Sends a command whose arguments have no spaces.
pub fn tell_redis<T: redis::FromRedisValue>(url: &str, command: &str) -> T {
    let mut connection = redis::Client::open(url).unwrap().get_connection().unwrap();
    redis::Cmd::new().arg(Vec::from_iter(command.split(' '))).query(&mut connection).unwrap()
}

/// A Redis that takes only those who log in.
pub struct GuardedRedis {
    /// Without TLS, as the default user.
    pub admin_url: String,
    tls_address: String,
    is_cluster: bool,
}

impl GuardedRedis {
    /// A single server and a cluster. All tests share them.
    pub fn both() -> [Self; 2] {
        let guarded = |plain: &str, tls: &str, is_cluster| Self {
            admin_url: variable(plain),
            tls_address: variable(tls).split_once('@').unwrap().1.to_owned(),
            is_cluster,
        };
        [
            guarded("WEIR_TEST_REDIS_GUARDED", "WEIR_TEST_REDIS_TLS", false),
            guarded("WEIR_TEST_REDIS_ONE_SHARD", "WEIR_TEST_REDIS_TLS_CLUSTER", true),
        ]
    }

    /// Creates `role` as docs/redis.md gives it, under the `name`, and returns its address with TLS.
    pub fn documented_user(&self, role: &str, name: &str, keys: &str) -> String {
        let page = std::fs::read_to_string(repository("docs/redis.md")).unwrap();
        let start = format!("ACL SETUSER {role} ");
        let rules = page.lines().find_map(|line| line.strip_prefix(&start)).unwrap();
        let mut rules = rules.replace("PASSWORD", "hunter2,@x").replace("KEYS", keys);
        if self.is_cluster {
            let more = page.split_once("On a cluster, add `").unwrap().1.split_once('`').unwrap().0;
            rules += &format!(" {more}");
        }
        tell_redis::<()>(&self.admin_url, &format!("ACL SETUSER {name} {rules}"));
        format!("rediss://{name}:hunter2,@x@{}", self.tls_address)
    }
}

/// Serves `routes` for as long as the tests run, and returns their origin.
pub fn stand_in(routes: axum::Router) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    std::thread::spawn(move || {
        block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await })
    });
    origin
}

/// A `weir` process, which is killed when this is dropped.
pub struct Process {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Project {
    pub fn start(&self, line: &str) -> Process {
        let log = tempfile::NamedTempFile::new().unwrap();
        let file = || File::options().append(true).open(log.path()).unwrap();
        Process { child: self.command(line).stdout(file()).stderr(file()).spawn().unwrap(), log }
    }
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    pub fn await_log(&self, text: &str) -> String {
        eventually(&format!("{text:?} in the log"), || Some(self.log()).filter(|log| log.contains(text)))
    }

    /// The origin of the first URL that it logs after `label`.
    pub fn url_after(&self, label: &str) -> String {
        let log = self.await_log(label);
        let address = log.split_once(label).unwrap().1.split_once("http://").unwrap().1;
        format!("http://{}", address.split(['/', ' ', '\n']).next().unwrap())
    }

    /// The status and body of one of its monitoring pages.
    pub fn page(&self, path: &str) -> (u16, String) {
        let mut response = http().get(format!("{}{path}", self.url_after("metrics at"))).call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    /// The sum of a metric over all its labels.
    pub fn total(&self, metric: &str) -> u64 {
        let page = self.page("/metrics").1;
        let samples = page.lines().filter_map(|line| line.strip_prefix(metric)?.strip_prefix('{'));
        samples.map(|sample| sample.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap() as u64).sum()
    }

    pub fn await_records(&self, count: u64) {
        eventually("the records to be read", || (self.total("weir_records_total") >= count).then_some(()));
    }

    pub fn await_ready(&self) -> &Self {
        eventually("the pipelines to be ready", || (self.page("/ready").0 == 200).then_some(()));
        self
    }

    pub fn has_ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn health(&self) -> Vec<weir_engine::PipelineHealth> {
        serde_json::from_str(&self.page("/health").1).unwrap()
    }

    pub fn signal(&self, name: &str) {
        assert!(Command::new("kill").args(["-s", name, &self.id().to_string()]).status().unwrap().success());
    }

    /// Sends SIGTERM, expects a clean exit and returns the log.
    pub fn stop(mut self) -> String {
        self.signal("TERM");
        assert!(eventually("a clean exit", || self.has_ended()).success(), "{}", self.log());
        self.log()
    }

    pub fn await_failure(mut self) -> String {
        assert_eq!(eventually("the process to fail", || self.has_ended()).code(), Some(1), "{}", self.log());
        self.log()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the log of weir:\n{}", self.log());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A client that returns error statuses like any other.
pub fn http() -> ureq::Agent {
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .timeout_global(Some(TIMEOUT))
        .build()
        .into()
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}
