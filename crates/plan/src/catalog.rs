//! The tables, views and functions that a query may name.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, TableReference, plan_datafusion_err};
use datafusion::execution::{FunctionRegistry, SessionStateDefaults};
use datafusion::logical_expr::builder::LogicalTableSource;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner};
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF};
use datafusion::sql::planner::{ParserOptions, SqlToRel};

use crate::error::suggestion;
use crate::json;
use crate::windows::window_markers;

/// The user-defined functions, which take precedence over built-in ones of the same name.
#[derive(Clone, Debug, Default)]
pub struct Functions {
    pub scalars: Vec<Arc<ScalarUDF>>,
    pub aggregates: Vec<Arc<AggregateUDF>>,
}

impl Functions {
    /// Makes these, and the JSON functions and operators, available to a batch query.
    pub fn add_to(&self, registry: &mut dyn FunctionRegistry) -> Result<()> {
        json::functions()
            .iter()
            .chain(&self.scalars)
            .try_for_each(|function| registry.register_udf(Arc::clone(function)).map(drop))?;
        self.aggregates
            .iter()
            .try_for_each(|function| registry.register_udaf(Arc::clone(function)).map(drop))?;
        registry.register_expr_planner(Arc::new(json::Arrows))
    }
}

pub(crate) struct Catalog {
    relations: BTreeMap<String, SchemaRef>,
    scalars: BTreeMap<String, Arc<ScalarUDF>>,
    aggregates: BTreeMap<String, Arc<AggregateUDF>>,
    window_functions: BTreeMap<String, Arc<WindowUDF>>,
    expr_planners: Vec<Arc<dyn ExprPlanner>>,
    options: ConfigOptions,
}

macro_rules! by_name_and_alias {
    ($functions:expr) => {{
        let mut named = BTreeMap::new();
        for function in $functions {
            for alias in function.aliases() {
                named.insert(alias.clone(), Arc::clone(&function));
            }
            named.insert(function.name().to_owned(), function);
        }
        named
    }};
}

impl Catalog {
    pub fn new(functions: &Functions) -> Self {
        let scalars = [
            SessionStateDefaults::default_scalar_functions(),
            window_markers(),
            json::functions(),
            functions.scalars.clone(),
        ];
        let aggregates = [SessionStateDefaults::default_aggregate_functions(), functions.aggregates.clone()];
        Self {
            relations: BTreeMap::new(),
            scalars: by_name_and_alias!(scalars.concat()),
            aggregates: by_name_and_alias!(aggregates.concat()),
            window_functions: by_name_and_alias!(SessionStateDefaults::default_window_functions()),
            expr_planners: [vec![Arc::new(json::Arrows) as _], SessionStateDefaults::default_expr_planners()]
                .concat(),
            options: ConfigOptions::default(),
        }
    }

    /// Returns false if the name is taken.
    pub fn add_relation(&mut self, name: &str, schema: SchemaRef) -> bool {
        self.relations.insert(name.to_owned(), schema).is_none()
    }

    pub fn planner(&self) -> SqlToRel<'_, Self> {
        let options = ParserOptions::new().with_collect_spans(true).with_map_string_types_to_utf8view(false);
        SqlToRel::new_with_options(self, options)
    }
}

impl ContextProvider for Catalog {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let schema = self.relations.get(name.table()).filter(|_| name.schema().is_none());
        let schema = schema.ok_or_else(|| {
            let help = suggestion(name.table(), self.relations.keys().map(String::as_str));
            let help = help.map(|help| format!("; {help}")).unwrap_or_default();
            plan_datafusion_err!("no table or view `{name}` is declared above this line{help}")
        })?;
        Ok(Arc::new(LogicalTableSource::new(Arc::clone(schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.expr_planners
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.scalars.get(name).cloned()
    }

    fn get_higher_order_meta(&self, _name: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.aggregates.get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.window_functions.get(name).cloned()
    }

    fn get_variable_type(&self, _names: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    fn udf_names(&self) -> Vec<String> {
        self.scalars.keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.aggregates.keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.window_functions.keys().cloned().collect()
    }
}
