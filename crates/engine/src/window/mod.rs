//! The window operator.
//!
//! Time is counted in slides. Pane `p` holds the rows from slide `p` to slide `p + 1`, and window
//! `w` ends at slide `w`, so a window `n` slides wide covers panes `w - n..w`. An *anchor* is the
//! part of a key that must have a recent row for the key to be computed (see [`weir_plan::Recent`]).

mod chunk;
mod closing;
pub(crate) mod session;
mod store;

use datafusion::arrow::array::Int64Array;
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::Result;
use weir_plan::{Node, NodeId, Window};

pub(crate) use chunk::Chunk;
pub(crate) use closing::Closing;
pub(crate) use store::Store;

use crate::groups::spread;
use crate::reduce::Grouper;
use crate::rows::Rows;

/// What all threads share of a window: its plan, and how far it has closed.
pub(crate) struct WindowOperator {
    pub node: NodeId,
    pub window: Window,
    pub grouper: Grouper,
    pub state_schema: SchemaRef,
    /// The last window that has been given out. Event times are positive, so 0 means none.
    pub closed: i64,
}

impl WindowOperator {
    pub fn new(id: NodeId, node: &Node, window: &Window, input: &SchemaRef) -> Result<Self> {
        let grouper =
            Grouper::new(node, window.hop, &window.grouping, input, window.session_gap_ns.is_some())?;
        let empty = Rows::empty(input);
        let state_schema =
            grouper.start(&grouper.inputs(&empty.batch, empty.tags.clone(), &empty.tags)?)?.schema();
        Ok(Self { node: id, window: window.clone(), grouper, state_schema, closed: 0 })
    }

    /// What to stage for `rows`, whose records have the event times `times`.
    pub fn inputs(&self, rows: &Rows, times: &[i64]) -> Result<RecordBatch> {
        let times: Int64Array = rows.tags.unary(|record| times[record as usize]);
        self.grouper.inputs(&rows.batch, times.unary(|time| time / self.window.hop.slide_ns), &times)
    }

    /// Rows before this time have missed a window.
    pub fn closed_ns(&self) -> i64 {
        self.closed.saturating_mul(self.window.hop.slide_ns)
    }

    /// The oldest pane that an open window covers.
    pub fn first_live_pane(&self) -> i64 {
        self.closed + 1 - self.window.hop.panes()
    }

    /// How many slides after the start of its pane a row first shows in a result.
    pub fn slides_until_first_result(&self) -> i64 {
        if self.window.session_gap_ns.is_some() { self.window.hop.panes() } else { 1 }
    }

    /// Splits inputs or states by the thread that holds their keys.
    pub fn split(&self, batch: &RecordBatch, shards: usize) -> Result<Vec<(usize, RecordBatch)>> {
        if shards == 1 {
            return Ok(vec![(0, batch.clone())]);
        }
        let rows = spread(&chunk::key_hashes(batch, &self.window.shard_keys)?, shards);
        let parts = rows.iter().enumerate().filter(|(_, rows)| !rows.is_empty());
        parts
            .map(|(shard, rows)| match rows.len() == batch.num_rows() {
                true => Ok((shard, batch.clone())),
                false => Ok((shard, take_record_batch(batch, rows)?)),
            })
            .collect()
    }

    /// For how many windows a row keeps its anchor due.
    fn due_for(&self) -> i64 {
        self.window.recent.as_ref().map_or(self.window.hop.panes(), |recent| recent.panes)
    }

    /// The anchor's keys, if several groups can share one anchor.
    fn wider_anchor(&self) -> Option<&[usize]> {
        let keys = &self.window.recent.as_ref()?.keys;
        (keys.len() < self.window.grouping.keys.len()).then_some(keys)
    }
}
