//! Prepares the arguments of functions, so that none is given a value that has lost digits.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNodeRewriter;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::expr::{AggregateFunction, ScalarFunction, WindowFunction};
use datafusion::logical_expr::{Case, Expr, ScalarUDF, SortExpr, WindowFunctionDefinition};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::common_type::{Text, alternatives, unify};
use super::convert::Fraction;
use super::decimal::Digits;
use super::operation::Operation;
use super::percentile;
use super::signature::{Unfitted, as_float, for_signature};
use super::sliding::sliding;
use super::tally::Goal;
use super::time::{INTERVAL, is_span, zone_of};
use super::top_values::TOP_VALUES;
use super::typed::{Typed, exprs_of, text_of};
use crate::types::TIMESTAMP;

/// The array functions that compare or sort items.
#[rustfmt::skip]
const COMPARE_ITEMS: &[&str] = &[
    "array_distinct", "array_except", "array_has", "array_has_all", "array_has_any", "array_intersect",
    "array_max", "array_min", "array_position", "array_positions", "array_remove", "array_remove_all",
    "array_remove_n", "array_replace", "array_replace_all", "array_replace_n", "array_sort", "array_union",
];

pub(super) fn scalar(mut call: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
    call.func = Unfitted::unwrapped(call.func);
    let arguments = Typed::all(call.args, schema)?;
    // A UDF may have the name of a built-in function. Only those have documentation.
    let name = if call.func.documentation().is_some() { call.func.name() } else { "" };
    let each = |arguments: Vec<Typed>, step: fn(Typed) -> Typed| arguments.into_iter().map(step).collect();
    let arguments = match (name, &arguments[..]) {
        ("coalesce" | "nvl", _) => alternatives(arguments, Text::IsRead)?,
        ("make_array", _) => alternatives(arguments, Text::Stays)?,
        ("nvl2", [_, _, _]) => alternatives_at(arguments, [1, 2])?,
        ("greatest" | "least" | "nullif", _) if arguments.iter().any(|value| value.data_type == INTERVAL) => {
            return Ok(chosen_interval(&call.func, unify(arguments, Text::Stays)));
        }
        ("greatest" | "least" | "nullif", _) => {
            each(alternatives(arguments, Text::IsRead)?, Typed::comparable)
        }
        _ if COMPARE_ITEMS.contains(&name) => {
            each(for_signature(call.func.as_ref(), arguments), Typed::comparable)
        }
        ("floor" | "ceil" | "trunc", [value, rest @ ..]) if value.data_type.is_integer() => {
            [&[as_decimal(value.clone())], rest].concat()
        }
        ("round", [value, places])
            if value.data_type == DataType::Float64 && places.data_type.is_integer() =>
        {
            return Ok(Operation::RoundFloat
                .call(vec![value.expr.clone(), places.clone().fitted(&DataType::Int32).expr]));
        }
        ("log" | "to_unixtime", _) => each(arguments, as_float),
        ("date_part", [part, length]) if matches!(length.data_type, DataType::Duration(_)) => {
            vec![part.clone(), length.clone().fitted(&INTERVAL)]
        }
        ("to_char", [length, format])
            if is_span(&length.data_type) && text_of(&format.expr).is_some_and(|text| text.contains('%')) =>
        {
            return plan_err!("to_char() has no % fields for a length of time; use extract()");
        }
        ("to_date" | "to_time", _) => each(arguments, Typed::local),
        ("to_timestamp", [seconds]) if seconds.data_type.is_numeric() && !seconds.data_type.is_integer() => {
            return Ok(seconds.clone().converted(&TIMESTAMP, Fraction::Round).expr);
        }
        ("date_bin", [_, time, ..]) if let Some(zone) = zone_of(&time.data_type) => {
            let (from_local, time) = (Operation::FromLocal(zone.to_string()), time.expr.clone());
            let start = call.func.call(arguments.into_iter().map(|argument| argument.local().expr).collect());
            return Ok(from_local.call(vec![TypeCoercionRewriter::new(schema).f_up(start)?.data, time]));
        }
        ("array_sum" | "array_avg", [array]) if matches!(array.data_type, DataType::List(_)) => {
            let goal = if name == "array_sum" { Goal::Sum } else { Goal::Average };
            return Ok(Operation::ArrayTotal(goal).call(vec![array.expr.clone()]));
        }
        _ => arguments,
    };
    Ok(call.func.call(exprs_of(for_signature(call.func.as_ref(), arguments))))
}

/// The interval that `choose` picks by its length, as it was written, so that a month stays a month.
fn chosen_interval(choose: &ScalarUDF, intervals: Vec<Typed>) -> Expr {
    let lengths = exprs_of(intervals.iter().cloned().map(Typed::comparable).collect());
    let chosen = Box::new(choose.call(lengths.clone()));
    let choices = lengths.into_iter().map(Box::new).zip(exprs_of(intervals).into_iter().map(Box::new));
    Expr::Case(Case::new(Some(chosen), choices.collect(), None))
}

pub(super) fn aggregate(mut call: AggregateFunction, schema: &DFSchema) -> Result<AggregateFunction> {
    let mut arguments = Typed::all(call.params.args, schema)?;
    if call.params.distinct || sorts_its_values(call.func.name()) {
        arguments = first_comparable(arguments);
    }
    call.func = percentile::directed(call.func, &call.params.order_by);
    call.params.args = exprs_of(for_signature(call.func.as_ref(), arguments));
    call.params.order_by = sort_keys(call.params.order_by, schema)?;
    Ok(call)
}

pub(super) fn window(mut call: WindowFunction, schema: &DFSchema) -> Result<WindowFunction> {
    let mut arguments = Typed::all(call.params.args, schema)?;
    if call.params.distinct || sorts_its_values(call.fun.name()) {
        arguments = first_comparable(arguments);
    } else if matches!(call.fun.name(), "lag" | "lead") && arguments.len() == 3 {
        arguments = alternatives_at(arguments, [0, 2])?;
    }
    call.params.args = match &call.fun {
        WindowFunctionDefinition::AggregateUDF(function) => {
            exprs_of(for_signature(function.as_ref(), arguments))
        }
        WindowFunctionDefinition::WindowUDF(function) => {
            exprs_of(for_signature(function.as_ref(), arguments))
        }
    };
    if let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun
        && !call.params.window_frame.is_ever_expanding()
    {
        *function = sliding(Arc::clone(function), call.params.distinct);
    }
    call.params.partition_by =
        call.params.partition_by.into_iter().map(|key| group_key(key, schema)).collect::<Result<_>>()?;
    call.params.order_by = sort_keys(call.params.order_by, schema)?;
    Ok(call)
}

pub(super) fn group_key(key: Expr, schema: &DFSchema) -> Result<Expr> {
    Ok(Typed::new(key, schema)?.comparable().expr)
}

fn sort_keys(keys: Vec<SortExpr>, schema: &DFSchema) -> Result<Vec<SortExpr>> {
    keys.into_iter().map(|key| Ok(SortExpr { expr: group_key(key.expr, schema)?, ..key })).collect()
}

fn sorts_its_values(aggregate: &str) -> bool {
    matches!(aggregate, "min" | "max" | "median" | "percentile_cont" | "percentile_disc" | "approx_distinct")
        || aggregate == TOP_VALUES
}

fn first_comparable(mut arguments: Vec<Typed>) -> Vec<Typed> {
    if let Some(first) = arguments.first_mut() {
        *first = first.clone().comparable();
    }
    arguments
}

fn alternatives_at(mut arguments: Vec<Typed>, positions: [usize; 2]) -> Result<Vec<Typed>> {
    let unified = alternatives(positions.map(|position| arguments[position].clone()).to_vec(), Text::Stays)?;
    for (position, argument) in positions.into_iter().zip(unified) {
        arguments[position] = argument;
    }
    Ok(arguments)
}

fn as_decimal(integer: Typed) -> Typed {
    let decimal = Digits::of(&integer.data_type).map_or(integer.data_type.clone(), Digits::data_type);
    integer.fitted(&decimal)
}
