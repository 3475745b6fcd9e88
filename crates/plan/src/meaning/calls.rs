//! Prepares the arguments of functions, so that none is given a value that has lost digits.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::TreeNodeRewriter;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::{AggregateFunction, ScalarFunction, WindowFunction};
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion::logical_expr::{Expr, SortExpr, WindowFunctionDefinition};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::common_type::{Text, comparable, unify};
use super::convert::Fraction;
use super::decimal::Digits;
use super::operation::Operation;
use super::percentile;
use super::sliding::sliding;
use super::tally::Goal;
use super::time::{INTERVAL, zone_of};
use super::typed::Typed;
use crate::types::TIMESTAMP;

pub(super) fn scalar(call: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
    let arguments = Typed::all(call.args, schema)?;
    // A UDF may have the name of a built-in function. Only those have documentation.
    let name = if call.func.documentation().is_some() { call.func.name() } else { "" };
    let each = |arguments: Vec<Typed>, step: fn(Typed) -> Typed| arguments.into_iter().map(step).collect();
    let arguments = match (name, &arguments[..]) {
        ("coalesce" | "nvl", _) => unify(arguments, Text::IsRead),
        ("make_array", _) => unify(arguments, Text::Stays),
        ("nvl2", [_, _, _]) => unify_at(arguments, [1, 2]),
        ("greatest" | "least" | "nullif", _) => comparable(arguments),
        ("floor" | "ceil" | "trunc", [value, rest @ ..]) if value.data_type.is_integer() => {
            [&[as_decimal(value.clone())], rest].concat()
        }
        ("round", [value, places])
            if value.data_type == DataType::Float64 && places.data_type.is_integer() =>
        {
            return Ok(Operation::RoundFloat
                .call(vec![value.expr.clone(), places.clone().fitted(&DataType::Int32).expr]));
        }
        ("log", _) => each(arguments, as_float),
        ("date_part", [part, length]) if matches!(length.data_type, DataType::Duration(_)) => {
            vec![part.clone(), length.clone().fitted(&INTERVAL)]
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
    Ok(call.func.call(for_signature(call.func.as_ref(), arguments)))
}

pub(super) fn aggregate(mut call: AggregateFunction, schema: &DFSchema) -> Result<AggregateFunction> {
    let mut arguments = Typed::all(call.params.args, schema)?;
    if call.params.distinct || sorts_its_values(call.func.name()) {
        arguments = first_comparable(arguments);
    }
    call.func = percentile::directed(call.func, &call.params.order_by);
    call.params.args = for_signature(call.func.as_ref(), arguments);
    call.params.order_by = sort_keys(call.params.order_by, schema)?;
    Ok(call)
}

pub(super) fn window(mut call: WindowFunction, schema: &DFSchema) -> Result<WindowFunction> {
    let mut arguments = Typed::all(call.params.args, schema)?;
    if call.params.distinct || sorts_its_values(call.fun.name()) {
        arguments = first_comparable(arguments);
    } else if matches!(call.fun.name(), "lag" | "lead") && arguments.len() == 3 {
        arguments = unify_at(arguments, [0, 2]);
    }
    call.params.args = match &call.fun {
        WindowFunctionDefinition::AggregateUDF(function) => for_signature(function.as_ref(), arguments),
        WindowFunctionDefinition::WindowUDF(function) => for_signature(function.as_ref(), arguments),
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
}

fn first_comparable(mut arguments: Vec<Typed>) -> Vec<Typed> {
    if let Some(first) = arguments.first_mut() {
        *first = first.clone().comparable();
    }
    arguments
}

fn unify_at(mut arguments: Vec<Typed>, positions: [usize; 2]) -> Vec<Typed> {
    let unified = unify(positions.map(|position| arguments[position].clone()).to_vec(), Text::Stays);
    for (position, argument) in positions.into_iter().zip(unified) {
        arguments[position] = argument;
    }
    arguments
}

fn as_decimal(integer: Typed) -> Typed {
    let decimal = Digits::of(&integer.data_type).map_or(integer.data_type.clone(), Digits::data_type);
    integer.fitted(&decimal)
}

/// Turns decimals into DOUBLEs, in an array too.
fn as_float(value: Typed) -> Typed {
    let float =
        with_item(&value.data_type, &|item| if item.is_decimal() { DataType::Float64 } else { item.clone() });
    value.fitted(&float)
}

fn with_item(data_type: &DataType, change: &dyn Fn(&DataType) -> DataType) -> DataType {
    match data_type {
        DataType::List(item) => {
            DataType::List(item.as_ref().clone().with_data_type(with_item(item.data_type(), change)).into())
        }
        flat => change(flat),
    }
}

fn item_of(data_type: &DataType) -> &DataType {
    if let DataType::List(item) = data_type { item_of(item.data_type()) } else { data_type }
}

/// Where DataFusion would turn a float into a decimal, or an exact number into a FLOAT, or takes
/// no decimal at all, the function gets DOUBLEs. Where it takes no text, it gets a quoted number.
fn for_signature(function: &impl UDFCoercionExt, given: Vec<Typed>) -> Vec<Expr> {
    let suits = |arguments: &Vec<Typed>| {
        let field = |argument: &Typed| Field::new("", argument.data_type.clone(), true).into();
        let wanted = fields_with_udf(&Vec::from_iter(arguments.iter().map(field)), function);
        wanted.is_ok_and(|wanted| {
            arguments.iter().zip(wanted).all(|(argument, wanted)| {
                let (from, to) = (item_of(&argument.data_type), item_of(wanted.data_type()));
                let drifts = from.is_floating() && to.is_decimal();
                let loses_digits = *to == DataType::Float32 && Digits::of(from).is_some();
                !drifts && !loses_digits
            })
        })
    };
    let mut chosen = given;
    if !suits(&chosen) {
        let any_number = |value: Typed| {
            if value.data_type.is_numeric() { value.fitted(&DataType::Float64) } else { value }
        };
        let changes: [fn(Typed) -> Typed; 3] = [as_float, any_number, Typed::unquoted];
        let mut candidates = changes.into_iter().map(|change| chosen.iter().cloned().map(change).collect());
        if let Some(suitable) = candidates.find(suits) {
            chosen = suitable;
        }
    }
    chosen.into_iter().map(|argument| argument.expr).collect()
}
