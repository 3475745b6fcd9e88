//! Rows on standard output, one JSON object per line.

use std::io::Write;

use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::{Fault, Sink};

use crate::format::Format;

pub struct Stdout(pub Format);

impl Sink for Stdout {
    fn write(&mut self, rows: &RecordBatch) -> Result<(), Fault> {
        let (lines, mut out) = (self.0.encode(rows)?.lines, std::io::stdout().lock());
        out.write_all(&lines)
            .and_then(|()| out.flush())
            .map_err(|error| Fault::Permanent(format!("cannot write to standard output: {error}")))
    }
}
