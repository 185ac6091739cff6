//! How a call can fail, told apart by what the caller may conclude.

use std::path::PathBuf;

use linkraft_core::problem::{Cause, Problem};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call, with the server's last word or a description of the network fault.
///
/// ```
/// use linkraft_client::{Cause, Error};
///
/// fn advice(error: &Error) -> &'static str {
///     match error {
///         Error::Refused(problem) if problem.is(Cause::CodeTaken) => "choose another code",
///         Error::Refused(_) => "mend the request",
///         Error::NotApplied(_) => "try again later",
///         Error::Unknown(_) => "look before you try again",
///     }
/// }
/// assert_eq!(advice(&Error::Refused(Cause::CodeTaken.because("taken"))), "choose another code");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The server said no. Nothing changed, and the same call would be refused again.
    #[error("{0}")]
    Refused(Problem),
    /// No attempt took effect before the deadline. Reads that get no answer end here too.
    #[error("{0}")]
    NotApplied(Problem),
    /// An attempt at a write may have taken effect, whatever the later attempts were told.
    #[error("the write may or may not have been applied: {0}")]
    Unknown(Problem),
}

impl Error {
    pub fn problem(&self) -> &Problem {
        let (Self::Refused(problem) | Self::NotApplied(problem) | Self::Unknown(problem)) = self;
        problem
    }

    /// Whether the server refused the call for this cause.
    pub fn is(&self, cause: Cause) -> bool {
        matches!(self, Self::Refused(problem) if problem.is(cause))
    }

    /// What one answer says about the attempt that it ends.
    pub(crate) fn answered(problem: Problem) -> Self {
        match problem.status {
            408 | 429 | 503 => Self::NotApplied(problem),
            500.. => Self::Unknown(problem),
            _ => Self::Refused(problem),
        }
    }

    pub(crate) fn not_applied(detail: impl Into<String>) -> Self {
        Self::NotApplied(Cause::Unavailable.because(detail))
    }

    pub(crate) fn unknown(detail: impl Into<String>) -> Self {
        Self::Unknown(Cause::OutcomeUnknown.because(detail))
    }

    pub(crate) fn is_transient(&self) -> bool {
        !matches!(self, Self::Refused(_))
    }

    /// This failure, as the end of a write whose previous attempt failed with `earlier`.
    pub(crate) fn after(self, earlier: Option<&Self>) -> Self {
        match (self, earlier) {
            (Self::Refused(problem) | Self::NotApplied(problem), Some(Self::Unknown(_))) => {
                Self::Unknown(problem)
            }
            (error, _) => error,
        }
    }

    /// This failure, for a call that changes nothing.
    pub(crate) fn of_read(self) -> Self {
        match self {
            Self::Unknown(problem) => Self::not_applied(problem.detail),
            error => error,
        }
    }
}

/// Why a client could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    #[error("no router's URL was given")]
    NoRouters,
    #[error("{0:?} is not a router's URL such as http://127.0.0.1:8080")]
    Url(String),
    #[error("the API key is empty, or has characters that no key has")]
    Key,
    #[error("cannot use {} as a CA file: {cause}", path.display())]
    CaFile { path: PathBuf, cause: String },
    #[error("this system has no root certificates; install some, or name a CA file")]
    NoRoots,
    #[error("cannot set up TLS: {0}")]
    Tls(rustls::Error),
    #[error("cannot start the client's thread: {0}")]
    Runtime(std::io::Error),
}
