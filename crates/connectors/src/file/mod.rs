//! Files as sources and sinks.

mod lines;
mod paths;
mod sink;
mod source;

pub use paths::expand;
pub use sink::FileSink;
pub use source::FileSource;
