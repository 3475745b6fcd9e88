//! An expression with its type, and the ways to turn it into another.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::functions::datetime::expr_fn::to_local_time;
use datafusion::logical_expr::{Expr, ExprSchemable, cast, lit};

use super::comparable::has_several_spellings;
use super::convert::{Fraction, is_delicate};
use super::decimal::{Digits, MAX_DIGITS};
use super::operation::Operation;
use super::time::{is_span, lacks_zone, zone_of};

#[derive(Clone)]
pub(crate) struct Typed {
    pub expr: Expr,
    pub data_type: DataType,
}

impl Typed {
    pub fn new(expr: Expr, schema: &DFSchema) -> Result<Self> {
        Ok(Self { data_type: expr.get_type(schema)?, expr })
    }

    pub(super) fn all(exprs: impl IntoIterator<Item = Expr>, schema: &DFSchema) -> Result<Vec<Self>> {
        exprs.into_iter().map(|expr| Self::new(expr, schema)).collect()
    }

    /// A conversion that the SQL does not spell out. It may round a decimal, but never to an integer.
    pub fn fitted(self, to: &DataType) -> Self {
        self.converted(to, Fraction::Refuse)
    }

    pub(super) fn converted(self, to: &DataType, fraction: Fraction) -> Self {
        let expr = if self.data_type == *to {
            self.expr
        } else if is_delicate(&self.data_type, to) {
            Operation::Convert(to.clone(), fraction).call(vec![self.expr])
        } else {
            cast(self.expr, to.clone())
        };
        Self { expr, data_type: to.clone() }
    }

    pub(super) fn comparable(self) -> Self {
        if has_several_spellings(&self.data_type) {
            return Self { expr: Operation::Comparable.call(vec![self.expr]), ..self };
        }
        self
    }

    /// What the clock of its zone reads, if it has one.
    pub(super) fn local(self) -> Self {
        match self.data_type {
            DataType::Timestamp(unit, Some(_)) => {
                Self { expr: to_local_time(vec![self.expr]), data_type: DataType::Timestamp(unit, None) }
            }
            _ => self,
        }
    }

    /// The zone on whose clock a time is read. A written one has none of its own.
    pub(super) fn clock(&self) -> Option<&str> {
        match &self.data_type {
            DataType::Timestamp(_, Some(zone)) => Some(zone),
            DataType::Timestamp(_, None) if !self.is_constant() => Some("UTC"),
            _ => None,
        }
    }

    /// Beside a time with a zone, a column is an instant, but a date or a written time is local.
    pub(super) fn in_zone(self, zoned: &DataType) -> Self {
        let is_local = match &self.data_type {
            DataType::Timestamp(_, None) => is_reading(&self.expr),
            other => *other == DataType::Date32,
        };
        match zone_of(zoned).filter(|_| is_local) {
            Some(zone) => Self {
                expr: Operation::FromLocal(zone.to_string()).call(vec![self.expr]),
                data_type: zoned.clone(),
            },
            None => self.fitted(zoned),
        }
    }

    /// A point in time or a date, not a length of time.
    pub(super) fn is_time(&self) -> bool {
        self.data_type.is_temporal() && !is_span(&self.data_type)
    }

    pub(super) fn is_constant(&self) -> bool {
        !self.expr.any_column_refs() && !self.expr.contains_outer()
    }

    /// A quoted number, such as a setting may be, as the number.
    pub(super) fn unquoted(self) -> Self {
        match text_of(&self.expr).and_then(|text| number(text.trim())) {
            Some(number) => Self { data_type: number.data_type(), expr: lit(number) },
            None => self,
        }
    }
}

/// Whether a time is made from a date or from what a clock reads, and so is no instant yet.
fn is_reading(time: &Expr) -> bool {
    match time {
        Expr::Cast(cast) => *cast.field.data_type() == DataType::Date32 || is_reading(&cast.expr),
        // An interval may come before the time that it is added to.
        Expr::BinaryExpr(step) if matches!(*step.left, Expr::Literal(..)) => is_reading(&step.right),
        Expr::BinaryExpr(step) => is_reading(&step.left),
        Expr::ScalarFunction(call) => match call.name() {
            "to_local_time" | "to_date" | "make_date" => true,
            "date_trunc" | "date_bin" => call.args.get(1).is_some_and(is_reading),
            _ => false,
        },
        _ => text_of(time).is_some_and(lacks_zone),
    }
}

pub(super) fn exprs_of(values: Vec<Typed>) -> Vec<Expr> {
    values.into_iter().map(|value| value.expr).collect()
}

pub(super) fn text_of(expr: &Expr) -> Option<&str> {
    if let Expr::Literal(value, _) = expr { value.try_as_str()? } else { None }
}

fn number(text: &str) -> Option<ScalarValue> {
    if let Ok(integer) = text.parse() {
        return Some(ScalarValue::Int64(Some(integer)));
    }
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let is_plain = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    if is_plain && whole.len() + fraction.len() <= MAX_DIGITS as usize {
        let digits = Digits { whole: whole.len() as i32, places: fraction.len() as i32 };
        return ScalarValue::from(text).cast_to(&digits.data_type()).ok();
    }
    text.parse().ok().map(|float| ScalarValue::Float64(Some(float)))
}
