//! The JSON API. Each handler's attribute is both its route and its part of the OpenAPI document.

mod backup;
mod body;
mod caller;
mod cluster;
mod domains;
mod keys;
mod links;
mod openapi;
mod qr;
pub mod reply;
mod restore;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Request};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
pub use caller::Caller;
use hyper::header::ALLOW;
use hyper::{Method, StatusCode, Uri};
use linkraft_core::problem::{Cause, Problem};
use reply::{Failure, bytes};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::router::Router;

pub const NOT_A_ROUTER: &str =
    "this process runs with --role node and serves no links; ask a router";

type Reply = Result<Response, Failure>;

pub fn refusal(problem: Problem) -> Response {
    Failure::from(problem).into_response()
}

async fn wrong_method(method: Method, uri: Uri) -> Failure {
    Cause::MethodNotAllowed.because(format!("{} does not take {method}", uri.path())).into()
}

/// `POST /links` without the look-up and the boxing that [`routes`] would add to the busiest call.
pub async fn create(router: &Arc<Router>, request: Request<Body>) -> Response {
    let (mut head, body) = request.into_parts();
    match Caller::from_request_parts(&mut head, router).await {
        Ok(caller) => links::create(caller, body).await.into_response(),
        Err(failure) => failure.into_response(),
    }
}

pub fn routes(router: Arc<Router>) -> axum::Router {
    let (routes, document) = OpenApiRouter::new()
        .routes(routes!(links::create, links::list))
        .routes(routes!(links::batch))
        .routes(routes!(links::get, links::edit, links::delete))
        .routes(routes!(links::undelete))
        .routes(routes!(links::stats))
        .routes(routes!(qr::get))
        .routes(routes!(domains::add, domains::list))
        .routes(routes!(domains::get, domains::edit))
        .routes(routes!(keys::add, keys::list))
        .routes(routes!(keys::revoke))
        .routes(routes!(keys::me))
        .routes(routes!(cluster::status))
        .routes(routes!(cluster::remove))
        .routes(routes!(cluster::verify))
        .routes(routes!(backup::save))
        .routes(routes!(restore::begin_restore))
        .routes(routes!(restore::restore_records))
        .routes(routes!(restore::finish_restore))
        .split_for_parts();
    let document = Bytes::from(serde_json::json!(openapi::completed(document)).to_string());
    #[cfg(feature = "next-format")]
    let routes = routes.route("/api/v1/links/{code}/note", axum::routing::put(links::annotate));
    routes
        // The batch call's path hides a link whose code is `batch`. A wrong method there is
        // far likelier meant for the call than for such a link.
        .route("/api/v1/links/batch", get(links::get).patch(links::edit).delete(links::delete)
            .fallback(async |method, uri| ([(ALLOW, "POST")], wrong_method(method, uri).await)))
        .route("/-/metrics", get(cluster::metrics))
        .route("/-/openapi.json", get(async move || bytes(StatusCode::OK, "application/json", document)))
        .method_not_allowed_fallback(wrong_method)
        .fallback(async |uri: Uri| {
            let detail = format!("the API has no {}; a / inside a code is written %2F, and /-/openapi.json lists the calls", uri.path());
            Failure::from(Cause::NotFound.because(detail))
        })
        .with_state(router)
}
