//! Files as sources and sinks.

mod delimited;
mod lines;
mod lookup;
mod open;
mod parquet;
mod paths;
mod sink;
mod source;

pub use lookup::FileLookup;
pub use open::Layout;
pub use paths::expand;
pub use sink::FileSink;
pub use source::FileSource;
