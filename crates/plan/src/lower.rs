//! DataFusion's logical plan to dataflow nodes. What a stream cannot do correctly is refused here.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, internal_err, plan_err};
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::logical_expr::builder::LogicalTableSource;
use datafusion::logical_expr::{Aggregate, ColumnUnnestList, Expr, ExprSchemable, LogicalPlan};

use crate::dataflow::{Grouping, Keeping, Node, NodeId, Op, Properties, Source, Timing, Window};
use crate::error::Place;
use crate::expr;
use crate::lineage::Lineage;
use crate::table::Table;
use crate::windows::{WINDOWED_FORM, shape_of, window_call, window_fields};

const MAX_NODES: usize = 5_000;

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub lineage: Vec<Vec<Lineage>>,
    pub sources: Vec<Source>,
    pub lookups: Vec<Table>,
    pub tables: BTreeMap<String, Table>,
    /// What has been inserted into each memory table so far.
    pub memory: BTreeMap<String, Vec<NodeId>>,
    pub views: BTreeMap<String, NodeId>,
    /// The view or sink whose query is being lowered.
    pub current: (String, Place),
}

impl Graph {
    pub fn lower(&mut self, plan: &LogicalPlan) -> Result<NodeId> {
        match plan {
            LogicalPlan::TableScan(scan) if scan.source.is::<LogicalTableSource>() => {
                self.scan(scan.table_name.table())
            }
            LogicalPlan::SubqueryAlias(alias) => self.lower(&alias.input),
            LogicalPlan::Projection(projection) => {
                let input = self.lower(&projection.input)?;
                let exprs = prepare_all(&projection.expr, projection.input.schema())?;
                self.project_as(input, exprs, &projection.schema)
            }
            LogicalPlan::Filter(filter) => {
                let input = self.lower(&filter.input)?;
                let predicate = expr::prepare(&filter.predicate, filter.input.schema())?;
                let predicate = predicate.cast_to(&DataType::Boolean, &self.schema(input)?)?;
                expr::compile(&predicate, &self.nodes[input].schema)?;
                let Node { names, properties: Properties { timing, .. }, .. } = self.nodes[input].clone();
                self.add(Op::Filter(Box::new(predicate)), vec![input], &self.types(input), names, timing)
            }
            LogicalPlan::Union(union) => self.union(&union.inputs, &union.schema),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => {
                let mut node = self.lower(&window.input)?;
                for function in prepare_all(&window.window_expr, window.input.schema())? {
                    node = self.over(node, function)?;
                }
                self.project_as(
                    node,
                    (0..window.schema.fields().len()).map(expr::column).collect(),
                    &window.schema,
                )
            }
            LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => plan_err!(
                "a stream has no end to ORDER BY or LIMIT; rank within a window with \
                 row_number() OVER (PARTITION BY window ORDER BY …)"
            ),
            LogicalPlan::Distinct(_) => plan_err!(
                "DISTINCT and UNION would remember every row for ever; use UNION ALL, or GROUP BY a window"
            ),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::EmptyRelation(_) | LogicalPlan::Values(_) | LogicalPlan::TableScan(_) => {
                plan_err!("a query must read FROM a source table")
            }
            LogicalPlan::Unnest(unnest) => {
                let input = self.lower(&unnest.input)?;
                let ([(column, ColumnUnnestList { depth: 1, .. })], []) =
                    (&unnest.list_type_columns[..], &unnest.struct_type_columns[..])
                else {
                    return plan_err!(
                        "a SELECT can unnest one array, by one level; unnest the next in an outer SELECT"
                    );
                };
                let types: Vec<DataType> =
                    unnest.schema.fields().iter().map(|field| field.data_type().clone()).collect();
                let Node { names, properties: Properties { timing, .. }, .. } = self.nodes[input].clone();
                self.add(Op::Unnest(*column), vec![input], &types, names, timing)
            }
            other => plan_err!("this kind of query is not supported: {}", other.display()),
        }
    }

    fn scan(&mut self, name: &str) -> Result<NodeId> {
        let read_before = self.sources.iter().find(|source| source.table.name == name);
        if let Some(node) = self.views.get(name).copied().or(read_before.map(|source| source.node)) {
            return Ok(node);
        }
        let Some(table) = self.tables.get(name).cloned() else {
            return internal_err!("the table {name} was planned but not declared");
        };
        if table.is_lookup {
            return plan_err!("`{name}` is a lookup table, so it can only be the right side of a JOIN");
        } else if table.is_memory {
            let Some(inputs) = self.memory.remove(name) else {
                return plan_err!("nothing has been inserted into the memory table `{name}` above this line");
            };
            let node =
                self.unite(inputs, table.columns.iter().map(|column| column.name.clone()).collect())?;
            self.views.insert(name.to_owned(), node);
            return Ok(node);
        }
        let mut lineage = vec![Lineage::Unknown; table.columns.len()];
        if let Some(event_time) = table.event_time {
            lineage[event_time.column] = Lineage::Time;
        }
        self.lineage.push(lineage);
        self.nodes.push(Node {
            op: Op::Source(self.sources.len()),
            inputs: Vec::new(),
            schema: expr::schema(table.columns.iter().map(|column| &column.data_type)),
            names: table.columns.iter().map(|column| column.name.clone()).collect(),
            view: table.name.clone(),
            place: table.place,
            properties: Properties::new(Timing::Stream { has_event_time: table.event_time.is_some() }),
        });
        self.sources.push(Source { table, node: self.nodes.len() - 1 });
        Ok(self.nodes.len() - 1)
    }

    /// Projects to exactly the types of `wanted`, which the expressions above were planned against.
    pub fn project_as(&mut self, input: NodeId, exprs: Vec<Expr>, wanted: &DFSchema) -> Result<NodeId> {
        let schema = self.schema(input)?;
        let types: Vec<DataType> = wanted.fields().iter().map(|field| field.data_type().clone()).collect();
        let exprs = exprs.into_iter().zip(&types).map(|(expr, data_type)| expr.cast_to(data_type, &schema));
        let exprs: Vec<Expr> = exprs.collect::<Result<_>>()?;
        let names = wanted.fields().iter().map(|field| field.name().clone()).collect();
        if exprs.iter().map(expr::position).eq((0..schema.fields().len()).map(Some)) {
            // All that is left of the projection is the names it gives.
            if self.nodes[input].view == self.current.0 {
                self.nodes[input].names = names;
            }
            return Ok(input);
        }
        for expr in &exprs {
            expr::compile(expr, &self.nodes[input].schema)?;
        }
        self.add(Op::Project(exprs), vec![input], &types, names, self.nodes[input].properties.timing)
    }

    fn union(&mut self, plans: &[Arc<LogicalPlan>], schema: &DFSchema) -> Result<NodeId> {
        let mut inputs = Vec::new();
        for plan in plans {
            let input = self.lower(plan)?;
            inputs.push(self.project_as(
                input,
                (0..schema.fields().len()).map(expr::column).collect(),
                schema,
            )?);
        }
        self.unite(inputs, schema.fields().iter().map(|field| field.name().clone()).collect())
    }

    fn unite(&mut self, inputs: Vec<NodeId>, names: Vec<String>) -> Result<NodeId> {
        if let [only] = inputs[..] {
            return Ok(only);
        }
        let mut timing = self.nodes[inputs[0]].properties.timing;
        for &input in &inputs {
            timing = match (timing, self.nodes[input].properties.timing) {
                (Timing::Stream { has_event_time: left }, Timing::Stream { has_event_time: right }) => {
                    Timing::Stream { has_event_time: left && right }
                }
                (Timing::Stream { .. }, _) | (_, Timing::Stream { .. }) => {
                    return plan_err!("UNION ALL cannot mix windowed rows with plain ones; use two INSERTs");
                }
                (left, right) if left == right => left,
                _ => Timing::Mixed,
            };
        }
        self.add(Op::Union, inputs.clone(), &self.types(inputs[0]), names, timing)
    }

    fn aggregate(&mut self, aggregate: &Aggregate) -> Result<NodeId> {
        let input = self.lower(&aggregate.input)?;
        let named = aggregate.input.schema();
        if matches!(aggregate.group_expr[..], [Expr::GroupingSet(_)]) {
            return plan_err!("ROLLUP, CUBE and GROUPING SETS are not supported; use UNION ALL");
        }
        let (mut hop, mut names_window) = (None, false);
        let mut grouping = Grouping { keys: Vec::new(), aggregates: Vec::new() };
        let mut names = vec!["window".to_owned()];
        // The query's column order, over the operator's own: window, keys, aggregates.
        let mut reorder = Vec::new();
        for (key, field) in aggregate.group_expr.iter().zip(aggregate.schema.fields()) {
            if let Some((name, arguments)) = window_call(key) {
                if hop.replace(shape_of(name, &prepare_all(arguments, named)?)?).is_some() {
                    return plan_err!("a GROUP BY has one window");
                }
                reorder.push(expr::column(0));
                continue;
            }
            let key = expr::prepare(key, named)?;
            let lineage = Lineage::of(&key, &self.lineage[input]);
            names_window |= lineage.names_the_window();
            reorder.push(match lineage {
                Lineage::Window => expr::column(0),
                Lineage::WindowStart => expr::column(0).field("start"),
                Lineage::WindowEnd => expr::column(0).field("end"),
                _ => {
                    grouping.keys.push(key);
                    names.push(field.name().clone());
                    expr::column(grouping.keys.len())
                }
            });
        }
        let mut columns = grouping.keys.clone();
        for call in &aggregate.aggr_expr {
            names.push(call.schema_name().to_string());
            columns.push(expr::prepare(call, named)?);
            reorder.push(expr::column(columns.len()));
            let Some(Expr::AggregateFunction(call)) = columns.last() else {
                return internal_err!("{call} is not an aggregate");
            };
            grouping.aggregates.push(call.clone());
        }
        let schema = self.schema(input)?;
        let types = columns.iter().map(|column| column.get_type(&schema));
        let types: Vec<DataType> =
            [Ok(DataType::Struct(window_fields()))].into_iter().chain(types).collect::<Result<_>>()?;
        let (op, timing) = match (self.nodes[input].properties.timing, hop) {
            (Timing::Stream { has_event_time: true }, Some((hop, session_gap_ns))) => {
                let timing = if session_gap_ns.is_some() { Timing::Mixed } else { Timing::Windowed(hop) };
                let window = Window {
                    hop,
                    session_gap_ns,
                    grouping,
                    keeping: Keeping::default(),
                    aggregate_identities: Vec::new(),
                    former_names: [None, None],
                };
                (Op::Window(Box::new(window)), timing)
            }
            (Timing::Stream { .. }, Some(_)) => {
                return plan_err!(
                    "a window needs event time; add WATERMARK FOR <timestamp column> to the source table"
                );
            }
            (Timing::Stream { .. }, None) => {
                return plan_err!(
                    "an aggregate without a window would keep updating, and its state would grow without bound; {WINDOWED_FORM}"
                );
            }
            (Timing::Windowed(inner), outer)
                if outer.map_or(names_window, |outer| outer == (inner, None)) =>
            {
                (Op::Regroup(grouping), Timing::Windowed(inner))
            }
            (Timing::Windowed(_), None) => {
                return plan_err!("windowed rows are grouped within their window; GROUP BY window too");
            }
            (Timing::Windowed(_), Some(_)) => {
                return plan_err!("windowed rows cannot be put in a different window");
            }
            (Timing::Mixed, _) => {
                return plan_err!("sessions, and rows of different windows, cannot be grouped again");
            }
        };
        let node = self.add(op, vec![input], &types, names, timing)?;
        self.project_as(node, reorder, &aggregate.schema)
    }

    fn over(&mut self, input: NodeId, function: Expr) -> Result<NodeId> {
        let Expr::WindowFunction(mut call) = function else {
            return internal_err!("{function} is not a window function");
        };
        let schema = self.schema(input)?;
        let Node { mut names, properties: Properties { timing, .. }, .. } = self.nodes[input].clone();
        let keys = call.params.partition_by.len();
        call.params.partition_by.retain(|key| !Lineage::of(key, &self.lineage[input]).names_the_window());
        if !matches!(timing, Timing::Windowed(_)) || call.params.partition_by.len() == keys {
            return plan_err!(
                "OVER works within one window: GROUP BY tumble(…) or hop(…) first, then PARTITION BY window"
            );
        }
        names.push(call.fun.name().to_owned());
        let function = Expr::WindowFunction(call);
        let types = [self.types(input), vec![function.get_type(&schema)?]].concat();
        self.add(Op::Over(Box::new(function)), vec![input], &types, names, timing)
    }

    /// Adds the node, unless an equal one exists: work that two queries share is done once.
    pub fn add(
        &mut self,
        op: Op,
        inputs: Vec<NodeId>,
        types: &[DataType],
        names: Vec<String>,
        timing: Timing,
    ) -> Result<NodeId> {
        if let Some(equal) = self.nodes.iter().position(|node| node.inputs == inputs && node.op == op) {
            return Ok(equal);
        }
        if self.nodes.len() >= MAX_NODES {
            return plan_err!("a pipeline has at most {MAX_NODES} operators");
        }
        let lineages: Vec<&[Lineage]> = inputs.iter().map(|&input| &self.lineage[input][..]).collect();
        self.lineage.push(Lineage::after(&op, &lineages, types.len()));
        let (schema, (view, place)) = (expr::schema(types), self.current.clone());
        self.nodes.push(Node { op, inputs, schema, names, view, place, properties: Properties::new(timing) });
        Ok(self.nodes.len() - 1)
    }

    pub fn types(&self, node: NodeId) -> Vec<DataType> {
        self.nodes[node].schema.fields().iter().map(|field| field.data_type().clone()).collect()
    }

    pub fn schema(&self, node: NodeId) -> Result<DFSchema> {
        DFSchema::try_from(Arc::clone(&self.nodes[node].schema))
    }
}

fn prepare_all(exprs: &[Expr], named: &DFSchema) -> Result<Vec<Expr>> {
    exprs.iter().map(|expr| expr::prepare(expr, named)).collect()
}
