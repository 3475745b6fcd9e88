//! Plans a pipeline's statements in order.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{LogicalPlan, lit, when};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::sql::sqlparser::ast::{self, Ident, Query};

use datafusion::sql::sqlparser::tokenizer::Location;

use crate::catalog::{Catalog, Functions};
use crate::dataflow::{NodeId, Pipeline, Sink};
use crate::error::{Place, PlanError, suggestion};
use crate::lineage::Lineage;
use crate::lower::Graph;
use crate::options::Options;
use crate::parse::{Statement, name_of, parse, parse_query};
use crate::settings::Settings;
use crate::table::{Column, ColumnKind, TIMESTAMP, Table, type_name};
use crate::{expr, fingerprint, placement, prune};

/// The name of the one sink of a [`plan_query`].
pub const QUERY_SINK: &str = "the query";

/// Says which of the two texts an error points into.
#[derive(Debug)]
pub enum QueryError {
    InDeclarations(PlanError),
    InQuery(PlanError),
}

/// Plans `sql`, or says where and why it cannot run correctly.
pub fn plan(sql: &str, settings: &Settings, functions: &Functions) -> Result<Pipeline, PlanError> {
    let planner = Planner::over(sql, settings, functions)?;
    if planner.sinks.is_empty() {
        let place = Place { line: sql.lines().count().max(1) as u64, column: 1 };
        return Err(PlanError::new(place, "this pipeline writes nothing; add an INSERT INTO"));
    }
    finish(planner, functions)
}

/// Plans one `SELECT` over the tables and views of `declarations`, whose own sinks get nothing.
pub fn plan_query(
    declarations: &str,
    query: &str,
    settings: &Settings,
    functions: &Functions,
) -> Result<Pipeline, QueryError> {
    let mut planner = Planner::over(declarations, settings, functions).map_err(QueryError::InDeclarations)?;
    // What a sink would get can be selected like a view.
    for sink in std::mem::take(&mut planner.sinks) {
        planner.catalog.add_relation(&sink.table.name, sink.table.schema());
        planner.graph.memory.insert(sink.table.name.clone(), sink.inputs);
        planner.graph.tables.insert(sink.table.name.clone(), Table { is_memory: true, ..sink.table });
    }
    let planned = parse_query(query, settings).and_then(|query| {
        let (start, place) = (Location::new(1, 1), Place { line: 1, column: 1 });
        let (columns, event_time, options) = (Vec::new(), None, Options::new(place));
        let name = QUERY_SINK.to_owned();
        let table = Table {
            name: name.clone(),
            place,
            columns,
            checks: Vec::new(),
            event_time,
            options,
            is_lookup: false,
            is_memory: false,
        };
        planner.graph.tables.insert(name.clone(), table);
        planner.insert(&Ident::with_quote_and_span('"', start.span_to(start), name), &[], query)?;
        finish(planner, functions)
    });
    planned.map_err(QueryError::InQuery)
}

fn finish(
    Planner { graph, sinks, warnings, .. }: Planner,
    functions: &Functions,
) -> Result<Pipeline, PlanError> {
    if let Some(source) =
        graph.sources.iter().find(|source| sinks.iter().any(|sink| sink.table.name == source.table.name))
    {
        let message = format!("`{}` is both read and written; use a view to name a query", source.table.name);
        return Err(PlanError::new(source.table.place, message));
    }
    let mut pipeline =
        Pipeline { sources: graph.sources, sinks, lookups: graph.lookups, nodes: graph.nodes, warnings };
    let mut lineage = graph.lineage;
    prune::drop_unused_nodes(&mut pipeline, &mut lineage);
    for source in pipeline.sources.iter().filter(|source| source.table.event_time.is_none()) {
        if pipeline.windows().any(|(window, _)| pipeline.feeds(source.node, window)) {
            let message = format!(
                "`{}` has no event time, so its windows see every row at 1970-01-01",
                source.table.name
            );
            pipeline.warnings.push(
                PlanError::new(source.table.place, message)
                    .with_help("add WATERMARK FOR <timestamp column>".to_owned()),
            );
        }
    }
    placement::place(&mut pipeline, &lineage);
    fingerprint::assign(&mut pipeline, functions);
    prune::blank_unused_columns(&mut pipeline);
    Ok(pipeline)
}

struct Planner {
    catalog: Catalog,
    graph: Graph,
    sinks: Vec<Sink>,
    warnings: Vec<PlanError>,
}

impl Planner {
    fn over(sql: &str, settings: &Settings, functions: &Functions) -> Result<Self, PlanError> {
        let mut planner = Self {
            catalog: Catalog::new(functions),
            graph: Graph::default(),
            sinks: Vec::new(),
            warnings: Vec::new(),
        };
        for statement in parse(sql, settings)? {
            match statement {
                Statement::Table(text) => planner.table(Table::declare(*text, &planner.catalog)?)?,
                Statement::View { name, columns, query } => planner.view(&name, &columns, query)?,
                Statement::Insert { table, columns, query } => planner.insert(&table, &columns, query)?,
            }
        }
        Ok(planner)
    }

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
        if let Some(twice) =
            names.iter().find(|name| table.columns.iter().filter(|column| column.name == **name).count() > 1)
        {
            return Err(PlanError::new(
                place,
                format!("two columns are called `{}`; rename one with AS", twice),
            ));
        } else if table.is_memory && self.graph.views.contains_key(&name) {
            return Err(PlanError::new(
                place,
                format!(
                    "`{name}` has been read already; insert into a memory table before selecting from it"
                ),
            ));
        }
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
                // As in Arroyo, a sink gets the JSON for "no value".
                Some(given)
                    if self.graph.lineage[node][given] == Lineage::Json
                        && column.data_type.is_string()
                        && !table.is_memory =>
                {
                    let or_null =
                        when(expr::column(given).is_null(), lit("null")).otherwise(expr::column(given));
                    or_null.map_err(|error| PlanError::from_datafusion(&error, place))?
                }
                Some(given) if fits(&types[given], &column.data_type) => {
                    if column.data_type.is_integer()
                        && types[given].is_numeric()
                        && !types[given].is_integer()
                    {
                        let message = format!(
                            "`{name}.{}` is an integer, so the fraction of `{}` is cut off",
                            column.name, names[given]
                        );
                        self.warnings.push(
                            PlanError::new(place, message)
                                .with_help("say what you mean with round() and CAST".to_owned()),
                        );
                    }
                    expr::column(given)
                }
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
            _ if table.is_memory => {
                self.catalog.add_relation(&name, table.schema());
                self.graph.memory.entry(name).or_default().push(node);
            }
            Some(sink) => sink.inputs.push(node),
            None => self.sinks.push(Sink { table, inputs: vec![node] }),
        }
        Ok(())
    }

    /// The node that gives the query's rows, and the names of its columns.
    fn query(&mut self, owner: &Ident, query: Box<Query>) -> Result<(NodeId, Vec<String>), PlanError> {
        self.graph.current = (name_of(owner), owner.span.start.into());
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
    if table.is_lookup
        || table.event_time.is_some()
        || !table.checks.is_empty()
        || table.columns.iter().any(|column| column.kind != ColumnKind::Payload)
    {
        let message = format!(
            "`{}` is written to, so it is no lookup table and has no WATERMARK, GENERATED, METADATA or CHECK",
            table.name
        );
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
    Column {
        name: name.to_owned(),
        place,
        data_type,
        nullable: true,
        is_json: false,
        kind: ColumnKind::Payload,
    }
}

/// Whether a value may be cast without being asked. Text is never parsed, since that is what
/// columns in the wrong order look like.
fn fits(given: &DataType, wanted: &DataType) -> bool {
    match (given, wanted) {
        (DataType::Null, _) | (DataType::Timestamp(..), DataType::Timestamp(..)) => true,
        (DataType::List(given), DataType::List(wanted)) => fits(given.data_type(), wanted.data_type()),
        _ if wanted.is_numeric() => given.is_numeric(),
        _ if wanted.is_string() => !given.is_nested(),
        _ => given.equals_datatype(wanted),
    }
}
