//! Requests that change something, and may come twice.

use axum::http::HeaderValue;
use axum::response::{IntoResponse, Response};

use crate::error::{Refusal, Result};

/// In a task of its own, so that a client that hangs up cannot stop it halfway.
pub async fn to_its_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.map_err(|_| Refusal::stopping())?
}

/// Marks the answer to a request that had been carried out before.
pub fn replayed(is_repeat: bool, answer: impl IntoResponse) -> Response {
    let mut response = answer.into_response();
    if is_repeat {
        response.headers_mut().insert("idempotent-replayed", HeaderValue::from_static("true"));
    }
    response
}
