//! The OpenAPI document: openapi.json, with the parameters that all datasets share and their CSV paths.

use axum::Json;
use serde_json::{Value, json};

use super::history::{DEFAULT_LIMIT, MAX_JUMP_ROWS, MAX_LIMIT};
use crate::error::{Refusal, Result};

/// Marks a path of a dataset, and names the schema of its rows.
const ROWS: &str = "x-rows";

pub async fn document() -> Result<Json<Value>> {
    let mut document: Value = serde_json::from_str(include_str!("openapi.json"))
        .map_err(|error| Refusal::unavailable(format!("the document is damaged: {error}")))?;
    document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    for (path, methods) in document["paths"].as_object().cloned().unwrap_or_default() {
        let Some(rows) = methods["get"][ROWS].as_str() else { continue };
        let summary = methods["get"]["summary"].as_str().unwrap_or_default();
        let mut parameters = methods["get"]["parameters"].as_array().cloned().unwrap_or_default();
        parameters.extend(selection(&document["components"]["schemas"][rows], &parameters));
        document["paths"][format!("{path}.csv")]["get"] = operation(
            &format!("{summary}, all as CSV"),
            &parameters,
            json!({"text/csv": {"schema": {"type": "string"}}}),
        );
        let limit = json!({"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT});
        let jump = format!("Jumps to a page, in a history within the first {MAX_JUMP_ROWS} rows");
        parameters.extend([
            parameter("limit", "Rows per page", limit),
            parameter("page", &jump, json!({"type": "integer", "minimum": 1})),
            parameter("cursor", "The next_cursor of the page before", json!({"type": "string"})),
        ]);
        let page = json!({"type": "object", "required": ["rows", "next_cursor"], "properties": {
            "rows": {"type": "array", "items": {"$ref": format!("#/components/schemas/{rows}")}},
            "next_cursor": {"type": ["string", "null"]},
            "total": {"type": "integer", "description": "The rows of all pages. Only the queue and the lists have it"},
        }});
        document["paths"][&path]["get"] =
            operation(summary, &parameters, json!({"application/json": {"schema": page}}));
    }
    Ok(Json(document))
}

/// A filter for each column that the schema marks as one, besides those that the path has.
fn selection(schema: &Value, own: &[Value]) -> Vec<Value> {
    let filters = schema["x-filters"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let filters = filters.filter(|name| own.iter().all(|parameter| parameter["name"] != *name));
    let mut parameters = Vec::from_iter(
        filters.map(|name| parameter(name, "Only rows with exactly this value", json!({"type": "string"}))),
    );
    if let Some(time) = schema["x-time"].as_str() {
        let instant = json!({"type": "string", "format": "date-time"});
        parameters.extend([
            parameter("from", &format!("Only rows whose {time} is this or later"), instant.clone()),
            parameter("to", &format!("Only rows whose {time} is earlier"), instant),
            parameter("order", &format!("By {time}"), json!({"enum": ["desc", "asc"], "default": "desc"})),
        ]);
    }
    parameters
}

fn parameter(name: &str, description: &str, schema: Value) -> Value {
    json!({"name": name, "in": "query", "description": description, "schema": schema})
}

fn operation(summary: &str, parameters: &[Value], content: Value) -> Value {
    json!({"summary": summary, "parameters": parameters, "responses": {
        "200": {"description": "The rows", "content": content},
        "default": {"$ref": "#/components/responses/refusal"},
    }})
}
