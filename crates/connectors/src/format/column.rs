//! Columns being filled from JSON values, which can take back a half-read row.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Decimal128Array, Decimal256Array, Float64Array, Int64Array, ListArray,
    NullBufferBuilder, StringArray, StructArray, TimestampNanosecondArray, UInt64Array,
};
use datafusion::arrow::buffer::OffsetBuffer;
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::cast_utils::parse_decimal;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, DecimalType, i256};
use datafusion::arrow::error::ArrowError;
use weir_plan::type_name;

use super::fields::Fields;
use super::json;
use super::time::{TimeFormat, TimeReader};

pub(super) struct Column {
    data_type: DataType,
    times: TimeReader,
    validity: NullBufferBuilder,
    values: Values,
}

enum Values {
    Boolean(Vec<bool>),
    /// With the lowest and highest value of the type. The bits of a `u64` are kept as they are.
    Integer(Vec<i64>, i128, i128),
    Float(Vec<f64>),
    Decimal(Vec<i128>, u8, i8),
    WideDecimal(Vec<i256>, u8, i8),
    Time(Vec<i64>),
    Text(Vec<i32>, String),
    List(Vec<i32>, Box<Column>),
    Struct(Object),
}

/// The columns of a table, or the fields of a struct.
#[derive(Default)]
pub(super) struct Object {
    names: Vec<String>,
    fields: Vec<Field>,
}

pub(super) struct Field {
    pub nullable: bool,
    /// Takes any value as it was written.
    pub is_json: bool,
    pub column: Column,
}

impl Object {
    pub fn add(&mut self, name: &str, field: Field) {
        self.names.push(name.to_owned());
        self.fields.push(field);
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Appends a row. After an error the columns are uneven until truncated.
    pub fn push(&mut self, found: &Fields) -> Result<(), String> {
        for (position, (name, field)) in self.names.iter().zip(&mut self.fields).enumerate() {
            let raw = found.get(position, name)?.unwrap_or("null");
            let pushed = if field.is_json && raw != "null" {
                field.column.push_text(raw).map(|()| true)
            } else {
                field.column.push(raw)
            };
            let is_present =
                pushed.map_err(|problem| format!("`{name}` is {}, which {problem}", json::excerpt(raw)))?;
            if !is_present && !field.nullable {
                return Err(format!("the required field `{name}` is missing or empty"));
            }
        }
        Ok(())
    }

    fn push_nulls(&mut self) {
        self.fields.iter_mut().for_each(|field| field.column.push_null());
    }

    pub fn truncate(&mut self, rows: usize) {
        self.fields.iter_mut().for_each(|field| field.column.truncate(rows));
    }

    pub fn finish(self) -> Result<Vec<ArrayRef>, ArrowError> {
        self.fields.into_iter().map(|field| field.column.finish()).collect()
    }
}

pub(super) fn is_readable(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) => is_readable(item.data_type()),
        DataType::Struct(fields) => fields.iter().all(|field| is_readable(field.data_type())),
        DataType::Boolean | DataType::Utf8 | DataType::Timestamp(..) => true,
        other => other.is_numeric(),
    }
}

impl Column {
    pub fn new(data_type: &DataType, time_format: TimeFormat, rows: usize) -> Self {
        let offsets = || {
            let mut offsets = Vec::with_capacity(rows + 1);
            offsets.push(0);
            offsets
        };
        let bits = data_type.primitive_width().unwrap_or(1) * 8;
        let values = match data_type {
            DataType::Boolean => Values::Boolean(Vec::with_capacity(rows)),
            DataType::Timestamp(..) => Values::Time(Vec::with_capacity(rows)),
            DataType::Decimal128(precision, scale) => {
                Values::Decimal(Vec::with_capacity(rows), *precision, *scale)
            }
            DataType::Decimal256(precision, scale) => {
                Values::WideDecimal(Vec::with_capacity(rows), *precision, *scale)
            }
            DataType::List(item) => {
                Values::List(offsets(), Box::new(Self::new(item.data_type(), time_format, rows)))
            }
            DataType::Struct(fields) => {
                let mut object = Object::default();
                for field in fields {
                    let column = Self::new(field.data_type(), time_format, rows);
                    object.add(field.name(), Field { nullable: true, is_json: false, column });
                }
                Values::Struct(object)
            }
            signed if signed.is_signed_integer() => {
                Values::Integer(Vec::with_capacity(rows), -1 << (bits - 1), (1 << (bits - 1)) - 1)
            }
            unsigned if unsigned.is_integer() => {
                Values::Integer(Vec::with_capacity(rows), 0, (1 << bits) - 1)
            }
            float if float.is_floating() => Values::Float(Vec::with_capacity(rows)),
            _ => Values::Text(offsets(), String::with_capacity(rows * 12)),
        };
        Self {
            data_type: data_type.clone(),
            times: TimeReader::new(time_format),
            validity: NullBufferBuilder::new(rows),
            values,
        }
    }

    /// Appends one valid JSON value, and returns whether it counts as present. The error
    /// completes a sentence about the value.
    pub fn push(&mut self, raw: &str) -> Result<bool, String> {
        let is_text = matches!(self.values, Values::Text(..));
        let text = match (raw.as_bytes().first(), &mut self.values) {
            (None | Some(b'n'), _) => None,
            (Some(b'"'), _) => Some(json::unquote(raw)?).filter(|text| is_text || !text.trim().is_empty()),
            (Some(b'['), Values::List(..)) | (Some(b'{'), Values::Struct(_)) => Some(Cow::Borrowed(raw)),
            (Some(b'[' | b'{'), _) => return Err(self.mismatch()),
            _ => Some(Cow::Borrowed(raw)),
        };
        match &text {
            Some(text) if is_text || !raw.starts_with('"') => self.push_text(text)?,
            Some(text) => self.push_text(text.trim())?,
            None => self.push_null(),
        }
        Ok(text.is_some())
    }

    pub fn push_text(&mut self, text: &str) -> Result<(), String> {
        let pushed = match &mut self.values {
            Values::Text(offsets, bytes) => {
                bytes.push_str(text);
                offsets.push(bytes.len() as i32);
                Some(())
            }
            Values::Boolean(values) => boolean(text).map(|value| values.push(value)),
            Values::Integer(values, lowest, highest) => integer(text)
                .filter(|value| (*lowest..=*highest).contains(value))
                .map(|value| values.push(value as i64)),
            Values::Float(values) => float(text, &self.data_type).map(|value| values.push(value)),
            Values::Decimal(values, precision, scale) => {
                decimal::<Decimal128Type>(text, *precision, *scale).map(|value| values.push(value))
            }
            Values::WideDecimal(values, precision, scale) => {
                decimal::<Decimal256Type>(text, *precision, *scale).map(|value| values.push(value))
            }
            Values::Time(values) => {
                values.push(self.times.read(text)?);
                Some(())
            }
            Values::List(offsets, items) => {
                for item in json::items(text)? {
                    items
                        .push(item)
                        .map_err(|problem| format!("holds {}, which {problem}", json::excerpt(item)))?;
                }
                offsets.push(items.validity.len() as i32);
                Some(())
            }
            Values::Struct(object) => {
                let mut found = Fields::default();
                let pushed = found.find(text, object.names()).and_then(|()| object.push(&found));
                pushed.map_err(|problem| format!("is unreadable: {problem}"))?;
                Some(())
            }
        };
        pushed.map(|()| self.validity.append_non_null()).ok_or_else(|| self.mismatch())
    }

    pub fn reserve_text(&mut self, length: usize) {
        if let Values::Text(_, bytes) = &mut self.values {
            bytes.reserve(length);
        }
    }

    pub fn push_null(&mut self) {
        match &mut self.values {
            Values::Boolean(values) => values.push(false),
            Values::Integer(values, ..) | Values::Time(values) => values.push(0),
            Values::Float(values) => values.push(0.0),
            Values::Decimal(values, ..) => values.push(0),
            Values::WideDecimal(values, ..) => values.push(i256::ZERO),
            Values::Text(offsets, _) | Values::List(offsets, _) => offsets.push(offsets[offsets.len() - 1]),
            Values::Struct(object) => object.push_nulls(),
        }
        self.validity.append_null();
    }

    pub fn truncate(&mut self, rows: usize) {
        self.validity.truncate(rows);
        match &mut self.values {
            Values::Boolean(values) => values.truncate(rows),
            Values::Integer(values, ..) | Values::Time(values) => values.truncate(rows),
            Values::Float(values) => values.truncate(rows),
            Values::Decimal(values, ..) => values.truncate(rows),
            Values::WideDecimal(values, ..) => values.truncate(rows),
            Values::Text(offsets, bytes) => {
                offsets.truncate(rows + 1);
                bytes.truncate(offsets[rows] as usize);
            }
            Values::List(offsets, items) => {
                offsets.truncate(rows + 1);
                items.truncate(offsets[rows] as usize);
            }
            Values::Struct(object) => object.truncate(rows),
        }
    }

    pub fn finish(mut self) -> Result<ArrayRef, ArrowError> {
        let (rows, nulls) = (self.validity.len(), self.validity.finish());
        let array: ArrayRef = match (self.values, &self.data_type) {
            (Values::Boolean(values), _) => Arc::new(BooleanArray::new(values.into(), nulls)),
            (Values::Integer(values, ..), DataType::UInt64) => {
                Arc::new(UInt64Array::new(values.into_iter().map(i64::cast_unsigned).collect(), nulls))
            }
            (Values::Integer(values, ..), _) => Arc::new(Int64Array::new(values.into(), nulls)),
            (Values::Float(values), _) => Arc::new(Float64Array::new(values.into(), nulls)),
            (Values::Decimal(values, precision, scale), _) => Arc::new(
                Decimal128Array::new(values.into(), nulls).with_precision_and_scale(precision, scale)?,
            ),
            (Values::WideDecimal(values, precision, scale), _) => Arc::new(
                Decimal256Array::new(values.into(), nulls).with_precision_and_scale(precision, scale)?,
            ),
            (Values::Time(values), _) => Arc::new(TimestampNanosecondArray::new(values.into(), nulls)),
            (Values::Text(offsets, bytes), _) => Arc::new(StringArray::try_new(
                OffsetBuffer::new(offsets.into()),
                bytes.into_bytes().into(),
                nulls,
            )?),
            (Values::List(offsets, items), DataType::List(item)) => Arc::new(ListArray::try_new(
                Arc::clone(item),
                OffsetBuffer::new(offsets.into()),
                items.finish()?,
                nulls,
            )?),
            (Values::Struct(object), DataType::Struct(fields)) => {
                Arc::new(StructArray::try_new_with_length(fields.clone(), object.finish()?, nulls, rows)?)
            }
            (_, other) => return Err(ArrowError::InvalidArgumentError(format!("{other} is not nested"))),
        };
        cast(&array, &self.data_type)
    }

    fn mismatch(&self) -> String {
        format!("does not fit {}", type_name(&self.data_type))
    }
}

fn boolean(text: &str) -> Option<bool> {
    let is = |words: [&str; 2]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is(["true", "1"]) {
        Some(true)
    } else if is(["false", "0"]) || is(["f", "no"]) {
        Some(false)
    } else {
        is(["t", "yes"]).then_some(true)
    }
}

/// Takes `NaN` and `Infinity`, but does not make infinity of a number that is too large.
fn float(text: &str, data_type: &DataType) -> Option<f64> {
    let value: f64 = text.parse().ok()?;
    let is_finite = match data_type {
        DataType::Float32 => (value as f32).is_finite(),
        _ => value.is_finite(),
    };
    (is_finite || !text.contains(|c: char| c.is_ascii_digit())).then_some(value)
}

/// Takes `12.0` and `1.2e1` too, but cuts off no fraction.
fn integer(text: &str) -> Option<i128> {
    text.parse::<i64>().ok().map(i128::from).or_else(|| decimal::<Decimal128Type>(text, 20, 0))
}

/// Exact: a digit past the scale is an error, not rounded.
fn decimal<T: DecimalType>(text: &str, precision: u8, scale: i8) -> Option<T::Native> {
    let (digits, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let trailing_zeros =
        whole.bytes().chain(fraction.bytes()).rev().take_while(|&digit| digit == b'0').count();
    let places = (fraction.len() as i64 - trailing_zeros as i64).checked_sub(exponent.parse().ok()?)?;
    let is_zero = !digits.bytes().any(|digit| matches!(digit, b'1'..=b'9'));
    parse_decimal::<T>(text, precision, scale).ok().filter(|_| is_zero || places <= i64::from(scale))
}
