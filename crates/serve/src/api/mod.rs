//! The HTTP routes.

mod breakers;
mod checks;
mod export;
mod history;
mod input;
mod limits;
mod lists;
mod live;
mod openapi;
mod outcome;
pub(crate) mod pipelines;
mod restrictions;
mod reviews;
mod socket;
mod verdict;

use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, Request};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

use crate::app::App;
use crate::checks::REWARD;
use crate::console;
use crate::error::Refusal;
use crate::permission::{self, MayCheck};

const REWARD_PATH: &str = "/v1/risk/check";

#[derive(Clone)]
pub struct Api {
    app: Arc<App>,
    routes: TowerToHyperService<Router>,
}

impl Api {
    pub fn new(app: Arc<App>) -> Self {
        Self { routes: TowerToHyperService::new(routes(Arc::clone(&app))), app }
    }

    /// A request for a check passes the router by, which would add a tenth to its cost.
    pub async fn answer(&self, request: Request) -> Response {
        permission::protect(&self.app, request, async |request: Request| {
            let uri = request.uri().clone();
            let name =
                uri.path().strip_prefix("/v1/checks/").or((uri.path() == REWARD_PATH).then_some(REWARD));
            match name.filter(|name| request.method() == Method::POST && self.app.checks.has(name)) {
                Some(name) => {
                    let (mut parts, body) = request.into_parts();
                    checks::answer(MayCheck::from_request_parts(&mut parts, &self.app).await, name, body)
                        .await
                }
                None => self.routes.call(request).await.into_response(),
            }
        })
        .await
    }
}

fn routes(app: Arc<App>) -> Router {
    let mut routes = Router::new()
        .route(REWARD_PATH, post(|may, body| checks::answer(may, REWARD, body)))
        .route("/v1/checks", get(checks::list))
        .route("/v1/checks/{name}", post(checks::decide))
        .route("/v1/lists", get(lists::all))
        .route("/v1/lists/{name}", get(lists::entries).post(lists::edit))
        .route("/v1/tables", get(history::tables))
        .route("/v1/tables/{name}", get(history::table))
        .route("/v1/rules", get(history::rules))
        .route("/v1/whoami", get(live::whoami))
        .route("/metrics", get(checks::metrics))
        .route("/v1/limits/check", post(limits::check))
        .route("/v1/breakers", get(breakers::list).post(breakers::decide))
        .route("/v1/restrictions", get(restrictions::look_up))
        .route("/v1/reviews", post(reviews::review))
        .route("/v1/hot-keys/now", get(live::hot_keys))
        .route("/v1/prices/now", get(live::prices))
        .route("/v1/pipelines", get(pipelines::health))
        .route("/v1/push", get(socket::connect))
        .route("/openapi.json", get(openapi::document))
        .route("/health", get(live::health))
        .route("/ready", get(live::ready));
    for path in history::NAMED.into_iter().flat_map(|name| [name.to_owned(), format!("{name}.csv")]) {
        routes = routes
            .route(&format!("/v1/{path}"), get(move |may, asked| history::named(path.clone(), may, asked)));
    }
    routes
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this path takes another method; see /openapi.json")
        })
        .fallback(console::file)
        .with_state(app)
}
