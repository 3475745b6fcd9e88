//! What the planner hands to the engine: a graph of a few kinds of operator.

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::AggregateFunction;

use crate::error::Place;
use crate::table::Table;

/// An index into [`Pipeline::nodes`].
pub type NodeId = usize;

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub sources: Vec<Source>,
    pub sinks: Vec<Sink>,
    pub lookups: Vec<Table>,
    /// Each node comes after its inputs.
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug)]
pub struct Source {
    pub table: Table,
    pub node: NodeId,
}

#[derive(Clone, Debug)]
pub struct Sink {
    pub table: Table,
    /// One node per `INSERT`, with exactly the table's column types.
    pub inputs: Vec<NodeId>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<NodeId>,
    /// Positional. A column that nothing reads has the type `Null`.
    pub schema: SchemaRef,
    /// The columns as the SQL calls them, for messages.
    pub names: Vec<String>,
    /// The view, or the table of the `INSERT`, whose query this is part of.
    pub view: String,
    pub place: Place,
    pub timing: Timing,
    pub zone: Zone,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// The table at this index of [`Pipeline::sources`].
    Source(usize),
    Project(Vec<Expr>),
    Filter(Box<Expr>),
    Union,
    /// Gives a row for each item of the array in this column.
    Unnest(usize),
    /// Appends the columns of a row fetched by key.
    Lookup(Box<Lookup>),
    /// Pairs the rows that two inputs give for the same window.
    Join(Box<Join>),
    /// Groups a stream by time. The only operator with state.
    Window(Window),
    /// Groups the rows of each closed window again.
    Regroup(Grouping),
    /// Appends one `OVER` function, computed within each closed window.
    Over(Box<Expr>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lookup {
    /// An index into [`Pipeline::lookups`].
    pub table: usize,
    pub key: Expr,
    pub keeps_unmatched: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    /// Each over its own side's columns.
    pub keys: Vec<(Expr, Expr)>,
    /// Over the left columns followed by the right ones.
    pub filter: Option<Expr>,
    pub keeps_left: bool,
    pub keeps_right: bool,
}

/// Its output is the window, then the keys, then the aggregates.
#[derive(Clone, Debug, PartialEq)]
pub struct Grouping {
    pub keys: Vec<Expr>,
    pub aggregates: Vec<AggregateFunction>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    pub hop: Hop,
    /// Makes it a session window. `hop` then says how often sessions are checked for their end,
    /// and how long after its pane a row can no longer be followed.
    pub session_gap_ns: Option<i64>,
    pub grouping: Grouping,
    pub recent: Option<Recent>,
    /// The keys, by index, that decide which thread holds a group.
    pub shard_keys: Vec<usize>,
    /// Equal for two windows only if one can carry on from the other's state.
    pub fingerprint: String,
    /// What a checkpoint of format 1 calls this window, if it could hold it.
    pub format_1_fingerprint: Option<String>,
}

/// Windows of `width_ns`, one ending at each multiple of `slide_ns` since the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    pub slide_ns: i64,
    pub width_ns: i64,
}

impl Hop {
    /// A pane is one slide's worth of time.
    pub fn panes(self) -> i64 {
        self.width_ns / self.slide_ns
    }
}

/// A filter downstream drops a group unless a row with the same `keys` lies in the window's
/// last `panes`, so other groups need not be computed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recent {
    pub keys: Vec<usize>,
    pub panes: i64,
}

/// When a node's rows appear.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// As records arrive.
    Stream { has_event_time: bool },
    /// As windows of this shape close.
    Windowed(Hop),
    /// As sessions, or windows of several shapes, close.
    Mixed,
}

/// Where a node runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// On any thread, a batch of records at a time.
    PerRecord,
    /// On the thread that holds the keys.
    InShard,
    /// Once, over what all threads gave for the same windows.
    Gathered,
}

impl Pipeline {
    pub fn windows(&self) -> impl Iterator<Item = (NodeId, &Window)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| match &node.op {
            Op::Window(window) => Some((id, window)),
            _ => None,
        })
    }

    /// Whether rows of `upstream` can reach `node`.
    pub fn feeds(&self, upstream: NodeId, node: NodeId) -> bool {
        let mut reached = vec![false; self.nodes.len()];
        for id in upstream..=node {
            reached[id] = id == upstream || self.nodes[id].inputs.iter().any(|&input| reached[input]);
        }
        reached[node]
    }

    pub(crate) fn consumers(&self, id: NodeId) -> Vec<NodeId> {
        (id..self.nodes.len()).filter(|&later| self.nodes[later].inputs.contains(&id)).collect()
    }

    pub(crate) fn is_written(&self, id: NodeId) -> bool {
        self.sinks.iter().any(|sink| sink.inputs.contains(&id))
    }
}
