//! Arroyo's REST API.

use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use ureq::http::Request;
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

use crate::error::Error;
use crate::translate::Udf;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 256 << 20;

pub struct Client {
    agent: ureq::Agent,
    /// Holds no password, and so is safe to show.
    base: String,
    token: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Pipeline {
    pub id: String,
    pub name: String,
    pub query: String,
    pub checkpoint_interval_micros: u64,
    pub created_at: u64,
}

#[derive(Deserialize)]
pub(crate) struct Job {
    pub id: String,
    pub state: String,
    pub running_desired: bool,
    pub run_id: u64,
    pub failure_message: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct JobError {
    pub created_at: u64,
    pub message: String,
    pub details: String,
}

#[derive(Deserialize)]
struct Page<T> {
    data: Vec<T>,
    #[serde(default, rename = "hasMore")]
    has_more: bool,
}

#[derive(Deserialize)]
struct Verdict {
    errors: Vec<Complaint>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Complaint {
    Text(String),
    /// How versions after 0.15 report on a query.
    Diagnostic {
        message: String,
    },
}

impl Verdict {
    fn messages(self) -> Vec<String> {
        let message = |(Complaint::Text(message) | Complaint::Diagnostic { message })| message;
        self.errors.into_iter().map(message).collect()
    }
}

impl Job {
    pub fn has_ended(&self) -> bool {
        matches!(self.state.as_str(), "Stopped" | "Finished" | "Failed")
    }
}

impl Client {
    /// `timeout` is for one request, which may have to compile UDFs.
    pub fn new(url: &str, token: Option<String>, timeout: Duration) -> Result<Self, Error> {
        let url = Url::parse(url).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && url.authority().find('@').is_none()
                && url.query().is_none()
        });
        let url = url.ok_or_else(|| {
            Error::Refused(
                "Arroyo's address is written http[s]://host:port; an API key goes in WEIR_ARROYO_TOKEN"
                    .to_owned(),
            )
        })?;
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(timeout));
        let base = url.as_str().trim_end_matches('/').trim_end_matches("/api/v1").to_owned();
        Ok(Self { agent: config.build().into(), base, token })
    }

    /// Those of this name, oldest first.
    pub(crate) fn pipelines(&self, name: &str) -> Result<Vec<Pipeline>, Error> {
        let (mut found, mut after) = (Vec::new(), String::new());
        loop {
            let page: Page<Pipeline> = self.call("GET", &format!("/pipelines?limit=100{after}"), None)?;
            let last = page.data.last().filter(|_| page.has_more).map(|last| last.id.clone());
            found.extend(page.data.into_iter().filter(|pipeline| pipeline.name == name));
            let Some(last) = last else { break };
            after = format!("&starting_after={last}");
        }
        found.sort_by(|left, right| (left.created_at, &left.id).cmp(&(right.created_at, &right.id)));
        Ok(found)
    }

    pub(crate) fn job(&self, pipeline: &str) -> Result<Job, Error> {
        let mut jobs: Page<Job> = self.call("GET", &format!("/pipelines/{pipeline}/jobs"), None)?;
        jobs.data.pop().ok_or_else(|| Error::Arroyo(format!("Arroyo has no job for its pipeline {pipeline}")))
    }

    pub(crate) fn last_error(&self, pipeline: &str, job: &Job) -> Result<Option<JobError>, Error> {
        let errors: Page<JobError> =
            self.call("GET", &format!("/pipelines/{pipeline}/jobs/{}/errors", job.id), None)?;
        Ok(errors.data.into_iter().max_by_key(|error| error.created_at))
    }

    /// Arroyo's complaints. It does not compile the UDFs for this.
    pub(crate) fn validate_query(&self, query: &str, udfs: &[Udf]) -> Result<Vec<String>, Error> {
        let body = json!({"query": query, "udfs": definitions(udfs)});
        Ok(self.call::<Verdict>("POST", "/pipelines/validate_query", Some(body))?.messages())
    }

    /// The compiler's complaints.
    pub(crate) fn validate_udf(&self, udf: &Udf) -> Result<Vec<String>, Error> {
        Ok(self
            .call::<Verdict>("POST", "/udfs/validate", Some(json!({"definition": udf.source})))?
            .messages())
    }

    pub(crate) fn create(
        &self,
        name: &str,
        query: &str,
        udfs: &[Udf],
        parallelism: usize,
        checkpoint_interval: Duration,
    ) -> Result<Pipeline, Error> {
        let body = json!({
            "name": name,
            "query": query,
            "udfs": definitions(udfs),
            "parallelism": parallelism,
            "checkpoint_interval_micros": checkpoint_interval.as_micros() as u64,
        });
        self.call("POST", "/pipelines", Some(body))
    }

    /// `mode` is `checkpoint`, `immediate`, or `none` to start again.
    pub(crate) fn set_stop(&self, pipeline: &str, mode: &str) -> Result<(), Error> {
        self.call::<IgnoredAny>("PATCH", &format!("/pipelines/{pipeline}"), Some(json!({"stop": mode})))
            .map(drop)
    }

    pub(crate) fn set_checkpoint_interval(&self, pipeline: &str, interval: Duration) -> Result<(), Error> {
        let body = json!({"checkpoint_interval_micros": interval.as_micros() as u64});
        self.call::<IgnoredAny>("PATCH", &format!("/pipelines/{pipeline}"), Some(body)).map(drop)
    }

    pub(crate) fn restart(&self, pipeline: &str) -> Result<(), Error> {
        self.call::<IgnoredAny>("POST", &format!("/pipelines/{pipeline}/restart"), Some(json!({}))).map(drop)
    }

    pub(crate) fn delete(&self, pipeline: &str) -> Result<(), Error> {
        self.call::<IgnoredAny>("DELETE", &format!("/pipelines/{pipeline}"), None).map(drop)
    }

    fn call<T: DeserializeOwned>(&self, method: &str, path: &str, body: Option<Value>) -> Result<T, Error> {
        let failed = |problem: String| Error::Arroyo(format!("Arroyo at {}: {problem}", self.base));
        let mut request = Request::builder().method(method).uri(format!("{}/api/v1{path}", self.base));
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let sent = match body {
            Some(body) => request
                .header("content-type", "application/json")
                .body(body.to_string())
                .map(|it| self.agent.run(it)),
            None => request.body(()).map(|request| self.agent.run(request)),
        };
        let sent = sent.map_err(|error| failed(format!("cannot form a request: {error}")))?;
        let mut response =
            sent.map_err(|error| failed(format!("{error}. Check that it is running, and --arroyo")))?;
        let text = response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_string();
        let text = text.map_err(|error| failed(error.to_string()))?;
        match response.status().as_u16() {
            200..=299 => serde_json::from_str(if text.is_empty() { "null" } else { &text })
                .map_err(|_| failed(format!("the answer to {method} {path} is not Arroyo 0.15's"))),
            401 | 403 => Err(failed("access denied; set WEIR_ARROYO_TOKEN to its API key".to_owned())),
            status => {
                let answer = serde_json::from_str::<Value>(&text).unwrap_or_default();
                let cause = answer["error"].as_str().map_or(format!("status {status}"), str::to_owned);
                Err(failed(format!("{method} {path} failed: {cause}")))
            }
        }
    }
}

fn definitions(udfs: &[Udf]) -> Vec<Value> {
    udfs.iter().map(|udf| json!({"definition": udf.source, "language": "rust"})).collect()
}
