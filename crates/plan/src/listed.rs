//! What the planner knows of `listed(…)` and `restricted(…)`, whose answers change while SQL runs.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, Volatility};

use crate::dataflow::{Op, Pipeline, Retractions};
use crate::error::PlanError;

pub const LISTED: &str = "listed";
/// Only a check has it.
pub(crate) const RESTRICTED: &str = "restricted";

/// If `expr` calls that one of the two. A project's own function of the same name is not volatile.
pub(crate) fn arguments_of<'a>(expr: &'a Expr, function: &str) -> Option<&'a [Expr]> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let is_ours = call.name() == function && call.func.signature().volatility == Volatility::Volatile;
    is_ours.then_some(&call.args)
}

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
