//! `->`, `->>` and the functions that read JSON text.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Float64Array, Int64Array, StringArray,
};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{DFSchema, Result, exec_err, plan_err};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use serde_json::value::RawValue;

/// What `->` calls.
const GET: &str = "json_get";
const AS_TEXT: &str = "json_as_text";

/// What to make of the value at the end of the path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Reading {
    Json,
    AnyText,
    String,
    Integer,
    Float,
    Boolean,
    Exists,
    Length,
}

/// Each name, its reading, and whether it takes one `$.a[0]` path instead of a step per argument.
const FUNCTIONS: &[(&str, Reading, bool)] = &[
    (GET, Reading::Json, false),
    ("json_get_json", Reading::Json, false),
    (AS_TEXT, Reading::AnyText, false),
    ("json_get_str", Reading::String, false),
    ("json_get_int", Reading::Integer, false),
    ("json_get_float", Reading::Float, false),
    ("json_get_bool", Reading::Boolean, false),
    ("json_contains", Reading::Exists, false),
    ("json_length", Reading::Length, false),
    ("get_first_json_object", Reading::Json, true),
    ("extract_json_string", Reading::String, true),
];

#[derive(Debug, PartialEq, Eq, Hash)]
struct Getter {
    name: &'static str,
    reading: Reading,
    takes_path: bool,
    signature: Signature,
}

pub(crate) fn functions() -> Vec<Arc<ScalarUDF>> {
    let getter = |&(name, reading, takes_path)| Getter {
        name,
        reading,
        takes_path,
        signature: Signature::user_defined(Volatility::Immutable),
    };
    FUNCTIONS.iter().map(|function| Arc::new(getter(function).into())).collect()
}

impl ScalarUDFImpl for Getter {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        let is_text = |of: &DataType| of.is_string() || of.is_null();
        let fits = match arguments {
            [json, path] if self.takes_path => is_text(json) && is_text(path),
            [json, steps @ ..] => {
                !self.takes_path
                    && is_text(json)
                    && steps.iter().all(|step| is_text(step) || step.is_integer())
            }
            [] => false,
        };
        if !fits {
            return plan_err!(
                "{}() takes JSON text and then {}",
                self.name,
                if self.takes_path { "a path" } else { "keys or indexes" }
            );
        }
        Ok(arguments
            .iter()
            .map(|of| if of.is_integer() { DataType::Int64 } else { DataType::Utf8 })
            .collect())
    }

    fn return_type(&self, _arguments: &[DataType]) -> Result<DataType> {
        Ok(match self.reading {
            Reading::Json | Reading::AnyText | Reading::String => DataType::Utf8,
            Reading::Integer | Reading::Length => DataType::Int64,
            Reading::Float => DataType::Float64,
            Reading::Boolean | Reading::Exists => DataType::Boolean,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let columns: Vec<ArrayRef> =
            call.args.iter().map(|argument| argument.to_array(call.number_rows)).collect::<Result<_>>()?;
        let found = columns[0].as_string::<i32>().iter().enumerate().map(|(row, mut json)| {
            for steps in &columns[1..] {
                json = match steps.as_string_opt::<i32>() {
                    _ if steps.is_null(row) => None,
                    Some(paths) if self.takes_path => follow(json, paths.value(row))?,
                    Some(keys) => json.and_then(|json| member(json, keys.value(row))),
                    None => json.and_then(|json| item(json, steps.as_primitive::<Int64Type>().value(row))),
                };
            }
            Ok(json.map(str::trim))
        });
        let found: Vec<Option<&str>> = found.collect::<Result<_>>()?;
        let values = found.iter().map(|json| json.filter(|json| *json != "null"));
        let string = |json: &str| serde_json::from_str::<String>(json).ok();
        Ok(ColumnarValue::Array(match self.reading {
            Reading::Json => Arc::new(StringArray::from_iter(values)),
            Reading::AnyText => {
                Arc::new(StringArray::from_iter(values.map(|json| string(json?).or(json.map(str::to_owned)))))
            }
            Reading::String => Arc::new(StringArray::from_iter(values.map(|json| string(json?)))),
            Reading::Integer => Arc::new(Int64Array::from_iter(values.map(|json| json?.parse().ok()))),
            Reading::Float => {
                Arc::new(Float64Array::from_iter(values.map(|json| serde_json::from_str::<f64>(json?).ok())))
            }
            Reading::Boolean => Arc::new(BooleanArray::from_iter(values.map(|json| json?.parse().ok()))),
            Reading::Exists => {
                Arc::new(BooleanArray::from_iter(found.iter().map(|json| Some(json.is_some()))))
            }
            Reading::Length => Arc::new(Int64Array::from_iter(values.map(|json| length(json?)))),
        }))
    }
}

fn members(json: &str) -> Option<HashMap<Cow<'_, str>, &RawValue>> {
    serde_json::from_str(json).ok()
}

fn items(json: &str) -> Option<Vec<&RawValue>> {
    serde_json::from_str(json).ok()
}

fn member<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    members(json)?.remove(key).map(RawValue::get)
}

fn item(json: &str, index: i64) -> Option<&str> {
    items(json)?.get(usize::try_from(index).ok()?).map(|item| item.get())
}

fn length(json: &str) -> Option<i64> {
    items(json).map(|items| items.len()).or_else(|| Some(members(json)?.len())).map(|length| length as i64)
}

fn follow<'a>(mut json: Option<&'a str>, path: &str) -> Result<Option<&'a str>> {
    let Some(steps) = path
        .strip_prefix('$')
        .filter(|steps| !steps.contains(['*', '?', '\'', '"', ':']) && !steps.contains(".."))
    else {
        return exec_err!("a JSON path is written like $.order.items[0].id, without wildcards or filters");
    };
    for step in steps.split(['.', '[']).filter(|step| !step.is_empty()) {
        json = json.and_then(|json| match step.strip_suffix(']') {
            Some(index) => item(json, index.parse().ok()?),
            None => member(json, step),
        });
    }
    Ok(json)
}

#[derive(Debug)]
pub(crate) struct Arrows;

impl ExprPlanner for Arrows {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        _schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        let is_json = |side: &Expr| matches!(side, Expr::ScalarFunction(call) if call.name() == GET);
        let name = match expr.op {
            BinaryOperator::Arrow => GET,
            BinaryOperator::LongArrow => AS_TEXT,
            _ if is_json(&expr.left) || is_json(&expr.right) => {
                return plan_err!(
                    "`->` gives JSON, with strings still in their quotes; use `->>` to compare or compute"
                );
            }
            _ => return Ok(PlannerResult::Original(expr)),
        };
        Ok(match functions().into_iter().find(|function| function.name() == name) {
            Some(function) => PlannerResult::Planned(function.call(vec![expr.left, expr.right])),
            None => PlannerResult::Original(expr),
        })
    }
}
