//! `hop`, `tumble` and `session`: functions that exist only to be recognised in a `GROUP BY`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::types::TIMESTAMP;

pub(crate) const WINDOWED_FORM: &str = "give a result per window, as in SELECT tumble(INTERVAL '1 minute') AS window, key, count(*) FROM events GROUP BY window, key";

const DAY_NS: i64 = 86_400 * 1_000_000_000;
const MIN_SLIDE_NS: i64 = 1_000_000;
const SESSION_CHECK_NS: i64 = 1_000_000_000;
pub(crate) const MAX_INTERVAL_NS: i64 = 3_660 * DAY_NS;
const MAX_SLIDES_PER_WINDOW: i64 = 1_000_000;

/// Windows of `width_ns`, one ending at each multiple of `slide_ns` since the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    pub slide_ns: i64,
    pub width_ns: i64,
}

impl Hop {
    /// A pane is one slide's worth of time.
    pub fn panes(self) -> i64 {
        self.width_ns / self.slide_ns
    }
}

/// The fields of a `window` column.
pub fn window_fields() -> Fields {
    Fields::from(vec![Field::new("start", TIMESTAMP, true), Field::new("end", TIMESTAMP, true)])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Marker {
    name: &'static str,
    signature: Signature,
}

impl ScalarUDFImpl for Marker {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _arguments: &[DataType]) -> Result<DataType> {
        Ok(DataType::Struct(window_fields()))
    }

    fn invoke_with_args(&self, _arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        plan_err!("{}() belongs in a GROUP BY", self.name)
    }
}

pub(crate) fn window_markers() -> Vec<Arc<ScalarUDF>> {
    let marker = |name| Marker { name, signature: Signature::variadic_any(Volatility::Immutable) };
    ["hop", "tumble", "session"].map(|name| Arc::new(ScalarUDF::from(marker(name)))).to_vec()
}

/// The name and arguments, if `expr` calls a window function.
pub(crate) fn window_call(expr: &Expr) -> Option<(&str, &[Expr])> {
    match expr {
        Expr::Alias(alias) => window_call(&alias.expr),
        Expr::ScalarFunction(call) if matches!(call.name(), "hop" | "tumble" | "session") => {
            Some((call.name(), &call.args))
        }
        _ => None,
    }
}

/// The window that a call with simplified arguments describes, and its gap if it is a session.
pub(crate) fn shape_of(name: &str, arguments: &[Expr]) -> Result<(Hop, Option<i64>)> {
    let lengths: Option<Vec<i64>> = arguments.iter().map(interval_ns).collect();
    let (slide_ns, width_ns) = match (name, lengths.as_deref()) {
        (_, None) => {
            return plan_err!(
                "{name}() takes fixed intervals such as INTERVAL '5 seconds', of at most 3660 days; \
                 months and years vary in length"
            );
        }
        ("session", Some(&[gap_ns])) if gap_ns >= MIN_SLIDE_NS => {
            let slide_ns = gap_ns.min(SESSION_CHECK_NS);
            return Ok((Hop { slide_ns, width_ns: ((gap_ns - 1) / slide_ns + 2) * slide_ns }, Some(gap_ns)));
        }
        ("session", _) => return plan_err!("write session(gap), with a gap of at least 1 millisecond"),
        ("tumble", Some(&[width])) => (width, width),
        ("hop", Some(&[slide, width])) => (slide, width),
        _ => return plan_err!("write tumble(width) or hop(slide, width)"),
    };
    if slide_ns < MIN_SLIDE_NS {
        return plan_err!("a window slides by at least 1 millisecond");
    }
    if width_ns < slide_ns {
        return plan_err!("the width is shorter than the slide; the order is hop(slide, width)");
    }
    if width_ns % slide_ns != 0 {
        return plan_err!("the width of a window must be a multiple of its slide");
    }
    if width_ns / slide_ns > MAX_SLIDES_PER_WINDOW {
        return plan_err!("a window is at most {MAX_SLIDES_PER_WINDOW} slides wide");
    }
    Ok((Hop { slide_ns, width_ns }, None))
}

/// The length of a literal interval, if it has a fixed one within the limit.
pub(crate) fn interval_ns(expr: &Expr) -> Option<i64> {
    let Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(interval)), _) = expr else {
        return None;
    };
    let length = i64::from(interval.days).checked_mul(DAY_NS)?.checked_add(interval.nanoseconds)?;
    (interval.months == 0 && (-MAX_INTERVAL_NS..=MAX_INTERVAL_NS).contains(&length)).then_some(length)
}
