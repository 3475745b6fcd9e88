//! The host's side of a call: Arrow arrays in, an Arrow array out.

use std::ffi::c_void;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::{ptr, slice};

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BooleanArray, make_array, new_null_array,
};
use datafusion::arrow::buffer::{Buffer, NullBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err, internal_err};
use weir_plan::TIMESTAMP;

use crate::abi::{Call, Column, Entry, Kind, Reply, Type};

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub arguments: Vec<Kind>,
    pub result: Kind,
    entry: Entry,
}

/// A column's buffers, alive for the length of a call.
struct Lent {
    data: ArrayData,
    flags: Vec<bool>,
    present: Option<Vec<bool>>,
    step: usize,
}

impl Function {
    pub fn new(entry: Entry) -> Result<Self, String> {
        let mut function = None;
        call(entry, ptr::null(), 0, ptr::null(), &mut |reply| {
            // SAFETY: a reply's pointers hold while it is borrowed.
            let arguments = unsafe { slice::from_raw_parts(reply.arguments, reply.argument_count) }.to_vec();
            function =
                Some(Self { name: text_of(reply).to_lowercase(), arguments, result: reply.result, entry });
        });
        let function = function.ok_or("the function did not describe itself")?;
        if function.arguments.iter().any(|argument| argument.many != function.is_aggregate()) {
            return Err(format!(
                "`{}` mixes Vec and plain arguments; an aggregate takes only Vecs",
                function.name
            ));
        }
        Ok(function)
    }

    pub fn is_aggregate(&self) -> bool {
        self.arguments.iter().any(|argument| argument.many)
    }

    /// Calls a scalar function on `count` rows, with nulls for the arguments that are left out.
    pub fn call(&self, mut columns: Vec<ArrayRef>, count: usize) -> Result<ArrayRef> {
        let left_out = self.arguments.iter().skip(columns.len());
        columns.extend(left_out.map(|argument| new_null_array(&data_type(argument.of), 1)));
        self.apply(&columns, count, &[])
    }

    pub fn result_type(&self) -> DataType {
        data_type(self.result.of)
    }

    /// Gives `count` results: one per row, or one per group if there are `bounds`. A column of
    /// one row stands for all rows.
    pub(crate) fn apply(&self, columns: &[ArrayRef], count: usize, bounds: &[u32]) -> Result<ArrayRef> {
        let rows = bounds.last().map_or(count, |&end| end as usize);
        let fits = columns.len() == self.arguments.len()
            && columns.iter().all(|column| column.len() == rows || column.len() == 1);
        if !fits || (self.is_aggregate() && (bounds.len() != count + 1 || !bounds.is_sorted())) {
            return internal_err!("{}() was given columns of the wrong shape", self.name);
        }
        let lent: Vec<Lent> = columns
            .iter()
            .zip(&self.arguments)
            .map(|(column, kind)| Lent::new(column, kind.of))
            .collect::<Result<_>>()?;
        let columns: Vec<Column> = lent.iter().map(Lent::column).collect();
        let mut outcome = None;
        call(self.entry, columns.as_ptr(), count, bounds.as_ptr(), &mut |reply| {
            outcome = Some(match reply.failed {
                true => exec_err!("{}() panicked: {}", self.name, text_of(reply)),
                // SAFETY: a successful reply holds `count` results of the declared kind.
                false => unsafe { copy_results(&reply.results, self.result.of, count) },
            });
        });
        outcome.unwrap_or_else(|| internal_err!("{}() did not reply", self.name))
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

fn call(
    entry: Entry,
    columns: *const Column,
    count: usize,
    bounds: *const u32,
    mut on_reply: &mut dyn FnMut(&Reply),
) {
    extern "C" fn reply(host: *mut c_void, reply: &Reply) {
        // SAFETY: `host` is the address of `on_reply`, which outlives the call.
        unsafe { (*host.cast::<&mut dyn FnMut(&Reply)>())(reply) }
    }
    entry(&Call { columns, count, bounds, host: (&raw mut on_reply).cast(), reply });
}

fn text_of(reply: &Reply) -> String {
    // SAFETY: a reply's pointers hold while it is borrowed.
    String::from_utf8_lossy(unsafe { slice::from_raw_parts(reply.text, reply.text_length) }).into_owned()
}

impl Lent {
    fn new(column: &ArrayRef, of: Type) -> Result<Self> {
        let column = cast(column, &data_type(of))?;
        Ok(Self {
            flags: column.as_boolean_opt().map(|flags| flags.values().iter().collect()).unwrap_or_default(),
            present: column.nulls().map(|nulls| nulls.iter().collect()),
            step: usize::from(column.len() != 1),
            // Primitive and byte arrays keep any slicing in their buffers, not in an offset.
            data: column.to_data(),
        })
    }

    fn column(&self) -> Column {
        let (offsets, values) = match self.data.buffers() {
            _ if *self.data.data_type() == DataType::Boolean => (ptr::null(), self.flags.as_ptr().cast()),
            [offsets, values] => (offsets.as_ptr().cast(), values.as_ptr()),
            buffers => (ptr::null(), buffers[0].as_ptr()),
        };
        Column {
            present: self.present.as_ref().map_or(ptr::null(), Vec::as_ptr),
            values,
            offsets,
            step: self.step,
        }
    }
}

/// # Safety
/// `results` must hold `count` values of the type.
unsafe fn copy_results(results: &Column, of: Type, count: usize) -> Result<ArrayRef> {
    // SAFETY: the caller vouches for the lengths.
    unsafe {
        let bytes = |length| slice::from_raw_parts(results.values, length);
        let nulls = (!results.present.is_null())
            .then(|| NullBuffer::from(slice::from_raw_parts(results.present, count)));
        let buffers = match data_type(of).primitive_width() {
            Some(width) => vec![Buffer::from_slice_ref(bytes(count * width))],
            None if of == Type::Bool => {
                return Ok(Arc::new(BooleanArray::new(
                    bytes(count).iter().map(|&flag| flag != 0).collect(),
                    nulls,
                )));
            }
            None => {
                let offsets = slice::from_raw_parts(results.offsets, count + 1);
                vec![Buffer::from_slice_ref(offsets), Buffer::from_slice_ref(bytes(offsets[count] as usize))]
            }
        };
        // Text results were Strings, so they need no second check.
        Ok(make_array(
            ArrayData::builder(data_type(of)).len(count).buffers(buffers).nulls(nulls).build_unchecked(),
        ))
    }
}

pub fn data_type(of: Type) -> DataType {
    match of {
        Type::Bool => DataType::Boolean,
        Type::I8 => DataType::Int8,
        Type::I16 => DataType::Int16,
        Type::I32 => DataType::Int32,
        Type::I64 => DataType::Int64,
        Type::U8 => DataType::UInt8,
        Type::U16 => DataType::UInt16,
        Type::U32 => DataType::UInt32,
        Type::U64 => DataType::UInt64,
        Type::F32 => DataType::Float32,
        Type::F64 => DataType::Float64,
        Type::Text => DataType::Utf8,
        Type::Bytes => DataType::Binary,
        Type::Time => TIMESTAMP,
    }
}
