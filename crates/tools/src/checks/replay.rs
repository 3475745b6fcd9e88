//! Reads all requests, puts them in order, and decides each.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, TimestampNanosecondArray};
use datafusion::arrow::compute::interleave;
use datafusion::arrow::datatypes::TimestampNanosecondType;
use weir_check::{Check, Decision, Lookups, MemoryStore, Question, Reply};
use weir_connectors::file::FileLookup;
use weir_connectors::format::Format;
use weir_connectors::{SinkSpec, SourceSpec};
use weir_engine::{
    Admission, DeadLetter, Ending, Fault, LostResult, Monitor, Outcome, RawBatch, Sink, Source,
    dead_letter_rows,
};
use weir_project::{StandInSinks, StandInSources, load_lists};

use super::decisions;
use super::restrictions::Restrictions;
use super::tables::{DECISIONS, request_table, restrictions_table, time_table};

const REQUESTS_AT_ONCE: usize = 4096;

pub struct Replay<'a> {
    check: &'a Check,
    source: Box<dyn Source>,
    restrictions: Restrictions,
    lookups: Lookups,
    decisions: Box<dyn Sink>,
    dead_letters: Box<dyn Sink>,
    store: MemoryStore,
    monitor: Arc<Monitor>,
}

#[derive(Default)]
struct Requests {
    /// The table's columns, for each batch that was read.
    batches: Vec<Vec<ArrayRef>>,
    /// Each request's time, its batch and its row.
    order: Vec<(i64, usize, usize)>,
}

impl<'a> Replay<'a> {
    pub fn wire(
        check: &'a Check,
        sources: &dyn StandInSources,
        sinks: &mut dyn StandInSinks,
        monitor: &Arc<Monitor>,
    ) -> Result<Self> {
        load_lists(&check.lists, sources)?;
        let restrictions = sources.optional(&SourceSpec::standing_in(restrictions_table())?);
        let lookups = Lookups::connect(&check.lookups, |spec| {
            let mut records = sources.lookup(spec).map_err(|error| Fault::Permanent(error.to_string()))?;
            Ok(Box::new(FileLookup::load(records.as_mut(), spec)?))
        })?;
        monitor.stats().results.insert(DECISIONS.to_owned(), 0);
        Ok(Self {
            check,
            source: sources.source(&SourceSpec::standing_in(request_table(check))?)?,
            restrictions: restrictions
                .map(|mut given| Restrictions::load(given.as_mut()))
                .transpose()?
                .unwrap_or_default(),
            lookups,
            decisions: sinks.sink(&decisions::table(check), &SinkSpec::File(PathBuf::new(), Format::JSON))?,
            dead_letters: sinks.dead_letters()?,
            store: MemoryStore::default(),
            monitor: Arc::clone(monitor),
        })
    }

    /// Requests of the same time keep the order in which they were given.
    pub fn run(mut self) -> Result<Ending> {
        let times = Admission::new(&time_table(), Format::JSON.decoder(&time_table()))?;
        let mut requests = Requests::default();
        while !self.source.open_partitions().is_empty() {
            for batch in self.source.poll(&[], 1)? {
                self.admit(&batch, &times, &mut requests)?;
            }
        }
        requests.order.sort_unstable();
        for part in requests.order.chunks(REQUESTS_AT_ONCE) {
            self.decide(&requests.columns(part)?)?;
        }
        Ok(Ending::Finished)
    }

    fn admit(&mut self, batch: &RawBatch, times: &Admission, requests: &mut Requests) -> Result<()> {
        let (admitted, timed) = (self.check.admission.admit(batch, None)?, times.admit(batch, None)?);
        let times_ns = timed.rows.batch.column(0).as_primitive::<TimestampNanosecondType>().values();
        let times_ns: HashMap<usize, &i64> = timed.records().into_iter().zip(times_ns).collect();
        let before = requests.order.len();
        for (row, record) in admitted.records().into_iter().enumerate() {
            requests
                .order
                .extend(times_ns.get(&record).map(|&&time_ns| (time_ns, requests.batches.len(), row)));
        }
        requests.batches.push(admitted.rows.batch.columns().to_vec());

        let rejected: BTreeMap<&usize, &String> =
            timed.rejected.iter().chain(&admitted.rejected).map(|(record, why)| (record, why)).collect();
        let table = &self.check.plan.request.name;
        let mut letters = Vec::new();
        let mut stats = self.monitor.stats();
        for (&record, reason) in rejected {
            stats.first_rejection.entry(table.clone()).or_insert_with(|| reason.clone());
            stats.reasons.entry(table.clone()).or_default().add(reason, 1);
            letters.push(DeadLetter::for_record(table, batch, record, Outcome::Rejected, reason));
        }
        let counts = stats.records.entry(table.clone()).or_default();
        counts.read += batch.records.len() as u64;
        counts.accepted += (requests.order.len() - before) as u64;
        counts.rejected += letters.len() as u64;
        drop(stats);
        self.report(&letters)
    }

    fn decide(&mut self, columns: &[ArrayRef]) -> Result<()> {
        let questions = self.check.ask(columns, &vec![None; columns[0].len()], &self.lookups)?;
        let names = Vec::from_iter(request_table(self.check).columns.into_iter().map(|column| column.name));
        let (mut decided, mut letters) = (Vec::new(), Vec::new());
        for (row, question) in questions.into_iter().enumerate() {
            match self.decide_one(columns, row, question)? {
                Ok(decision) => decided.push((row as u32, decision)),
                Err(reason) => {
                    let mut stats = self.monitor.stats();
                    stats.lost_results += 1;
                    stats.lost_reasons.add(&reason, 1);
                    letters.push(DeadLetter::for_result(&LostResult::new(
                        DECISIONS, reason, &names, columns, row,
                    )));
                }
            }
        }
        self.decisions.write(&decisions::rows(self.check, columns, &decided)?)?;
        *self.monitor.stats().results.entry(DECISIONS.to_owned()).or_default() += decided.len() as u64;
        self.report(&letters)
    }

    /// Or why a server would refuse the request.
    fn decide_one(
        &mut self,
        columns: &[ArrayRef],
        row: usize,
        mut question: Result<Question, String>,
    ) -> Result<Result<Decision, String>> {
        let now_ms = columns[columns.len() - 1]
            .as_primitive::<TimestampNanosecondType>()
            .value(row)
            .div_euclid(1_000_000);
        let restricted_until = |key: &str| self.restrictions.until_ms(key, now_ms);
        loop {
            let reply =
                question.map(|question| self.store.decide(self.check, &question, now_ms, &restricted_until));
            match reply.unwrap_or_else(Reply::Failed) {
                Reply::Decided(decision) => return Ok(Ok(decision)),
                Reply::Failed(cause) => return Ok(Err(cause)),
                Reply::Conflict => return Ok(Err(self.check.conflict())),
                Reply::Reassume(actual) => {
                    let request = Vec::from_iter(columns.iter().map(|column| column.slice(row, 1)));
                    let Some(again) = self.check.ask(&request, &[Some(actual)], &self.lookups)?.pop() else {
                        bail!("a request got no question");
                    };
                    question = again;
                }
            }
        }
    }

    fn report(&mut self, letters: &[DeadLetter]) -> Result<()> {
        if !letters.is_empty() {
            self.dead_letters.write(&dead_letter_rows(&self.check.name, letters)?)?;
        }
        Ok(())
    }
}

impl Requests {
    /// The table's columns for some of the order, and their times.
    fn columns(&self, part: &[(i64, usize, usize)]) -> Result<Vec<ArrayRef>> {
        let mut used = Vec::from_iter(part.iter().map(|&(_, batch, _)| batch));
        used.sort_unstable();
        used.dedup();
        let places =
            Vec::from_iter(part.iter().map(|(_, batch, row)| (used.partition_point(|of| of < batch), *row)));
        let mut columns = Vec::new();
        for column in 0..self.batches[0].len() {
            columns.push(interleave(
                &Vec::from_iter(used.iter().map(|&batch| self.batches[batch][column].as_ref())),
                &places,
            )?);
        }
        columns.push(Arc::new(TimestampNanosecondArray::from_iter_values(
            part.iter().map(|(time_ns, ..)| *time_ns),
        )));
        Ok(columns)
    }
}
