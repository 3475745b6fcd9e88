//! Runs Rust functions written in Arroyo's UDF format, whether built into Weir or compiled later.

pub mod abi;
mod aggregate;
mod compile;
mod function;
mod register;
mod repeats;
mod scalar;

pub use compile::{CompileError, UdfFile};
pub use function::{Function, data_type};
pub use register::register;
