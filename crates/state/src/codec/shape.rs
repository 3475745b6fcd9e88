//! The few ways in which the values of all types are laid out.

use std::sync::Arc;

use arrow::datatypes::DataType;
use arrow::error::ArrowError;

pub(super) enum Shape {
    Null,
    Boolean,
    Fixed {
        width: usize,
    },
    Bytes,
    List {
        item: DataType,
    },
    Struct {
        fields: Vec<DataType>,
    },
    /// Stored as values of this other type.
    Cast(DataType),
}

impl Shape {
    pub fn of(data_type: &DataType) -> Result<Self, ArrowError> {
        use DataType::*;
        Ok(match data_type {
            Null => Self::Null,
            Boolean => Self::Boolean,
            Utf8 | Binary => Self::Bytes,
            List(item) | Map(item, _) => Self::List { item: item.data_type().clone() },
            Struct(fields) => {
                Self::Struct { fields: fields.iter().map(|field| field.data_type().clone()).collect() }
            }
            LargeUtf8 | Utf8View => Self::Cast(Utf8),
            LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Cast(Binary),
            LargeList(item) | ListView(item) | LargeListView(item) | FixedSizeList(item, _) => {
                Self::Cast(List(Arc::clone(item)))
            }
            Dictionary(_, values) => Self::Cast(values.as_ref().clone()),
            _ => match data_type.primitive_width() {
                Some(width) => Self::Fixed { width },
                None => return Err(ArrowError::NotYetImplemented(format!("state of the type {data_type}"))),
            },
        })
    }
}
