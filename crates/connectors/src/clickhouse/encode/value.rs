//! One cell of a sink's rows.

use std::borrow::Cow;
use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::*;
use datafusion::arrow::util::display::array_value_to_string;
use serde_json::value::RawValue;

/// Why a value does not fit a type.
pub(super) type Misfit = &'static str;

pub(super) const OUT_OF_RANGE: Misfit = "it is out of range";
/// Only a part of a JSON value can meet this, since other kinds are checked at the start.
pub(super) const WRONG_KIND: Misfit = "it is another kind of value";

pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    /// An integer or a decimal.
    Exact {
        units: i128,
        scale: u32,
    },
    Float32(f32),
    Float64(f64),
    /// A number of any length, as it is written.
    Numeral(Cow<'a, str>),
    Text(Cow<'a, str>),
    Bytes(&'a [u8]),
    Date(NaiveDate),
    Instant(DateTime<Utc>),
    TimeOfDay(NaiveTime),
    List(Vec<Self>),
    Struct(Vec<(&'a str, Self)>),
    Map(Vec<(Self, Self)>),
    /// Not yet parsed, so that it is taken apart no deeper than its column's type goes.
    Json(&'a str),
}

impl<'a> Value<'a> {
    pub fn of(array: &'a dyn Array, row: usize) -> Result<Self, Misfit> {
        if array.is_null(row) {
            return Ok(Self::Null);
        }
        Ok(match array.data_type() {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Bool(array.as_boolean().value(row)),
            DataType::Int8 => Self::integer::<Int8Type>(array, row),
            DataType::Int16 => Self::integer::<Int16Type>(array, row),
            DataType::Int32 => Self::integer::<Int32Type>(array, row),
            DataType::Int64 => Self::integer::<Int64Type>(array, row),
            DataType::UInt8 => Self::integer::<UInt8Type>(array, row),
            DataType::UInt16 => Self::integer::<UInt16Type>(array, row),
            DataType::UInt32 => Self::integer::<UInt32Type>(array, row),
            DataType::UInt64 => Self::integer::<UInt64Type>(array, row),
            DataType::Float32 => Self::Float32(array.as_primitive::<Float32Type>().value(row)),
            DataType::Float64 => Self::Float64(array.as_primitive::<Float64Type>().value(row)),
            &DataType::Decimal128(_, scale @ 0..) => {
                Self::Exact { units: array.as_primitive::<Decimal128Type>().value(row), scale: scale as u32 }
            }
            other if other.is_numeric() => {
                Self::Numeral(array_value_to_string(array, row).map_err(|_| OUT_OF_RANGE)?.into())
            }
            DataType::Utf8 => Self::Text(array.as_string::<i32>().value(row).into()),
            DataType::LargeUtf8 => Self::Text(array.as_string::<i64>().value(row).into()),
            DataType::Utf8View => Self::Text(array.as_string_view().value(row).into()),
            DataType::Binary => Self::Bytes(array.as_binary::<i32>().value(row)),
            DataType::LargeBinary => Self::Bytes(array.as_binary::<i64>().value(row)),
            DataType::BinaryView => Self::Bytes(array.as_binary_view().value(row)),
            DataType::FixedSizeBinary(_) => Self::Bytes(array.as_fixed_size_binary().value(row)),
            DataType::Date32 => {
                Self::Date(array.as_primitive::<Date32Type>().value_as_date(row).ok_or(OUT_OF_RANGE)?)
            }
            DataType::Date64 => {
                Self::Date(array.as_primitive::<Date64Type>().value_as_date(row).ok_or(OUT_OF_RANGE)?)
            }
            DataType::Timestamp(unit, _) => {
                let time = match unit {
                    TimeUnit::Second => array.as_primitive::<TimestampSecondType>().value_as_datetime(row),
                    TimeUnit::Millisecond => {
                        array.as_primitive::<TimestampMillisecondType>().value_as_datetime(row)
                    }
                    TimeUnit::Microsecond => {
                        array.as_primitive::<TimestampMicrosecondType>().value_as_datetime(row)
                    }
                    TimeUnit::Nanosecond => {
                        array.as_primitive::<TimestampNanosecondType>().value_as_datetime(row)
                    }
                };
                Self::Instant(time.ok_or(OUT_OF_RANGE)?.and_utc())
            }
            DataType::Time64(TimeUnit::Nanosecond) => Self::TimeOfDay(
                array.as_primitive::<Time64NanosecondType>().value_as_time(row).ok_or(OUT_OF_RANGE)?,
            ),
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                let ends = list.value_offsets();
                Self::list(list.values(), ends[row] as usize..ends[row + 1] as usize)?
            }
            DataType::LargeList(_) => {
                let list = array.as_list::<i64>();
                let ends = list.value_offsets();
                Self::list(list.values(), ends[row] as usize..ends[row + 1] as usize)?
            }
            &DataType::FixedSizeList(_, length) => {
                let length = length as usize;
                Self::list(array.as_fixed_size_list().values(), row * length..(row + 1) * length)?
            }
            DataType::Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                let members =
                    members.map(|(field, column)| Ok((field.name().as_str(), Self::of(column, row)?)));
                Self::Struct(members.collect::<Result<_, Misfit>>()?)
            }
            DataType::Map(..) => {
                let map = array.as_map();
                let entries = map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize;
                let entries =
                    entries.map(|entry| Ok((Self::of(map.keys(), entry)?, Self::of(map.values(), entry)?)));
                Self::Map(entries.collect::<Result<_, Misfit>>()?)
            }
            _ => return Err(WRONG_KIND),
        })
    }

    fn integer<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array, row: usize) -> Self {
        Self::Exact { units: array.as_primitive::<T>().value(row).into(), scale: 0 }
    }

    fn list(items: &'a dyn Array, range: std::ops::Range<usize>) -> Result<Self, Misfit> {
        range.map(|item| Self::of(items, item)).collect::<Result<_, _>>().map(Self::List)
    }

    /// Opens the outermost level. Text that is no JSON stays text, as in the other sinks.
    pub fn from_json(json: &'a str) -> Self {
        let opened = match json.trim_start().bytes().next() {
            Some(b'[') => serde_json::from_str::<Vec<&RawValue>>(json)
                .map(|items| Self::List(items.into_iter().map(Self::json_part).collect())),
            Some(b'{') => serde_json::from_str::<BTreeMap<String, &RawValue>>(json).map(|members| {
                let entry = |(name, part): (String, _)| (Self::Text(name.into()), Self::json_part(part));
                Self::Map(members.into_iter().map(entry).collect())
            }),
            _ => serde_json::from_str(json).map(Self::json_part),
        };
        opened.unwrap_or(Self::Text(json.into()))
    }

    fn json_part(part: &'a RawValue) -> Self {
        match part.get() {
            "null" => Self::Null,
            "true" => Self::Bool(true),
            "false" => Self::Bool(false),
            nested if nested.starts_with(['[', '{']) => Self::Json(nested),
            string if string.starts_with('"') => {
                Self::Text(serde_json::from_str::<String>(string).map_or(string.into(), Cow::Owned))
            }
            number => Self::Numeral(number.into()),
        }
    }
}
