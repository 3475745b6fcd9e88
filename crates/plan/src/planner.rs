//! Plans a pipeline's statements in order.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{LogicalPlan, lit};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::sql::sqlparser::ast::{self, Ident, Query};

use crate::catalog::{Catalog, Functions};
use crate::dataflow::{NodeId, Pipeline, Sink};
use crate::error::{Place, PlanError, suggestion};
use crate::lower::Graph;
use crate::parse::{Statement, name_of, parse};
use crate::settings::Settings;
use crate::table::{Column, ColumnKind, TIMESTAMP, Table, type_name};
use crate::{expr, fingerprint, placement, prune};

/// Plans `sql`, or says where and why it cannot run correctly.
pub fn plan(sql: &str, settings: &Settings, functions: &Functions) -> Result<Pipeline, PlanError> {
    let mut planner =
        Planner { catalog: Catalog::new(functions), graph: Graph::default(), sinks: Vec::new() };
    for statement in parse(sql, settings)? {
        match statement {
            Statement::Table(text) => planner.table(Table::declare(*text, &planner.catalog)?)?,
            Statement::View { name, columns, query } => planner.view(&name, &columns, query)?,
            Statement::Insert { table, columns, query } => planner.insert(&table, &columns, query)?,
        }
    }
    let Planner { graph, sinks, .. } = planner;
    if sinks.is_empty() {
        let place = Place { line: sql.lines().count().max(1) as u64, column: 1 };
        return Err(PlanError::new(place, "this pipeline writes nothing; add an INSERT INTO"));
    }
    if let Some(source) =
        graph.sources.iter().find(|source| sinks.iter().any(|sink| sink.table.name == source.table.name))
    {
        let message = format!("`{}` is both read and written; use a view to name a query", source.table.name);
        return Err(PlanError::new(source.table.place, message));
    }
    let mut pipeline = Pipeline { sources: graph.sources, sinks, nodes: graph.nodes };
    let mut lineage = graph.lineage;
    prune::drop_unused_nodes(&mut pipeline, &mut lineage);
    placement::place(&mut pipeline, &lineage);
    fingerprint::assign(&mut pipeline, functions);
    prune::blank_unused_columns(&mut pipeline);
    Ok(pipeline)
}

struct Planner {
    catalog: Catalog,
    graph: Graph,
    sinks: Vec<Sink>,
}

impl Planner {
    fn table(&mut self, table: Table) -> Result<(), PlanError> {
        if !self.catalog.add_relation(&table.name, table.schema()) {
            return Err(PlanError::new(table.place, format!("`{}` is declared twice", table.name)));
        }
        self.graph.tables.insert(table.name.clone(), table);
        Ok(())
    }

    fn view(&mut self, ident: &Ident, columns: &[Ident], query: Box<Query>) -> Result<(), PlanError> {
        let (name, place) = (name_of(ident), ident.span.start);
        let (node, mut names) = self.query(ident, query)?;
        if !columns.is_empty() && columns.len() != names.len() {
            let message =
                format!("the view names {} columns, but its query gives {}", columns.len(), names.len());
            return Err(PlanError::new(place, message));
        } else if !columns.is_empty() {
            names = columns.iter().map(name_of).collect();
        }
        let fields = names
            .iter()
            .zip(self.graph.types(node))
            .map(|(name, data_type)| Field::new(name, data_type, true));
        if !self.catalog.add_relation(&name, Arc::new(Schema::new(fields.collect::<Vec<_>>()))) {
            return Err(PlanError::new(place, format!("`{name}` is declared twice")));
        }
        self.graph.views.insert(name, node);
        Ok(())
    }

    fn insert(&mut self, ident: &Ident, listed: &[Ident], query: Box<Query>) -> Result<(), PlanError> {
        let (name, place) = (name_of(ident), Place::from(ident.span.start));
        let (node, names) = self.query(ident, query)?;
        let types = self.graph.types(node);
        let Some(table) = self.graph.tables.get_mut(&name) else {
            return Err(PlanError::new(place, format!("no table `{name}` is declared above this line"))
                .with_help(suggestion(&name, self.graph.tables.keys().map(String::as_str))));
        };
        if table.columns.is_empty() {
            table.columns =
                names.iter().zip(&types).map(|(name, data_type)| inferred(name, data_type, place)).collect();
        }
        let table = table.clone();
        let targets = targets(&table, listed, place)?;
        if targets.len() != types.len() {
            let message =
                format!("`{name}` takes {} columns, but the query gives {}", targets.len(), types.len());
            return Err(PlanError::new(place, message));
        }
        let mut exprs = Vec::new();
        for column in &table.columns {
            let given = targets.iter().position(|target| *target == column.name);
            exprs.push(match given {
                Some(given) if fits(&types[given], &column.data_type) => expr::column(given),
                Some(given) => {
                    let (wanted, found) = (type_name(&column.data_type), type_name(&types[given]));
                    let message = format!(
                        "`{name}.{}` is {wanted}, but the query gives it `{}`, a {found}",
                        column.name, names[given]
                    );
                    return Err(PlanError::new(place, message)
                        .with_help("columns match by position; reorder them, or CAST".to_owned()));
                }
                None if column.nullable => lit(ScalarValue::Null),
                None => {
                    return Err(PlanError::new(
                        place,
                        format!("`{name}.{}` is NOT NULL and gets no value", column.name),
                    ));
                }
            });
        }
        let node = DFSchema::try_from(table.schema())
            .and_then(|schema| self.graph.project_as(node, exprs, &schema))
            .map_err(|error| PlanError::from_datafusion(&error, place))?;
        match self.sinks.iter_mut().find(|sink| sink.table.name == name) {
            Some(sink) => sink.inputs.push(node),
            None => self.sinks.push(Sink { table, inputs: vec![node] }),
        }
        Ok(())
    }

    /// The node that gives the query's rows, and the names of its columns.
    fn query(&mut self, owner: &Ident, query: Box<Query>) -> Result<(NodeId, Vec<String>), PlanError> {
        self.graph.current = name_of(owner);
        let names =
            |plan: &LogicalPlan| plan.schema().fields().iter().map(|field| field.name().clone()).collect();
        self.catalog
            .planner()
            .sql_statement_to_plan(ast::Statement::Query(query))
            .and_then(|plan| TypeCoercion::new().analyze(plan, &ConfigOptions::default()))
            .and_then(|plan| Ok((self.graph.lower(&plan)?, names(&plan))))
            .map_err(|error| PlanError::from_datafusion(&error, owner.span.start.into()))
    }
}

/// The names of the columns that an `INSERT` fills, in the query's order.
fn targets(table: &Table, listed: &[Ident], place: Place) -> Result<Vec<String>, PlanError> {
    if table.event_time.is_some() || table.columns.iter().any(|column| column.kind != ColumnKind::Payload) {
        let message =
            format!("`{}` is written to, so it has no WATERMARK, GENERATED or METADATA", table.name);
        return Err(PlanError::new(place, message));
    }
    let known = || table.columns.iter().map(|column| column.name.as_str());
    if listed.is_empty() {
        return Ok(known().map(str::to_owned).collect());
    }
    let mut names = Vec::new();
    for ident in listed {
        let name = name_of(ident);
        if !known().any(|known| known == name) {
            return Err(PlanError::new(ident.span.start, format!("`{}` has no column `{name}`", table.name))
                .with_help(suggestion(&name, known())));
        } else if names.contains(&name) {
            return Err(PlanError::new(ident.span.start, format!("`{name}` is listed twice")));
        }
        names.push(name);
    }
    Ok(names)
}

fn inferred(name: &str, data_type: &DataType, place: Place) -> Column {
    let data_type = match data_type {
        DataType::Timestamp(..) => TIMESTAMP,
        text if text.is_string() || text.is_null() => DataType::Utf8,
        other => other.clone(),
    };
    Column { name: name.to_owned(), place, data_type, nullable: true, kind: ColumnKind::Payload }
}

/// Whether the cast keeps the value's meaning. A fraction is never cut off without a `CAST`.
fn fits(given: &DataType, wanted: &DataType) -> bool {
    match (given, wanted) {
        (DataType::Null, _) | (DataType::Timestamp(..), DataType::Timestamp(..)) => true,
        (DataType::List(given), DataType::List(wanted)) => fits(given.data_type(), wanted.data_type()),
        _ if wanted.is_integer() => given.is_integer(),
        _ if wanted.is_numeric() => given.is_numeric(),
        _ if wanted.is_string() => given.is_string(),
        _ => given.equals_datatype(wanted),
    }
}
