//! Sending each request to the part that answers it. Redirects bypass the API's router.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::Body;
use hyper::body::Incoming;
use hyper::header::{ACCEPT, ALLOW, HOST, HeaderMap, HeaderName, HeaderValue, REFERER, USER_AGENT};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode, Uri};
use linkraft_core::code;
use tokio::time::Instant;
use tower_service::Service;

use crate::metrics::Route;
use crate::redirect::{Answer, Visit, fixed_page, text, wants_html};
use crate::router::Router;
use crate::{api, console};

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

pub struct Dispatcher {
    pub router: Arc<Router>,
    api: axum::Router,
}

fn header(headers: &HeaderMap, name: HeaderName) -> &[u8] {
    headers.get(name).map_or(&[], HeaderValue::as_bytes)
}

/// `None` unless the method is one that reads.
fn visit_of<'a>(method: &Method, uri: &'a Uri, headers: &'a HeaderMap) -> Option<Visit<'a>> {
    (method == Method::GET || method == Method::HEAD).then(|| Visit {
        is_head: method == Method::HEAD,
        host: uri.host().or_else(|| headers.get(HOST)?.to_str().ok()).unwrap_or_default(),
        path: uri.path().strip_prefix('/').unwrap_or_default(),
        query: uri.query(),
        user_agent: header(headers, USER_AGENT),
        referrer: header(headers, REFERER),
    })
}

/// A proxy may add a header line of its own instead of extending the client's.
fn forwarded_for(headers: &HeaderMap) -> Option<Vec<u8>> {
    let lines: Vec<&[u8]> =
        headers.get_all(FORWARDED_FOR).iter().map(HeaderValue::as_bytes).collect();
    (!lines.is_empty()).then(|| lines.join(&b','))
}

impl Dispatcher {
    pub fn new(router: Arc<Router>) -> Self {
        Self { api: api::routes(router.clone()), router }
    }

    pub fn answer_at_once(
        &self,
        request: &Request<Incoming>,
        peer: IpAddr,
        started: Instant,
    ) -> Option<Response<Body>> {
        let visit = visit_of(request.method(), request.uri(), request.headers())?;
        let redirect = self.router.answer_from_cache(
            &visit,
            peer,
            forwarded_for(request.headers()).as_deref(),
            started,
        )?;
        self.router.metrics.count_request(Route::Redirect, redirect.status, started.elapsed());
        Some(Answer::Redirect(redirect).into_response(false))
    }

    pub async fn answer(
        &self,
        request: Request<Incoming>,
        peer: IpAddr,
        started: Instant,
    ) -> Response<Body> {
        let path = request.uri().path();
        let route = match path.strip_prefix(linkraft_core::api::PREFIX) {
            Some("/links") if request.method() == Method::POST => Route::Create,
            Some("/links/batch") if request.method() == Method::POST => Route::Batch,
            _ if path.starts_with("/api/")
                || ["/api", "/-/metrics", "/-/openapi.json"].contains(&path) =>
            {
                Route::Api
            }
            _ if code::is_reserved(path.strip_prefix('/').unwrap_or_default()) => Route::Other,
            _ => Route::Redirect,
        };
        let response = match route {
            Route::Create => api::create(&self.router, request.map(Body::new)).await,
            Route::Batch | Route::Api => {
                let Ok(response) = self.api.clone().call(request).await;
                response
            }
            Route::Redirect | Route::Other => {
                Box::pin(self.answer_visitor(route, &request.into_parts().0, peer)).await
            }
        };
        self.router.metrics.count_request(route, response.status(), started.elapsed());
        response
    }

    async fn answer_visitor(&self, route: Route, request: &Parts, peer: IpAddr) -> Response<Body> {
        let Some(visit) = visit_of(&request.method, &request.uri, &request.headers) else {
            let mut response = text(
                StatusCode::METHOD_NOT_ALLOWED,
                "Links answer GET and HEAD. The API is under /api/v1.",
            );
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
            return response;
        };
        let wants_html = wants_html(header(&request.headers, ACCEPT));
        match visit.path {
            "-/live" => text(StatusCode::OK, "live"),
            "-/ready" => match self.router.unreadiness() {
                None => text(StatusCode::OK, "ready"),
                Some(reason) => text(StatusCode::SERVICE_UNAVAILABLE, reason),
            },
            _ if !self.router.serves_links => {
                text(StatusCode::SERVICE_UNAVAILABLE, api::NOT_A_ROUTER)
            }
            _ if route == Route::Redirect => self
                .router
                .answer_visit(&visit, peer, forwarded_for(&request.headers).as_deref())
                .await
                .into_response(wants_html),
            path => {
                let console = path
                    .starts_with("-/console")
                    .then(|| console::respond(request.uri.path()))
                    .flatten();
                console.map_or_else(
                    || fixed_page(path, wants_html),
                    |response| response.map(Body::new),
                )
            }
        }
    }
}
