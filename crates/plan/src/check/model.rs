//! A planned check.
//!
//! Its expressions are over one row: the request's columns, its time, and then the columns of the
//! lookups and the facts. A *fact* is what only the store of the check's state can say.

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;

use crate::table::Table;

/// The column that every request has after those of its table.
pub const REQUEST_TIME: &str = "ts";

#[derive(Clone, Debug)]
pub struct CheckPlan {
    pub request: Table,
    /// The column of the request by which the state is spread over a cluster.
    pub shard_column: Option<usize>,
    /// The columns in which a repeat of a request must agree with it, besides its key.
    pub binding_columns: Vec<usize>,
    /// Of the whole row.
    pub types: Vec<DataType>,
    pub lookups: Vec<CheckLookup>,
    pub tallies: Vec<Tally>,
    pub facts: Vec<Fact>,
    /// The first whose condition holds decides. If none does, the request is allowed.
    pub branches: Vec<Branch>,
}

#[derive(Clone, Debug)]
pub struct CheckLookup {
    pub table: Table,
    pub key: Expr,
    pub first_column: usize,
}

/// What is remembered of the allowed requests, for all windows that differ only in their length.
#[derive(Clone, Debug)]
pub struct Tally {
    /// Names its state. It leaves out the windows' lengths, so those can change.
    pub identity: String,
    pub kind: TallyKind,
    pub partition: Vec<Expr>,
    /// A request for which it is null is left out.
    pub value: Expr,
    /// That of its longest window.
    pub span_ms: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TallyKind {
    /// Each value is 1.
    Count,
    /// In units of the last of so many decimal places.
    Sum {
        scale: i8,
    },
    Distinct,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    pub column: usize,
    pub kind: FactKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FactKind {
    /// An allowed request counts until `span_ms` after its time, or without one for ever.
    Window {
        tally: usize,
        span_ms: Option<i64>,
    },
    Restricted {
        subject_type: String,
        subject: Box<Expr>,
    },
}

#[derive(Clone, Debug)]
pub struct Branch {
    pub condition: Condition,
    /// Null allows.
    pub reason: Expr,
}

/// Taken apart as far as that tells until when it holds.
#[derive(Clone, Debug)]
pub enum Condition {
    /// Any expression. If it reads a fact, it is computed from an assumed value that the store confirms.
    Holds(Box<Expr>),
    Listed {
        list: String,
        value: Box<Expr>,
    },
    Restricted {
        fact: usize,
    },
    /// The limit reads no fact, and is an integer or a decimal with at least the window's places.
    Exceeds {
        fact: usize,
        limit: Box<Expr>,
        or_equals: bool,
    },
    All(Vec<Self>),
    Any(Vec<Self>),
}

impl TallyKind {
    pub fn scale(self) -> i8 {
        if let Self::Sum { scale } = self { scale } else { 0 }
    }
}

impl CheckPlan {
    /// Whether `expr` reads a fact.
    pub(super) fn reads_fact(&self, expr: &Expr) -> bool {
        let read = crate::expr::columns_read(expr);
        self.facts.iter().any(|fact| read.contains(&fact.column))
    }

    /// The facts that some branch needs the value of, rather than a comparison with it.
    pub fn assumed_facts(&self) -> Vec<usize> {
        let mut read = std::collections::BTreeSet::new();
        let mut conditions = Vec::new();
        for branch in &self.branches {
            read.extend(crate::expr::columns_read(&branch.reason));
            conditions.push(&branch.condition);
        }
        while let Some(condition) = conditions.pop() {
            match condition {
                Condition::Holds(expr) => read.extend(crate::expr::columns_read(expr)),
                Condition::All(parts) | Condition::Any(parts) => conditions.extend(parts),
                Condition::Listed { .. } | Condition::Restricted { .. } | Condition::Exceeds { .. } => {}
            }
        }
        (0..self.facts.len()).filter(|&fact| read.contains(&self.facts[fact].column)).collect()
    }

    /// The name of the request's column that `expr` is, if it is one.
    pub fn column_name(&self, expr: &Expr) -> Option<&str> {
        let column = self.request.columns.get(crate::expr::position(expr)?)?;
        Some(&column.name)
    }
}
