//! One request's way through its check, and the queue in which requests gather.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::StatusCode;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{Instant, timeout};
use weir_check::{Check, Decision, Reply};
use weir_plan::suggestion;

use super::batch::{Attempt, Decider, Ticket, failed};
use super::log::{DecisionLog, PAUSE};
use super::metrics::Metrics;
use crate::error::{Refusal, Result};
use crate::store::{PATIENCE, Store};

/// Redis does nothing else while it decides a batch.
const MAX_BATCH: usize = 20;
/// While this many batches are being decided, requests gather for the next.
const BATCHES_AT_ONCE: usize = 2;
/// A batch that takes longer holds up no other.
const LONGEST_HOLD: Duration = Duration::from_millis(2);
/// So that a request is told why Redis did not answer, and not just that it did not.
const GRACE: Duration = Duration::from_millis(200);

pub struct Checks {
    served: BTreeMap<String, Served>,
    store: Arc<Store>,
    log: Arc<DecisionLog>,
    metrics: Metrics,
    /// How many must have a request before it is allowed. None for one, if any is online.
    replicas: Option<u64>,
}

struct Served {
    decider: Arc<Decider>,
    queue: mpsc::UnboundedSender<Ticket>,
}

pub enum Verdict {
    Decided(Decision),
    /// The check is in shadow and could not decide, which must hold up no one.
    WavedThrough,
}

impl Checks {
    /// Must be called within the runtime.
    pub fn start(checks: Vec<Check>, store: &Arc<Store>, replicas: Option<u64>, bulk: &Handle) -> Self {
        let log = Arc::<DecisionLog>::default();
        let (metrics, mut served) = (Metrics::new(&log), BTreeMap::new());
        for check in checks {
            let (name, (queue, tickets)) = (check.name.clone(), mpsc::unbounded_channel());
            let decider =
                Arc::new(Decider::new(check, metrics.of(&name), Arc::clone(store), Arc::clone(&log)));
            tokio::spawn(gather(Arc::clone(&decider), tickets));
            served.insert(name, Served { decider, queue });
        }
        let (flushed, destination) = (Arc::clone(&log), Arc::clone(store));
        bulk.spawn(async move {
            loop {
                tokio::time::sleep(PAUSE).await;
                flushed.flush(&destination).await;
            }
        });
        Self { served, store: Arc::clone(store), log, metrics, replicas }
    }

    /// Stores the decisions that are still waiting.
    pub async fn finish(&self) {
        if self.log.unstored.get() > 0 {
            let _ = timeout(PATIENCE, self.log.flush(&self.store)).await;
        }
        if self.log.unstored.get() > 0 {
            tracing::warn!(
                "stopping with {} decisions that ClickHouse has not taken",
                self.log.unstored.get()
            );
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Check> {
        self.served.values().map(|served| &served.decider.check)
    }

    pub fn metrics(&self) -> String {
        self.metrics.text()
    }

    pub async fn decide(&self, name: &str, body: Bytes) -> Result<Verdict> {
        let Some(served) = self.served.get(name) else {
            let help = suggestion(name, self.served.keys().map(String::as_str));
            let help = help.map(|help| format!("; {help}")).unwrap_or_default();
            return Err(Refusal::new(StatusCode::NOT_FOUND, format!("there is no checks/{name}.sql{help}")));
        };
        let (began_at, Decider { check, metrics, .. }) = (Instant::now(), &*served.decider);
        let attempt = || self.attempt(served, &body);
        let outcome = match self.store.redis() {
            Ok(redis) => redis.gate.pass(attempt).await,
            Err(_) => attempt().await.and_then(|decided| decided.ok_or_else(Refusal::stopping)),
        };
        metrics.seconds.observe(began_at.elapsed().as_secs_f64());
        outcome.map(Verdict::Decided).or_else(|refusal| {
            metrics.refusals_with(refusal.status.as_u16()).inc();
            let is_ours =
                refusal.status.is_server_error() || refusal.status == StatusCode::UNPROCESSABLE_ENTITY;
            if is_ours && check.is_in_shadow() { Ok(Verdict::WavedThrough) } else { Err(refusal) }
        })
    }

    /// Gives nothing while restrictions or lists may be missing.
    async fn attempt(&self, served: &Served, body: &Bytes) -> Result<Option<Decision>> {
        let (deadline, mut assumed, mut is_taken_over) = (Instant::now() + PATIENCE + GRACE, None, false);
        while Instant::now() < deadline {
            let (attempt, outcome) = oneshot::channel();
            served
                .queue
                .send(Ticket { body: body.clone(), assumed: assumed.take(), is_taken_over, attempt })
                .map_err(|_| Refusal::stopping())?;
            let (reply, answer_key, has_replica) = match outcome.await.map_err(|_| too_late())?? {
                Attempt::Replied { reply, answer_key, has_replica } => (reply, answer_key, has_replica),
                Attempt::Untrusted => return Ok(None),
                Attempt::TakenOver => {
                    is_taken_over = true;
                    continue;
                }
            };
            match reply {
                Reply::Reassume(actual) => assumed = Some(actual),
                Reply::Failed(cause) => return Err(failed(&cause)),
                Reply::Conflict => return Err(Refusal::conflict(served.decider.check.conflict())),
                Reply::Decided(decision) => {
                    let replicas = if decision.reason.is_none() {
                        self.replicas.unwrap_or(has_replica.into())
                    } else {
                        0
                    };
                    self.await_replicas(&answer_key, served.decider.check.memory_ms, replicas).await?;
                    return Ok(Some(decision));
                }
            }
        }
        Err(too_late())
    }

    async fn await_replicas(&self, answer_key: &str, memory_ms: i64, replicas: u64) -> Result<()> {
        match self.store.redis() {
            Ok(redis)
                if replicas > 0 && !redis.is_replicated(answer_key, memory_ms as u64, replicas).await? =>
            {
                Err(Refusal::unavailable(
                    "the request has not reached enough of Redis's replicas; send it again",
                ))
            }
            _ => Ok(()),
        }
    }
}

async fn gather(decider: Arc<Decider>, mut queue: mpsc::UnboundedReceiver<Ticket>) {
    let places = Arc::new(Semaphore::new(BATCHES_AT_ONCE));
    while let Ok(place) = Arc::clone(&places).acquire_owned().await {
        let mut tickets = Vec::new();
        if queue.recv_many(&mut tickets, MAX_BATCH).await == 0 {
            return;
        }
        // Requests that have arrived together are woken one by one, and the first should not go alone.
        tokio::task::yield_now().await;
        tickets.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(MAX_BATCH - tickets.len()));
        let deciding = Arc::clone(&decider).decide(tickets);
        tokio::spawn(async move {
            let mut deciding = std::pin::pin!(deciding);
            if timeout(LONGEST_HOLD, &mut deciding).await.is_err() {
                drop(place);
                let _ = timeout(PATIENCE + GRACE, deciding).await;
            }
        });
    }
}

fn too_late() -> Refusal {
    Refusal::unavailable("Redis has not decided in time; send it again")
}
