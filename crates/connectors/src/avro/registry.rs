//! A Confluent schema registry.

use std::time::Duration;

use base64::Engine as _;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::Request;
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;
use weir_engine::Fault;
use weir_plan::{Options, PlanError};

const TIMEOUT: Duration = Duration::from_secs(10);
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
        if !Url::parse(&endpoint)
            .is_ok_and(|url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@'))
        {
            let expected = "write http[s]://host:port, with any login in 'schema_registry.api_key' and 'schema_registry.api_secret'";
            return Err(options.error("schema_registry.endpoint", expected));
        }
        let login = match options.take("schema_registry.api_key") {
            Some(key) => Some(format!("{key}:{}", options.require("schema_registry.api_secret")?)),
            None => None,
        };
        let authorization =
            login.map(|login| format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(login)));
        Ok(Some(Self { endpoint, authorization }))
    }

    /// None if the registry has no such id.
    pub(super) fn schema(&self, id: u32) -> Result<Option<String>, Fault> {
        let answer = self.ask("GET", &format!("/schemas/ids/{id}"), String::new())?;
        Ok(answer["schema"].as_str().map(str::to_owned))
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
        let problem =
            |cause: &dyn std::fmt::Display| format!("the schema registry at {}: {cause}", self.endpoint);
        let config = Agent::config_builder()
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0);
        let agent: Agent = config
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .build()
            .into();
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.endpoint));
        if let Some(authorization) = &self.authorization {
            request = request.header("Authorization", authorization);
        }
        let request = request.header("Content-Type", "application/vnd.schemaregistry.v1+json").body(body);
        let answered = agent.run(request.map_err(|error| Fault::Permanent(problem(&error)))?);
        let answered =
            answered.and_then(|mut response| Ok((response.status(), response.body_mut().read_to_string()?)));
        let (status, text) = answered.map_err(|error| Fault::Transient(problem(&error)))?;
        let answer: Value = serde_json::from_str(&text).unwrap_or_default();
        let refusal = problem(&format!("{status} {}", answer["message"].as_str().unwrap_or_default()));
        match status.as_u16() {
            200 if answer.is_object() => Ok(answer),
            404 if answer["error_code"] == SCHEMA_NOT_FOUND => Ok(Value::Null),
            408 | 429 | 500.. => Err(Fault::Transient(refusal)),
            _ => Err(Fault::Permanent(refusal)),
        }
    }
}
