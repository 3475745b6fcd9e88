//! Turns calls of `OVER` and `restricted` into facts.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{Expr, ExprSchemable, WindowFrameBound, WindowFrameUnits, lit, when};

use super::model::{CheckPlan, Fact, FactKind, REQUEST_TIME, Tally, TallyKind};
use crate::catalog::Functions;
use crate::expr;
use crate::listed::{RESTRICTED, arguments_of};
use crate::meaning::without_conversion;
use crate::properties::expr_identity;
use crate::types::type_name;
use crate::windows::interval_ns;

const MAX_FACTS: usize = 64;

impl CheckPlan {
    pub(super) fn schema(&self) -> Result<DFSchema> {
        expr::schema(&self.types).try_into()
    }

    /// `expr` with a column for each call of `restricted`.
    pub(super) fn with_restrictions(&mut self, expr: Expr) -> Result<Expr> {
        let replaced = expr.transform_up(|node| match arguments_of(&node, RESTRICTED) {
            None => Ok(Transformed::no(node)),
            Some([Expr::Literal(ScalarValue::Utf8(Some(subject_type)), _), subject])
                if !subject_type.contains(':') && !self.reads_fact(subject) =>
            {
                let (subject_type, subject) = (subject_type.clone(), Box::new(subject.clone()));
                self.fact(FactKind::Restricted { subject_type, subject }, DataType::Boolean)
                    .map(Transformed::yes)
            }
            Some(_) => plan_err!(
                "{RESTRICTED}() takes a constant subject type, such as 'user', and a value of the request"
            ),
        });
        Ok(replaced?.data)
    }

    /// The column that holds the result of `call`.
    pub(super) fn window(&mut self, call: &WindowFunction, functions: &Functions) -> Result<Expr> {
        let params = &call.params;
        let mut inputs = params.args.iter().chain(&params.partition_by).chain(params.filter.as_deref());
        if inputs.any(|input| self.reads_fact(input)) {
            return plan_err!(
                "in a check, OVER cannot read the result of another OVER, or of {RESTRICTED}()"
            );
        }
        let span_ms = self.span_ms(params)?;
        let (kind, mut value) = self.counted(call)?;
        if let Some(filter) = &params.filter {
            value = when(filter.as_ref().clone(), value).end()?;
        }
        self.check_shard(&params.partition_by)?;
        let described = format!("{kind:?} {}", span_ms.is_none());
        let parts =
            Vec::from_iter(params.partition_by.iter().cloned().chain([value.clone(), lit(described)]));
        let identity = expr_identity(&parts, &self.column_names(), functions)[..12].to_owned();
        let known = self.tallies.iter().position(|tally| tally.identity == identity);
        let tally = known.unwrap_or_else(|| {
            self.tallies.push(Tally {
                identity,
                kind,
                partition: params.partition_by.clone(),
                value,
                span_ms,
            });
            self.tallies.len() - 1
        });
        self.tallies[tally].span_ms = self.tallies[tally].span_ms.max(span_ms);
        let result = Expr::from(call.clone()).get_type(&self.schema()?)?;
        self.fact(FactKind::Window { tally, span_ms }, result)
    }

    fn fact(&mut self, kind: FactKind, data_type: DataType) -> Result<Expr> {
        if let Some(known) = self.facts.iter().find(|fact| fact.kind == kind) {
            return Ok(expr::column(known.column));
        } else if self.facts.len() == MAX_FACTS {
            return plan_err!("a check has at most {MAX_FACTS} different calls of OVER and {RESTRICTED}()");
        }
        self.facts.push(Fact { column: self.types.len(), kind });
        self.types.push(data_type);
        Ok(expr::column(self.types.len() - 1))
    }

    fn counted(&self, call: &WindowFunction) -> Result<(TallyKind, Expr)> {
        let is_distinct = call.params.distinct;
        match (call.fun.name(), &call.params.args[..]) {
            ("count", [value]) if is_distinct => Ok((TallyKind::Distinct, value.clone())),
            ("count", []) if !is_distinct => Ok((TallyKind::Count, lit(1_i64))),
            ("count", [Expr::Literal(value, _)]) if !value.is_null() => Ok((TallyKind::Count, lit(1_i64))),
            ("count", [value]) => {
                Ok((TallyKind::Count, when(value.clone().is_not_null(), lit(1_i64)).end()?))
            }
            ("sum", [value]) if !is_distinct => match value.get_type(&self.schema()?)? {
                integer if integer.is_integer() => Ok((TallyKind::Sum { scale: 0 }, value.clone())),
                DataType::Decimal128(_, scale) => Ok((TallyKind::Sum { scale }, value.clone())),
                other => plan_err!(
                    "a check adds up integers and decimals of up to 38 digits, and this is a {}; CAST it",
                    type_name(&other)
                ),
            },
            ("avg", _) => plan_err!("a check has no avg(); write `sum(x) OVER w > limit * count(x) OVER w`"),
            (name, _) => plan_err!(
                "a check can use count(…), count(DISTINCT …) and sum(…) with OVER, and not this {name}(); \
                 let a pipeline write it to Redis, and look it up"
            ),
        }
    }

    /// A frame includes both its ends, and times are whole milliseconds.
    fn span_ms(&self, params: &WindowFunctionParams) -> Result<Option<i64>> {
        let frame = &params.window_frame;
        let time = self.request.columns.len();
        let is_by_time =
            matches!(&params.order_by[..], [key] if key.asc && expr::position(&key.expr) == Some(time));
        let is_whole = params.order_by.iter().all(|key| !key.expr.any_column_refs());
        let reaches_now = frame.end_bound == WindowFrameBound::CurrentRow || frame.end_bound.is_unbounded();
        match &frame.start_bound {
            start if start.is_unbounded() && reaches_now && (is_by_time || is_whole) => Ok(None),
            WindowFrameBound::Preceding(length)
                if is_by_time
                    && reaches_now
                    && frame.units == WindowFrameUnits::Range
                    && let Some(length_ns @ 0..) = interval_ns(&lit(length.clone())) =>
            {
                Ok(Some(length_ns / 1_000_000 + 1))
            }
            _ => plan_err!(
                "in a check, write OVER (PARTITION BY … ORDER BY {REQUEST_TIME} RANGE INTERVAL '1 hour' PRECEDING), \
                 with a fixed length of up to 3660 days or UNBOUNDED"
            ),
        }
    }

    fn check_shard(&self, partition: &[Expr]) -> Result<()> {
        let Some(column) = self.shard_column else { return Ok(()) };
        if partition.iter().any(|key| expr::position(without_conversion(key)) == Some(column)) {
            return Ok(());
        }
        let name = &self.request.columns[column].name;
        plan_err!(
            "this check's state is kept by `{name}`, so each PARTITION BY must have it. Put this limit in a \
             pipeline or in another check, or drop `shard_by`, after which this check counts from zero"
        )
    }

    /// What identities know each column by. None of them reads a fact.
    fn column_names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(self.request.columns.iter().map(|column| column.name.clone()));
        names.resize(self.types.len(), REQUEST_TIME.to_owned());
        for lookup in &self.lookups {
            for (name, column) in names[lookup.first_column..].iter_mut().zip(&lookup.table.columns) {
                *name = format!("{}.{}", lookup.table.name, column.name);
            }
        }
        names
    }
}
