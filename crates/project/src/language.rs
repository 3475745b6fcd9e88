//! What a project's SQL may call: its UDFs, and `listed` over its lists.

use std::sync::Arc;

use weir_connectors::lists::{Lists, listed};
use weir_plan::Functions;

use crate::udfs::{Udf, functions};

pub struct Language {
    pub udfs: Vec<Udf>,
    pub functions: Functions,
    pub lists: Arc<Lists>,
}

impl Language {
    pub(crate) fn new(udfs: Vec<Udf>, lists: Arc<Lists>) -> Self {
        let mut functions = functions(&udfs);
        // A later function of the same name wins.
        functions.scalars.insert(0, listed(&lists));
        Self { udfs, functions, lists }
    }
}
