//! The HTTP routes.

mod breakers;
mod export;
mod history;
mod input;
mod limits;
mod live;
mod openapi;
pub(crate) mod pipelines;
mod restrictions;
mod risk;
mod socket;

use std::sync::Arc;

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Router, middleware};

use crate::app::App;
use crate::error::Refusal;
use crate::store::datasets;
use crate::{console, permission};

pub fn routes(app: Arc<App>) -> Router {
    let mut routes = Router::new()
        .route("/v1/risk/check", post(risk::check))
        .route("/v1/limits/check", post(limits::check))
        .route("/v1/breakers", get(breakers::list).post(breakers::decide))
        .route("/v1/restrictions", get(restrictions::look_up))
        .route("/v1/reviews", post(restrictions::review))
        .route("/v1/hot-keys/now", get(live::hot_keys))
        .route("/v1/prices/now", get(live::prices))
        .route("/v1/pipelines", get(pipelines::health))
        .route("/v1/push", get(socket::connect))
        .route("/openapi.json", get(openapi::document))
        .route("/health", get(live::health))
        .route("/ready", get(live::ready));
    for dataset in datasets::ALL {
        let path = format!("/v1/{}", dataset.name);
        routes = routes
            .route(&path, get(move |may, asked| history::page(dataset, may, asked)))
            .route(&format!("{path}.csv"), get(move |may, asked| export::csv(dataset, may, asked)));
    }
    routes
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this path takes another method; see /openapi.json")
        })
        .fallback(console::file)
        .layer(middleware::from_fn_with_state(Arc::clone(&app), permission::protect))
        .with_state(app)
}
