//! One node of an expression, spelled for Arroyo by what Weir's planner makes of it.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr as Planned, lit};
use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName};
use weir_plan::expr;
use weir_plan::meaning::{Fraction, Operation, holds_interval, is_delicate};

use super::operands::each_operand;
use super::part::{Part, Refusal, cast};
use super::steps;
use crate::translate::spelling::{keep_strings, literal};

/// How the name of a column begins that stands in for an operand.
pub(super) const STAND_IN: &str = "weir_operand_";

/// Arroyo's functions that pass a decimal through unchanged.
#[rustfmt::skip]
const TAKE_DECIMALS: &[&str] = &[
    "abs", "array_agg", "coalesce", "concat", "concat_ws", "count", "first_value", "get_field", "greatest",
    "lag", "last_value", "lead", "least", "make_array", "max", "min", "named_struct", "nth_value", "nullif",
    "nvl", "struct", "sum",
];
/// Arroyo's functions that read a time on the clock of its zone.
const TAKE_ZONES: &[&str] = &["date_part", "date_trunc", "to_char", "to_local_time", "to_unixtime"];

pub(super) struct Node {
    /// With stand-ins for its operands.
    pub written: Expr,
    pub planned: Planned,
    pub operands: Vec<Part>,
    pub result: DataType,
}

fn stand_in(planned: &Planned) -> Option<usize> {
    planned.try_as_col()?.name.strip_prefix(STAND_IN)?.parse().ok()
}

fn fill(written: &Expr, operands: &[Part]) -> String {
    let (mut filled, mut operands) = (written.clone(), operands.iter());
    keep_strings(&mut filled);
    let _ = each_operand(&mut filled, |operand| {
        *operand = Expr::Identifier(Ident::new(operands.next().ok_or(())?.sql.clone()));
        Ok::<_, ()>(())
    });
    filled.to_string()
}

impl Node {
    /// The node as written, over these operands.
    pub fn filled(&self, operands: &[Part]) -> String {
        fill(&self.written, operands)
    }

    fn over(&self, operands: &[Part]) -> Part {
        Part::new(self.filled(operands), self.result.clone())
    }

    fn name(&self) -> Option<&str> {
        match &self.planned {
            Planned::ScalarFunction(call) => Some(call.name()),
            Planned::AggregateFunction(call) => Some(call.func.name()),
            Planned::WindowFunction(call) => Some(call.fun.name()),
            _ => None,
        }
    }

    pub fn spelled(&self) -> Result<Part, Refusal> {
        if let (Expr::Nested(_), [inner]) = (&self.written, &self.operands[..]) {
            let wide = inner.wide.as_ref().map(|wide| format!("({wide})"));
            return Ok(Part { sql: format!("({})", inner.sql), wide, ..inner.clone() });
        }
        let Some(value) = self.constant() else { return self.computed() };
        let is_delicate = self.result.is_decimal()
            || self.operands.iter().any(|operand| operand.data_type.is_decimal() || operand.is_span())
            || Operation::of(&self.planned).is_some();
        match Part::literal(value.clone()).filter(|_| is_delicate) {
            Some(literal) => Ok(literal),
            None => Ok(self.computed()?.known_as(value)),
        }
    }

    fn constant(&self) -> Option<ScalarValue> {
        let known = self.planned.clone().transform_up(|node| {
            Ok(match stand_in(&node).and_then(|index| self.operands[index].constant.clone()) {
                Some(value) => Transformed::yes(lit(value)),
                None => Transformed::no(node),
            })
        });
        expr::constant(&known.ok()?.data)
    }

    fn computed(&self) -> Result<Part, Refusal> {
        if let Some((operation, arguments)) = Operation::of(&self.planned) {
            return self.operation(operation, arguments);
        }
        let operands = &self.operands;
        if self.compares() && operands.iter().any(Part::is_span) {
            return Ok(self.over(&operands.iter().map(Part::length).collect::<Result<Vec<_>, _>>()?));
        }
        match (self.name(), &operands[..]) {
            (Some("date_part"), [.., length]) if length.is_span() => return self.seconds_of(length),
            // A CAST of a time with a zone is planned as this too.
            (Some("to_local_time"), _) => return self.operand(&self.planned),
            (None, [later, earlier]) if self.result.is_integer() && self.has_two_dates() => {
                let days = format!("CAST({} AS INT) - CAST({} AS INT)", later.sql, earlier.sql);
                return Ok(Part::new(cast(&days, &self.result), self.result.clone()));
            }
            (Some("median"), [value, ..]) if !value.data_type.is_floating() => {
                return Err(
                    "take the exact median() of anything but floats; CAST the value to DOUBLE".to_owned()
                );
            }
            (Some("json_get" | "json_get_json"), _) => {
                let arguments =
                    Vec::from_iter(operands.iter().map(|operand| operand.sql.as_str())).join(", ");
                return Ok(Part::new(format!("nullif(json_get_json({arguments}), 'null')"), DataType::Utf8));
            }
            _ => {}
        }
        self.call(self.converted_operands()?)
    }

    fn is_over_whole_float(&self) -> bool {
        self.operands[0].data_type.is_floating() && self.operands[0].is_whole
    }

    fn has_two_dates(&self) -> bool {
        matches!(self.planned, Planned::BinaryExpr(_))
            && self.operands.iter().all(|side| side.data_type == DataType::Date32)
    }

    fn compares(&self) -> bool {
        match &self.planned {
            Planned::BinaryExpr(_) => self.result == DataType::Boolean,
            other => matches!(other, Planned::Between(_) | Planned::InList(_)),
        }
    }

    fn seconds_of(&self, length: &Part) -> Result<Part, Refusal> {
        let Planned::ScalarFunction(call) = &self.planned else { return Err("take this".to_owned()) };
        if !expr::constant(&call.args[0]).is_some_and(|field| field.to_string().eq_ignore_ascii_case("epoch"))
        {
            return Err("extract anything but the epoch from a length of time".to_owned());
        }
        Ok(Part::new(
            format!("({} / 1e9)", cast(&length.length()?.sql, &DataType::Float64)),
            DataType::Float64,
        ))
    }

    fn operation(&self, operation: &Operation, arguments: &[Planned]) -> Result<Part, Refusal> {
        let first = self.operand(&arguments[0])?;
        match operation {
            Operation::Arithmetic(ops) => {
                let step = steps::arithmetic(&first, ops[0], &self.operand(&arguments[1])?)?;
                Ok(step.unwrap_or_else(|| self.over(&self.operands)))
            }
            Operation::Negate => steps::negated(&first),
            Operation::RoundFloat => Ok(self.over(&self.operands)),
            Operation::Convert(to, _) if self.is_over_whole_float() && to.is_integer() => {
                Ok(self.over(&self.operands))
            }
            Operation::Convert(to, fraction) => first.converted(to, *fraction),
            Operation::AtZone(zone) => {
                // Arroyo takes a time without a zone to be local.
                let instant =
                    if first.is_zoned() { first.sql } else { format!("({} AT TIME ZONE 'UTC')", first.sql) };
                Ok(Part::new(format!("({instant} AT TIME ZONE {})", literal(zone)), self.result.clone()))
            }
            Operation::TryConvert(to) if !is_delicate(&first.data_type, to) => Ok(self.over(&self.operands)),
            Operation::TryConvert(_) => {
                Err("TRY_CAST between these types without changing the value".to_owned())
            }
            _ => Err("compute this as Weir does".to_owned()),
        }
    }

    /// An operand with the conversions that the planner has put around it.
    fn operand(&self, planned: &Planned) -> Result<Part, Refusal> {
        match (planned, Operation::of(planned)) {
            _ if let Some(index) = stand_in(planned) => Ok(self.operands[index].clone()),
            _ if let Some(value) = expr::constant(planned) => {
                Part::literal(value).ok_or_else(|| "compute with this constant".to_owned())
            }
            (Planned::Cast(cast), _) => {
                self.operand(&cast.expr)?.converted(cast.field.data_type(), Fraction::Refuse)
            }
            (_, Some((Operation::Convert(to, fraction), [value]))) => {
                self.operand(value)?.converted(to, *fraction)
            }
            (_, Some((Operation::Comparable, [value]))) => match self.operand(value)? {
                spans if holds_interval(&spans.data_type) => {
                    Err("sort or group intervals by their length".to_owned())
                }
                float => Ok(float),
            },
            (Planned::ScalarFunction(call), _) if call.name() == "to_local_time" => Ok(Part::new(
                format!("to_local_time({})", self.operand(&call.args[0])?.sql),
                weir_plan::TIMESTAMP,
            )),
            _ => Err("compute this as Weir does".to_owned()),
        }
    }

    fn converted_operands(&self) -> Result<Vec<Part>, Refusal> {
        let (mut converted, mut refusal) = (self.operands.clone(), None);
        let _ = self.planned.apply_children(|child| {
            let read: Vec<usize> = child
                .column_refs()
                .into_iter()
                .filter_map(|column| stand_in(&column.clone().into()))
                .collect();
            match (&read[..], self.operand(child)) {
                (&[index], Ok(part)) => converted[index] = part,
                ([], _) | (_, Ok(_)) => {}
                (_, Err(cause)) => refusal = Some(cause),
            }
            Ok(TreeNodeRecursion::Continue)
        });
        if self.compares() {
            read_constants_as_weir_does(&self.operands, &mut converted)?;
        }
        refusal.map_or(Ok(converted), Err)
    }

    fn call(&self, mut operands: Vec<Part>) -> Result<Part, Refusal> {
        let is_decimal = |part: &Part| part.data_type.is_decimal();
        let takes_zones = self.name().is_some_and(|name| TAKE_ZONES.contains(&name))
            || matches!(
                self.planned,
                Planned::Cast(_) | Planned::AggregateFunction(_) | Planned::WindowFunction(_)
            );
        if !takes_zones && operands.iter().any(Part::is_zoned) {
            return Err(format!(
                "use the result of AT TIME ZONE here, only in CAST, {}",
                TAKE_ZONES.join(", ")
            ));
        }
        let Some(name) = self.name() else {
            let mut part = self.over(&operands);
            if let (Planned::Case(_), true) = (&self.planned, self.result.is_integer()) {
                let results = operands.iter().filter(|operand| operand.data_type.is_integer());
                part.bits = results.map(|result| result.bits).max().unwrap_or(part.bits);
            }
            return Ok(part);
        };
        match (name, &operands[..]) {
            ("to_date", [time]) if time.data_type.is_temporal() => {
                Ok(Part::new(cast(&time.sql, &self.result), self.result.clone()))
            }
            ("count", _) => Ok(Part { bits: steps::ROW_BITS, ..self.over(&operands) }),
            ("sum", [value, ..]) if let Some(summand) = steps::summand(value) => {
                operands[0] = summand;
                Ok(Part::new(cast(&self.filled(&operands), &self.result), self.result.clone()))
            }
            ("avg", [value, ..]) if is_decimal(value) => {
                let sum = Part::new(self.renamed("sum", &operands), value.data_type.clone());
                let count =
                    Part::new(format!("nullif({}, 0)", self.renamed("count", &operands)), DataType::Int64);
                steps::quotient(&sum, &count, self.result.clone())
            }
            ("round", [_, places]) if is_decimal(&operands[0]) && !is_count(places) => {
                Err("round() a decimal to places that are negative or vary".to_owned())
            }
            ("round" | "trunc" | "floor" | "ceil", [value, rest @ ..]) if is_decimal(value) => {
                steps::rounding(name, value, &self.result, !rest.is_empty())
            }
            ("floor" | "ceil" | "round", [value]) if value.data_type.is_floating() => {
                Ok(Part { is_whole: true, ..self.over(&operands) })
            }
            ("round", [value]) if value.data_type.is_integer() => Ok(value.clone()),
            ("round", [value, _]) if value.data_type.is_integer() => {
                Err("round() an integer exactly".to_owned())
            }
            ("get_first_json_object", _) => {
                Ok(Part::new(format!("nullif({}, 'null')", self.filled(&operands)), DataType::Utf8))
            }
            _ if TAKE_DECIMALS.contains(&name) || !self.arguments_hold_decimals(&operands) => {
                Ok(self.over(&operands))
            }
            _ => Err(format!("give a decimal to {name}() without changing it; CAST it to DOUBLE")),
        }
    }

    /// Those of an aggregate's `FILTER`, `ORDER BY` and `OVER` are only compared.
    fn arguments_hold_decimals(&self, operands: &[Part]) -> bool {
        let arguments = match &self.planned {
            Planned::AggregateFunction(call) => call.params.args.len(),
            Planned::WindowFunction(call) => call.params.args.len(),
            _ => operands.len(),
        };
        operands.iter().take(arguments).any(|operand| operand.data_type.is_decimal())
    }

    /// The same call of another aggregate.
    fn renamed(&self, name: &str, operands: &[Part]) -> String {
        let mut other = self.written.clone();
        if let Expr::Function(call) = &mut other {
            call.name = ObjectName::from(Ident::new(name));
        }
        fill(&other, operands)
    }
}

fn is_count(places: &Part) -> bool {
    matches!(places.constant, Some(ScalarValue::Int64(Some(0..))))
}

/// Beside a number a quoted constant is a number, and beside a FLOAT a decimal one is a FLOAT.
fn read_constants_as_weir_does(given: &[Part], converted: &mut [Part]) -> Result<(), Refusal> {
    let varying = || given.iter().filter(|part| part.constant.is_none() && part.data_type.is_numeric());
    if varying().next().is_some()
        && given.iter().any(|part| part.constant.is_some() && part.data_type.is_string())
    {
        return Err("compare a number with quoted text; write the number without quotes".to_owned());
    }
    if varying().next().is_some() && varying().all(|part| part.data_type == DataType::Float32) {
        for (given, converted) in
            given.iter().zip(converted).filter(|(given, _)| given.data_type.is_numeric())
        {
            *converted = given.converted(&DataType::Float32, Fraction::Round)?;
        }
    }
    Ok(())
}
