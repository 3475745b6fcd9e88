//! Refuses `listed(…)` where rows keep updating.

use datafusion::common::tree_node::TreeNode;

use crate::dataflow::{Op, Pipeline, Retractions};
use crate::error::PlanError;
use crate::listed::{LISTED, arguments_of};

/// A row must give the same answer when it is taken back as when it was added.
pub(crate) fn refuse_over_updates(pipeline: &Pipeline) -> Result<(), PlanError> {
    for node in &pipeline.nodes {
        for (side, &input) in node.inputs.iter().enumerate() {
            if pipeline.nodes[input].properties.timing.retractions() != Retractions::Always {
                continue;
            }
            let exprs = match &node.op {
                Op::Filter(condition) => vec![condition.as_ref().clone()],
                Op::Project(exprs) => exprs.clone(),
                Op::Keyed(keyed) => keyed.exprs(side),
                _ => Vec::new(),
            };
            if exprs
                .iter()
                .any(|expr| expr.exists(|part| Ok(arguments_of(part, LISTED).is_some())).unwrap_or(false))
            {
                let message = "listed() cannot judge rows that keep updating, since a list may change before \
                               a row is taken back";
                return Err(PlanError::new(node.place, message)
                    .with_help("call it before the GROUP BY or join, or after a window".to_owned()));
            }
        }
    }
    Ok(())
}
