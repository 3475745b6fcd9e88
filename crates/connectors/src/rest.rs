//! One request to an HTTP service that answers in JSON.

use std::time::Duration;

use base64::Engine as _;
use serde_json::Value;
use ureq::Agent;
use ureq::http::{Request, StatusCode, request};
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;
use weir_engine::Fault;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Answer {
    pub status: StatusCode,
    /// Null if it is not JSON.
    pub body: Value,
}

impl Answer {
    /// Sorts a refusal by whether asking again may help.
    pub fn fault(&self, message: String) -> Fault {
        match self.status.as_u16() {
            408 | 429 | 500.. => Fault::Transient(message),
            _ => Fault::Permanent(message),
        }
    }
}

/// Whether `text` is an HTTP address without a login, and so may appear in messages.
pub(crate) fn is_plain_url(text: &str) -> bool {
    Url::parse(text)
        .is_ok_and(|url| matches!(url.scheme(), "http" | "https") && !url.authority().contains('@'))
}

/// The value of an `Authorization` header.
pub(crate) fn basic_login(user: &str, password: &str) -> String {
    format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}")))
}

/// `service` names the other side in messages. A redirect is not followed, since logins are sent.
pub(crate) fn send(service: &str, request: request::Builder, body: String) -> Result<Answer, Fault> {
    let agent: Agent = Agent::config_builder()
        .timeout_global(Some(TIMEOUT))
        .http_status_as_error(false)
        .max_redirects(0)
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .build()
        .into();
    let request: Request<String> =
        request.body(body).map_err(|error| Fault::Permanent(format!("{service}: {error}")))?;
    let unreachable = |error: ureq::Error| Fault::Transient(format!("{service}: {error}"));
    let mut response = agent.run(request).map_err(unreachable)?;
    let text = response.body_mut().read_to_string().map_err(unreachable)?;
    Ok(Answer { status: response.status(), body: serde_json::from_str(&text).unwrap_or_default() })
}
