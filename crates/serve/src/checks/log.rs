//! Takes decisions to ClickHouse about once a second. No request waits for that.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::body::Bytes;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use weir_check::Decision;

use crate::error::FaultLog;
use crate::store::Store;
use crate::time;

pub const PAUSE: Duration = Duration::from_secs(1);
/// While ClickHouse is down, this much waits. It is over half a million decisions.
const MAX_WAITING_BYTES: usize = 256 << 20;
const USUAL_LINE_BYTES: usize = 384;
const INSERT_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct DecisionLog {
    waiting: Mutex<Waiting>,
    /// One flush at a time, so that the last one leaves nothing behind.
    flushing: tokio::sync::Mutex<()>,
    pub unstored: Gauge,
    pub dropped: Counter,
    faults: FaultLog,
}

#[derive(Default)]
struct Waiting {
    inserts: VecDeque<Insert>,
    bytes: usize,
}

#[derive(Default)]
struct Insert {
    /// In the pieces in which they came, since joining them would hold up requests.
    lines: Vec<Bytes>,
    bytes: usize,
    decisions: i64,
}

pub struct Entry<'a> {
    pub check: &'a str,
    /// Tells it from the check's other requests.
    pub request: &'a str,
    pub decision: &'a Decision,
    /// A JSON object.
    pub inputs: &'a [u8],
}

impl DecisionLog {
    /// A repeat is stored too, since the first answer may have been lost on its way from Redis. The table keeps
    /// one row of the two.
    pub fn add<'a>(&self, entries: impl Iterator<Item = Entry<'a>>) {
        let (mut lines, mut decisions) =
            (Vec::with_capacity(entries.size_hint().1.unwrap_or(0) * USUAL_LINE_BYTES), 0);
        let mut times = TimeText::default();
        for entry in entries {
            // Writing to memory cannot fail.
            let _ = entry.write(&mut lines, &mut times);
            decisions += 1;
        }
        if decisions == 0 {
            return;
        }
        let (bytes, mut waiting) = (lines.capacity(), self.waiting());
        if waiting.bytes + bytes > MAX_WAITING_BYTES {
            self.dropped.inc_by(decisions as u64);
            return self.faults.warn("decisions are not being stored: too many are waiting for ClickHouse");
        }
        waiting.bytes += bytes;
        self.unstored.inc_by(decisions);
        match waiting.inserts.back_mut().filter(|last| last.bytes < INSERT_BYTES) {
            Some(last) => {
                last.lines.push(lines.into());
                last.bytes += bytes;
                last.decisions += decisions;
            }
            None => waiting.inserts.push_back(Insert { lines: vec![lines.into()], bytes, decisions }),
        }
    }

    /// Stores what is waiting now. What ClickHouse does not take goes on waiting.
    pub async fn flush(&self, store: &Store) {
        let _turn = self.flushing.lock().await;
        let due = self.waiting().inserts.len();
        for _ in 0..due {
            let Some(insert) = self.waiting().inserts.pop_front() else { return };
            let pieces = insert.lines.clone();
            let Ok(lines) = tokio::task::spawn_blocking(move || pieces.concat()).await else { return };
            if let Err(refusal) = store.record_decisions(lines).await {
                self.faults
                    .warn(format_args!("{} decisions wait to be stored: {refusal}", self.unstored.get()));
                return self.waiting().inserts.push_front(insert);
            }
            self.waiting().bytes -= insert.bytes;
            self.unstored.dec_by(insert.decisions);
        }
    }

    fn waiting(&self) -> MutexGuard<'_, Waiting> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The decisions of one script have one time.
#[derive(Default)]
struct TimeText(i64, String);

impl Entry<'_> {
    fn write(&self, out: &mut Vec<u8>, time: &mut TimeText) -> std::io::Result<()> {
        let Decision { decided_at_ms, reason, shadow_reason, retry_at_ms, is_repeat } = self.decision;
        if time.0 != *decided_at_ms {
            *time = TimeText(*decided_at_ms, time::text(*decided_at_ms));
        }
        let texts = [
            ("{\"decided_at\":", time.1.as_str()),
            (",\"check\":", self.check),
            (",\"request\":", self.request),
            (",\"reason\":", self.decision.reason_or_ok()),
            (",\"shadow_reason\":", shadow_reason.as_deref().unwrap_or_default()),
        ];
        for (member, text) in texts {
            out.extend_from_slice(member.as_bytes());
            serde_json::to_writer(&mut *out, text)?;
        }
        out.extend_from_slice(b",\"retry_at\":");
        serde_json::to_writer(&mut *out, &retry_at_ms.map(time::text))?;
        write!(out, ",\"allow\":{},\"is_first\":{},\"inputs\":", reason.is_none(), u8::from(!is_repeat))?;
        out.extend_from_slice(self.inputs);
        out.write_all(b"}\n")
    }
}
