//! A check that is ready to run.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use weir_connectors::format::Format;
use weir_connectors::lists::Lists;
use weir_connectors::{LookupSpec, SourceSpec, read_lookup};
use weir_engine::Admission;
use weir_plan::check::{CheckPlan, FactKind, Tally, TallyKind};
use weir_plan::{PlanError, expr, plain_message};

use crate::clauses::{Branches, Shadow};
use crate::values::Formula;

pub struct Setup {
    pub lists: Arc<Lists>,
    /// Each is the name of a check, or that, a dot and one of its reasons.
    pub shadow_checks: Vec<String>,
    /// How long a request keeps its answer.
    pub memory_ms: i64,
}

pub struct Check {
    pub name: String,
    pub plan: CheckPlan,
    pub lookups: Vec<LookupSpec>,
    pub lists: Arc<Lists>,
    /// Never less than the longest window: a request that was forgotten while it counts would count twice.
    pub memory_ms: i64,
    pub assumed_facts: Vec<usize>,
    /// Reads requests as callers send them, without their time.
    pub admission: Admission,
    pub(crate) shadow: Shadow,
    pub(crate) schema: SchemaRef,
    pub(crate) lookup_keys: Vec<Formula>,
    pub(crate) tallies: Vec<TallyFormulas<Formula>>,
    /// By fact.
    pub(crate) subjects: Vec<Option<Formula>>,
    pub(crate) branches: Branches<Formula>,
}

pub(crate) struct TallyFormulas<T> {
    pub partition: Vec<T>,
    pub value: T,
}

impl Check {
    pub fn new(name: &str, plan: CheckPlan, setup: Setup) -> Result<Self, PlanError> {
        SourceSpec::standing_in(plan.request.clone())?;
        let lookups =
            plan.lookups.iter().map(|lookup| read_lookup(&lookup.table)).collect::<Result<_, _>>()?;
        let place = plan.request.place;
        Self::compile(name, plan, lookups, setup)
            .map_err(|error| PlanError::new(place, plain_message(&error)))
    }

    fn compile(name: &str, plan: CheckPlan, lookups: Vec<LookupSpec>, setup: Setup) -> Result<Self> {
        let schema = expr::schema(&plan.types);
        let subject = |kind: &FactKind| match kind {
            FactKind::Restricted { subject, .. } => Formula::new(subject, &schema).map(Some),
            FactKind::Window { .. } => Ok(None),
        };
        let own_reason = |entry: &String| Some(entry.strip_prefix(name)?.strip_prefix('.')?.to_owned());
        let shadow = Shadow {
            is_whole: setup.shadow_checks.iter().any(|entry| entry == name),
            reasons: setup.shadow_checks.iter().filter_map(own_reason).collect(),
        };
        Ok(Self {
            name: name.to_owned(),
            lookups,
            lists: setup.lists,
            memory_ms: plan.tallies.iter().filter_map(|tally| tally.span_ms).fold(setup.memory_ms, i64::max),
            assumed_facts: plan.assumed_facts(),
            admission: Admission::new(&plan.request, Format::JSON.decoder(&plan.request))?,
            shadow,
            lookup_keys: plan
                .lookups
                .iter()
                .map(|of| Formula::new(&of.key, &schema))
                .collect::<Result<_>>()?,
            tallies: plan.tallies.iter().map(|tally| formulas(tally, &schema)).collect::<Result<_>>()?,
            subjects: plan.facts.iter().map(|fact| subject(&fact.kind)).collect::<Result<_>>()?,
            branches: Branches::new(&plan, &schema)?,
            schema,
            plan,
        })
    }

    /// Then it denies nothing, and counts only the requests that it would have allowed.
    pub fn is_in_shadow(&self) -> bool {
        self.shadow.is_whole
    }

    /// Why a request is refused whose key is known with another fingerprint.
    pub fn conflict(&self) -> String {
        let CheckPlan { request, binding_columns, .. } = &self.plan;
        let names = |columns: &[usize], word| {
            Vec::from_iter(columns.iter().map(|&column| request.columns[column].name.as_str())).join(word)
        };
        let (key, binding) = (names(&request.primary_key, ", "), names(binding_columns, " or "));
        format!("a request with this {key} was checked before with another {binding}")
    }

    pub fn shadow_reasons(&self) -> impl Iterator<Item = &String> {
        self.shadow.reasons.iter()
    }
}

fn formulas(tally: &Tally, schema: &SchemaRef) -> Result<TallyFormulas<Formula>> {
    let partition = tally.partition.iter().map(|key| Formula::new(key, schema)).collect::<Result<_>>()?;
    let value = match tally.kind {
        TallyKind::Distinct => Formula::new(&tally.value, schema)?,
        TallyKind::Count | TallyKind::Sum { .. } => Formula::of_number(&tally.value, schema)?.0,
    };
    Ok(TallyFormulas { partition, value })
}
