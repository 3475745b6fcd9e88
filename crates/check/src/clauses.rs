//! Turns a check's branches into each request's clauses, with all that is known filled in.

use std::collections::BTreeSet;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::Result;
use weir_connectors::lists::{Lists, NEVER_MS};
use weir_plan::check::{CheckPlan, Condition, FactKind};

use crate::question::{Clause, Effect, MAX_TOTAL, Test};
use crate::values::{Formula, Values};

/// The reason for a denial whose own is empty, or reads like an allowance.
const UNNAMED: &str = "denied";
/// What is noted when the SQL of something in shadow fails for a request.
const FAILED: &str = "check_failed";

/// Which of a check's denials are only noted.
#[derive(Clone, Default)]
pub(crate) struct Shadow {
    pub is_whole: bool,
    pub reasons: BTreeSet<String>,
}

/// A condition whose expressions are `T`: first formulas, and then their values for some requests.
enum Tree<T> {
    Holds(T),
    Listed {
        list: String,
        value: T,
    },
    Restricted {
        fact: usize,
    },
    /// `divisor` takes the limit to the units of the window.
    Exceeds {
        fact: usize,
        limit: T,
        divisor: i128,
        or_equals: bool,
    },
    All(Vec<Self>),
    Any(Vec<Self>),
}

pub(crate) struct Branches<T>(Vec<(Tree<T>, T)>);

/// What clauses depend on besides the values of their expressions.
pub(crate) struct Context<'a> {
    pub lists: &'a Lists,
    pub shadow: &'a Shadow,
    /// As in a question.
    pub restrictions: &'a [Option<String>],
}

impl Branches<Formula> {
    pub fn new(plan: &CheckPlan, schema: &SchemaRef) -> Result<Self> {
        let mut branches = Vec::new();
        for branch in &plan.branches {
            branches
                .push((Tree::new(&branch.condition, plan, schema)?, Formula::new(&branch.reason, schema)?));
        }
        Ok(Self(branches))
    }

    pub fn evaluate(&self, rows: &RecordBatch) -> Result<Branches<Values>> {
        let branches = self.0.iter().map(|(tree, reason)| Ok((tree.evaluate(rows)?, reason.evaluate(rows)?)));
        branches.collect::<Result<_>>().map(Branches)
    }
}

impl Branches<Values> {
    /// As in a `CASE`, an expression that fails does harm only if the request gets that far.
    pub fn clauses(&self, row: usize, context: &Context) -> Vec<Clause> {
        let mut clauses = Vec::with_capacity(self.0.len());
        for (tree, reason) in &self.0 {
            let (test, failure) = match tree.test(row, context) {
                Ok(None) => continue,
                Ok(Some(test)) => (test, None),
                Err(failure) => (Test::Until(NEVER_MS), Some(failure)),
            };
            let reason = reason.text(row);
            let named = reason.as_ref().ok().and_then(Option::as_deref);
            let is_shadow =
                context.shadow.is_whole || named.is_some_and(|name| context.shadow.reasons.contains(name));
            let effect = match failure.map_or(reason, Err) {
                Ok(None) => Effect::Allow,
                Ok(Some(reason)) => {
                    let reason = if reason.is_empty() || reason == "ok" {
                        UNNAMED.into()
                    } else {
                        reason.into_owned()
                    };
                    if is_shadow { Effect::Note(reason) } else { Effect::Deny(reason) }
                }
                Err(_) if is_shadow => Effect::Note(FAILED.to_owned()),
                Err(failure) => Effect::Fail(failure),
            };
            clauses.push(Clause { test, effect });
        }
        clauses
    }
}

impl Tree<Formula> {
    fn new(condition: &Condition, plan: &CheckPlan, schema: &SchemaRef) -> Result<Self> {
        let each = |parts: &[Condition]| {
            parts.iter().map(|part| Self::new(part, plan, schema)).collect::<Result<_>>()
        };
        Ok(match condition {
            Condition::Holds(expr) => Self::Holds(Formula::new(expr, schema)?),
            Condition::Listed { list, value } => {
                Self::Listed { list: list.clone(), value: Formula::new(value, schema)? }
            }
            Condition::Restricted { fact } => Self::Restricted { fact: *fact },
            Condition::Exceeds { fact, limit, or_equals } => {
                let (limit, places) = Formula::of_number(limit, schema)?;
                let scale = match plan.facts[*fact].kind {
                    FactKind::Window { tally, .. } => plan.tallies[tally].kind.scale(),
                    FactKind::Restricted { .. } => 0,
                };
                let divisor = 10_i128.pow(places.abs_diff(scale).into());
                Self::Exceeds { fact: *fact, limit, divisor, or_equals: *or_equals }
            }
            Condition::All(parts) => Self::All(each(parts)?),
            Condition::Any(parts) => Self::Any(each(parts)?),
        })
    }

    fn evaluate(&self, rows: &RecordBatch) -> Result<Tree<Values>> {
        let each = |parts: &[Self]| parts.iter().map(|part| part.evaluate(rows)).collect::<Result<_>>();
        Ok(match self {
            Self::Holds(formula) => Tree::Holds(formula.evaluate(rows)?),
            Self::Listed { list, value } => Tree::Listed { list: list.clone(), value: value.evaluate(rows)? },
            &Self::Restricted { fact } => Tree::Restricted { fact },
            &Self::Exceeds { fact, ref limit, divisor, or_equals } => {
                Tree::Exceeds { fact, limit: limit.evaluate(rows)?, divisor, or_equals }
            }
            Self::All(parts) => Tree::All(each(parts)?),
            Self::Any(parts) => Tree::Any(each(parts)?),
        })
    }
}

impl Tree<Values> {
    /// None if it is sure not to hold.
    fn test(&self, row: usize, context: &Context) -> Result<Option<Test>, String> {
        Ok(match self {
            Self::Holds(values) => values.is_true(row)?.then_some(Test::Until(NEVER_MS)),
            Self::Listed { list, value } => {
                value.text(row)?.and_then(|value| context.lists.expiry_ms(list, &value)).map(Test::Until)
            }
            &Self::Restricted { fact } => {
                context.restrictions[fact].as_ref().map(|_| Test::Restricted { fact })
            }
            &Self::Exceeds { fact, ref limit, divisor, or_equals } => limit.units(row)?.map(|units| {
                let highest_allowed = (units - i128::from(or_equals)).div_euclid(divisor);
                Test::Exceeds { fact, limit: highest_allowed.clamp(-1, MAX_TOTAL.into()) as i64 }
            }),
            Self::All(parts) => {
                let mut tests = Vec::new();
                for part in parts {
                    let Some(test) = part.test(row, context)? else { return Ok(None) };
                    tests.push(test);
                }
                Some(Test::All(tests))
            }
            Self::Any(parts) => {
                let mut tests = Vec::new();
                for part in parts {
                    match part.test(row, context)? {
                        Some(always @ Test::Until(NEVER_MS)) => return Ok(Some(always)),
                        test => tests.extend(test),
                    }
                }
                (!tests.is_empty()).then_some(Test::Any(tests))
            }
        })
    }
}
