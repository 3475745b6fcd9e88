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
use axum::extract::{FromRequestParts, Request, State};
use axum::http::{Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

use crate::app::App;
use crate::console;
use crate::error::{Refusal, Result};
use crate::permission::{self, MayCheck};
use crate::threads::run_on;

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
            match checks::name_in(uri.path()) {
                None => self.routes.call(request).await.into_response(),
                Some(_) if request.method() != Method::POST => {
                    ([(header::ALLOW, "POST")], wrong_method().await).into_response()
                }
                Some(name) => {
                    let (mut parts, body) = request.into_parts();
                    checks::answer(MayCheck::from_request_parts(&mut parts, &self.app).await, name, body)
                        .await
                }
            }
        })
        .await
    }
}

fn routes(app: Arc<App>) -> Router {
    Router::new()
        .route("/v1/limits/check", post(limits::check))
        .route("/v1/breakers", get(breakers::list).post(breakers::decide))
        .route("/v1/restrictions", get(restrictions::look_up))
        .route("/health", get(live::health))
        .route("/ready", get(live::ready))
        .merge(bulk_routes().route_layer(middleware::from_fn_with_state(Arc::clone(&app), on_bulk_threads)))
        .method_not_allowed_fallback(wrong_method)
        .fallback(console::file)
        .with_state(app)
}

fn bulk_routes() -> Router<Arc<App>> {
    let mut routes = Router::new()
        .route("/v1/checks", get(checks::list))
        .route("/v1/lists", get(lists::all))
        .route("/v1/lists/{name}", get(lists::entries).post(lists::edit))
        .route("/v1/tables", get(history::tables))
        .route("/v1/tables/{name}", get(history::table))
        .route("/v1/rules", get(history::rules))
        .route("/v1/whoami", get(live::whoami))
        .route("/metrics", get(checks::metrics))
        .route("/v1/reviews", post(reviews::review))
        .route("/v1/hot-keys/now", get(live::hot_keys))
        .route("/v1/prices/now", get(live::prices))
        .route("/v1/pipelines", get(pipelines::health))
        .route("/v1/push", get(socket::connect))
        .route("/openapi.json", get(openapi::document));
    for path in history::NAMED.into_iter().flat_map(|name| [name.to_owned(), format!("{name}.csv")]) {
        routes = routes
            .route(&format!("/v1/{path}"), get(move |may, asked| history::named(path.clone(), may, asked)));
    }
    routes
}

/// The tasks that a handler starts stay there too.
async fn on_bulk_threads(State(app): State<Arc<App>>, request: Request, next: Next) -> Result<Response> {
    run_on(&app.bulk, next.run(request)).await.ok_or_else(Refusal::stopping)
}

async fn wrong_method() -> Refusal {
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "this path takes another method; see /openapi.json")
}
