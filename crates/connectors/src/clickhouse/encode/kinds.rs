//! Which of Weir's types can fill which of ClickHouse's.

use datafusion::arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use weir_plan::JSON_MARK;

use super::super::column_type::{ColumnType, Element};

pub(super) fn is_json(field: &Field) -> bool {
    field.metadata().contains_key(JSON_MARK)
}

/// Whether some values of `source` fit.
pub(super) fn can_fill(source: &DataType, target: &ColumnType) -> bool {
    use ColumnType::*;
    let is_text = source.is_string();
    let is_bytes = is_bytes(source);
    let is_number = source.is_numeric();
    let is_time = matches!(source, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64);
    match target {
        Nullable(inner) => source.is_null() || can_fill(source, inner),
        Bool | Exact(_) | Float32 | Float64 => is_number || is_text || *source == DataType::Boolean,
        String | FixedString(_) => !source.is_null() && has_text(source),
        Uuid | Ipv6 => is_text || is_bytes,
        Enum { .. } | Ipv4 => is_text || source.is_integer(),
        Date | Date32 => is_time || is_text,
        DateTime(_) | DateTime64 { .. } => is_time || is_text || is_number,
        Time | Time64 { .. } => is_text || *source == DataType::Time64(TimeUnit::Nanosecond),
        Json => is_text || matches!(source, DataType::Struct(_) | DataType::Map(..)) && has_text(source),
        // A list of nothing, such as `[]`, fills any array.
        Array(item) => item_of(source).is_some_and(|source| source.is_null() || can_fill(source, item)),
        Tuple(elements) => match source {
            DataType::Struct(fields) => can_fill_tuple(fields, elements),
            _ => item_of(source)
                .is_some_and(|item| elements.iter().all(|element| can_fill(item, &element.column_type))),
        },
        Map { key, value } => match source {
            DataType::Struct(fields) => {
                can_fill(&DataType::Utf8, key)
                    && fields.iter().all(|field| can_fill(field.data_type(), value))
            }
            DataType::Map(entry, _) => matches!(entry.data_type(), DataType::Struct(pair)
                if can_fill(pair[0].data_type(), key) && can_fill(pair[1].data_type(), value)),
            _ => false,
        },
    }
}

/// Whether every value of `source` but null fits, for the pairs that are common enough to be worth it.
pub(super) fn always_fills(source: &DataType, target: &ColumnType) -> bool {
    match (source, target.without_nullable()) {
        (DataType::Int64, ColumnType::Exact(exact)) => {
            exact.scale == 0 && exact.small_units.contains(&i64::MIN.into())
        }
        (DataType::Utf8, ColumnType::String)
        | (DataType::Float64, ColumnType::Float64)
        | (DataType::Boolean, ColumnType::Bool) => true,
        _ => false,
    }
}

/// A struct fills a tuple in order if either lacks names. Those of `struct(a, b)` are `c0` and `c1`.
pub(super) fn are_positional<'a>(names: impl Iterator<Item = &'a str>, elements: &[Element]) -> bool {
    let is_made_up = |(position, name): (usize, &str)| {
        name.strip_prefix('c').is_some_and(|rest| rest.parse() == Ok(position))
    };
    elements.iter().all(|element| element.name.is_none()) || names.enumerate().all(is_made_up)
}

fn can_fill_tuple(fields: &Fields, elements: &[Element]) -> bool {
    if fields.len() != elements.len() {
        return false;
    }
    let is_positional = are_positional(fields.iter().map(|field| field.name().as_str()), elements);
    elements.iter().enumerate().all(|(position, element)| {
        let field = match &element.name {
            Some(name) if !is_positional => fields.find(name).map(|(_, field)| field),
            _ => fields.get(position),
        };
        field.is_some_and(|field| can_fill(field.data_type(), &element.column_type))
    })
}

fn item_of(source: &DataType) -> Option<&DataType> {
    match source {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            Some(item.data_type())
        }
        _ => None,
    }
}

fn is_bytes(source: &DataType) -> bool {
    use DataType::*;
    matches!(source, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
}

fn has_text(source: &DataType) -> bool {
    use DataType::*;
    match source {
        Struct(fields) => fields.iter().all(|field| has_text(field.data_type())),
        List(part) | LargeList(part) | FixedSizeList(part, _) | Map(part, _) => has_text(part.data_type()),
        Null | Boolean | Timestamp(..) | Date32 | Date64 | Time64(TimeUnit::Nanosecond) => true,
        _ => source.is_numeric() || source.is_string() || is_bytes(source),
    }
}
