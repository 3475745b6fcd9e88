//! What the translator needs to know of a UDF.

use std::path::PathBuf;

use datafusion::arrow::datatypes::DataType;

#[derive(Clone)]
pub struct Udf {
    pub name: String,
    pub path: PathBuf,
    pub source: String,
    pub is_aggregate: bool,
    pub arguments: Vec<Argument>,
    pub result: DataType,
}

#[derive(Clone)]
pub struct Argument {
    pub data_type: DataType,
    pub takes_null: bool,
}
