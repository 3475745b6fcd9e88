//! Decides which groups a window can skip, how its keys spread over threads, and where nodes run.

use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use crate::dataflow::{Hop, NodeId, Op, Pipeline, Recent, Timing, Zone};
use crate::lineage::Lineage;
use crate::windows::interval_ns;

pub(crate) fn place(pipeline: &mut Pipeline, lineage: &[Vec<Lineage>]) {
    // For a node in a shard: the keys that its window is sharded by.
    let mut sharded_by: Vec<Option<Vec<usize>>> = vec![None; pipeline.nodes.len()];
    for id in 0..pipeline.nodes.len() {
        let node = &pipeline.nodes[id];
        sharded_by[id] = match &node.op {
            Op::Source(_) | Op::Union | Op::Join(_) => None,
            Op::Window(window) => {
                let keys: Vec<usize> = (0..window.grouping.keys.len()).collect();
                let recent = recent(pipeline, lineage, id, &keys, window.hop).filter(|recent| {
                    window.session_gap_ns.is_none()
                        && recent.panes < window.hop.panes()
                        && recent.keys.is_empty() == keys.is_empty()
                });
                let widest = recent.as_ref().map_or(keys, |recent| recent.keys.clone());
                let shard_keys = shard_keys(pipeline, lineage, id, widest);
                if let Op::Window(window) = &mut pipeline.nodes[id].op {
                    (window.recent, window.shard_keys) = (recent, shard_keys.clone());
                }
                Some(shard_keys)
            }
            op => sharded_by[node.inputs[0]]
                .clone()
                .filter(|keys| kept_keys(op, &lineage[node.inputs[0]], keys) == *keys),
        };
        let node = &mut pipeline.nodes[id];
        node.zone = match (node.timing, &sharded_by[id]) {
            (Timing::Stream { .. }, _) => Zone::PerRecord,
            (_, Some(_)) => Zone::InShard,
            (_, None) => Zone::Gathered,
        };
    }
}

/// Those of a window's `keys` across which `op` never combines rows.
fn kept_keys(op: &Op, input: &[Lineage], keys: &[usize]) -> Vec<usize> {
    let grouped_by = match op {
        Op::Regroup(grouping) => &grouping.keys,
        Op::Over(function) => match function.as_ref() {
            Expr::WindowFunction(call) => &call.params.partition_by,
            _ => return Vec::new(),
        },
        Op::Union | Op::Join(_) => return Vec::new(),
        _ => return keys.to_vec(),
    };
    let is_kept = |key: &usize| grouped_by.iter().any(|expr| Lineage::of(expr, input) == Lineage::Key(*key));
    keys.iter().copied().filter(is_kept).collect()
}

/// Narrows `keys` so that as much as possible of what follows stays within a shard.
fn shard_keys(
    pipeline: &Pipeline,
    lineage: &[Vec<Lineage>],
    mut id: NodeId,
    mut keys: Vec<usize>,
) -> Vec<usize> {
    while let Some(&next) = pipeline.consumers(id).first() {
        let kept = kept_keys(&pipeline.nodes[next].op, &lineage[id], &keys);
        if kept.is_empty() {
            break;
        }
        (id, keys) = (next, kept);
    }
    keys
}

/// What every path from `id` to a sink demands of a group's newest row.
fn recent(
    pipeline: &Pipeline,
    lineage: &[Vec<Lineage>],
    id: NodeId,
    keys: &[usize],
    hop: Hop,
) -> Option<Recent> {
    if pipeline.is_written(id) {
        return None;
    }
    let demands = pipeline.consumers(id).into_iter().map(|next| match &pipeline.nodes[next].op {
        Op::Filter(predicate) if let Some(span_ns) = newest_within(predicate, &lineage[id], hop) => {
            Some(Recent { keys: keys.to_vec(), panes: ((span_ns + hop.slide_ns - 1) / hop.slide_ns).max(1) })
        }
        Op::Union | Op::Join(_) => None,
        op => recent(pipeline, lineage, next, &kept_keys(op, &lineage[id], keys), hop),
    });
    demands.collect::<Option<Vec<Recent>>>()?.into_iter().reduce(|mut either, other| {
        either.keys.retain(|key| other.keys.contains(key));
        Recent { panes: either.panes.max(other.panes), ..either }
    })
}

/// The shortest `span` for which the predicate requires `time >= window.end - span`.
fn newest_within(predicate: &Expr, input: &[Lineage], hop: Hop) -> Option<i64> {
    let span = |condition: &Expr| {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
        let (time, bound) = match op {
            Operator::Gt | Operator::GtEq => (left, right),
            Operator::Lt | Operator::LtEq => (right, left),
            _ => return None,
        };
        let Expr::BinaryExpr(BinaryExpr { left: edge, op, right: interval }) = bound.as_ref() else {
            return None;
        };
        match (Lineage::of(time, input), Lineage::of(edge, input), op) {
            (Lineage::Time, Lineage::WindowEnd, Operator::Minus) => interval_ns(interval),
            (Lineage::Time, Lineage::WindowStart, Operator::Plus) => {
                Some(hop.width_ns - interval_ns(interval)?)
            }
            _ => None,
        }
    };
    split_conjunction(predicate).into_iter().filter_map(span).min()
}
