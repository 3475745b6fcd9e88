//! Changes the columns of a whole relation.

use std::sync::Arc;

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use super::common_type::comparable;
use super::typed::Typed;

/// `value IN (SELECT …)`, and the like with `ANY` or `ALL`.
pub(super) fn settle_subquery_comparison(mut comparison: Expr, schema: &DFSchema) -> Result<Expr> {
    let (value, subquery) = match &mut comparison {
        Expr::InSubquery(comparison) => (&mut comparison.expr, &mut comparison.subquery.subquery),
        Expr::SetComparison(comparison) => (&mut comparison.expr, &mut comparison.subquery.subquery),
        _ => return Ok(comparison),
    };
    if subquery.schema().fields().len() == 1 {
        let given = Typed::new(value.as_ref().clone(), schema)?;
        let mut sides = comparable(vec![given, column_of(subquery, 0)]);
        **value = sides.remove(0).expr;
        *subquery = with_columns(Arc::clone(subquery), |_, _| sides[0].clone())?;
    }
    Ok(comparison)
}

pub(super) fn column_of(rows: &LogicalPlan, position: usize) -> Typed {
    let (qualifier, field) = rows.schema().qualified_field(position);
    Typed { expr: Expr::from((qualifier, field)), data_type: field.data_type().clone() }
}

/// `rows` with each column changed, under the names that they have.
pub(crate) fn with_columns(
    rows: Arc<LogicalPlan>,
    change: impl Fn(usize, Typed) -> Typed,
) -> Result<Arc<LogicalPlan>> {
    let names = NamePreserver::new_for_projection();
    let columns = (0..rows.schema().fields().len()).map(|position| {
        let column = column_of(&rows, position);
        names.save(&column.expr).restore(change(position, column).expr)
    });
    let columns: Vec<Expr> = columns.collect();
    if columns.iter().all(|column| matches!(column, Expr::Column(_))) {
        return Ok(rows);
    }
    Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(columns, rows)?)))
}
