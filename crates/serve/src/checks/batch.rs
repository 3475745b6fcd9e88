//! Decides the requests of one check that were waiting together.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use axum::body::Bytes;
use axum::http::StatusCode;
use datafusion::arrow::array::{ArrayRef, TimestampNanosecondArray};
use datafusion::arrow::record_batch::RecordBatch;
use futures_util::future::join_all;
use tokio::sync::oneshot;
use weir_check::{Check, Lookups, MemoryStore, Question, Readings, Reply};
use weir_connectors::format::{Encoded, Format};
use weir_connectors::redis::Slot;
use weir_engine::{Fault, Origin, RawBatch};
use weir_plan::ColumnKind;

use super::claims_v1::ClaimsV1;
use super::log::{DecisionLog, Entry};
use super::metrics::CheckMetrics;
use super::script::{self, Asked, Outcome, Outcomes};
use crate::error::{FaultLog, Refusal, Result};
use crate::store::{Redis, Store};
use crate::time;

pub struct Ticket {
    pub body: Bytes,
    pub assumed: Option<Readings>,
    /// What release 0.1 stored for it has been moved already.
    pub is_taken_over: bool,
    pub attempt: oneshot::Sender<Result<Attempt>>,
}

pub enum Attempt {
    Replied {
        reply: Reply,
        answer_key: String,
        has_replica: bool,
    },
    /// Redis is being restored.
    Untrusted,
    /// What release 0.1 stored had to be moved first.
    TakenOver,
}

pub struct Decider {
    pub check: Check,
    pub metrics: CheckMetrics,
    store: Arc<Store>,
    log: Arc<DecisionLog>,
    described: String,
    claims_v1: Option<ClaimsV1>,
    /// Connected when first needed.
    lookups: Mutex<Option<Arc<Lookups>>>,
    /// The state, in the demo.
    memory: Mutex<MemoryStore>,
    faults: FaultLog,
}

/// The requests that the table has taken.
struct Admitted {
    /// The table's, and then the time.
    columns: Vec<ArrayRef>,
    /// Each as its decision is stored.
    inputs: Encoded,
}

struct Pending {
    row: usize,
    asked: Asked,
    attempt: oneshot::Sender<Result<Attempt>>,
}

impl Decider {
    pub fn new(check: Check, metrics: CheckMetrics, store: Arc<Store>, log: Arc<DecisionLog>) -> Self {
        Self {
            described: script::describe(&check),
            claims_v1: ClaimsV1::of(&check),
            check,
            metrics,
            store,
            log,
            lookups: Mutex::default(),
            memory: Mutex::default(),
            faults: FaultLog::default(),
        }
    }

    pub async fn decide(self: Arc<Self>, mut tickets: Vec<Ticket>) {
        let (admitted, questions) = match self.prepare(&mut tickets).await {
            Ok(Some(prepared)) => prepared,
            Ok(None) => {
                return tickets
                    .into_iter()
                    .for_each(|ticket| _ = ticket.attempt.send(Ok(Attempt::Untrusted)));
            }
            Err(refusal) => {
                return tickets.into_iter().for_each(|ticket| _ = ticket.attempt.send(Err(refusal.clone())));
            }
        };
        let mut pending = Vec::with_capacity(tickets.len());
        for (row, (Ticket { attempt, is_taken_over, .. }, question)) in
            tickets.into_iter().zip(questions).enumerate()
        {
            match question {
                Ok(question) => pending.push(Pending {
                    row,
                    asked: self.with_keys(question, &admitted, row, is_taken_over),
                    attempt,
                }),
                Err(cause) => _ = attempt.send(Err(failed(&cause))),
            }
        }
        match self.store.redis() {
            Ok(redis) => self.decide_in_redis(redis, pending, &admitted).await,
            Err(_) => self.decide_in_memory(pending, &admitted),
        }
    }

    /// Answers the tickets that the table refuses, and leaves the others. Gives nothing if lists may be missing.
    async fn prepare(
        self: &Arc<Self>,
        tickets: &mut Vec<Ticket>,
    ) -> Result<Option<(Admitted, Vec<Result<Question, String>>)>> {
        let admitted = self.admit(tickets).map_err(|fault| self.refusal(&fault))?;
        if tickets.is_empty() || !self.store.lists.refresh().await? {
            return Ok(None);
        }
        let assumed = Vec::from_iter(tickets.iter_mut().map(|ticket| ticket.assumed.take()));
        let questions = if self.check.lookups.is_empty() {
            self.check.ask(&admitted.columns, &assumed, &Lookups::default())
        } else {
            let (this, columns) = (Arc::clone(self), admitted.columns.clone());
            let asking =
                tokio::task::spawn_blocking(move || this.check.ask(&columns, &assumed, &*this.lookups()?));
            asking.await.unwrap_or_else(|error| Err(Fault::Permanent(error.to_string())))
        };
        Ok(Some((admitted, questions.map_err(|fault| self.refusal(&fault))?)))
    }

    fn admit(&self, tickets: &mut Vec<Ticket>) -> Result<Admitted, Fault> {
        let internal = |error: &dyn ToString| Fault::Permanent(error.to_string());
        let mut batch = RawBatch::new(Origin::Topic(self.check.name.as_str().into()), 0);
        tickets.iter().for_each(|ticket| batch.push(0, None, None, Some(&ticket.body)));
        let admitted = self.check.admission.admit(&batch, None).map_err(|error| internal(&error))?;
        let rejected: HashMap<usize, String> = admitted.rejected.into_iter().rev().collect();
        for (index, ticket) in std::mem::take(tickets).into_iter().enumerate() {
            match rejected.get(&index) {
                Some(cause) => _ = ticket.attempt.send(Err(Refusal::invalid(cause))),
                None => tickets.push(ticket),
            }
        }
        let (table, mut columns) = (&self.check.plan.request, admitted.rows.batch.columns().to_vec());
        let given = (0..columns.len()).filter(|&column| table.columns[column].kind == ColumnKind::Payload);
        let inputs = RecordBatch::try_new(table.schema(), columns.clone())
            .and_then(|all| all.project(&Vec::from_iter(given)));
        let inputs = Format::JSON.encode(&inputs.map_err(|error| internal(&error))?)?;
        columns
            .push(Arc::new(TimestampNanosecondArray::from_value(time::now_ms() * 1_000_000, tickets.len())));
        Ok(Admitted { columns, inputs })
    }

    /// Blocks while it connects.
    fn lookups(&self) -> Result<Arc<Lookups>, Fault> {
        let mut lookups = self.lookups.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(connected) = &*lookups {
            return Ok(Arc::clone(connected));
        }
        let connected = Lookups::connect(&self.check.lookups, |spec| spec.redis.connect())?;
        Ok(Arc::clone(lookups.insert(Arc::new(connected))))
    }

    fn with_keys(&self, question: Question, admitted: &Admitted, row: usize, is_taken_over: bool) -> Asked {
        let mut asked = Asked::new(&self.check, question);
        if let Some((claims, user)) =
            self.claims_v1.as_ref().filter(|_| !is_taken_over).zip(asked.question.shard.as_ref())
        {
            asked.former_keys = claims.telling_keys(user, &admitted.columns, row);
        }
        asked
    }

    /// A slot that does not answer holds up only its own requests.
    async fn decide_in_redis(&self, redis: &Redis, pending: Vec<Pending>, admitted: &Admitted) {
        let groups = match redis.with(async |link| Ok(link.has_shards())).await {
            Err(refusal) => return refuse(pending, &refusal),
            Ok(false) => Vec::from_iter((!pending.is_empty()).then_some(pending)),
            Ok(true) => {
                let mut by_slot = HashMap::<Slot, Vec<Pending>>::new();
                pending
                    .into_iter()
                    .for_each(|one| by_slot.entry(Slot::of(&one.asked.prefix)).or_default().push(one));
                by_slot.into_values().collect()
            }
        };
        join_all(groups.into_iter().map(|group| self.decide_in_slot(redis, group, admitted))).await;
    }

    async fn decide_in_slot(&self, redis: &Redis, pending: Vec<Pending>, admitted: &Admitted) {
        let asked = Vec::from_iter(pending.iter().map(|one| &one.asked));
        let outcomes = redis.with(|link| script::decide(link, &self.check, &self.described, &asked)).await;
        let Outcomes { each, has_replica } = match outcomes {
            Ok(outcomes) => outcomes,
            Err(refusal) => return refuse(pending, &refusal),
        };
        let (mut replied, mut former) = (Vec::with_capacity(pending.len()), Vec::new());
        for (one, outcome) in pending.into_iter().zip(each) {
            match outcome {
                Outcome::Replied(reply) => replied.push((one, reply)),
                Outcome::Untrusted => _ = one.attempt.send(Ok(Attempt::Untrusted)),
                Outcome::HasFormerKeys => former.push(one),
            }
        }
        self.conclude(replied, admitted, has_replica);
        if let Some(claims) = &self.claims_v1 {
            join_all(former.into_iter().map(|one| self.take_over(redis, claims, one, admitted, has_replica)))
                .await;
        }
    }

    async fn take_over(
        &self,
        redis: &Redis,
        claims: &ClaimsV1,
        one: Pending,
        admitted: &Admitted,
        has_replica: bool,
    ) {
        let (Pending { row, asked, attempt }, check) = (one, &self.check);
        let former = redis.with(|link| claims.take_over(link, check, &asked, &admitted.columns, row)).await;
        let replied =
            |reply| Attempt::Replied { reply, answer_key: asked.former_keys[0].clone(), has_replica };
        let _ = attempt.send(former.map(|reply| reply.map_or(Attempt::TakenOver, replied)));
    }

    fn decide_in_memory(&self, pending: Vec<Pending>, admitted: &Admitted) {
        let mut memory = self.memory.lock().unwrap_or_else(PoisonError::into_inner);
        let restricted_until = |key: &str| self.store.held_in_memory(key);
        let replied = pending.into_iter().map(|one| {
            let reply = memory.decide(&self.check, &one.asked.question, time::now_ms(), &restricted_until);
            (one, reply)
        });
        self.conclude(replied.collect(), admitted, false);
    }

    fn conclude(&self, replied: Vec<(Pending, Reply)>, admitted: &Admitted, has_replica: bool) {
        self.log.add(replied.iter().filter_map(|(one, reply)| {
            let Reply::Decided(decision) = reply else { return None };
            self.metrics.count(decision);
            let (request, inputs) = (&one.asked.question.key[1..], admitted.inputs.record(one.row));
            Some(Entry { check: &self.check.name, request, decision, inputs })
        }));
        for (one, reply) in replied {
            let _ = one.attempt.send(Ok(Attempt::Replied {
                reply,
                answer_key: one.asked.answer_key,
                has_replica,
            }));
        }
    }

    fn refusal(&self, fault: &Fault) -> Refusal {
        self.faults.warn(format_args!("the check {}: {fault}", self.check.name));
        Refusal::unavailable("the check cannot read what it needs; the server's log has the cause")
    }
}

fn refuse(pending: Vec<Pending>, refusal: &Refusal) {
    pending.into_iter().for_each(|one| _ = one.attempt.send(Err(refusal.clone())));
}

/// For a request that the check's SQL has no value for.
pub fn failed(cause: &str) -> Refusal {
    Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, format!("the check fails for this request: {cause}"))
}
