//! One step of a job: read batches, run them up to the windows, and account for every record.

use std::ops::Range;

use rayon::prelude::*;

use super::{Arrival, Running};
use crate::clock::Sighting;
use crate::dead_letter::{DeadLetter, Outcome, shortened};
use crate::error::Error;
use crate::executor::{Admitted, Routed, Staged};
use crate::reasons::Reasons;
use crate::rows::Failure;
use crate::source::{Payload, RawBatch};
use crate::stats::Counts;
use crate::wall::format_time;

/// Enough for threads that finish early to find more work.
const BATCHES_PER_THREAD: usize = 4;
/// Below this many records, waking other threads costs more than they save.
const FEW_RECORDS: usize = 1024;

impl Running {
    pub(super) fn poll(&mut self, source: usize) -> Result<Vec<RawBatch>, Error> {
        if !self.sources[source].ahead.is_empty() {
            return Ok(std::mem::take(&mut self.sources[source].ahead));
        }
        let batches = self.sources[source]
            .source
            .poll(&self.clock.paused(source), BATCHES_PER_THREAD * self.config.threads)?;
        let prepare = || self.admissions[source].decoder.prepare(&batches);
        if prepare().is_err() {
            self.retries.retry("schema registry", prepare)?;
        }
        Ok(batches)
    }

    pub(super) fn take_in(&mut self, source: usize, batches: &[RawBatch]) -> Result<(), Error> {
        if self.config.arrival == Arrival::RowByRow {
            return batches.iter().try_for_each(|batch| self.take_in_row_by_row(source, batch));
        }
        let mut staged = Vec::new();
        for (batch, (admitted, routed, sighting)) in batches.iter().zip(self.route(source, batches)?) {
            self.clock.observe((source, batch.partition), sighting, self.retries.wall.now_ns());
            staged.extend(self.account(source, batch, 0..batch.records.len(), &admitted, routed)?);
        }
        Ok(self.executor.stage(staged)?)
    }

    pub(super) fn route(
        &mut self,
        source: usize,
        batches: &[RawBatch],
    ) -> Result<Vec<(Admitted, Routed, Sighting)>, Error> {
        let wall_ns = self.retries.wall.now_ns();
        let limit_ns = (self.config.arrival != Arrival::Complete).then_some(wall_ns);
        let (admission, delay_ns) = (&self.admissions[source], self.sources[source].delay_ns());
        let (program, shards) = (&self.executor.program, self.executor.shards());
        let is_small = batches.iter().map(|batch| batch.records.len()).sum::<usize>() < FEW_RECORDS;
        let routed = batches.par_iter().with_min_len(if is_small { batches.len() } else { 1 }).map(|batch| {
            let admitted = admission.admit(batch, limit_ns)?;
            let routed = program.route(source, &admitted.rows, &admitted.times, shards);
            let sighting = admitted.sighting(&admitted.rows, batch, delay_ns, wall_ns);
            Ok((admitted, routed, sighting))
        });
        let (reader, wanted) = (&mut self.sources[source], BATCHES_PER_THREAD * self.config.threads);
        let (routed, ahead) = match self.spill {
            Some(_) if !is_small => {
                let (ahead, routed) = rayon::join(|| reader.source.poll(&[], wanted), || routed.collect());
                (routed, ahead?)
            }
            _ => (routed.collect(), Vec::new()),
        };
        reader.ahead = ahead;
        self.check_lookups().and(routed)
    }

    /// Lets the clock catch up before each row that is behind it, as if rows had come one by one.
    fn take_in_row_by_row(&mut self, source: usize, batch: &RawBatch) -> Result<(), Error> {
        let (wall_ns, delay_ns) = (self.retries.wall.now_ns(), self.sources[source].delay_ns());
        let admitted = self.admissions[source].admit(batch, Some(wall_ns))?;
        let records = admitted.rows.tags.values();
        let (mut first_row, mut first_record) = (0, 0);
        while first_record < batch.records.len() {
            let mut watermark_ns = 0;
            let in_order = records[first_row..]
                .iter()
                .map(|&record| admitted.times[record as usize])
                .take_while(|&time| {
                    let is_on_time = time >= watermark_ns || watermark_ns <= self.clock.now_ns();
                    watermark_ns = watermark_ns.max(time.min(wall_ns) - delay_ns);
                    is_on_time
                });
            let end_row = first_row + in_order.count();
            let end_record = records.get(end_row).map_or(batch.records.len(), |&record| record as usize);
            let rows = admitted.rows.slice(first_row..end_row);
            let routed = self.executor.program.route(source, &rows, &admitted.times, self.executor.shards());
            self.check_lookups()?;
            self.clock.observe(
                (source, batch.partition),
                admitted.sighting(&rows, batch, delay_ns, wall_ns),
                wall_ns,
            );
            let staged = self.account(source, batch, first_record..end_record, &admitted, routed)?;
            self.executor.stage(staged)?;
            self.clock.tick();
            self.close_windows()?;
            (first_row, first_record) = (end_row, end_record);
        }
        Ok(())
    }

    /// Counts `records`, reports those set aside and writes what needs no window. Returns the rest.
    fn account(
        &mut self,
        source: usize,
        batch: &RawBatch,
        records: Range<usize>,
        admitted: &Admitted,
        routed: Routed,
    ) -> Result<Vec<Staged>, Error> {
        let table = &self.sources[source].table;
        let rejected = admitted.rejected.iter().filter(|(record, _)| records.contains(record));
        let mut rejected: Vec<&Failure> = rejected.chain(&routed.rejected).collect();
        rejected.sort_unstable();
        let is_tombstone = |record: &usize| matches!(batch.records[*record].payload, Payload::Tombstone);
        let [read, late, rejections, tombstones] =
            [records.len(), routed.late.len(), rejected.len(), records.clone().filter(is_tombstone).count()]
                .map(|count| count as u64);
        let late_reason = |&(record, closed_ns): &(usize, i64)| {
            let (time, closed) = (format_time(admitted.times[record]), format_time(closed_ns));
            format!(
                "its event time is {time}, and windows up to {closed} had closed; it counts in later ones"
            )
        };
        let mut reasons = Reasons::default();
        rejected.iter().for_each(|(_, reason)| reasons.add(reason, 1));
        if let Some(first) = routed.late.first() {
            reasons.add(&late_reason(first), late);
        }
        {
            let mut stats = self.retries.monitor.stats();
            let accepted = read - late - rejections - tombstones;
            *stats.records.entry(table.clone()).or_default() +=
                Counts { read, accepted, late, rejected: rejections, tombstones };
            if let Some((_, reason)) = rejected.first() {
                stats.first_rejection.entry(table.clone()).or_insert_with(|| shortened(reason));
            }
            if late + rejections > 0 {
                stats.reasons.entry(table.clone()).or_default().merge(reasons);
            }
        }
        let rejected = rejected
            .iter()
            .map(|(record, reason)| DeadLetter::for_record(table, batch, *record, Outcome::Rejected, reason));
        let late = routed.late.iter().map(|late @ (record, _)| {
            DeadLetter::for_record(table, batch, *record, Outcome::Late, &late_reason(late))
        });
        self.outlets.report(&rejected.chain(late).collect::<Vec<_>>())?;
        if routed.outputs.iter().flatten().any(Option::is_some) {
            let program = &self.executor.program;
            self.outlets.write(&program.pipeline, &program.gather(routed.outputs)?, false, Vec::new())?;
        }
        Ok(routed.staged)
    }
}
