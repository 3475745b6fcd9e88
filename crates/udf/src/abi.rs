//! How columns reach a function and come back, in types that any Rust compiler lays out alike.
//!
//! This file is also compiled into each user's library, so it needs only the standard library and
//! the 2021 edition.

use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{ptr, slice};

/// The size of all results is guessed from this many.
const SAMPLE_ROWS: usize = 16;

pub type Entry = extern "C" fn(&Call);

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    Text,
    Bytes,
    Time,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub of: Type,
    pub optional: bool,
    /// All the values of a group, which makes the function an aggregate.
    pub many: bool,
}

/// Arrow's layout, but with a byte for each flag.
#[repr(C)]
pub struct Column {
    /// Null if every row has a value.
    pub(crate) present: *const bool,
    pub(crate) values: *const u8,
    pub(crate) offsets: *const i32,
    /// 0 if one value stands for every row, else 1.
    pub(crate) step: usize,
}

/// Only the host makes one, and its pointers hold for as long as it is borrowed.
#[repr(C)]
pub struct Call {
    /// Null to ask for the signature only.
    pub(crate) columns: *const Column,
    /// Rows, or for an aggregate groups.
    pub(crate) count: usize,
    /// For an aggregate: the first row of each group, and the end of the last.
    pub(crate) bounds: *const u32,
    pub(crate) host: *mut c_void,
    pub(crate) reply: extern "C" fn(*mut c_void, &Reply),
}

#[repr(C)]
pub struct Reply {
    /// The function's name, or why it failed.
    pub(crate) text: *const u8,
    pub(crate) text_length: usize,
    pub(crate) failed: bool,
    pub(crate) arguments: *const Kind,
    pub(crate) argument_count: usize,
    pub(crate) result: Kind,
    pub(crate) results: Column,
}

#[diagnostic::on_unimplemented(
    message = "a UDF cannot take `{Self}`",
    note = "it can take bool, integers, floats, &str, String, &[u8] and SystemTime, each also in an Option or a Vec"
)]
pub trait Argument<'a>: Sized {
    const KIND: Kind;

    /// None makes the result null without calling the function.
    ///
    /// # Safety
    /// `column` must be of this kind and have the row.
    unsafe fn read(call: &'a Call, column: &'a Column, row: usize) -> Option<Self>;
}

#[diagnostic::on_unimplemented(
    message = "a UDF cannot return `{Self}`",
    note = "it can return bool, integers, floats, String, Vec<u8> and SystemTime, each also in an Option"
)]
pub trait Returned: Sized {
    const KIND: Kind;

    /// Appends the value, or a placeholder, and returns whether there was one.
    fn write(value: Option<Self>, bytes: &mut Vec<u8>) -> bool;
}

const fn plain(of: Type) -> Kind {
    Kind { of, optional: false, many: false }
}

impl Column {
    unsafe fn fixed<T: Copy>(&self, row: usize) -> Option<T> {
        unsafe { self.has(row).then(|| *self.values.cast::<T>().add(row * self.step)) }
    }

    unsafe fn bytes(&self, row: usize) -> Option<&[u8]> {
        unsafe {
            let offset = |edge: usize| *self.offsets.add(row * self.step + edge) as usize;
            self.has(row).then(|| slice::from_raw_parts(self.values.add(offset(0)), offset(1) - offset(0)))
        }
    }

    unsafe fn has(&self, row: usize) -> bool {
        self.present.is_null() || unsafe { *self.present.add(row * self.step) }
    }
}

macro_rules! argument {
    ($rust:ty, $of:ident, |$column:ident, $row:ident| $read:expr) => {
        impl<'a> Argument<'a> for $rust {
            const KIND: Kind = plain(Type::$of);

            unsafe fn read(_call: &'a Call, $column: &'a Column, $row: usize) -> Option<Self> {
                unsafe { $read }
            }
        }
    };
}

macro_rules! returned {
    ($rust:ty, $of:ident, $placeholder:expr, |$value:ident| $bytes:expr) => {
        impl Returned for $rust {
            const KIND: Kind = plain(Type::$of);

            fn write(value: Option<Self>, bytes: &mut Vec<u8>) -> bool {
                let (is_present, $value) = (value.is_some(), value.unwrap_or($placeholder));
                bytes.extend_from_slice(&$bytes);
                is_present
            }
        }
    };
}

macro_rules! numbers {
    ($($rust:ty => $of:ident),*) => {$(
        argument!($rust, $of, |column, row| column.fixed(row));
        returned!($rust, $of, <$rust>::default(), |number| number.to_ne_bytes());
    )*};
}

numbers!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64, f32 => F32, f64 => F64);
argument!(bool, Bool, |column, row| column.fixed(row));
argument!(&'a [u8], Bytes, |column, row| column.bytes(row));
argument!(&'a str, Text, |column, row| column.bytes(row).map(|bytes| std::str::from_utf8_unchecked(bytes)));
argument!(String, Text, |column, row| column
    .bytes(row)
    .map(|bytes| String::from_utf8_unchecked(bytes.to_vec())));
argument!(SystemTime, Time, |column, row| column.fixed(row).map(time_of));
returned!(bool, Bool, false, |flag| [u8::from(flag)]);
returned!(String, Text, String::new(), |text| text.into_bytes());
returned!(Vec<u8>, Bytes, Vec::new(), |bytes| bytes);
returned!(SystemTime, Time, UNIX_EPOCH, |time| nanoseconds_of(time).to_ne_bytes());

fn time_of(nanoseconds: i64) -> SystemTime {
    let distance = Duration::from_nanos(nanoseconds.unsigned_abs());
    if nanoseconds < 0 { UNIX_EPOCH - distance } else { UNIX_EPOCH + distance }
}

/// Runs under the same guard as the function, so the panic rejects one row.
fn nanoseconds_of(time: SystemTime) -> i64 {
    let distance = time
        .duration_since(UNIX_EPOCH)
        .map_or_else(|before| -(before.duration().as_nanos() as i128), |after| after.as_nanos() as i128);
    i64::try_from(distance).expect("the time is outside the years 1678 to 2261")
}

impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    const KIND: Kind = Kind { optional: true, ..T::KIND };

    unsafe fn read(call: &'a Call, column: &'a Column, row: usize) -> Option<Self> {
        Some(unsafe { T::read(call, column, row) })
    }
}

impl<'a, T: Argument<'a>> Argument<'a> for Vec<T> {
    const KIND: Kind = {
        assert!(!T::KIND.many, "a UDF cannot take a Vec of Vecs");
        Kind { many: true, ..T::KIND }
    };

    unsafe fn read(call: &'a Call, column: &'a Column, group: usize) -> Option<Self> {
        let rows = unsafe { *call.bounds.add(group) as usize..*call.bounds.add(group + 1) as usize };
        let mut values = Vec::with_capacity(rows.len());
        if column.present.is_null() {
            // A loop of known length is several times as fast.
            values.extend(rows.map(|row| unsafe { T::read(call, column, row) }.expect("it has no nulls")));
        } else {
            values.extend(rows.filter_map(|row| unsafe { T::read(call, column, row) }));
        }
        (!values.is_empty()).then_some(values)
    }
}

impl<T: Returned> Returned for Option<T> {
    const KIND: Kind = Kind { optional: true, ..T::KIND };

    fn write(value: Option<Self>, bytes: &mut Vec<u8>) -> bool {
        T::write(value.flatten(), bytes)
    }
}

/// One argument of the function.
pub struct Reader<'a, T> {
    call: &'a Call,
    position: usize,
    of: PhantomData<T>,
}

impl<'a, T: Argument<'a>> Reader<'a, T> {
    pub fn new(call: &'a Call, position: usize) -> Self {
        Self { call, position, of: PhantomData }
    }

    pub fn kind(&self) -> Kind {
        T::KIND
    }

    pub fn read(&self, row: usize) -> Option<T> {
        assert!(row < self.call.count);
        // SAFETY: the host passes columns of the kinds that this function declared to it.
        unsafe { T::read(self.call, &*self.call.columns.add(self.position), row) }
    }
}

thread_local!(static IS_SERVING: Cell<bool> = const { Cell::new(false) });

impl Call {
    pub fn serve<R: Returned>(
        &self,
        name: &str,
        arguments: &[Kind],
        mut apply: impl FnMut(usize) -> Option<R>,
    ) {
        let (mut present, mut bytes, mut offsets) = (Vec::with_capacity(self.count), Vec::new(), vec![0]);
        let outcome = guarded(|| {
            for row in 0..self.count {
                if row == SAMPLE_ROWS {
                    bytes.reserve((bytes.len() * self.count / (SAMPLE_ROWS - 2)).min(1 << 22));
                }
                present.push(R::write(apply(row), &mut bytes));
                if matches!(R::KIND.of, Type::Text | Type::Bytes) {
                    offsets.push(i32::try_from(bytes.len()).expect("its results pass 2 GiB"));
                }
            }
        });
        let text = outcome.as_ref().err().map_or(name, String::as_str);
        let present = if present.contains(&false) { present.as_ptr() } else { ptr::null() };
        let reply = Reply {
            text: text.as_ptr(),
            text_length: text.len(),
            failed: outcome.is_err(),
            arguments: arguments.as_ptr(),
            argument_count: arguments.len(),
            result: R::KIND,
            results: Column { present, values: bytes.as_ptr(), offsets: offsets.as_ptr(), step: 1 },
        };
        (self.reply)(self.host, &reply);
    }
}

/// Turns a panic into its message, without printing it.
fn guarded(work: impl FnOnce()) -> Result<(), String> {
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let loud = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_SERVING.get() {
                loud(panic);
            }
        }));
    });
    IS_SERVING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    IS_SERVING.set(false);
    outcome.map_err(|panic| match panic.downcast_ref::<&str>() {
        Some(message) => (*message).to_owned(),
        None => panic.downcast_ref::<String>().cloned().unwrap_or_default(),
    })
}
