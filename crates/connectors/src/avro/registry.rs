//! A Confluent schema registry.

use serde_json::{Value, json};
use ureq::http::Request;
use weir_engine::Fault;
use weir_plan::{Options, PlanError};

use crate::rest;

/// On a source, the unit of a time that is a plain number. On a sink, the unit of all times.
pub(super) const TIME_OPTION: &str = "avro.timestamp_format";

const SCHEMA_NOT_FOUND: u64 = 40403;

/// Not `Debug`: it holds a secret.
#[derive(Clone)]
pub struct Registry {
    endpoint: String,
    authorization: Option<String>,
}

impl Registry {
    /// None unless the table's format is Avro.
    pub(crate) fn read(options: &mut Options) -> Result<Option<Self>, PlanError> {
        if !options.peek("format").is_some_and(|format| format.eq_ignore_ascii_case("avro")) {
            return Ok(None);
        } else if !options.flag("avro.confluent_schema_registry")? {
            return Err(options.error(
                "format",
                "Avro needs 'avro.confluent_schema_registry' = 'true', and 'schema_registry.endpoint'",
            ));
        }
        options.take("format");
        let endpoint = options.require("schema_registry.endpoint")?.trim_end_matches('/').to_owned();
        if !rest::is_plain_url(&endpoint) {
            let expected = "write http[s]://host:port, with any login in 'schema_registry.api_key' and 'schema_registry.api_secret'";
            return Err(options.error("schema_registry.endpoint", expected));
        }
        let authorization = match options.take("schema_registry.api_key") {
            Some(key) => Some(rest::basic_login(&key, &options.require("schema_registry.api_secret")?)),
            None => None,
        };
        Ok(Some(Self { endpoint, authorization }))
    }

    /// The text of an Avro schema, or why the id names none.
    pub(super) fn schema(&self, id: u32) -> Result<Result<String, String>, Fault> {
        // Ids are Java ints. Asked for a larger one, a registry answers as if the path were wrong.
        if i32::try_from(id).is_err() {
            return Ok(Err("no registry gives so large an id".to_owned()));
        }
        let answer = self.ask("GET", &format!("/schemas/ids/{id}"), String::new())?;
        Ok(match (answer["schema"].as_str(), answer["schemaType"].as_str().unwrap_or("AVRO")) {
            (None, _) => Err("the registry does not have it".to_owned()),
            (Some(text), "AVRO") => Ok(text.to_owned()),
            (Some(_), other) => Err(format!("it is {other}, not Avro")),
        })
    }

    /// Returns the schema's id. Registering it again gives the same one.
    pub(super) fn register(&self, topic: &str, schema: &Value) -> Result<u32, Fault> {
        let answer = self.ask(
            "POST",
            &format!("/subjects/{topic}-value/versions"),
            json!({"schema": schema.to_string()}).to_string(),
        )?;
        let id = answer["id"].as_u64().and_then(|id| u32::try_from(id).ok());
        id.ok_or_else(|| Fault::Permanent(format!("the schema registry at {} gave no id", self.endpoint)))
    }

    fn ask(&self, method: &str, path: &str, body: String) -> Result<Value, Fault> {
        let service = format!("the schema registry at {}", self.endpoint);
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.endpoint))
            .header("Content-Type", "application/vnd.schemaregistry.v1+json");
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let answer = rest::send(&service, request, body)?;
        match answer.status.as_u16() {
            200 if answer.body.is_object() => Ok(answer.body),
            404 if answer.body["error_code"] == SCHEMA_NOT_FOUND => Ok(Value::Null),
            _ => {
                let message = answer.body["message"].as_str().unwrap_or_default();
                Err(answer.fault(format!("{service}: {} {message}", answer.status)))
            }
        }
    }
}
