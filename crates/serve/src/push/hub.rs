//! Follows each topic that has subscribers, and hands its changes to them without waiting for any.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::extract::ws::Utf8Bytes;
use serde::Serialize;
use tokio::sync::{Notify, mpsc};
use tokio::time::MissedTickBehavior;

use super::book::Book;
use super::channels::Topic;
use super::depth::{Reader, Reading};
use crate::error::Result;
use crate::store::{Row, Store, text_in};

/// A client with this many messages unsent is dropped.
const QUEUE_LENGTH: usize = 256;
/// Changes that follow a message within this time go out as one.
const MERGE_TIME: Duration = Duration::from_millis(200);
const RETRY_TIME: Duration = Duration::from_secs(1);

pub struct Hub {
    store: Arc<Store>,
    feeds: Mutex<HashMap<Topic, Arc<Mutex<Feed>>>>,
}

pub struct Client {
    id: u64,
    queue: mpsc::Sender<Utf8Bytes>,
    pub too_slow: Notify,
}

#[derive(Default)]
struct Feed {
    subscribers: HashMap<u64, Arc<Client>>,
    /// None until the first read has ended.
    latest: Option<Result<Vec<Row>>>,
    sequence: u64,
    /// What a depth topic has in place of `latest` and `sequence`.
    book: Book,
    /// The first message, once someone has needed it.
    greeting: Option<Utf8Bytes>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Change<'a> {
    Snapshot {
        seq: u64,
        rows: &'a [Row],
    },
    Update {
        seq: u64,
        rows: Vec<&'a Row>,
        removed: Vec<&'a Row>,
    },
    /// The rows can no longer be trusted. A snapshot follows when they can.
    Stale {
        error: &'a str,
    },
}

impl Client {
    pub fn new() -> (Arc<Self>, mpsc::Receiver<Utf8Bytes>) {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (queue, messages) = mpsc::channel(QUEUE_LENGTH);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        (Arc::new(Self { id, queue, too_slow: Notify::new() }), messages)
    }

    /// False if the client is gone or too far behind. It then gets no more of this topic, so it
    /// never sees a gap.
    pub fn offer(&self, message: Utf8Bytes) -> bool {
        self.queue.try_send(message).inspect_err(|_| self.too_slow.notify_one()).is_ok()
    }
}

impl Hub {
    pub fn new(store: Arc<Store>) -> Arc<Self> {
        Arc::new(Self { store, feeds: Mutex::default() })
    }

    pub fn subscribe(self: &Arc<Self>, topic: &Topic, client: &Arc<Client>) -> Result<(), String> {
        topic.check()?;
        let mut feeds = lock(&self.feeds);
        if !feeds.contains_key(topic) {
            let limit = topic.manner().max_topics;
            if feeds.keys().filter(|other| discriminant(*other) == discriminant(topic)).count() >= limit {
                return Err(format!("this server already follows {limit} topics of this channel"));
            }
        }
        let feed = feeds.entry(topic.clone()).or_insert_with(|| {
            let feed = Arc::default();
            tokio::spawn(Arc::clone(self).follow(topic.clone(), Arc::clone(&feed)));
            feed
        });
        let mut feed = lock(feed);
        if feed.greeting(topic).is_none_or(|greeting| client.offer(greeting)) {
            feed.subscribers.insert(client.id, Arc::clone(client));
        }
        Ok(())
    }

    pub fn unsubscribe(&self, topic: &Topic, client: &Client) {
        if let Some(feed) = lock(&self.feeds).get(topic) {
            lock(feed).subscribers.remove(&client.id);
        }
    }

    async fn follow(self: Arc<Self>, topic: Topic, feed: Arc<Mutex<Feed>>) {
        let mut ticks = tokio::time::interval(topic.manner().period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut depth = match &topic {
            Topic::Depth { symbol } => Some(Reader::new(symbol.clone())),
            _ => None,
        };
        loop {
            ticks.tick().await;
            {
                let mut feeds = lock(&self.feeds);
                if lock(&feed).subscribers.is_empty() {
                    feeds.remove(&topic);
                    return;
                }
            }
            if let Some(depth) = &mut depth {
                if let Some(reading) = depth.read(&self.store).await {
                    if reading.doubt.is_some() && reading.updates.is_empty() {
                        ticks.reset_after(MERGE_TIME);
                    }
                    lock(&feed).publish_depth(&topic, reading);
                }
                continue;
            }
            let rows = topic.read(&self.store).await;
            let mut feed = lock(&feed);
            let sent_before = feed.sequence;
            feed.publish(&topic, rows);
            if matches!(feed.latest, Some(Err(_))) {
                ticks.reset_after(RETRY_TIME);
            } else if feed.sequence != sent_before {
                ticks.reset_after(ticks.period().max(MERGE_TIME));
            }
        }
    }
}

impl Feed {
    fn greeting(&mut self, topic: &Topic) -> Option<Utf8Bytes> {
        if let Topic::Depth { .. } = topic {
            self.greeting = self.greeting.take().or_else(|| Some(encode(topic, self.book.greeting()?)));
            return self.greeting.clone();
        }
        let change = match self.latest.as_ref()? {
            Ok(rows) => Change::Snapshot { seq: self.sequence, rows },
            Err(refusal) => Change::Stale { error: &refusal.message },
        };
        Some(self.greeting.get_or_insert_with(|| encode(topic, change)).clone())
    }

    fn publish_depth(&mut self, topic: &Topic, reading: Reading) {
        self.book.take_in(reading, |news| {
            let message = encode(topic, news);
            self.greeting = None;
            self.subscribers.retain(|_, client| client.offer(message.clone()));
        });
    }

    fn publish(&mut self, topic: &Topic, read: Result<Vec<Row>>) {
        let update = match (&self.latest, &read) {
            (Some(Err(_)), Err(_)) => return,
            (Some(Ok(before)), Ok(after)) if before == after => return,
            (Some(Ok(before)), Ok(after)) => match difference(topic, before, after, self.sequence + 1) {
                Some(update) => Some(encode(topic, update)),
                None => {
                    (self.latest, self.greeting) = (Some(read), None);
                    return;
                }
            },
            _ => None,
        };
        (self.latest, self.greeting, self.sequence) = (Some(read), None, self.sequence + 1);
        if let Some(message) = update.or_else(|| self.greeting(topic)) {
            self.subscribers.retain(|_, client| client.offer(message.clone()));
        }
    }
}

/// None if there is nothing to tell.
fn difference<'a>(topic: &Topic, before: &'a [Row], after: &'a [Row], seq: u64) -> Option<Change<'a>> {
    let manner = topic.manner();
    let identity = |row: &'a Row| Vec::from_iter(manner.identity.iter().map(|column| text_in(row, column)));
    let known: HashMap<_, _> = before.iter().map(|row| (identity(row), row)).collect();
    let rows = Vec::from_iter(after.iter().filter(|row| known.get(&identity(row)) != Some(row)));
    let present: HashSet<_> = after.iter().map(identity).collect();
    let removed = before.iter().filter(|row| manner.reports_removals && !present.contains(&identity(row)));
    let removed = Vec::from_iter(removed);
    (!rows.is_empty() || !removed.is_empty()).then_some(Change::Update { seq, rows, removed })
}

fn encode(topic: &Topic, change: impl Serialize) -> Utf8Bytes {
    #[derive(Serialize)]
    struct Message<'a, C> {
        #[serde(flatten)]
        topic: &'a Topic,
        #[serde(flatten)]
        change: C,
    }
    serde_json::to_string(&Message { topic, change }).unwrap_or_default().into()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
