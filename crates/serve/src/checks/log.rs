//! Takes decisions to ClickHouse about once a second. No request waits for that.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use weir_check::Decision;

use crate::error::FaultLog;
use crate::store::Store;
use crate::time;

pub const PAUSE: Duration = Duration::from_secs(1);
/// While ClickHouse is down, this much waits. It is over half a million decisions.
const MAX_WAITING_BYTES: usize = 256 << 20;
/// Requests wait while a piece is being sent, so it is small.
const PIECE_BYTES: usize = 64 << 10;
const PIECES_PER_INSERT: usize = 256;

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
    pieces: VecDeque<Piece>,
    /// Of all the `pieces`.
    bytes: usize,
    /// The next piece.
    lines: BytesMut,
    decisions: i64,
    /// Buffers that have been sent. Fresh memory would cost more than writing the lines.
    spare: Vec<BytesMut>,
}

struct Piece {
    lines: Bytes,
    decisions: i64,
}

impl Waiting {
    fn close_piece(&mut self) {
        if self.decisions > 0 {
            let lines = std::mem::replace(&mut self.lines, self.spare.pop().unwrap_or_default()).freeze();
            self.bytes += lines.len();
            self.pieces.push_back(Piece { lines, decisions: std::mem::take(&mut self.decisions) });
        }
    }

    fn forget(&mut self, piece: Piece) {
        self.bytes -= piece.lines.len();
        if let Ok(mut buffer) = piece.lines.try_into_mut()
            && self.spare.len() < PIECES_PER_INSERT
        {
            buffer.clear();
            self.spare.push(buffer);
        }
    }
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
        let (mut waiting, mut times) = (self.waiting(), TimeText::default());
        if waiting.bytes > MAX_WAITING_BYTES {
            self.dropped.inc_by(entries.count() as u64);
            return self.faults.warn("decisions are not being stored: too many are waiting for ClickHouse");
        }
        for entry in entries {
            // Writing to memory cannot fail.
            let _ = entry.write(&mut waiting.lines, &mut times);
            waiting.decisions += 1;
            self.unstored.inc();
            // Just short of where the buffer would double.
            if waiting.lines.len() >= PIECE_BYTES * 15 / 16 {
                waiting.close_piece();
            }
        }
    }

    /// Stores what is waiting now. What ClickHouse does not take goes on waiting.
    pub async fn flush(&self, store: &Store) {
        let _turn = self.flushing.lock().await;
        self.waiting().close_piece();
        let mut due = self.waiting().pieces.len();
        while due > 0 {
            let count = due.min(PIECES_PER_INSERT);
            let lines = self.waiting().pieces.iter().take(count).map(|piece| piece.lines.clone()).collect();
            if let Err(refusal) = store.record_decisions(lines).await {
                return self
                    .faults
                    .warn(format_args!("{} decisions wait to be stored: {refusal}", self.unstored.get()));
            }
            let mut waiting = self.waiting();
            for piece in Vec::from_iter(waiting.pieces.drain(..count)) {
                self.unstored.dec_by(piece.decisions);
                waiting.forget(piece);
            }
            due -= count;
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
    fn write(&self, out: &mut BytesMut, time: &mut TimeText) -> std::io::Result<()> {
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
            serde_json::to_writer(out.writer(), text)?;
        }
        out.extend_from_slice(b",\"retry_at\":");
        serde_json::to_writer(out.writer(), &retry_at_ms.map(time::text))?;
        write!(
            out.writer(),
            ",\"allow\":{},\"is_first\":{},\"inputs\":",
            reason.is_none(),
            u8::from(!is_repeat)
        )?;
        out.extend_from_slice(self.inputs);
        out.extend_from_slice(b"}\n");
        Ok(())
    }
}
