//! What checkpoints of formats 1 and 2 call a window: a hash of its printed plan.
//!
//! It must stay as it is, so that those checkpoints open.

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, col};
use sha2::{Digest, Sha256};

use crate::catalog::Functions;
use crate::dataflow::{Op, Pipeline, Timing, Window};
use crate::expr::inline;
use crate::table::{ColumnKind, Table};
use crate::types::type_name;

/// A stream by where it comes from. Hashing at each step keeps shared views from multiplying text.
#[derive(Clone, Default)]
struct Stream {
    rows: String,
    columns: Vec<Expr>,
}

pub(crate) fn assign(pipeline: &mut Pipeline, functions: &Functions) {
    let mut streams: Vec<Stream> = Vec::new();
    for node in &mut pipeline.nodes {
        let inputs: Vec<&Stream> = node.inputs.iter().map(|&input| &streams[input]).collect();
        let stream = match (&mut node.op, node.properties.timing) {
            (Op::Source(index), _) => source(&pipeline.sources[*index].table),
            (Op::Window(window), _) => {
                window.former_names[1] = Some(describe(window, inputs[0], functions));
                Stream::default()
            }
            (Op::Project(exprs), Timing::Stream { .. }) => Stream {
                rows: inputs[0].rows.clone(),
                columns: exprs.iter().map(|expr| condense(inline(expr, &inputs[0].columns))).collect(),
            },
            (Op::Filter(predicate), Timing::Stream { .. }) => Stream {
                rows: digest(&format!("{} where {}", inputs[0].rows, inline(predicate, &inputs[0].columns))),
                columns: inputs[0].columns.clone(),
            },
            (Op::Unnest(column), Timing::Stream { .. }) => {
                let mut stream = inputs[0].clone();
                stream.rows = digest(&format!("{} unnest {}", stream.rows, stream.columns[*column]));
                stream.columns[*column] = named(stream.rows.clone());
                stream
            }
            (Op::Lookup(lookup), Timing::Stream { .. }) => {
                let (mut stream, table) = (inputs[0].clone(), source(&pipeline.lookups[lookup.table]));
                let key = inline(&lookup.key, &stream.columns);
                stream.rows = digest(&format!(
                    "{} lookup {} {key} {}",
                    stream.rows, table.rows, lookup.keeps_unmatched
                ));
                stream
                    .columns
                    .extend(table.columns.iter().map(|column| named(format!("{} {column}", stream.rows))));
                stream
            }
            (Op::Union, Timing::Stream { .. }) => {
                let joined = |part: &dyn Fn(&Stream) -> String| {
                    digest(&inputs.iter().map(|input| part(input)).collect::<Vec<_>>().join(" union "))
                };
                let column = |column: usize| named(joined(&|input| input.columns[column].to_string()));
                Stream {
                    rows: joined(&|input| input.rows.clone()),
                    columns: (0..node.names.len()).map(column).collect(),
                }
            }
            _ => Stream::default(),
        };
        streams.push(stream);
    }
}

fn source(table: &Table) -> Stream {
    let stored = table.stored_columns().map(|column| match &column.kind {
        ColumnKind::Metadata(key) => named(format!("metadata {key} {}", stored_name(&column.data_type))),
        _ => named(format!("field {} {}", column.name, stored_name(&column.data_type))),
    });
    let (mut readable, mut columns) = (Vec::from_iter(stored), Vec::new());
    for (column, expr) in table.columns.iter().zip(table.column_exprs()) {
        let described = condense(inline(&expr, &readable));
        if matches!(column.kind, ColumnKind::Generated(_)) {
            readable.push(described.clone());
        }
        columns.push(described);
    }
    let time = table.event_time.map(|time| columns[time.column].to_string());
    Stream { rows: format!("{} by {}", table.name, time.unwrap_or_default()), columns }
}

/// Checkpoints know these types by Arrow's names.
fn stored_name(data_type: &DataType) -> String {
    use DataType::{Date32, Decimal256, Interval, List, UInt8, UInt16};
    match data_type {
        UInt8 | UInt16 | Date32 | Interval(_) | Decimal256(..) => data_type.to_string(),
        List(item) => format!("{}[]", stored_name(item.data_type())),
        _ => type_name(data_type),
    }
}

fn describe(window: &Window, input: &Stream, functions: &Functions) -> String {
    let keys = window.grouping.keys.iter().map(|key| inline(key, &input.columns).to_string());
    let aggregates = window.grouping.aggregates.iter().map(|call| {
        let call = Expr::AggregateFunction(without_settings(call, functions));
        inline(&call, &input.columns).to_string()
    });
    let parts: Vec<String> = keys
        .chain(aggregates)
        .chain(window.session_gap_ns.map(|gap_ns| format!("session {gap_ns}")))
        .collect();
    digest(&format!("{} {} {} {}", input.rows, window.hop.slide_ns, window.hop.width_ns, parts.join("; ")))
}

/// A constant passed to an aggregate UDF is a setting, applied when the window closes.
fn without_settings(call: &AggregateFunction, functions: &Functions) -> AggregateFunction {
    let mut call = call.clone();
    if functions.aggregates.contains(&call.func) && !call.params.distinct {
        for argument in call.params.args.iter_mut().filter(|argument| matches!(argument, Expr::Literal(..))) {
            *argument = col("setting");
        }
    }
    call
}

fn condense(expr: Expr) -> Expr {
    match expr {
        Expr::Column(_) => expr,
        _ => named(expr.to_string()),
    }
}

fn named(description: String) -> Expr {
    col(format!("x{}", digest(&description)))
}

fn digest(text: &str) -> String {
    Sha256::digest(text)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
