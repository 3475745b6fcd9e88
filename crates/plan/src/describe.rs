//! A node in words.

use std::time::Duration;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::{Expr, Operator, binary_expr};

use crate::dataflow::{Grouping, NodeId, Op, Pipeline, Sink, Window};
use crate::expr::position;
use crate::meaning::Operation;
use crate::windows::interval_ns;

/// What the node does, and then any details, a line each.
pub fn describe(pipeline: &Pipeline, id: NodeId) -> Vec<String> {
    let node = &pipeline.nodes[id];
    let names: Vec<String> =
        node.inputs.iter().flat_map(|&input| pipeline.nodes[input].names.clone()).collect();
    let sql = |expr: &Expr| spelled(expr, &names);
    vec![match &node.op {
        Op::Source(index) => {
            let table = &pipeline.sources[*index].table;
            let time = table.event_time.map(|time| {
                format!(
                    ", by {} with rows up to {} late",
                    table.columns[time.column].name,
                    length(time.delay_ns)
                )
            });
            format!(
                "read from {}{}",
                table.options.peek("connector").unwrap_or_default(),
                time.unwrap_or_default()
            )
        }
        Op::Project(_) => {
            let kept =
                node.names.iter().zip(node.schema.fields()).filter(|(_, field)| !field.data_type().is_null());
            format!("select {}", list(kept.map(|(name, _)| shortened(name))))
        }
        Op::Filter(predicate) => format!("keep rows where {}", sql(predicate)),
        Op::Union => "union".to_owned(),
        Op::Unnest(_) => "a row for each item of an array".to_owned(),
        Op::Lookup(lookup) => {
            format!("look up {} in {}", sql(&lookup.key), pipeline.lookups[lookup.table].name)
        }
        Op::Join(join) if join.keys.is_empty() => "join within each window".to_owned(),
        Op::Join(join) => {
            format!("join within each window, on {}", list(join.keys.iter().map(|(left, _)| sql(left))))
        }
        Op::Window(window) => return describe_window(window, node.properties.grace_ns.unwrap_or(0), &names),
        Op::Regroup(grouping) => format!(
            "group each window again, per {}: {}",
            keys(grouping, &names),
            aggregates(grouping, &names)
        ),
        Op::Over(_) => format!("{}() over each window", node.names[node.names.len() - 1]),
    }]
}

/// What a late row does to the sink. None if it gets no windowed rows.
pub fn describe_sink(pipeline: &Pipeline, sink: &Sink) -> Option<String> {
    if !sink.inputs.iter().any(|&input| pipeline.nodes[input].properties.timing.is_windowed()) {
        return None;
    }
    let key = list(sink.table.primary_key.iter().map(|&column| sink.table.columns[column].name.clone()));
    Some(match (sink.grace_ns, key.is_empty()) {
        (0, _) => "rows behind the watermark change no closed window".to_owned(),
        (grace_ns, true) => format!("rows up to {} late add results, and change none", length(grace_ns)),
        (grace_ns, false) => format!("rows up to {} late revise it, by {key}", length(grace_ns)),
    })
}

fn describe_window(window: &Window, grace_ns: i64, names: &[String]) -> Vec<String> {
    let longer =
        if grace_ns > 0 { format!(", and {} longer for late rows", length(grace_ns)) } else { String::new() };
    let (slide, width, grouping) =
        (length(window.hop.slide_ns), length(window.hop.width_ns), &window.grouping);
    let (keys, aggregates) = (keys(grouping, names), aggregates(grouping, names));
    if let Some(gap) = window.session_gap_ns.map(length) {
        return vec![
            format!("sessions that end after {gap} of silence, per {keys}"),
            format!("state: {aggregates}, for each session until it ends{longer}"),
            format!("emits: within {slide} of the clock passing a session's end"),
        ];
    }
    let which = match &window.keeping.recent {
        Some(recent) if !recent.keys.is_empty() => {
            let anchor = list(recent.keys.iter().map(|&key| spelled(&grouping.keys[key], names)));
            format!(
                "only for each {anchor} with a row in the last {}",
                length(recent.panes * window.hop.slide_ns)
            )
        }
        _ => "for every group in the window".to_owned(),
    };
    vec![
        format!("windows of {width}, per {keys}"),
        format!(
            "state: {aggregates}, for each group and each of up to {} slides in which it has rows{longer}",
            window.hop.panes()
        ),
        format!("emits: every {slide}, when the clock passes the window's end, {which}"),
    ]
}

fn keys(grouping: &Grouping, names: &[String]) -> String {
    if grouping.keys.is_empty() {
        "window".to_owned()
    } else {
        list(grouping.keys.iter().map(|key| spelled(key, names)))
    }
}

fn aggregates(grouping: &Grouping, names: &[String]) -> String {
    let spell = |call: &datafusion::logical_expr::expr::AggregateFunction| {
        let arguments = list(call.params.args.iter().map(|argument| spelled(argument, names)));
        format!("{}({}{arguments})", call.func.name(), if call.params.distinct { "DISTINCT " } else { "" })
    };
    if grouping.aggregates.is_empty() {
        "the key".to_owned()
    } else {
        list(grouping.aggregates.iter().map(spell))
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn length(nanoseconds: i64) -> String {
    humantime::format_duration(Duration::from_nanos(nanoseconds.unsigned_abs())).to_string()
}

/// A column that the SQL did not name is called by its whole expression.
fn shortened(name: &str) -> String {
    match name.split_once('(') {
        Some(("hop" | "tumble" | "session", _)) => "window".to_owned(),
        Some((function, _)) => format!("{function}(…)"),
        None => name.to_owned(),
    }
}

fn spelled(expr: &Expr, names: &[String]) -> String {
    let word = |text: String| Transformed::yes(Expr::Column(Column::new_unqualified(text)));
    let spelled = expr.clone().transform_up(|node| {
        Ok(match &node {
            Expr::Column(_) => word(
                position(&node)
                    .and_then(|position| names.get(position))
                    .map_or_else(String::new, |name| shortened(name)),
            ),
            Expr::Literal(ScalarValue::Utf8(Some(text)), _) => word(format!("'{text}'")),
            Expr::Literal(value, _) => word(interval_ns(&node).map_or_else(|| value.to_string(), length)),
            Expr::Cast(cast) => Transformed::yes(cast.expr.as_ref().clone()),
            _ if let Some((operation, arguments)) = Operation::of(&node) => match (operation, arguments) {
                (Operation::Arithmetic(ops), [first, rest @ ..]) => {
                    let step = |left, (op, right): (&Operator, &Expr)| binary_expr(left, *op, right.clone());
                    Transformed::yes(ops.iter().zip(rest).fold(first.clone(), step))
                }
                (Operation::Negate, [value]) => Transformed::yes(-value.clone()),
                (Operation::AtZone(zone), [time]) => word(format!("{time} AT TIME ZONE '{zone}'")),
                (Operation::Convert(..) | Operation::TryConvert(_) | Operation::Comparable, [value]) => {
                    Transformed::yes(value.clone())
                }
                _ => Transformed::no(node),
            },
            Expr::ScalarFunction(call) if call.name() == "get_field" => word(
                call.args.iter().map(|part| part.to_string().replace('\'', "")).collect::<Vec<_>>().join("."),
            ),
            _ => Transformed::no(node),
        })
    });
    spelled.map_or_else(|_| expr.to_string(), |spelled| spelled.data.to_string())
}
