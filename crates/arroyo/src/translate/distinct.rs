//! The relay takes two equal rows of one window for a repeat, so a pipeline must not mean any.

use std::collections::BTreeSet;

use datafusion::logical_expr::Expr;
use weir_plan::{Grouping, Node, Op, Pipeline, PlanError, expr};

/// A `GROUP BY` key, and the columns that still depend on it.
#[derive(Clone)]
struct Key<'a> {
    name: &'a str,
    columns: BTreeSet<usize>,
}

pub(super) fn check(pipeline: &Pipeline) -> Result<(), PlanError> {
    let mut keys: Vec<Vec<Key>> = Vec::new();
    for node in &pipeline.nodes {
        let inherited = node.inputs.iter().flat_map(|&input| keys[input].clone());
        keys.push(match &node.op {
            Op::Window(window) => own_keys(node, &window.grouping),
            Op::Regroup(grouping) => own_keys(node, grouping),
            Op::Project(exprs) => inherited.map(|key| projected(key, exprs)).collect(),
            Op::Filter(_) | Op::Union => inherited.collect(),
            // A filter on a rank, for one, may make rows distinct without their keys.
            _ => Vec::new(),
        });
    }
    for sink in &pipeline.sinks {
        if let Some(lost) =
            sink.inputs.iter().flat_map(|&node| &keys[node]).find(|key| key.columns.is_empty())
        {
            let message = format!(
                "the rows of `{}` are grouped by `{}` but do not show it, so on Arroyo two equal ones would count once",
                sink.table.name, lost.name
            );
            return Err(PlanError::new(sink.table.place, message)
                .with_help("write that column too, or group again without it".to_owned()));
        }
    }
    Ok(())
}

fn own_keys<'a>(node: &'a Node, grouping: &Grouping) -> Vec<Key<'a>> {
    // The window comes first.
    let keys = (1..).zip(&grouping.keys).filter(|(_, key)| key.any_column_refs());
    keys.map(|(column, _)| Key { name: &node.names[column], columns: BTreeSet::from([column]) }).collect()
}

fn projected<'a>(key: Key<'a>, exprs: &[Expr]) -> Key<'a> {
    let reads_key = |value: &Expr| {
        let mut read = value
            .column_refs()
            .into_iter()
            .filter_map(|column| expr::position(&Expr::Column(column.clone())));
        read.any(|position| key.columns.contains(&position))
    };
    Key { name: key.name, columns: (0..exprs.len()).filter(|&column| reads_key(&exprs[column])).collect() }
}
