//! One HTTP request, in a form that can be sent again, and the reading of its answer.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use hyper::{Method, StatusCode};
use linkraft_core::api::PREFIX;
use linkraft_core::problem::Problem;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

pub(crate) const JSON: &str = "application/json";

pub(crate) struct Request {
    pub method: Method,
    /// The path and query.
    pub target: String,
    /// The content type and the content.
    pub body: Option<(&'static str, Bytes)>,
    pub idempotency_key: Option<String>,
    pub if_version: Option<u64>,
    /// Whether sending it can change anything.
    pub writes: bool,
    /// The deadline that the call needs at least.
    pub needs: Duration,
}

impl Request {
    /// A request without an idempotency key, for a path outside or inside the API.
    pub fn at(method: Method, target: String) -> Self {
        Self {
            method,
            target,
            body: None,
            idempotency_key: None,
            if_version: None,
            writes: false,
            needs: Duration::ZERO,
        }
    }

    pub fn read(path: impl Display) -> Self {
        Self::at(Method::GET, format!("{PREFIX}{path}"))
    }

    pub fn write(method: Method, path: impl Display) -> Self {
        Self { method, writes: true, idempotency_key: Some(fresh_key()), ..Self::read(path) }
    }

    /// Appends a struct's fields, or pairs, to the query. `None` values are left out.
    pub fn query(mut self, fields: impl Serialize) -> Self {
        let query = serde_urlencoded::to_string(fields).expect("queries are flat");
        if !query.is_empty() {
            self.target.push(if self.target.contains('?') { '&' } else { '?' });
            self.target.push_str(&query);
        }
        self
    }

    pub fn json(self, body: &impl Serialize) -> Self {
        Self { body: Some((JSON, to_json(body).into())), ..self }
    }

    pub fn octets(self, body: Bytes) -> Self {
        Self { body: Some(("application/octet-stream", body)), ..self }
    }

    pub fn needing(self, needs: Duration) -> Self {
        Self { needs, ..self }
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> Vec<u8> {
    let mut json = Vec::with_capacity(256);
    serde_json::to_writer(&mut json, value).expect("the API's types are plain JSON");
    json
}

/// An idempotency key that no other write has: 132 random bits.
pub(crate) fn fresh_key() -> String {
    const DIGITS: &[u8; 64] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz-_";
    let noise: [u8; 22] = rand::random();
    noise.iter().map(|byte| char::from(DIGITS[usize::from(byte % 64)])).collect()
}

pub(crate) fn from_json<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    // Checking the whole body at once is faster than checking each string in it.
    let parsed = str::from_utf8(body)
        .map_err(|error| error.to_string())
        .and_then(|text| serde_json::from_str(text).map_err(|error| error.to_string()));
    parsed.map_err(|cause| Error::unknown(format!("the answer is not Linkraft's JSON: {cause}")))
}

/// What an answer other than a success means. A proxy's error page has no problem document.
pub(crate) fn failure(url: &str, status: StatusCode, body: &[u8]) -> Error {
    let problem = serde_json::from_slice(body).unwrap_or_else(|_| Problem {
        status: status.as_u16(),
        code: "unexpected_answer".into(),
        title: "The answer is not Linkraft's".into(),
        detail: format!("{url} answered {status}, and not as a Linkraft router does"),
        field: None,
    });
    Error::answered(Problem { status: status.as_u16(), ..problem })
}
