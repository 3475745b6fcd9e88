//! ClickHouse's types, as far as they decide which values fit and how they are sent.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use bigdecimal::ToPrimitive;
use bigdecimal::num_bigint::BigInt;
use chrono_tz::Tz;

use super::syntax::{Call, split, unquoted};

pub(super) enum ColumnType {
    Bool,
    Exact(Exact),
    Float32,
    Float64,
    String,
    FixedString(usize),
    Uuid,
    Enum { bytes: usize, values: BTreeMap<String, i16> },
    Ipv4,
    Ipv6,
    Date,
    Date32,
    DateTime(Tz),
    DateTime64 { digits: u32, zone: Tz },
    Time,
    Time64 { digits: u32 },
    Json,
    Nullable(Box<Self>),
    Array(Box<Self>),
    Tuple(Vec<Element>),
    Map { key: Box<Self>, value: Box<Self> },
}

/// An integer or a decimal: a count of units of its last digit.
pub(super) struct Exact {
    pub bytes: usize,
    pub scale: u32,
    pub units: RangeInclusive<BigInt>,
    /// The part of `units` that is quick to check.
    pub small_units: RangeInclusive<i128>,
}

pub(super) struct Element {
    pub name: Option<String>,
    pub column_type: ColumnType,
}

impl ColumnType {
    /// Reads a type as the server prints it. None for one that Weir cannot write.
    pub fn parse(name: &str, server_zone: &str) -> Option<Self> {
        let inner = |name: &str| Self::parse(name, server_zone);
        let boxed = |name: &str| inner(name).map(Box::new);
        let zone =
            |name: Option<&&str>| name.map_or(server_zone.to_owned(), |name| unquoted(name)).parse().ok();
        let element = |text: &&str| match split(text, ' ')[..] {
            [name, column_type] => {
                Some(Element { name: Some(unquoted(name)), column_type: inner(column_type)? })
            }
            _ => Some(Element { name: None, column_type: inner(text)? }),
        };
        let Call { head, arguments } = Call::parse(name);
        Some(match (head, &arguments[..]) {
            ("Bool", []) => Self::Bool,
            ("Decimal", [precision, scale]) => {
                Self::Exact(Exact::decimal(precision.parse().ok()?, scale.parse().ok()?))
            }
            ("Float32", []) => Self::Float32,
            ("Float64", []) => Self::Float64,
            ("String", []) => Self::String,
            ("FixedString", [bytes]) => Self::FixedString(bytes.parse().ok()?),
            ("UUID", []) => Self::Uuid,
            ("Enum8", values) => Self::Enum { bytes: 1, values: enum_values(values)? },
            ("Enum16", values) => Self::Enum { bytes: 2, values: enum_values(values)? },
            ("IPv4", []) => Self::Ipv4,
            ("IPv6", []) => Self::Ipv6,
            ("Date", []) => Self::Date,
            ("Date32", []) => Self::Date32,
            ("DateTime", rest) => Self::DateTime(zone(rest.first())?),
            ("DateTime64", [digits, rest @ ..]) => {
                Self::DateTime64 { digits: second_digits(digits)?, zone: zone(rest.first())? }
            }
            ("Time", []) => Self::Time,
            ("Time64", [digits]) => Self::Time64 { digits: second_digits(digits)? },
            ("JSON", _) => Self::Json,
            ("Nullable", [of]) => Self::Nullable(boxed(of)?),
            // These change how values are stored, and not how they are sent.
            ("LowCardinality", [of]) | ("SimpleAggregateFunction", [_, of]) => inner(of)?,
            ("Array", [item]) => Self::Array(boxed(item)?),
            ("Tuple", elements) => Self::Tuple(elements.iter().map(element).collect::<Option<_>>()?),
            ("Nested", elements) => inner(&format!("Array(Tuple({}))", elements.join(", ")))?,
            ("Map", [key, value]) => Self::Map { key: boxed(key)?, value: boxed(value)? },
            ("Point", []) => inner("Tuple(Float64, Float64)")?,
            ("Ring" | "LineString", []) => inner("Array(Point)")?,
            ("Polygon" | "MultiLineString", []) => inner("Array(Ring)")?,
            ("MultiPolygon", []) => inner("Array(Polygon)")?,
            (integer, []) => Self::Exact(Exact::integer(integer)?),
            _ => return None,
        })
    }

    pub fn is_nested(&self) -> bool {
        matches!(self.without_nullable(), Self::Json | Self::Array(_) | Self::Tuple(_) | Self::Map { .. })
    }

    pub fn without_nullable(&self) -> &Self {
        if let Self::Nullable(inner) = self { inner } else { self }
    }
}

impl Exact {
    fn integer(name: &str) -> Option<Self> {
        let (sign, bits) = name.split_once("Int")?;
        let bits: usize = bits.parse().ok()?;
        let one = BigInt::from(1);
        let units = match sign {
            "" => -(&one << (bits - 1))..=(&one << (bits - 1)) - 1,
            "U" => BigInt::ZERO..=(&one << bits) - 1,
            _ => return None,
        };
        Some(Self::new(bits / 8, 0, units))
    }

    fn decimal(precision: u32, scale: u32) -> Self {
        let bytes = match precision {
            ..=9 => 4,
            10..=18 => 8,
            19..=38 => 16,
            _ => 32,
        };
        let largest: BigInt = BigInt::from(10).pow(precision) - 1;
        Self::new(bytes, scale, -&largest..=largest)
    }

    fn new(bytes: usize, scale: u32, units: RangeInclusive<BigInt>) -> Self {
        let small_units =
            units.start().to_i128().unwrap_or(i128::MIN)..=units.end().to_i128().unwrap_or(i128::MAX);
        Self { bytes, scale, units, small_units }
    }
}

fn second_digits(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&digits| digits <= 9)
}

fn enum_values(entries: &[&str]) -> Option<BTreeMap<String, i16>> {
    let entry = |entry: &&str| {
        let (name, number) = entry.rsplit_once(" = ")?;
        Some((unquoted(name), number.parse().ok()?))
    };
    entries.iter().map(entry).collect()
}
