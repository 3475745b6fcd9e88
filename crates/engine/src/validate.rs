//! Finds what the engine would refuse, without running anything.

use weir_plan::{Op, Pipeline, PlanError, plain_message};

use crate::operators::Operator;
use crate::window::WindowOperator;

/// Some functions check their arguments only when they are set up.
pub fn validate(pipeline: &Pipeline) -> Result<(), PlanError> {
    for (id, node) in pipeline.nodes.iter().enumerate() {
        let built = match &node.op {
            Op::Window(window) => {
                WindowOperator::new(id, node, window, &pipeline.nodes[node.inputs[0]].schema).map(drop)
            }
            Op::Lookup(_) => Ok(()),
            _ => Operator::new(pipeline, id, &[]).map(drop),
        };
        built.map_err(|error| PlanError::new(node.place, plain_message(&error)))?;
    }
    Ok(())
}
