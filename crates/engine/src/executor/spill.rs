//! Moves state to a temporary file while a backtest reads, and back in time order as it closes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::record_batch::RecordBatch;

use super::Executor;
use crate::checkpoint::{decode, encode};
use crate::error::Error;
use crate::window::Chunk;

/// Small, because a chunk of an unordered file spans all of its time.
const ROWS_PER_PIECE: usize = 1024;

#[derive(Default)]
pub(crate) struct Spill {
    file: Option<File>,
    pieces: Vec<Piece>,
}

struct Piece {
    first_ns: i64,
    shard: usize,
    window: usize,
    offset: u64,
    length: usize,
}

impl Spill {
    pub fn write_out(&mut self, executor: &mut Executor) -> Result<(), Error> {
        let file = match &mut self.file {
            Some(file) => file,
            unopened => unopened.insert(tempfile::tempfile().map_err(failed)?),
        };
        let mut offset = file.stream_position().map_err(failed)?;
        for (shard, shares) in executor.shards.iter_mut().enumerate() {
            for (window, (operator, share)) in executor.program.windows.iter().zip(shares).enumerate() {
                for chunk in share.store.take_chunks() {
                    for start in (0..chunk.len()).step_by(ROWS_PER_PIECE) {
                        let bytes =
                            encode(&chunk.batch.slice(start, ROWS_PER_PIECE.min(chunk.len() - start)))?;
                        file.write_all(&bytes).map_err(failed)?;
                        let first_ns = chunk.panes()[start] * operator.window.hop.slide_ns;
                        self.pieces.push(Piece { first_ns, shard, window, offset, length: bytes.len() });
                        offset += bytes.len() as u64;
                    }
                }
            }
        }
        Ok(())
    }

    /// Brings back about `budget_bytes` of the oldest state. Returns the time before which state
    /// is then complete, or None if nothing is left to bring back.
    pub fn read_back(&mut self, executor: &mut Executor, budget_bytes: usize) -> Result<Option<i64>, Error> {
        let Some(file) = &mut self.file else { return Ok(None) };
        self.pieces.sort_by_key(|piece| std::cmp::Reverse(piece.first_ns));
        let mut bytes = 0;
        let count = self.pieces.iter().rev().take_while(|piece| {
            bytes += piece.length;
            bytes - piece.length <= budget_bytes
        });
        let mut due = self.pieces.split_off(self.pieces.len() - count.count());
        due.sort_by_key(|piece| (piece.shard, piece.window, piece.offset));
        for pieces in due.chunk_by(|one, next| (one.shard, one.window) == (next.shard, next.window)) {
            let batches: Vec<RecordBatch> =
                pieces.iter().map(|piece| read(file, piece)).collect::<Result<_, _>>()?;
            let (operator, states) = (
                &executor.program.windows[pieces[0].window],
                concat_batches(batches[0].schema_ref(), &batches)?,
            );
            drop(batches);
            executor.shards[pieces[0].shard][pieces[0].window]
                .store
                .add(Chunk::new(operator.grouper.merge(&states)?));
        }
        Ok(self.pieces.last().map(|piece| piece.first_ns))
    }
}

fn read(file: &mut File, piece: &Piece) -> Result<RecordBatch, Error> {
    let mut bytes = vec![0; piece.length];
    file.seek(SeekFrom::Start(piece.offset)).and_then(|_| file.read_exact(&mut bytes)).map_err(failed)?;
    Ok(decode(&bytes)?)
}

fn failed(cause: io::Error) -> Error {
    Error::Spill { folder: std::env::temp_dir().display().to_string(), cause }
}
