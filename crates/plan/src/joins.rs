//! Lowers the two joins that need no state of their own: within a window, and against a lookup table.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, JoinType, Result, plan_err};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{self, BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, lit};

use crate::dataflow::{Join, Lookup, NodeId, Op, Timing};
use crate::expr::{self, columns_read};
use crate::lineage::Lineage;
use crate::lower::Graph;
use crate::table::{ColumnKind, Table};

/// An `ON` clause, over the left columns followed by the right ones.
struct Condition {
    /// Equalities between an expression of the left side and one of the right.
    pairs: Vec<(Expr, Expr)>,
    rest: Vec<Expr>,
}

impl Graph {
    pub(crate) fn join(&mut self, join: &logical_expr::Join) -> Result<NodeId> {
        let (keeps_left, keeps_right) = match join.join_type {
            JoinType::Inner => (false, false),
            JoinType::Left => (true, false),
            JoinType::Right => (false, true),
            JoinType::Full => (true, true),
            other => return plan_err!("a {other} join is not supported; use LEFT JOIN and test for NULL"),
        };
        let left = self.lower(&join.left)?;
        let both = join.left.schema().join(join.right.schema())?;
        let condition = Condition::of(join, &both)?;
        let types: Vec<DataType> = both.fields().iter().map(|field| field.data_type().clone()).collect();
        let names = both.fields().iter().map(|field| field.name().clone()).collect();
        let timing = self.nodes[left].properties.timing;
        let node = match self.lookup_table(&join.right).cloned() {
            Some(table) => {
                let key = condition.lookup_key(&table, self.nodes[left].names.len()).filter(|_| !keeps_right);
                let Some(key) = key else {
                    return plan_err!(
                        "write a lookup as JOIN or LEFT JOIN {} ON <expression> = <its key column>, with other conditions in WHERE",
                        table.name
                    );
                };
                let known = self.lookups.iter().position(|known| known.name == table.name);
                let table = known.unwrap_or_else(|| {
                    self.lookups.push(table);
                    self.lookups.len() - 1
                });
                let lookup = Lookup {
                    table,
                    key: key.cast_to(&DataType::Utf8, &self.schema(left)?)?,
                    keeps_unmatched: keeps_left,
                };
                self.add(Op::Lookup(Box::new(lookup)), vec![left], &types, names, timing)?
            }
            None => {
                let right = self.lower(&join.right)?;
                if !matches!(timing, Timing::Windowed(_)) || self.nodes[right].properties.timing != timing {
                    return plan_err!(
                        "a join would have to remember every row for ever, unless both sides are grouped by the same \
                         tumble() or hop(), or the right side is a lookup table"
                    );
                }
                let lineage = [&self.lineage[left][..], &self.lineage[right]].concat();
                // Only rows of the same window ever meet.
                let is_same_window = |(left, right): &(Expr, Expr)| {
                    Lineage::of(left, &lineage).names_the_window()
                        && Lineage::of(left, &lineage) == Lineage::of(right, &lineage)
                };
                let width = self.nodes[left].names.len();
                let shifted: Vec<Expr> =
                    (0..types.len()).map(|column| expr::column(column.saturating_sub(width))).collect();
                let keys = condition.pairs.iter().filter(|pair| !is_same_window(pair));
                let keys = keys.map(|(left, right)| (left.clone(), expr::inline(right, &shifted))).collect();
                let filter = conjunction(condition.rest);
                let join = Join { keys, filter, keeps_left, keeps_right, are_unique: [false; 2] };
                self.add(Op::Join(Box::new(join)), vec![left, right], &types, names, timing)?
            }
        };
        self.project_as(node, (0..types.len()).map(expr::column).collect(), &join.schema)
    }

    fn lookup_table(&self, plan: &LogicalPlan) -> Option<&Table> {
        match plan {
            LogicalPlan::SubqueryAlias(alias) => self.lookup_table(&alias.input),
            LogicalPlan::TableScan(scan) => {
                self.tables.get(scan.table_name.table()).filter(|table| table.is_lookup)
            }
            _ => None,
        }
    }
}

impl Condition {
    fn of(join: &logical_expr::Join, both: &DFSchema) -> Result<Self> {
        let width = join.left.schema().fields().len();
        let mut condition = Self { pairs: Vec::new(), rest: Vec::new() };
        let on = join.on.iter().map(|(left, right)| left.clone().eq(right.clone()));
        for part in on.chain(join.filter.clone().map(split_conjunction_owned).unwrap_or_default()) {
            let part = expr::prepare(&part, both)?;
            let side = |expr: &Expr| {
                let read = columns_read(expr);
                Some(*read.first()? < width)
                    .filter(|&is_left| is_left == read.last().is_some_and(|&last| last < width))
            };
            match &part {
                Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
                    if side(left).zip(side(right)).is_some_and(|(a, b)| a != b) =>
                {
                    let (left, right) = if side(left) == Some(true) { (left, right) } else { (right, left) };
                    condition.pairs.push((left.as_ref().clone(), right.as_ref().clone()));
                }
                always if *always == lit(true) => {}
                _ => condition.rest.push(part),
            }
        }
        Ok(condition)
    }

    /// The expression that the table's key column is compared with, if that is all there is.
    fn lookup_key(&self, table: &Table, left_width: usize) -> Option<Expr> {
        let ([(key, column)], []) = (&self.pairs[..], &self.rest[..]) else { return None };
        let column = match column {
            Expr::Cast(cast) if cast.field.data_type().is_string() => &cast.expr,
            column => column,
        };
        let kind = &table.columns[expr::position(column)? - left_width].kind;
        matches!(kind, ColumnKind::Metadata(name) if name == "key").then(|| key.clone())
    }
}
