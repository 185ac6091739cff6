//! Who is calling, what they may do, and the parts of a request that every handler reads.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::FromRequestParts;
use hyper::Uri;
use hyper::header::{AUTHORIZATION, HeaderMap};
use hyper::http::request::Parts;
use linkraft_core::api::{IDEMPOTENCY_KEY_HEADER, PREFIX, Role};
use linkraft_core::domain::{DEFAULT_ID, DomainId};
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::Point;
use linkraft_schema::command::Retry;
use linkraft_schema::directory::{ApiKey, KeyHash};
use linkraft_schema::fingerprint::Form;
use linkraft_schema::link::Actor;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::reply::Failure;
use super::{NOT_A_ROUTER, body};
use crate::router::{Router, restoring};
use crate::sites::Sites;

/// A request with a valid key.
pub struct Caller {
    pub router: Arc<Router>,
    pub sites: Arc<Sites>,
    pub key: Arc<ApiKey>,
    pub headers: HeaderMap,
    uri: Uri,
    has_refreshed: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoQuery {}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

/// An empty key, as an unset shell variable gives, would be shared by unrelated requests.
pub fn check_idempotency_key(key: &str) -> Result<&str, Problem> {
    if !(1..=limits::IDEMPOTENCY_KEY_BYTES).contains(&key.len()) {
        return Err(Problem::invalid(
            "idempotency_key",
            format!("an idempotency key has 1 to {} bytes", limits::IDEMPOTENCY_KEY_BYTES),
        ));
    }
    Ok(key)
}

impl FromRequestParts<Arc<Router>> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(
        request: &mut Parts,
        router: &Arc<Router>,
    ) -> Result<Self, Failure> {
        let no_key =
            || Cause::Unauthorized.because("send an API key as `Authorization: Bearer KEY`");
        let hash = KeyHash::of(bearer(&request.headers).ok_or_else(no_key)?);
        let path = request.uri.path().strip_prefix(PREFIX).unwrap_or(request.uri.path());
        // What an operator needs in order to see why nothing else works.
        let is_diagnosis = ["/cluster", "/-/metrics"].contains(&path);
        if !router.serves_links && !is_diagnosis {
            return Err(Cause::Unavailable.because(NOT_A_ROUTER).into());
        }
        let is_lapsed = !is_diagnosis && !router.is_confirmed(Instant::now());
        let has_refreshed = is_lapsed || router.sites.load().key(&hash).is_none();
        if has_refreshed {
            Box::pin(router.refresh()).await?;
        }
        let sites = router.sites.load_full();
        let unknown =
            || Cause::Unauthorized.because("the API key is unknown here, or has been revoked");
        let key = sites.key(&hash).ok_or_else(unknown)?.clone();
        if sites.directory.is_restoring() && !is_diagnosis && !path.starts_with("/restore/") {
            return Err(restoring().into());
        }
        let (headers, uri) = (std::mem::take(&mut request.headers), request.uri.clone());
        Ok(Self { router: router.clone(), sites, key, headers, uri, has_refreshed })
    }
}

impl Caller {
    /// Checks the key's role and any `Idempotency-Key`, and gives the request's query.
    pub fn needs<Query: DeserializeOwned>(&self, role: Role) -> Result<Query, Problem> {
        self.check_role(role)?;
        self.idempotency_key()?;
        let pairs = url::form_urlencoded::parse(self.uri.query().unwrap_or_default().as_bytes());
        let query = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        query.map_err(|error| {
            Cause::Malformed.because(format!("the query is not one that this call takes: {error}"))
        })
    }

    /// Like [`Self::needs`], for calls that reach beyond any one domain.
    pub fn needs_untied<Query: DeserializeOwned>(&self, role: Role) -> Result<Query, Problem> {
        self.check_untied().and_then(|()| self.needs(role))
    }

    pub fn check_role(&self, role: Role) -> Result<(), Problem> {
        if self.key.role < role {
            return Err(Cause::Forbidden.because(format!(
                "this needs a key with the role {role}, and this one has {}",
                self.key.role
            )));
        }
        Ok(())
    }

    pub fn check_untied(&self) -> Result<(), Problem> {
        self.key.domain.map_or(Ok(()), |own| Err(self.tied_to(own)))
    }

    fn tied_to(&self, own: DomainId) -> Problem {
        Cause::Forbidden
            .because(format!("this key is tied to the domain {}", self.sites.domain(own).name))
    }

    pub fn may_see(&self, domain: Option<DomainId>) -> bool {
        self.key.domain.is_none() || self.key.domain == domain
    }

    pub fn actor(&self) -> Actor {
        if self.key.role == Role::Admin { Actor::Admin } else { Actor::Writer }
    }

    pub fn secret(&self) -> &str {
        bearer(&self.headers).unwrap_or_default()
    }

    /// The percent-decoded segment that follows the call's noun, as in `/links/{code}`.
    pub fn segment(&self, place: usize) -> std::borrow::Cow<'_, str> {
        let segment = self.uri.path()[PREFIX.len()..].split('/').nth(place + 1).unwrap_or_default();
        percent_encoding::percent_decode_str(segment).decode_utf8_lossy()
    }

    /// Takes in every change to the directory that has been acknowledged.
    pub async fn refresh(&mut self) -> Result<(), Problem> {
        Box::pin(self.router.refresh()).await?;
        let sites = self.router.sites.load_full();
        // A restore replaces the domains, and with them the meaning of every id.
        if sites.directory.catalog.hash_key != self.sites.directory.catalog.hash_key {
            return Err(restoring());
        }
        (self.sites, self.has_refreshed) = (sites, true);
        Ok(())
    }

    /// The domain that a request names; left out, the key's own, else the default one.
    pub async fn domain(&mut self, name: Option<&str>) -> Result<DomainId, Problem> {
        let Some(name) = name else { return Ok(self.key.domain.unwrap_or(DEFAULT_ID)) };
        if self.sites.named(name).is_none() && !self.has_refreshed {
            self.refresh().await?;
        }
        match (self.sites.named(name), self.key.domain) {
            (found, Some(own)) if found != Some(own) => Err(self.tied_to(own).at("domain")),
            (Some(found), _) => Ok(found),
            (None, _) => {
                let shown: String = name.chars().take(256).collect();
                Err(Cause::UnknownDomain
                    .because(format!(
                        "there is no domain {shown:?}; `linkraft domain list` shows those there are"
                    ))
                    .at("domain"))
            }
        }
    }

    pub async fn json<T: DeserializeOwned>(&self, body: Body) -> Result<T, Problem> {
        body::parse(&body::receive(&self.router, body, limits::BODY_BYTES).await?.bytes)
    }

    pub fn idempotency_key(&self) -> Result<Option<&str>, Problem> {
        let Some(key) = self.headers.get(IDEMPOTENCY_KEY_HEADER) else { return Ok(None) };
        let key = std::str::from_utf8(key.as_bytes())
            .map_err(|_| Cause::Malformed.because("the Idempotency-Key header is not UTF-8"))?;
        check_idempotency_key(key).map(Some)
    }

    /// What makes a write take effect once. `point` is where the request is decided, unless the
    /// idempotency key itself decides that; `form` is what a retry must repeat.
    pub fn retry(
        &self,
        idempotency_key: Option<&str>,
        point: Option<Point>,
        form: impl FnOnce() -> Form,
    ) -> Option<Retry> {
        let [key, own_point] =
            self.sites.keyed_hash(b'i', self.key.name.as_bytes(), idempotency_key?);
        let fingerprint = form().fingerprint((own_point >> 64) as u64);
        Some(Retry { key, fingerprint, point: point.unwrap_or(own_point as Point) })
    }

    /// [`Self::retry`] for the request's own header.
    pub fn own_retry(
        &self,
        point: Option<Point>,
        form: impl FnOnce() -> Form,
    ) -> Result<Option<Retry>, Problem> {
        Ok(self.retry(self.idempotency_key()?, point, form))
    }
}
