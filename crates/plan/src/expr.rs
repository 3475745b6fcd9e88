//! Expressions over columns known by position, so that renaming changes nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::record_batch::{RecordBatch, RecordBatchOptions};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, ScalarValue, plan_err};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, Volatility, col};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use crate::or_else;
use crate::windows::window_call;

pub fn column(position: usize) -> Expr {
    col(format!("c{position}"))
}

/// The position, if `expr` is a bare column.
pub fn position(expr: &Expr) -> Option<usize> {
    let Expr::Column(column) = expr else { return None };
    column.name.strip_prefix('c')?.parse().ok()
}

/// The schema that positional expressions are evaluated against.
pub fn schema<'a>(types: impl IntoIterator<Item = &'a DataType>) -> SchemaRef {
    let field = |(position, data_type): (usize, &DataType)| {
        Field::new(format!("c{position}"), data_type.clone(), true)
    };
    Arc::new(Schema::new(types.into_iter().enumerate().map(field).collect::<Vec<_>>()))
}

/// Makes `expr` executable.
pub fn compile(expr: &Expr, schema: &SchemaRef) -> Result<Arc<dyn PhysicalExpr>> {
    let schema = DFSchema::try_from(Arc::clone(schema))?;
    let expr = expr.clone().transform_up(|node| Ok(or_else::rewrite(node)))?.data;
    create_physical_expr(&expr, &schema, &ExecutionProps::new(), &Default::default())
}

/// Checks an expression that names columns of `named`, makes it positional and folds its constants.
pub(crate) fn prepare(expr: &Expr, named: &DFSchema) -> Result<Expr> {
    let positional = expr.clone().transform_up(|node| {
        refuse_unsupported(&node)?;
        Ok(match node {
            Expr::Column(name) => Transformed::yes(column(named.index_of_column(&name)?)),
            Expr::Alias(alias) => Transformed::yes(*alias.expr),
            other => Transformed::no(other),
        })
    })?;
    let schema = DFSchema::try_from(schema(named.fields().iter().map(|field| field.data_type())))?;
    let simplifier = ExprSimplifier::new(SimplifyContext::builder().with_schema(Arc::new(schema)).build());
    let simplify = |expr| {
        let simplified = simplifier.simplify(expr)?.unalias_nested();
        simplified.data.apply(refuse_failing_constant)?;
        Ok(simplified)
    };
    match positional.data {
        // The simplifier may swap an aggregate for an expression over other aggregates.
        call @ (Expr::AggregateFunction(_) | Expr::WindowFunction(_)) => {
            Ok(call.map_children(simplify)?.data)
        }
        scalar => Ok(simplify(scalar)?.data),
    }
}

/// The value of `expr`, if it is the same for every row.
pub fn constant(expr: &Expr) -> Option<ScalarValue> {
    match prepare(expr, &DFSchema::empty()) {
        Ok(Expr::Literal(value, _)) => Some(value),
        _ => None,
    }
}

/// The simplifier leaves a call on constants in place if it fails. It would then fail every row.
fn refuse_failing_constant(expr: &Expr) -> Result<TreeNodeRecursion> {
    if matches!(expr, Expr::ScalarFunction(_)) && !expr.any_column_refs() {
        let options = RecordBatchOptions::new().with_row_count(Some(1));
        let one_row = RecordBatch::try_new_with_options(schema([]), Vec::new(), &options)?;
        compile(expr, one_row.schema_ref())?.evaluate(&one_row)?;
    }
    Ok(TreeNodeRecursion::Continue)
}

fn refuse_unsupported(expr: &Expr) -> Result<()> {
    if let Some((name, _)) = window_call(expr) {
        return plan_err!(
            "{name}() must be a GROUP BY key of its own: SELECT {name}(…) AS window … GROUP BY window"
        );
    }
    match expr {
        Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => {
            plan_err!(
                "{}() would give other results after a restart; use the row's own time or ids",
                call.name()
            )
        }
        Expr::Exists(_)
        | Expr::InSubquery(_)
        | Expr::ScalarSubquery(_)
        | Expr::SetComparison(_)
        | Expr::OuterReferenceColumn(..) => {
            plan_err!("a subquery is supported in FROM only")
        }
        Expr::Placeholder(_) => plan_err!("write a setting as ${{name}}"),
        _ => Ok(()),
    }
}

/// `expr` with each column replaced by its definition.
pub(crate) fn inline(expr: &Expr, definitions: &[Expr]) -> Expr {
    let inlined = expr.clone().transform_up(|node| {
        Ok(match position(&node).and_then(|position| definitions.get(position)) {
            Some(definition) => Transformed::yes(definition.clone()),
            None => Transformed::no(node),
        })
    });
    inlined.map_or_else(|_| expr.clone(), |inlined| inlined.data)
}

/// The positions of the columns that `expr` reads.
pub(crate) fn columns_read(expr: &Expr) -> BTreeSet<usize> {
    let mut read = BTreeSet::new();
    let _ = expr.apply(|node| {
        read.extend(position(node));
        Ok(TreeNodeRecursion::Continue)
    });
    read
}
