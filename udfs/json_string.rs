/*
[dependencies]
serde_json = "1"
*/
use arroyo_udf_plugin::udf;

/// Text as a JSON string, with its quotes.
#[udf]
fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
