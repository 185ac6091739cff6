//! Sending each request to the part that answers it. Redirects bypass the API's router.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use hyper::body::Incoming;
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use linkraft_core::code;
use tokio::time::Instant;

use super::api::Api;
use super::readiness::Readiness;
use super::response::text;
use super::visit_headers::visit_of;
use super::{console, pages};
use crate::metrics::{Metrics, Route};
use crate::redirect::{Answer, Redirector};
use crate::service::{NOT_A_ROUTER, Service};

pub struct Dispatcher {
    api: Api,
    /// It is `None` in a process that serves no links.
    redirector: Option<Redirector>,
    readiness: Arc<Readiness>,
    metrics: Arc<Metrics>,
}

fn route_of(method: &Method, path: &str) -> Route {
    match path.strip_prefix(linkraft_core::api::PREFIX) {
        Some("/links") if method == Method::POST => Route::Create,
        Some("/links/batch") if method == Method::POST => Route::Batch,
        _ if path.starts_with("/api/")
            || ["/api", "/-/metrics", "/-/openapi.json"].contains(&path) =>
        {
            Route::Api
        }
        _ if code::is_reserved(path.strip_prefix('/').unwrap_or_default()) => Route::Other,
        _ => Route::Redirect,
    }
}

impl Dispatcher {
    pub fn new(
        service: Service,
        redirector: Option<Redirector>,
        readiness: Arc<Readiness>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self { api: Api::new(service), redirector, readiness, metrics }
    }

    /// What the fast path needs, if this process serves links.
    pub(super) fn fast_path(&self) -> Option<(&Redirector, &Metrics)> {
        Some((self.redirector.as_ref()?, &self.metrics))
    }

    /// The response to a visit whose link is cached, which needs no future to be allocated.
    pub(super) fn answer_from_cache(
        &self,
        request: &Request<Incoming>,
        peer: IpAddr,
        started: Instant,
    ) -> Option<Response<Body>> {
        // Nearly every `POST` is a call of the API, which should not pay for a look in the cache.
        if request.method() == Method::POST {
            return None;
        }
        let visit = visit_of(request.method(), request.uri(), request.headers(), peer)?;
        let redirect = self.redirector.as_ref()?.answer_from_cache(&visit, started)?;
        self.metrics.count_request(Route::Redirect, redirect.status, started.elapsed());
        Some(pages::respond(Answer::Redirect(redirect), false))
    }

    pub(super) async fn answer(
        &self,
        request: Request<Body>,
        peer: IpAddr,
        started: Instant,
    ) -> Response<Body> {
        let route = route_of(request.method(), request.uri().path());
        let response = match route {
            Route::Create => self.api.create_link(request).await,
            Route::Batch | Route::Api => self.api.answer(request).await,
            Route::Redirect | Route::Other => {
                Box::pin(self.answer_visitor(route, &request.into_parts().0, peer)).await
            }
        };
        self.metrics.count_request(route, response.status(), started.elapsed());
        response
    }

    async fn answer_visitor(&self, route: Route, request: &Parts, peer: IpAddr) -> Response<Body> {
        let visit = visit_of(&request.method, &request.uri, &request.headers, peer)
            .filter(|_| route == Route::Redirect || request.method != Method::POST);
        let Some(visit) = visit else { return pages::respond(Answer::MethodNotAllowed, false) };
        match (visit.path, &self.redirector) {
            ("-/live", _) => text(StatusCode::OK, "live"),
            ("-/ready", _) => match self.readiness.check() {
                Ok(()) => text(StatusCode::OK, "ready"),
                Err(reason) => text(StatusCode::SERVICE_UNAVAILABLE, reason),
            },
            (_, None) => text(StatusCode::SERVICE_UNAVAILABLE, NOT_A_ROUTER),
            (_, Some(redirector)) if route == Route::Redirect => {
                pages::respond(redirector.answer(&visit).await, visit.wants_html())
            }
            (path, Some(redirector)) => match console::respond(request.uri.path()) {
                Some(response) => response.map(Body::new),
                None => match redirector.answer_root(&visit) {
                    Some(redirect) => pages::respond(redirect, visit.wants_html()),
                    None => pages::fixed_page(path, visit.wants_html()),
                },
            },
        }
    }
}
