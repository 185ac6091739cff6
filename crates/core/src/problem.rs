//! Errors as the API reports them: RFC 9457 problem documents with a stable `code`.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a call failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Problem {
    /// The HTTP status.
    pub status: u16,
    /// A stable name for the cause, for programs to match on.
    pub code: Cow<'static, str>,
    pub title: Cow<'static, str>,
    /// The cause and the mend, for people.
    pub detail: String,
    /// The request field at fault, where there is one.
    pub field: Option<Cow<'static, str>>,
}

macro_rules! causes {
    ($($name:ident = $status:literal, $code:literal, $title:literal;)*) => {
        /// The causes that this release reports. Later ones may add to them.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Cause { $(#[doc = $title] $name,)* }

        impl Cause {
            fn parts(self) -> (u16, &'static str, &'static str) {
                match self { $(Self::$name => ($status, $code, $title),)* }
            }
        }
    };
}

causes! {
    Malformed = 400, "malformed", "The request is malformed";
    Unauthorized = 401, "unauthorized", "A valid API key is needed";
    Forbidden = 403, "forbidden", "The key may not do this";
    NotFound = 404, "not_found", "Not found";
    MethodNotAllowed = 405, "method_not_allowed", "The method is not allowed here";
    SlowBody = 408, "slow_body", "The body arrived too slowly";
    CodeTaken = 409, "code_taken", "The code names another link";
    CodeDeleted = 409, "code_deleted", "The code belongs to a deleted link";
    SharedLink = 409, "shared_link", "The link was handed to more than one request";
    CodeSpaceFull = 409, "code_space_full", "The domain has no codes left";
    Conflict = 409, "conflict", "The change conflicts with what is stored";
    NotUpgraded = 409, "not_upgraded", "Part of the cluster runs an older release";
    Deleted = 410, "deleted", "The link was deleted";
    StaleVersion = 412, "stale_version", "The link has changed";
    TooLarge = 413, "too_large", "The request is too large";
    InvalidUrl = 422, "invalid_url", "The destination is refused";
    InvalidCode = 422, "invalid_code", "The code is refused";
    InvalidValue = 422, "invalid_value", "A value is refused";
    UnknownDomain = 422, "unknown_domain", "The domain is unknown";
    KeyReused = 422, "idempotency_key_reused", "The idempotency key belongs to another request";
    Overloaded = 503, "overloaded", "The server is too busy; nothing was applied";
    Unavailable = 503, "unavailable", "The store cannot answer; nothing was applied";
    Restoring = 503, "restoring", "A restore is under way; nothing was applied";
    DiskFull = 503, "disk_full", "A disk is full; nothing was applied";
    OutcomeUnknown = 504, "outcome_unknown", "The write may or may not have been applied";
}

impl Cause {
    pub fn because(self, detail: impl Into<String>) -> Problem {
        let (status, code, title) = self.parts();
        Problem {
            status,
            code: code.into(),
            title: title.into(),
            detail: detail.into(),
            field: None,
        }
    }
}

impl Problem {
    /// A refused value of one field.
    pub fn invalid(field: &'static str, detail: impl Into<String>) -> Self {
        Cause::InvalidValue.because(detail).at(field)
    }

    pub fn at(self, field: impl Into<Cow<'static, str>>) -> Self {
        Self { field: Some(field.into()), ..self }
    }

    pub fn is(&self, cause: Cause) -> bool {
        self.code == cause.parts().1
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Problem {}
