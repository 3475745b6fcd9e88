//! What a store is asked of one request, and what it replies.

/// Of one request, in units of the last decimal place. With it, totals stay exact in Lua's doubles.
pub(crate) const MAX_AMOUNT: i64 = 1_000_000_000_000_000;
pub(crate) const MAX_TOTAL: i64 = 9 * MAX_AMOUNT;
pub const TOO_LARGE: &str = "a sum of this check has grown past 4 × 10^15 units of its last decimal place";

/// By fact: a window's result with this request, or 1 for a subject that is restricted and else 0.
pub type Readings = Vec<Option<i64>>;

pub struct Question {
    /// The request's primary key, as one text.
    pub key: String,
    /// The value of the check's `shard_by`.
    pub shard: Option<String>,
    /// A request with a known key is a repeat only if this is the same too.
    pub fingerprint: String,
    /// By tally.
    pub contributions: Vec<Contribution>,
    /// By fact: the key of the restriction to look for, if there is one.
    pub restrictions: Vec<Option<String>>,
    /// The clauses are void unless the check's assumed facts are as here.
    pub assumed: Readings,
    pub clauses: Vec<Clause>,
}

/// What a request adds to a tally, if it is allowed.
pub struct Contribution {
    pub partition: String,
    pub amount: Option<Amount>,
}

pub enum Amount {
    Units(i64),
    /// One of the values that are told apart.
    Member(String),
}

#[derive(PartialEq)]
pub struct Clause {
    pub test: Test,
    pub effect: Effect,
}

/// Each comes down to the time until which it holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Until(i64),
    Restricted {
        fact: usize,
    },
    /// The window's result, with this request, is above the limit.
    Exceeds {
        fact: usize,
        limit: i64,
    },
    All(Vec<Self>),
    Any(Vec<Self>),
}

/// Of a clause whose test holds. The first of `Allow`, `Deny` and `Fail` decides.
#[derive(PartialEq)]
pub enum Effect {
    Allow,
    Deny(String),
    /// A denial in shadow.
    Note(String),
    /// The SQL has no value for this request.
    Fail(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Decided(Decision),
    /// The key is known, with another fingerprint.
    Conflict,
    /// Nothing was decided. Ask again, assuming these.
    Reassume(Readings),
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub decided_at_ms: i64,
    /// None if the request is allowed.
    pub reason: Option<String>,
    /// Why it would have been denied, but for the shadow.
    pub shadow_reason: Option<String>,
    /// When every denying clause will have passed. None if waiting cannot help.
    pub retry_at_ms: Option<i64>,
    pub is_repeat: bool,
}

impl Decision {
    pub fn reason_or_ok(&self) -> &str {
        self.reason.as_deref().unwrap_or("ok")
    }
}
