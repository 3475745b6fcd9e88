//! The type in which values meet: in a comparison, a `CASE`, a `coalesce` or a `UNION`.

use datafusion::arrow::datatypes::{DataType, Field, Fields, TimeUnit};
use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::binary::type_union_resolution;

use super::decimal::Digits;
use super::time::{DURATION, INTERVAL, is_span, zone_of};
use super::typed::Typed;

/// Text that is compared with an exact number is read with these digits.
const TEXT_DIGITS: Digits = Digits { whole: 38, places: 38 };

/// What text means beside a number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Text {
    IsRead,
    Stays,
}

/// Brings `values` to one type, or leaves them to DataFusion where its choice is sound.
pub(super) fn unify(mut values: Vec<Typed>, text: Text) -> Vec<Typed> {
    if text == Text::IsRead && values.iter().any(|value| value.data_type.is_numeric()) {
        values = values.into_iter().map(Typed::unquoted).collect();
    }
    let present = values.iter().filter(|value| !value.data_type.is_null());
    let present: Vec<Operand> = present
        .map(|value| Operand { data_type: &value.data_type, is_constant: value.is_constant() })
        .collect();
    match common_type(&present, text) {
        Some(zoned) if zone_of(&zoned).is_some() => {
            values.into_iter().map(|value| value.in_zone(&zoned)).collect()
        }
        Some(common) => values.into_iter().map(|value| value.fitted(&common)).collect(),
        None => values,
    }
}

/// As [`unify`], for values of which any may be the result. A column has one zone, so it would
/// show the others' times on the wrong clock.
pub(super) fn alternatives(values: Vec<Typed>, text: Text) -> Result<Vec<Typed>> {
    let mut zones: Vec<&str> = values.iter().filter_map(Typed::clock).collect();
    zones.dedup();
    if let [first, second, ..] = zones[..] {
        return plan_err!(
            "one column cannot hold times of both {first} and {second}; CAST each to TIMESTAMP for what \
             its clock reads, or to TIMESTAMPTZ for the instant"
        );
    }
    Ok(unify(values, text))
}

/// As [`unify`], for values that are then compared.
pub(super) fn comparable(values: Vec<Typed>) -> Vec<Typed> {
    unify(values, Text::IsRead).into_iter().map(Typed::comparable).collect()
}

struct Operand<'a> {
    data_type: &'a DataType,
    is_constant: bool,
}

fn common_type(operands: &[Operand], text: Text) -> Option<DataType> {
    let types = || operands.iter().map(|operand| operand.data_type);
    let first = types().next()?;
    if types().all(|other| other == first) {
        return None;
    }
    if types().any(DataType::is_numeric) {
        let is_number = |of: &DataType| of.is_numeric() || (of.is_string() && text == Text::IsRead);
        return if types().all(is_number) { common_number(operands) } else { None };
    }
    if types().any(is_span) && types().all(|of| is_span(of) || of.is_string()) {
        return Some(if types().all(|of| matches!(of, DataType::Duration(_))) { DURATION } else { INTERVAL });
    }
    if let Some(zone) = types().find_map(zone_of) {
        let is_time =
            |of: &DataType| matches!(of, DataType::Timestamp(..) | DataType::Date32) || of.is_string();
        return types().all(is_time).then(|| DataType::Timestamp(TimeUnit::Nanosecond, Some(zone.clone())));
    }
    if let DataType::Struct(fields) = first {
        return common_struct(operands, fields);
    }
    let items = operands.iter().map(|operand| match operand.data_type {
        DataType::List(item) => Some(Operand { data_type: item.data_type(), ..*operand }),
        _ => None,
    });
    let mut items: Vec<Operand> = items.collect::<Option<_>>()?;
    items.retain(|item| !item.data_type.is_null());
    Some(DataType::new_list(common_type(&items, Text::Stays)?, true))
}

/// Field by field, for structs that all have the names of `fields`.
fn common_struct(operands: &[Operand], fields: &Fields) -> Option<DataType> {
    let common_field = |name: &String| {
        let members = operands.iter().map(|operand| match operand.data_type {
            DataType::Struct(own) if own.len() == fields.len() => {
                Some(Operand { data_type: own.find(name)?.1.data_type(), ..*operand })
            }
            _ => None,
        });
        let members: Vec<Operand> = members.collect::<Option<_>>()?;
        let types = Vec::from_iter(members.iter().map(|member| member.data_type.clone()));
        let common = common_type(&members, Text::Stays).or_else(|| type_union_resolution(&types))?;
        Some(Field::new(name, common, true))
    };
    fields.iter().map(|field| common_field(field.name())).collect::<Option<_>>().map(DataType::Struct)
}

fn common_number(operands: &[Operand]) -> Option<DataType> {
    let types = || operands.iter().map(|operand| operand.data_type);
    if types().any(DataType::is_floating) {
        // A FLOAT that was read from 0.1 equals the constant 0.1.
        let suits_single = |operand: &Operand| match operand.data_type {
            DataType::Float32 => true,
            other => operand.is_constant && !other.is_floating(),
        };
        return Some(if operands.iter().all(suits_single) { DataType::Float32 } else { DataType::Float64 });
    }
    if types().all(DataType::is_integer) {
        return None;
    }
    Some(types().map(|of| Digits::of(of).unwrap_or(TEXT_DIGITS)).reduce(Digits::covering)?.data_type())
}
