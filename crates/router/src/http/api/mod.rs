//! The JSON API, as a thin adapter over [`crate::service`].
//!
//! A handler takes a request apart, makes one call to the service, and builds the response. Its
//! attribute is both its route and its part of the OpenAPI document.

mod backup;
mod body;
mod cluster;
mod domains;
mod keys;
mod links;
mod openapi;
mod qr;
mod request;

use std::sync::Arc;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use body::BodyLimiter;
use bytes::Bytes;
use hyper::header::ALLOW;
use hyper::{Method, Request, StatusCode, Uri};
use linkraft_core::problem::Cause;
use request::{ApiError, ApiRequest, ApiState};
use tower_service::Service as _;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::response::bytes;
use crate::service::Service;

pub struct Api {
    state: Arc<ApiState>,
    routes: axum::Router,
}

impl Api {
    pub fn new(service: Service) -> Self {
        let state = Arc::new(ApiState { service, bodies: BodyLimiter::default() });
        Self { routes: routes(state.clone()), state }
    }

    pub async fn answer(&self, request: Request<Body>) -> Response {
        let Ok(response) = self.routes.clone().call(request).await;
        response
    }

    /// Answers `POST /links`, the busiest call, without the look-up and the boxing of a route.
    pub async fn create_link(&self, request: Request<Body>) -> Response {
        let (mut head, body) = request.into_parts();
        let request = ApiRequest::new(&mut head, &self.state);
        links::create(request, body).await.into_response()
    }
}

async fn wrong_method(method: Method, uri: Uri) -> ApiError {
    Cause::MethodNotAllowed.because(format!("{} does not take {method}", uri.path())).into()
}

fn routes(state: Arc<ApiState>) -> axum::Router {
    let (routes, document) = OpenApiRouter::new()
        .routes(routes!(links::create, links::list))
        .routes(routes!(links::batch))
        .routes(routes!(links::get, links::edit, links::delete))
        .routes(routes!(links::undelete))
        .routes(routes!(links::stats))
        .routes(routes!(qr::get))
        .routes(routes!(domains::add, domains::list))
        .routes(routes!(domains::get, domains::edit, domains::remove))
        .routes(routes!(domains::record_hosts))
        .routes(routes!(domains::release_host))
        .routes(routes!(keys::add, keys::list))
        .routes(routes!(keys::revoke))
        .routes(routes!(keys::me))
        .routes(routes!(cluster::status))
        .routes(routes!(cluster::remove))
        .routes(routes!(cluster::split))
        .routes(routes!(cluster::verify))
        .routes(routes!(backup::save))
        .routes(routes!(backup::plan_restore))
        .routes(routes!(backup::begin_restore))
        .routes(routes!(backup::restore_records))
        .routes(routes!(backup::finish_restore))
        .split_for_parts();
    let document = Bytes::from(serde_json::json!(openapi::completed(document)).to_string());
    #[cfg(feature = "next-format")]
    let routes = routes.route("/api/v1/links/{code}/note", axum::routing::put(links::annotate));
    routes
        // The batch call's path is also that of a link whose code is `batch`, so that link's
        // methods are added here. Any other method was most likely meant for the batch call.
        .route("/api/v1/links/batch", get(links::get).patch(links::edit).delete(links::delete)
            .fallback(async |method, uri| ([(ALLOW, "POST")], wrong_method(method, uri).await)))
        .route("/-/metrics", get(cluster::metrics))
        .route("/-/openapi.json", get(async move || bytes(StatusCode::OK, "application/json", document)))
        .method_not_allowed_fallback(wrong_method)
        .fallback(async |uri: Uri| {
            let detail = format!("the API has no {}; a / inside a code is written %2F, and /-/openapi.json lists the calls", uri.path());
            ApiError::from(Cause::NotFound.because(detail))
        })
        .with_state(state)
}
