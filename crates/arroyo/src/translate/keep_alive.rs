//! Arroyo's sliding window forgets the rows it has buffered whenever it runs empty, so none may.
//!
//! Beats pass every filter on the way to a `hop`, form groups of their own in each of its
//! parallel copies, and are dropped after it.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, GroupByExpr, Select, SelectItem, SetExpr, TableFactor,
};
use weir_plan::{PlanError, folded};

use super::expressions::{joined, nested};
use super::spelling::{expression, relation_name};
use super::views::Views;

/// 0 in a row. In a beat, one of enough numbers to reach every copy of a window.
pub(super) const BEAT: &str = "weir_beat";

impl Views<'_> {
    /// If `select` groups by a `hop`, the condition that tells its rows from its beats.
    pub(super) fn row_condition(&self, select: &Select) -> Result<Option<Expr>, PlanError> {
        let listed = select.projection.iter().filter_map(|item| match item {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        });
        let keys = if let GroupByExpr::Expressions(keys, _) = &select.group_by { &keys[..] } else { &[] };
        if !listed.chain(keys).any(is_hop) {
            return Ok(None);
        }
        if keys.is_empty() {
            return Err(self.refusal("a hop() whose GROUP BY does not list its keys"));
        }
        expression(&format!("{BEAT} = 0"), self.place).map(Some)
    }

    pub(super) fn keep_alive(&mut self, select: &mut Select) -> Result<(), PlanError> {
        self.let_beats_in(select)?;
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            keys.push(expression(BEAT, self.place)?);
        }
        // A condition on the key itself would be moved before the window.
        let is_row = expression(&format!("max({BEAT}) = 0"), self.place)?;
        select.having = Some(match select.having.take() {
            Some(own) => joined(is_row, BinaryOperator::And, nested(own)),
            None => is_row,
        });
        Ok(())
    }

    fn let_beats_in(&mut self, select: &mut Select) -> Result<(), PlanError> {
        let [from] = &mut select.from[..] else { return Err(self.refusal("a join before a hop()")) };
        match &mut from.relation {
            _ if !from.joins.is_empty() => return Err(self.refusal("a join before a hop()")),
            TableFactor::Table { name, alias, .. } => {
                let name = relation_name(name);
                let qualifier = alias.as_ref().map_or(name.clone(), |alias| folded(&alias.name));
                let view = self.beating_view(&name)?;
                from.relation = self.reference(&view, Some(&qualifier))?;
            }
            TableFactor::Derived { subquery, .. } => self.carry_beats(&mut subquery.body)?,
            _ => return Err(self.refusal("this input of a hop()")),
        }
        if let Some(own) = select.selection.take() {
            let is_beat = expression(&format!("{BEAT} > 0"), self.place)?;
            select.selection = Some(joined(is_beat, BinaryOperator::Or, nested(own)));
        }
        Ok(())
    }

    fn carry_beats(&mut self, set: &mut SetExpr) -> Result<(), PlanError> {
        match set {
            SetExpr::Select(select) => {
                select.projection.push(SelectItem::UnnamedExpr(expression(BEAT, self.place)?));
                self.let_beats_in(select)
            }
            SetExpr::Query(query) => self.carry_beats(&mut query.body),
            SetExpr::SetOperation { left, right, .. } => {
                self.carry_beats(left).and_then(|()| self.carry_beats(right))
            }
            _ => Err(self.refusal("this input of a hop()")),
        }
    }

    fn beating_view(&mut self, name: &str) -> Result<String, PlanError> {
        let relation = &self.relations[name];
        let (None, Some(mut query)) = (&relation.beating, relation.query.clone()) else {
            return Ok(relation.beating.clone().unwrap_or_default());
        };
        let reader = std::mem::replace(&mut self.place, relation.place);
        self.carry_beats(&mut query.body)?;
        let view = self.fresh_name("beating");
        self.add_statement(&view, &query.to_string());
        self.place = reader;
        self.relations.entry(name.to_owned()).and_modify(|relation| relation.beating = Some(view.clone()));
        Ok(view)
    }
}

fn is_hop(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) => is_hop(inner),
        Expr::Function(call) => relation_name(&call.name) == "hop",
        _ => false,
    }
}
