//! Keeps the meaning of expressions on Arroyo, or says where it cannot.
//!
//! Arroyo reads `0.01` as a float, lets integers wrap, cuts off quotients and casts, and compares
//! intervals field by field. So each such step is spelled out in terms that it computes exactly.

mod node;
mod operands;
mod part;
mod scope;
mod steps;

use std::collections::BTreeSet;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::DFSchema;
use datafusion::sql::sqlparser::ast::{
    Cte, Expr, Query, Select, SelectItem, SetExpr, TableFactor, With, helpers::attached_token::AttachedToken,
};
use weir_plan::meaning::Fraction;
use weir_plan::{Place, PlanError, Typer, folded, plain_message};

use self::operands::each_outermost;
use self::part::Part;
use self::scope::Scope;
use super::spelling::{identifier, query, quoted};

pub(super) struct Exact<'a> {
    typer: &'a Typer,
    /// Of the statement.
    place: Place,
    /// The `WITH` queries in scope, as they were written.
    named: Vec<Cte>,
}

impl<'a> Exact<'a> {
    pub fn new(typer: &'a Typer, place: Place) -> Self {
        Self { typer, place, named: Vec::new() }
    }

    pub fn view(&mut self, body: &mut Query) -> Result<(), PlanError> {
        let outer = self.named.len();
        for cte in body.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            let written = cte.clone();
            self.view(&mut cte.query)?;
            self.named.push(written);
        }
        let respelled = self.set(&mut body.body);
        self.named.truncate(outer);
        respelled
    }

    /// As [`Self::view`], for rows that go into columns of these types.
    pub fn insert(&mut self, body: &mut Query, columns: &[DataType]) -> Result<(), PlanError> {
        let mut whole = SetExpr::Query(Box::new(body.clone()));
        // The relay reads a number from text, and sets its row aside if it does not fit.
        let sent = |given: &DataType, column: &DataType| match column.is_integer() {
            true if given.is_decimal() => DataType::Utf8,
            true => given.clone(),
            false => column.clone(),
        };
        let given = self.columns(&whole)?;
        let types = given.fields().iter().zip(columns).map(|(given, column)| sent(given.data_type(), column));
        self.branch(&mut whole, &Vec::from_iter(types))?;
        *body = match whole {
            SetExpr::Query(query) => *query,
            other => self.query_of(other)?,
        };
        Ok(())
    }

    fn set(&mut self, set: &mut SetExpr) -> Result<(), PlanError> {
        match set {
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(query) => self.view(query),
            SetExpr::SetOperation { .. } => {
                let united = self.columns(set)?;
                self.branch(
                    set,
                    &Vec::from_iter(united.fields().iter().map(|field| field.data_type().clone())),
                )
            }
            _ => Ok(()),
        }
    }

    /// Respells `set`, and converts its columns to `wanted` where Arroyo would not.
    fn branch(&mut self, set: &mut SetExpr, wanted: &[DataType]) -> Result<(), PlanError> {
        if let SetExpr::SetOperation { left, right, .. } = set {
            return self.branch(left, wanted).and_then(|()| self.branch(right, wanted));
        }
        let given = self.columns(set)?;
        self.set(set)?;
        let (mut inner_names, mut items, mut converts) = (Vec::new(), Vec::new(), false);
        for (position, (field, to)) in given.fields().iter().zip(wanted).enumerate() {
            let inner_name = format!("column_{position}");
            let column = Part::new(inner_name.clone(), field.data_type().clone());
            let converted = column.converted(to, Fraction::Refuse).map_err(|cause| self.refusal(&cause))?;
            converts |= converted.sql != inner_name;
            items.push(format!("{} AS {}", converted.sql, identifier(field.name())));
            inner_names.push(inner_name);
        }
        if converts {
            let outer =
                format!("SELECT {} FROM (SELECT 1) AS given ({})", items.join(", "), inner_names.join(", "));
            let mut outer = *query(&outer, self.place)?.body;
            if let SetExpr::Select(select) = &mut outer
                && let TableFactor::Derived { subquery, .. } = &mut select.from[0].relation
            {
                std::mem::swap(subquery.body.as_mut(), set);
            }
            *set = outer;
        }
        Ok(())
    }

    fn select(&mut self, select: &mut Select) -> Result<(), PlanError> {
        let columns = self.readable(select)?;
        let (scope, place) = (Scope { typer: self.typer, columns: &columns }, self.place);
        let respell = |expr: &mut Expr| scope.respell(expr, place);
        for tables in &mut select.from {
            for join in &mut tables.joins {
                each_outermost(&mut join.join_operator, respell)?;
            }
            let joined = tables.joins.iter_mut().map(|join| &mut join.relation);
            for relation in [&mut tables.relation].into_iter().chain(joined) {
                if let TableFactor::Derived { subquery, .. } = relation {
                    self.view(subquery)?;
                }
            }
        }
        each_outermost(&mut select.projection, respell)?;
        each_outermost(&mut select.selection, respell)?;
        each_outermost(&mut select.group_by, respell)?;
        each_outermost(&mut select.having, respell)?;
        each_outermost(&mut select.named_window, respell)
    }

    /// The columns of the `FROM`, and those that the `SELECT` list names, which later clauses may read.
    fn readable(&self, select: &Select) -> Result<DFSchema, PlanError> {
        let mut reader = query("SELECT 1", self.place)?;
        if let SetExpr::Select(reader) = reader.body.as_mut() {
            reader.from.clone_from(&select.from);
        }
        let mut columns =
            self.typer.read_by(self.query_of(*reader.body)?).map_err(|error| self.failure(&error))?;
        let is_alias = |name: &String| {
            let names = |item: &SelectItem| matches!(item, SelectItem::ExprWithAlias { alias, .. } if folded(alias) == *name);
            select.projection.iter().any(names)
        };
        let given = self.columns(&SetExpr::Select(Box::new(select.clone())))?;
        let aliases = given.fields().iter().filter(|field| is_alias(field.name()));
        let aliases: Vec<Field> = aliases.map(|field| field.as_ref().clone()).collect();
        columns.merge(&DFSchema::try_from(Schema::new(aliases)).map_err(|error| self.failure(&error))?);
        Ok(columns)
    }

    fn columns(&self, set: &SetExpr) -> Result<DFSchema, PlanError> {
        let mut set = set.clone();
        if let SetExpr::Select(select) = &mut set {
            name_apart(&mut select.projection);
        }
        self.typer.given_by(self.query_of(set)?).map_err(|error| self.failure(&error))
    }

    fn query_of(&self, body: SetExpr) -> Result<Query, PlanError> {
        let with =
            With { with_token: AttachedToken::empty(), recursive: false, cte_tables: self.named.clone() };
        let with = Some(with).filter(|with| !with.cte_tables.is_empty());
        Ok(Query { with, body: Box::new(body), ..query("SELECT 1", self.place)? })
    }

    fn failure(&self, error: &datafusion::common::DataFusionError) -> PlanError {
        PlanError::new(self.place, format!("cannot translate this for Arroyo: {}", plain_message(error)))
    }

    fn refusal(&self, cause: &str) -> PlanError {
        PlanError::new(self.place, format!("Arroyo cannot {cause}"))
    }
}

/// Within a `UNION`, a `SELECT` may give two columns of one name. By itself it may not.
fn name_apart(items: &mut [SelectItem]) {
    let mut taken = BTreeSet::new();
    for (position, item) in items.iter_mut().enumerate() {
        let SelectItem::UnnamedExpr(expr) = item else { continue };
        let own_name = match &expr {
            Expr::Identifier(name) => Some(folded(name)),
            Expr::CompoundIdentifier(parts) => parts.last().map(folded),
            _ => None,
        };
        if !own_name.is_some_and(|name| taken.insert(name)) {
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias: quoted(&format!("column {position}")),
            };
        }
    }
}
