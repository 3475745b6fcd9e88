//! Why the server cannot start, and why a request is refused.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicI64, Ordering};

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::time;

const LOG_PAUSE_MS: i64 = 10_000;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("the setting `{name}` {problem}")]
    Setting { name: &'static str, problem: String },
    #[error(
        "{0} can be reached from other machines, so it needs tokens: set WEIR_SERVE_READ_TOKEN, \
         WEIR_SERVE_CHECK_TOKEN or WEIR_SERVE_REVIEW_TOKEN"
    )]
    NeedsTokens(SocketAddr),
    #[error("cannot listen on {address}: {cause}; choose another --listen")]
    Listen { address: SocketAddr, cause: std::io::Error },
    #[error("cannot start the server: {0}")]
    System(#[from] std::io::Error),
}

/// An answer other than the one that was asked for.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub status: StatusCode,
    pub message: String,
}

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

impl Refusal {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    pub fn stopping() -> Self {
        Self::unavailable("the server is stopping")
    }

    pub fn busy(what: &str) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, format!("too many {what} at once; try again shortly"))
    }

    pub fn with_body(self, mut body: serde_json::Value) -> Response {
        body["error"] = self.message.into();
        let mut response = (self.status, Json(body)).into_response();
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        self.with_body(json!({}))
    }
}

/// Logs a fault that may strike every request, without flooding the log.
#[derive(Default)]
pub struct FaultLog {
    quiet_until_ms: AtomicI64,
}

impl FaultLog {
    pub fn warn(&self, message: impl std::fmt::Display) {
        let now_ms = time::now_ms();
        if self.quiet_until_ms.load(Ordering::Relaxed) <= now_ms {
            self.quiet_until_ms.store(now_ms + LOG_PAUSE_MS, Ordering::Relaxed);
            tracing::warn!("{message}");
        }
    }
}
