//! Rows on standard output, one record per line.

use std::io::Write;

use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::{Changes, Fault, Sink};

use crate::format::Format;

pub struct Stdout(pub Format);

impl Stdout {
    /// What it prints. A deleted row is wrapped, so that no reader can take it for a live one.
    pub fn lines(&self, batch: &RecordBatch) -> Result<Vec<u8>, Fault> {
        let Changes { rows, is_deleted } = Changes::of(batch);
        let records = self.0.encode(&rows)?;
        if !is_deleted.has_true() {
            return Ok(records.lines);
        }
        let objects = if self.0 == Format::RawString { &Format::JSON.encode(&rows)? } else { &records };
        let mut lines = Vec::new();
        for row in 0..rows.num_rows() {
            if is_deleted.value(row) {
                lines.extend(br#"{"weir.deleted":"#);
                lines.extend(objects.record(row));
                lines.push(b'}');
            } else {
                lines.extend(records.record(row));
            }
            lines.push(b'\n');
        }
        Ok(lines)
    }
}

impl Sink for Stdout {
    fn write(&mut self, rows: &RecordBatch) -> Result<(), Fault> {
        let lines = self.lines(rows)?;
        let mut out = std::io::stdout().lock();
        out.write_all(&lines)
            .and_then(|()| out.flush())
            .map_err(|error| Fault::Permanent(format!("cannot write to standard output: {error}")))
    }
}
