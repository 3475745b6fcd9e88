//! One spelling for equal values, and one that sorts as they do. Arrow compares floats by their
//! bits, and intervals field by field.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray};
use datafusion::arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::Result;

use super::time;

pub(super) fn has_several_spellings(data_type: &DataType) -> bool {
    holds(data_type, DataType::is_floating) || holds_interval(data_type)
}

pub fn holds_interval(data_type: &DataType) -> bool {
    holds(data_type, |leaf| matches!(leaf, DataType::Interval(_)))
}

/// Itself, or in an array or struct.
fn holds(data_type: &DataType, is_sought: fn(&DataType) -> bool) -> bool {
    match data_type {
        DataType::List(item) => holds(item.data_type(), is_sought),
        DataType::Struct(fields) => fields.iter().any(|field| holds(field.data_type(), is_sought)),
        leaf => is_sought(leaf),
    }
}

pub(super) fn respelled(values: &ArrayRef) -> Result<ArrayRef> {
    macro_rules! plain {
        ($arrow:ty, $float:ty) => {{
            // Adding zero turns -0.0 into 0.0.
            let plain = |value: $float| if value.is_nan() { <$float>::NAN } else { value + 0.0 };
            Arc::new(values.as_primitive::<$arrow>().unary::<_, $arrow>(plain))
        }};
    }
    Ok(match values.data_type() {
        DataType::Float64 => plain!(Float64Type, f64),
        DataType::Float32 => plain!(Float32Type, f32),
        interval @ DataType::Interval(_) => time::spans(&time::lengths(values)?, interval)?,
        DataType::List(_) => {
            let (item, offsets, items, nulls) = values.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(item, offsets, respelled(&items)?, nulls)?)
        }
        DataType::Struct(fields) if !fields.is_empty() => {
            let columns = values.as_struct().columns().iter().map(respelled).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), columns, values.nulls().cloned())?)
        }
        _ => Arc::clone(values),
    })
}
