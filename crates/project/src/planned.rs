//! A pipeline that is ready to run.

use weir_connectors::Tables;
use weir_plan::Pipeline;

use crate::files::TextFile;
use crate::udfs::Udf;

pub struct Planned {
    pub name: String,
    pub file: TextFile,
    pub pipeline: Pipeline,
    pub tables: Tables,
    pub udfs: Vec<Udf>,
}
