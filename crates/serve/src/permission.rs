//! Puts the guard in front of every request and every handler.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Response};

use crate::app::App;
use crate::config::Role;
use crate::error::{Refusal, Result};

/// Runs around every request.
pub async fn protect(app: &App, request: Request, answer: impl AsyncFnOnce(Request) -> Response) -> Response {
    let mut response = match app.guard.check_site(request.headers()) {
        Ok(()) => answer(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

/// A handler reaches the app only through one of these, so it cannot forget to say who may call it.
macro_rules! permission {
    ($name:ident, $roles:expr, $needed:literal) => {
        pub struct $name(pub Arc<App>);

        impl FromRequestParts<Arc<App>> for $name {
            type Rejection = Refusal;

            async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
                app.guard.require(&parts.headers, &$roles, $needed).map(|()| Self(Arc::clone(app)))
            }
        }
    };
}

permission!(MayRead, [Role::Read, Role::Review], "the read or the review token");
permission!(MayCheck, [Role::Check], "the check token");
permission!(MayLookUp, [Role::Read, Role::Check, Role::Review], "a token");

pub struct MayReview {
    pub app: Arc<App>,
    holder: Option<String>,
}

impl FromRequestParts<Arc<App>> for MayReview {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        app.guard.require(&parts.headers, &[Role::Review], "the review token")?;
        let holder = app.guard.token_in(&parts.headers).and_then(|token| token.holder.clone());
        Ok(Self { app: Arc::clone(app), holder })
    }
}

impl MayReview {
    /// The name on the token, whatever was `given` in `field`.
    pub fn name_or(&self, given: Option<String>, field: &str) -> Result<String> {
        self.holder.clone().or(given).ok_or_else(|| Refusal::invalid(format!("`{field}` is required")))
    }
}
