//! The parts of a request that every handler reads, and the error that every handler returns.

use std::borrow::Cow;
use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use hyper::Uri;
use hyper::header::{AUTHORIZATION, HeaderMap};
use hyper::http::request::Parts;
use linkraft_core::api::{IDEMPOTENCY_KEY_HEADER, PREFIX};
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::body::{self, BodyLimiter};
use crate::http::response;
use crate::service::{Action, IdempotencyKey, Principal, Service};

pub type Reply = Result<Response, ApiError>;

/// A [`Problem`], in a form that axum can send.
pub struct ApiError(Problem);

impl From<Problem> for ApiError {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        response::problem(&self.0)
    }
}

/// What all requests share.
pub struct ApiState {
    pub service: Service,
    pub bodies: BodyLimiter,
}

/// The head of a request. Nothing in it has been checked until [`ApiRequest::admit`] is called.
pub struct ApiRequest {
    state: Arc<ApiState>,
    headers: HeaderMap,
    uri: Uri,
}

/// The query of a call that takes no parameters.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoQuery {}

impl FromRequestParts<Arc<ApiState>> for ApiRequest {
    type Rejection = Infallible;

    async fn from_request_parts(
        head: &mut Parts,
        state: &Arc<ApiState>,
    ) -> Result<Self, Infallible> {
        Ok(Self::new(head, state))
    }
}

impl ApiRequest {
    pub fn new(head: &mut Parts, state: &Arc<ApiState>) -> Self {
        Self {
            state: state.clone(),
            headers: std::mem::take(&mut head.headers),
            uri: head.uri.clone(),
        }
    }

    pub fn service(&self) -> &Service {
        &self.state.service
    }

    pub fn bodies(&self) -> &BodyLimiter {
        &self.state.bodies
    }

    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// Checks the API key, its right to do `action`, any `Idempotency-Key` and the query, in that
    /// order. Every handler calls this first, so a caller that is refused has no body read.
    pub async fn admit<Query: DeserializeOwned>(
        &self,
        action: Action,
    ) -> Result<(Principal, Query), Problem> {
        let no_key =
            || Cause::Unauthorized.because("send an API key as `Authorization: Bearer KEY`");
        let secret = self.bearer_token().ok_or_else(no_key)?;
        let principal = self.service().authenticate(secret, action).await?;
        self.idempotency_key()?;
        Ok((principal, self.query()?))
    }

    fn bearer_token(&self) -> Option<&str> {
        let (scheme, secret) = self.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
    }

    fn query<Query: DeserializeOwned>(&self) -> Result<Query, Problem> {
        let pairs = url::form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes());
        let query = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        query.map_err(|error| {
            Cause::Malformed.because(format!("the query is not one that this call takes: {error}"))
        })
    }

    pub fn idempotency_key(&self) -> Result<Option<IdempotencyKey<'_>>, Problem> {
        let Some(key) = self.headers.get(IDEMPOTENCY_KEY_HEADER) else { return Ok(None) };
        let key = std::str::from_utf8(key.as_bytes())
            .map_err(|_| Cause::Malformed.because("the Idempotency-Key header is not UTF-8"))?;
        IdempotencyKey::parse(key).map(Some)
    }

    /// A percent-decoded segment of the path, counted from 0 after the API's prefix. For example,
    /// segment 1 of `/api/v1/links/{code}` is the code.
    pub fn path_segment(&self, position: usize) -> Cow<'_, str> {
        let path = self.uri.path().strip_prefix(PREFIX).unwrap_or_default();
        let segment = path.split('/').nth(position + 1).unwrap_or_default();
        percent_encoding::percent_decode_str(segment).decode_utf8_lossy()
    }

    pub async fn json<T: DeserializeOwned>(&self, body: Body) -> Result<T, Problem> {
        body::parse(&self.bodies().read(body, limits::BODY_BYTES).await?.bytes)
    }
}
