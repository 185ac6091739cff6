//! The client library for Linkraft.
//!
//! ```no_run
//! # async fn example(key: &str) -> Result<(), Box<dyn std::error::Error>> {
//! let client = linkraft_client::Client::new(["http://10.0.0.1:8080", "http://10.0.0.2:8080"], key)?;
//! let link = client.shorten("https://example.com/a/long/page").await?;
//! let same = client.get(&link.code).await?;
//! assert_eq!(link.short_url, same.short_url);
//!
//! for result in client.shorten_many(["https://example.com/1", "https://example.com/2"]).await {
//!     println!("{}", result?.short_url);
//! }
//! # Ok(()) }
//! ```
//!
//! A [`Client`] spreads its calls over the routers, fails over, and retries inside a deadline.
//! Every write carries an idempotency key, so a retry takes effect once. Concurrent creates travel
//! together in batches. An [`Error`] says whether the call may have taken effect.
//!
//! The `blocking` feature adds `blocking::Client`, with the same calls for programs without an
//! async runtime.

/// Declares calls on the async client, and gives the blocking client the same ones.
macro_rules! with_blocking_twin {
    (impl Client { $(
        $(#[$doc:meta])*
        pub async fn $name:ident(&$this:ident $(, $arg:ident: $kind:ty)* $(,)?) -> $answer:ty $body:block
    )* }) => {
        impl Client {
            $($(#[$doc])* pub async fn $name(&$this $(, $arg: $kind)*) -> $answer $body)*
        }

        #[cfg(feature = "blocking")]
        impl crate::blocking::Client {
            $($(#[$doc])* pub fn $name(&self $(, $arg: $kind)*) -> $answer {
                self.runtime.block_on(self.client.$name($($arg),*))
            })*
        }
    };
}

mod admin;
mod backup;
mod batch;
#[cfg(feature = "blocking")]
pub mod blocking;
mod client;
mod error;
mod links;
mod merge;
mod request;
mod retry;
mod routers;

pub use backup::{BackupError, BackupProgress, Restored};
pub use batch::Created;
pub use client::{Builder, Client, DEFAULT_DEADLINE};
pub use error::{ConfigError, Error, Result};
pub use linkraft_core::api::*;
pub use linkraft_core::backup::Manifest;
pub use linkraft_core::preset::{Preset, Strategy};
pub use linkraft_core::problem::{Cause, Problem};
pub use linkraft_core::time::Time;
pub use links::{DeleteOptions, EditOptions, QrFormat, UndeleteOptions};
