//! Finding the routers and the API key in the environment.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use linkraft_client::blocking::Client;
use linkraft_client::{Builder, ConfigError};
use url::{Host, Url};

use crate::{Usage, serve};

const DEFAULT_URL: &str = "http://127.0.0.1:8080";

pub const HELP: &str = "\
Environment:
  LINKRAFT_URL       One router, or several with commas between [default: http://127.0.0.1:8080]
  LINKRAFT_KEY       The API key [default: linkraft-data/admin.key, for a loopback URL only]
  LINKRAFT_KEY_FILE  A file that holds the API key
  LINKRAFT_CA_FILE   PEM certificates to trust besides the system's
  LINKRAFT_TIMEOUT   Seconds for which a call is retried [default: 30]

Exit status: 0 done, 1 failed in whole or part, 2 wrong usage.";

/// A client that says at once when no router is there.
pub fn client() -> Result<Client> {
    build(settings()?.fail_fast(true))
}

/// A client for the calls on one domain's links, where one is named.
pub fn client_in(domain: Option<&str>) -> Result<Client> {
    let client = client()?;
    Ok(domain.map_or_else(|| client.clone(), |domain| client.in_domain(domain)))
}

/// A client that retries for `deadline`, even if no router is there yet.
pub fn patient_client(deadline: Duration) -> Result<Client> {
    build(settings()?.deadline(deadline))
}

fn build(settings: Builder) -> Result<Client> {
    settings.build_blocking().map_err(|error| match error {
        ConfigError::Url(_) | ConfigError::NoRouters => {
            Usage(format!("LINKRAFT_URL: {error}")).into()
        }
        ConfigError::NoRoots | ConfigError::CaFile { .. } => {
            anyhow::Error::from(error).context("LINKRAFT_CA_FILE")
        }
        error => error.into(),
    })
}

fn settings() -> Result<Builder> {
    let urls = text("LINKRAFT_URL").unwrap_or_else(|| DEFAULT_URL.into());
    let urls: Vec<&str> = urls.split(',').map(str::trim).filter(|url| !url.is_empty()).collect();
    let mut settings = linkraft_client::Client::builder(&urls, key(&urls)?);
    if let Some(file) = path("LINKRAFT_CA_FILE") {
        settings = settings.ca_file(file);
    }
    if let Some(text) = text("LINKRAFT_TIMEOUT") {
        let seconds = text.trim().parse().ok().filter(|&seconds: &f64| seconds > 0.0);
        let deadline = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let wrong = || Usage(format!("LINKRAFT_TIMEOUT is a number of seconds, not {text:?}"));
        settings = settings.deadline(deadline.ok_or_else(wrong)?);
    }
    Ok(settings)
}

fn key(urls: &[&str]) -> Result<String> {
    let read = |file: PathBuf| {
        let key = fs::read_to_string(&file).map(|key| key.trim_start_matches('\u{feff}').into());
        key.with_context(|| format!("cannot read {}", file.display()))
    };
    match (text("LINKRAFT_KEY"), path("LINKRAFT_KEY_FILE")) {
        (Some(_), Some(_)) => {
            bail!(Usage("set LINKRAFT_KEY or LINKRAFT_KEY_FILE, not both".into()))
        }
        (Some(key), None) => Ok(key),
        (None, Some(file)) => read(file).context("LINKRAFT_KEY_FILE"),
        (None, None) if urls.iter().any(|url| is_remote(url)) => {
            bail!(
                "set LINKRAFT_KEY to an API key; the local admin.key is sent only to a loopback URL"
            )
        }
        (None, None) => {
            let folder = path("LINKRAFT_DATA").unwrap_or_else(|| serve::DEFAULT_DATA.into());
            read(folder.join("admin.key"))
                .context("set LINKRAFT_KEY to an API key, or run this where `linkraft serve` runs")
        }
    }
}

/// False for what is no URL at all, which the client then refuses by name.
fn is_remote(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| match url.host() {
        Some(Host::Domain(name)) => name != "localhost",
        Some(Host::Ipv4(address)) => !address.is_loopback(),
        Some(Host::Ipv6(address)) => !address.is_loopback(),
        None => false,
    })
}

fn path(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn text(name: &str) -> Option<String> {
    path(name).map(|value| value.to_string_lossy().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_hosts_are_local() {
        for url in ["http://127.0.0.1:1", "https://LOCALHOST", "http://[::1]:1", "http://127.9.9.9"]
        {
            assert!(!is_remote(url), "{url}");
        }
        for url in ["http://127.0.0.1.example", "http://localhost@s.example", "http://192.0.2.1"] {
            assert!(is_remote(url), "{url}");
        }
    }
}
