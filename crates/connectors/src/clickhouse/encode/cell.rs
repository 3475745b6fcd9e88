//! Writes one value as one type, in ClickHouse's RowBinary format.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};

use uuid::Uuid;

use super::super::column_type::{ColumnType, Element};
use super::kinds::are_positional;
use super::value::{Misfit, Value, WRONG_KIND};
use super::{number, text, time};

pub(super) fn write(value: &Value, target: &ColumnType, out: &mut Vec<u8>) -> Result<(), Misfit> {
    match (target, value) {
        (_, Value::Json(json))
            if !matches!(target.without_nullable(), ColumnType::String | ColumnType::Json) =>
        {
            write(&Value::from_json(json), target, out)?
        }
        (ColumnType::Nullable(_), Value::Null) => out.push(1),
        (ColumnType::Nullable(inner), _) => {
            out.push(0);
            write(value, inner, out)?
        }
        // ClickHouse would make it 0, or empty.
        (_, Value::Null) => return Err("a null needs a Nullable type"),
        (ColumnType::Bool, _) => out.push(flag(value)?.into()),
        (ColumnType::Exact(exact), _) => number::write_exact(value, exact, out)?,
        (ColumnType::Float32, _) => out.extend(number::float32(value)?.to_le_bytes()),
        (ColumnType::Float64, _) => out.extend(number::float64(value)?.to_le_bytes()),
        (ColumnType::String, _) => write_string(&text::bytes(value)?, out),
        (ColumnType::Json, _) => write_string(text::json_object(value)?.as_bytes(), out),
        (&ColumnType::FixedString(length), _) => {
            let bytes = text::bytes(value)?;
            let padding = length.checked_sub(bytes.len()).ok_or("it has too many bytes")?;
            out.extend_from_slice(&bytes);
            out.resize(out.len() + padding, 0);
        }
        (ColumnType::Uuid, _) => {
            let (high, low) = uuid(value).ok_or("it is not a UUID")?.as_u64_pair();
            out.extend(high.to_le_bytes());
            out.extend(low.to_le_bytes());
        }
        (ColumnType::Enum { bytes, values }, _) => {
            let number = enum_number(value, values).ok_or("it is not one of the type's values")?;
            out.extend_from_slice(&number.to_le_bytes()[..*bytes]);
        }
        (ColumnType::Ipv4, _) => out.extend(ipv4(value).ok_or("it is not an IPv4 address")?.to_le_bytes()),
        (ColumnType::Ipv6, _) => out.extend(ipv6(value).ok_or("it is not an IP address")?.octets()),
        (ColumnType::Date, _) => out.extend(time::days::<u16>(value)?.to_le_bytes()),
        (ColumnType::Date32, _) => out.extend(time::days::<i32>(value)?.to_le_bytes()),
        (&ColumnType::DateTime(zone), _) => out.extend(time::ticks::<u32>(value, 0, zone)?.to_le_bytes()),
        (&ColumnType::DateTime64 { digits, zone }, _) => {
            out.extend(time::ticks::<i64>(value, digits, zone)?.to_le_bytes())
        }
        (ColumnType::Time, _) => out.extend(time::ticks_of_day::<i32>(value, 0)?.to_le_bytes()),
        (&ColumnType::Time64 { digits }, _) => {
            out.extend(time::ticks_of_day::<i64>(value, digits)?.to_le_bytes())
        }
        (ColumnType::Array(item_type), Value::List(items)) => {
            write_length(items.len(), out);
            items.iter().try_for_each(|item| write(item, item_type, out))?
        }
        (ColumnType::Map { key: key_type, value: value_type }, Value::Map(entries)) => {
            write_length(entries.len(), out);
            for (key, value) in entries {
                write(key, key_type, out)?;
                write(value, value_type, out)?;
            }
        }
        (ColumnType::Map { key: key_type, value: value_type }, Value::Struct(members)) => {
            write_length(members.len(), out);
            for (name, value) in members {
                write(&Value::Text((*name).into()), key_type, out)?;
                write(value, value_type, out)?;
            }
        }
        (ColumnType::Tuple(elements), _) => {
            for (part, element) in tuple_parts(value, elements)?.into_iter().zip(elements) {
                write(part, &element.column_type, out)?;
            }
        }
        (ColumnType::Array(_) | ColumnType::Map { .. }, _) => return Err(WRONG_KIND),
    }
    Ok(())
}

/// Seven bits to a byte, lowest first.
pub(super) fn write_length(mut length: usize, out: &mut Vec<u8>) {
    while length >= 0x80 {
        out.push(length as u8 | 0x80);
        length >>= 7;
    }
    out.push(length as u8);
}

pub(super) fn write_string(bytes: &[u8], out: &mut Vec<u8>) {
    write_length(bytes.len(), out);
    out.extend_from_slice(bytes);
}

fn flag(value: &Value) -> Result<bool, Misfit> {
    match value {
        &Value::Bool(flag) => Ok(flag),
        Value::Text(text) if text.eq_ignore_ascii_case("true") => Ok(true),
        Value::Text(text) if text.eq_ignore_ascii_case("false") => Ok(false),
        _ => match number::scaled::<u8>(value, 0) {
            Ok(number @ (0 | 1)) => Ok(number == 1),
            _ => Err("it is not true, false, 1 or 0"),
        },
    }
}

fn uuid(value: &Value) -> Option<Uuid> {
    match value {
        Value::Text(text) => Uuid::try_parse(text).ok(),
        Value::Bytes(bytes) => Uuid::from_slice(bytes).ok(),
        _ => None,
    }
}

fn enum_number(value: &Value, values: &BTreeMap<String, i16>) -> Option<i16> {
    match value {
        Value::Text(name) => values.get(name.as_ref()).copied(),
        _ => number::scaled(value, 0).ok().filter(|number| values.values().any(|known| known == number)),
    }
}

fn ipv4(value: &Value) -> Option<u32> {
    match value {
        Value::Text(_) => ipv6(value)?.to_ipv4_mapped().map(u32::from),
        _ => number::scaled(value, 0).ok(),
    }
}

fn ipv6(value: &Value) -> Option<Ipv6Addr> {
    match value {
        Value::Text(text) => match text.parse().ok()? {
            IpAddr::V4(address) => Some(address.to_ipv6_mapped()),
            IpAddr::V6(address) => Some(address),
        },
        &Value::Bytes(bytes) => <[u8; 16]>::try_from(bytes).ok().map(Ipv6Addr::from),
        _ => None,
    }
}

/// The value for each of a tuple's elements.
fn tuple_parts<'a>(value: &'a Value<'a>, elements: &[Element]) -> Result<Vec<&'a Value<'a>>, Misfit> {
    let named: Vec<(&str, &Value)> = match value {
        Value::List(items) if items.len() == elements.len() => return Ok(items.iter().collect()),
        Value::List(_) => return Err("it has another number of items"),
        Value::Struct(members) if are_positional(members.iter().map(|(name, _)| *name), elements) => {
            return Ok(members.iter().map(|(_, member)| member).collect());
        }
        Value::Struct(members) => members.iter().map(|(name, member)| (*name, member)).collect(),
        Value::Map(entries) => {
            let entry = |(key, member): &'a (Value, Value)| match key {
                Value::Text(name) => Ok((name.as_ref(), member)),
                _ => Err(WRONG_KIND),
            };
            entries.iter().map(entry).collect::<Result<_, _>>()?
        }
        _ => return Err(WRONG_KIND),
    };
    let mut parts = vec![&Value::Null; elements.len()];
    for (name, member) in named {
        let position = elements.iter().position(|element| element.name.as_deref() == Some(name));
        parts[position.ok_or("it has a field that the type lacks")?] = member;
    }
    Ok(parts)
}
