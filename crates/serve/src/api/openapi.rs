//! The OpenAPI document: openapi.json, and two paths for each dataset.

use axum::Json;
use serde_json::{Map, Value, json};

use super::history::{DEFAULT_LIMIT, MAX_JUMP_ROWS, MAX_LIMIT};
use crate::error::{Refusal, Result};
use crate::store::datasets::{self, Dataset, INTERVALS, Kind};

pub async fn document() -> Result<Json<Value>> {
    let mut document: Value = serde_json::from_str(include_str!("openapi.json"))
        .map_err(|error| Refusal::unavailable(format!("the document is damaged: {error}")))?;
    document["info"]["version"] = env!("CARGO_PKG_VERSION").into();
    for dataset in datasets::ALL {
        let (name, mut parameters) = (dataset.name, selection(dataset));
        document["components"]["schemas"][name] = row_schema(dataset);
        document["paths"][format!("/v1/{name}.csv")]["get"] = operation(
            &format!("{}, all as CSV", dataset.summary),
            &parameters,
            json!({"text/csv": {"schema": {"type": "string"}}}),
        );
        let limit = json!({"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT});
        let jump = format!("Jumps to a page within the first {MAX_JUMP_ROWS} rows");
        parameters.extend([
            parameter("limit", "Rows per page", limit),
            parameter("page", &jump, json!({"type": "integer", "minimum": 1})),
            parameter("cursor", "The next_cursor of the page before", json!({"type": "string"})),
        ]);
        let page = json!({"type": "object", "required": ["rows", "next_cursor"], "properties": {
            "rows": {"type": "array", "items": {"$ref": format!("#/components/schemas/{name}")}},
            "next_cursor": {"type": ["string", "null"]},
        }});
        document["paths"][format!("/v1/{name}")]["get"] =
            operation(dataset.summary, &parameters, json!({"application/json": {"schema": page}}));
    }
    Ok(Json(document))
}

fn selection(dataset: &Dataset) -> Vec<Value> {
    let (time, instant) = (dataset.time(), json!({"type": "string", "format": "date-time"}));
    let filter =
        |name: &&str| parameter(name, "Only rows with exactly this value", json!({"type": "string"}));
    let mut parameters = Vec::from_iter(dataset.filters.iter().map(filter));
    parameters.extend([
        parameter("from", &format!("Only rows whose {time} is this or later"), instant.clone()),
        parameter("to", &format!("Only rows whose {time} is earlier"), instant),
        parameter("order", &format!("By {time}"), json!({"enum": ["desc", "asc"], "default": "desc"})),
    ]);
    if dataset.has_intervals {
        let names = INTERVALS.map(|interval| interval.name);
        parameters.push(parameter(
            "interval",
            "The length of a candle",
            json!({"enum": names, "default": names[0]}),
        ));
    }
    parameters
}

fn row_schema(dataset: &Dataset) -> Value {
    let columns = dataset.columns.iter().map(|(name, kind)| {
        let schema = match kind {
            Kind::Time => json!({"type": "string", "format": "date-time"}),
            Kind::OptionalTime => json!({"type": ["string", "null"], "format": "date-time"}),
            Kind::Text => json!({"type": "string"}),
            Kind::Integer => json!({"type": "integer"}),
            Kind::Number => json!({"type": "number"}),
        };
        ((*name).to_owned(), schema)
    });
    json!({"type": "object", "required": dataset.column_names(), "properties": Map::from_iter(columns)})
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
