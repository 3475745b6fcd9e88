//! Takes a batch in stretches, between which the clock can catch up as if rows had come one by one.

use std::ops::Range;

use super::admission::Admitted;
use crate::source::RawBatch;

pub(crate) struct Stretches {
    pub batch: RawBatch,
    pub admitted: Admitted,
    /// By row, like the next.
    pub times_ns: Vec<i64>,
    records: Vec<usize>,
    next_row: usize,
    next_record: usize,
}

/// Some records, and the rows that they gave.
pub(crate) struct Stretch {
    pub rows: Range<usize>,
    pub records: Range<usize>,
}

impl Stretches {
    pub fn new(batch: RawBatch, admitted: Admitted, wall_ns: i64) -> Self {
        let times_ns = admitted.trusted_times(&batch, wall_ns);
        let records = admitted.rows.tags.records().collect();
        Self { batch, admitted, times_ns, records, next_row: 0, next_record: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.next_record == self.batch.records.len()
    }

    pub fn take_next(&mut self, delay_ns: i64, watermark_ns: i64) -> Stretch {
        let end_row = self.next_row + rows_in_order(&self.times_ns[self.next_row..], delay_ns, watermark_ns);
        let end_record = self.records.get(end_row).copied().unwrap_or(self.batch.records.len());
        let stretch = Stretch { rows: self.next_row..end_row, records: self.next_record..end_record };
        self.next_row = end_row;
        self.next_record = end_record;
        stretch
    }
}

/// How many of the first rows can be taken at once: none of them is behind the watermark that those
/// before it would give, and a row that is behind it already comes alone.
fn rows_in_order(times_ns: &[i64], delay_ns: i64, mut watermark_ns: i64) -> usize {
    let mut count = 0;
    for &time_ns in times_ns {
        if time_ns < watermark_ns {
            return count.max(1);
        }
        watermark_ns = watermark_ns.max(time_ns - delay_ns);
        count += 1;
    }
    count
}
