//! Writes rows to Redis so that writing them again, or writing older ones, replaces nothing newer.

use std::collections::HashSet;

use chrono::Utc;
use datafusion::arrow::record_batch::RecordBatch;
use redis::{Cmd, ErrorKind, ServerErrorKind};
use weir_engine::{Changes, Committer, Delivery, Fault, Sink};

use super::options::SinkOptions;
use super::script::Script;
use super::server::Connection;
use super::updates::{Update, updates};

/// Keeps each script short, since Redis does nothing else meanwhile.
const KEYS_PER_SCRIPT: usize = 256;

pub(crate) struct RedisSink {
    options: SinkOptions,
    connection: Option<Connection>,
    /// The server looks like a single one, but has refused a script that spans slots.
    is_sharded: bool,
    /// Of the last write.
    refusals: Vec<(usize, String)>,
}

impl RedisSink {
    pub fn connect(options: &SinkOptions) -> Result<Self, Fault> {
        let connection = Some(options.address.connect_to_write()?);
        Ok(Self { options: options.clone(), connection, is_sharded: false, refusals: Vec::new() })
    }

    /// Returns the keys that hold another type.
    fn send(
        &mut self,
        connection: &mut Connection,
        rows: &RecordBatch,
        updates: &[Update],
    ) -> Result<HashSet<String>, Fault> {
        let spans_slots = !connection.is_cluster() && !self.is_sharded;
        let script = Script { options: &self.options, rows, now_ms: Utc::now().timestamp_millis() };
        let chunks = updates.chunks(if spans_slots { KEYS_PER_SCRIPT } else { 1 });
        let commands: Vec<Cmd> = chunks.map(|updates| script.command(updates)).collect::<Result<_, _>>()?;
        match connection.run::<Vec<String>>(commands) {
            Ok(refused) => Ok(refused.into_iter().flatten().collect()),
            Err(error) if spans_slots && error.kind() == ErrorKind::Server(ServerErrorKind::CrossSlot) => {
                self.is_sharded = true;
                self.send(connection, rows, updates)
            }
            Err(error) => Err(self.options.address.fault(&error)),
        }
    }
}

impl Sink for RedisSink {
    fn write(&mut self, batch: &RecordBatch) -> Result<(), Fault> {
        self.refusals.clear();
        let changes = Changes::of(batch);
        let updates = updates(&self.options, &changes, Utc::now().timestamp_millis())?;
        if updates.is_empty() {
            return Ok(());
        }
        let mut connection =
            self.connection.take().map_or_else(|| self.options.address.connect_to_write(), Ok)?;
        let refused = self.send(&mut connection, &changes.rows, &updates)?;
        self.connection = Some(connection);
        for update in updates.iter().filter(|update| refused.contains(&update.key)) {
            let reason = format!("the Redis key `{}` holds a value of another type", update.key);
            self.refusals.extend(update.offered.iter().map(|&row| (row, reason.clone())));
        }
        Ok(())
    }

    fn take_refusals(&mut self) -> Vec<(usize, String)> {
        std::mem::take(&mut self.refusals)
    }
}

/// For a table with a primary key. A row that was written ahead of its checkpoint might not come
/// again after a crash, and then nothing would ever delete it.
impl Committer for RedisSink {
    fn name(&self) -> &str {
        &self.options.table
    }

    fn deliver(&mut self, delivery: &Delivery) -> Result<(), Fault> {
        match delivery.batches.iter().find(|batch| batch.table == self.options.table) {
            Some(batch) => self.write(&batch.rows),
            None => Ok(()),
        }
    }

    fn take_refusals(&mut self) -> Vec<(usize, String)> {
        Sink::take_refusals(self)
    }
}
