//! Questions as the JSON that `decide.lua` reads. Decoding it is much of what a request costs Redis.

use serde::ser::{Serialize, SerializeSeq, Serializer};
use weir_check::{Amount, Clause, Effect, Readings, Test};

/// As in the script. No time is later, and no window longer.
pub const NEVER_MS: i64 = 1 << 53;

/// What most requests of a batch have in common, so it is sent once.
#[derive(PartialEq)]
pub struct Shape<'a> {
    pub former_keys: usize,
    pub restrictions: Vec<Restriction>,
    pub clauses: &'a [Clause],
    pub assumed: &'a Readings,
}

/// A request is the place of its shape, its fingerprint, and its amount for each tally.
pub enum Detail<'a> {
    Shape(usize),
    Text(&'a str),
    Amount(Option<&'a Amount>),
}

impl Serialize for Shape<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self { former_keys, restrictions, clauses, assumed } = self;
        let restriction_keys =
            restrictions.iter().filter(|of| matches!(of, Restriction::IsAmongKeys(_))).count();
        (former_keys, restriction_keys, restrictions, Vec::from_iter(clauses.iter().map(Wired)), assumed)
            .serialize(out)
    }
}

impl Serialize for Detail<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Shape(place) => place.serialize(out),
            Self::Text(text) => text.serialize(out),
            // As text, since Lua is slow to print a number.
            Self::Amount(Some(Amount::Units(units))) => out.collect_str(units),
            Self::Amount(Some(Amount::Member(member))) => member.serialize(out),
            Self::Amount(None) => out.serialize_bool(false),
        }
    }
}

#[derive(PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Restriction {
    Until(i64),
    IsAmongKeys(bool),
}

/// Spells a clause or a test as an array, which Lua reads quickest.
struct Wired<'a, T>(&'a T);

impl Serialize for Wired<'_, Clause> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (effect, text) = match &self.0.effect {
            Effect::Allow => ("allow", ""),
            Effect::Deny(reason) => ("deny", reason.as_str()),
            Effect::Note(reason) => ("note", reason.as_str()),
            Effect::Fail(cause) => ("fail", cause.as_str()),
        };
        (Wired(&self.0.test), effect, text).serialize(out)
    }
}

impl Serialize for Wired<'_, Test> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let (kind, parts) = match self.0 {
            Test::Until(until_ms) => return ("until", NEVER_MS.min(*until_ms)).serialize(out),
            Test::Restricted { fact } => return ("restricted", fact + 1).serialize(out),
            Test::Exceeds { fact, limit } => return ("exceeds", fact + 1, limit).serialize(out),
            Test::All(parts) => ("all", parts),
            Test::Any(parts) => ("any", parts),
        };
        let mut items = out.serialize_seq(None)?;
        items.serialize_element(kind)?;
        parts.iter().try_for_each(|part| items.serialize_element(&Wired(part)))?;
        items.end()
    }
}
