//! The server's settings: a flag beats the environment, which beats the config file.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::Context;
use clap::ValueEnum;
use ipnet::IpNet;
use linkraft_core::limits;
use linkraft_core::preset::Preset;
use linkraft_rpc::Credentials;
use linkraft_storage::EngineKind;
use serde::Deserialize;

use super::cache_size::LEAST_MB;
use crate::Usage;

pub const SECRETS_HELP: &str = "\
Each flag is also a key in the --config file. Secrets come from the environment or a file, never a flag:
  LINKRAFT_CLUSTER_SECRET[_FILE]      32 characters or more; needed with --peer-listen and --join
  LINKRAFT_CLUSTER_SECRET_OLD[_FILE]  also accepted, while the secret is being rotated
  LINKRAFT_ADMIN_KEY[_FILE]           the first admin key; without it one is written to admin.key";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Store links and serve them
    #[default]
    All,
    /// Only store links
    Node,
    /// Only serve links; needs --join
    Router,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// A network, or one address.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Network(pub IpNet);

impl FromStr for Network {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let network =
            text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| "expected an address or a network, such as 10.0.0.0/8")
    }
}

impl TryFrom<String> for Network {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[derive(Default, Deserialize, clap::Args)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[command(after_help = SECRETS_HELP)]
pub struct Args {
    /// A TOML file of settings
    #[arg(long, value_name = "FILE", env = "LINKRAFT_CONFIG")]
    #[serde(skip)]
    pub config: Option<PathBuf>,
    /// This process's folder [default: linkraft-data]
    #[arg(long, value_name = "DIR", env = "LINKRAFT_DATA")]
    pub data: Option<PathBuf>,
    /// For redirects, the API and the console [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", env = "LINKRAFT_LISTEN")]
    pub listen: Option<String>,
    /// What short URLs of the default domain start with, for the whole cluster [default: from --listen]
    #[arg(long, value_name = "URL", env = "LINKRAFT_PUBLIC_URL")]
    pub public_url: Option<String>,
    /// For traffic between the cluster's processes
    #[arg(long, value_name = "ADDR", env = "LINKRAFT_PEER_LISTEN")]
    pub peer_listen: Option<String>,
    /// Where others reach --peer-listen, if by another name
    #[arg(long, value_name = "HOST:PORT", env = "LINKRAFT_ADVERTISE")]
    pub advertise: Option<String>,
    /// Found a cluster: the same list on each member. All are needed once; safe to leave on
    #[arg(long, value_name = "A,B,C", env = "LINKRAFT_PEERS", value_delimiter = ',')]
    pub peers: Option<Vec<String>>,
    /// Join a running cluster through any of these peer addresses; safe to leave on
    #[arg(long, value_name = "A,B", env = "LINKRAFT_JOIN", value_delimiter = ',')]
    pub join: Option<Vec<String>>,
    /// [default: all]
    #[arg(long, env = "LINKRAFT_ROLE")]
    pub role: Option<Role>,
    /// A shard's replicas are kept in different zones
    #[arg(long, env = "LINKRAFT_ZONE")]
    pub zone: Option<String>,
    /// The default domain's codes, read at founding: hash, counter, private, print or snowflake [default: hash]
    #[arg(long, env = "LINKRAFT_PRESET")]
    pub preset: Option<Preset>,
    /// How many shards to start with, read at founding [default: 2, or enough for every node to hold one]
    #[arg(long, value_name = "N", env = "LINKRAFT_SHARDS")]
    pub shards: Option<u16>,
    /// A shard that grows past this many MiB splits by itself [default: 8192]
    #[arg(long, value_name = "N", env = "LINKRAFT_SPLIT_MB")]
    pub split_mb: Option<u32>,
    /// Copies of each shard, read at founding [default: 3]
    #[arg(long, value_name = "N", env = "LINKRAFT_REPLICAS")]
    pub replicas: Option<u8>,
    /// fjall or sled, for a folder that is new or from 0.1.0 [default: fjall]
    #[arg(long, env = "LINKRAFT_ENGINE")]
    pub engine: Option<EngineKind>,
    /// The process's whole cache budget, in MiB [default: a quarter of the memory that it may use, up to 512]
    #[arg(long, value_name = "N", env = "LINKRAFT_CACHE_MB")]
    pub cache_mb: Option<u32>,
    /// Whose X-Forwarded-For is believed
    #[arg(long, value_name = "CIDR,...", env = "LINKRAFT_TRUSTED_PROXY", value_delimiter = ',')]
    pub trusted_proxy: Option<Vec<Network>>,
    /// A PEM certificate chain, for HTTPS on --listen; it is reloaded when renewed
    #[arg(long, value_name = "FILE", env = "LINKRAFT_TLS_CERT")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", env = "LINKRAFT_TLS_KEY")]
    pub tls_key: Option<PathBuf>,
    /// [default: text]
    #[arg(long, env = "LINKRAFT_LOG_FORMAT")]
    pub log_format: Option<LogFormat>,
    /// error, warn, info or debug, or a tracing filter such as info,openraft=info [default: info]
    #[arg(long, value_name = "FILTER", env = "LINKRAFT_LOG_LEVEL")]
    pub log_level: Option<String>,
    #[arg(skip)]
    cluster_secret_file: Option<PathBuf>,
    #[arg(skip)]
    cluster_secret_old_file: Option<PathBuf>,
    #[arg(skip)]
    admin_key_file: Option<PathBuf>,
}

fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

/// The value of `NAME`, or the contents of the file that `NAME_FILE` or the config names.
fn secret(name: &str, configured_file: Option<&Path>) -> anyhow::Result<Option<String>> {
    let set = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
    let text = match (set(name), set(&format!("{name}_FILE")).map(PathBuf::from)) {
        (Some(_), Some(_)) => return Err(usage(format!("set {name} or {name}_FILE, not both"))),
        (Some(value), None) => {
            value.into_string().map_err(|_| usage(format!("{name} is not UTF-8")))?
        }
        (None, file) => match file.as_deref().or(configured_file) {
            Some(file) => std::fs::read_to_string(file)
                .with_context(|| format!("cannot read {name} from {}", file.display()))?,
            None => return Ok(None),
        },
    };
    Ok(Some(text.trim_start_matches('\u{feff}').trim().into()))
}

fn check_peer_address(flag: &str, address: &mut String) -> anyhow::Result<()> {
    *address = address.trim().into();
    let has_port = address
        .rsplit_once(':')
        .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
    let is_wildcard =
        address.parse::<SocketAddr>().is_ok_and(|parsed| parsed.ip().is_unspecified());
    if !has_port || is_wildcard || address.contains(['/', ',']) {
        return Err(usage(format!(
            "{flag} takes HOST:PORT, where a node's --peer-listen is reached, not {address:?}"
        )));
    }
    Ok(())
}

impl Args {
    /// Fills in what the config file sets, and checks the whole.
    pub fn settled(self) -> anyhow::Result<Self> {
        let file: Self = match &self.config {
            None => Self::default(),
            Some(path) => {
                let text = std::fs::read_to_string(path)
                    .with_context(|| format!("cannot read {}", path.display()))?;
                toml::from_str(&text)
                    .map_err(|error| usage(format!("{}: {error}", path.display())))?
            }
        };
        macro_rules! merged {
            ($($field:ident)*) => { Self { $($field: self.$field.or(file.$field),)* } };
        }
        let mut args = merged!(
            config data listen public_url peer_listen advertise peers join role zone preset shards split_mb replicas engine cache_mb
            trusted_proxy tls_cert tls_key log_format log_level cluster_secret_file cluster_secret_old_file admin_key_file
        );
        args.check()?;
        Ok(args)
    }

    fn check(&mut self) -> anyhow::Result<()> {
        for (flag, list) in [("--peers", &mut self.peers), ("--join", &mut self.join)] {
            list.iter_mut().for_each(|list| list.retain(|address| !address.trim().is_empty()));
            list.take_if(|list| list.is_empty());
            list.iter_mut().flatten().try_for_each(|address| check_peer_address(flag, address))?;
        }
        self.advertise
            .iter_mut()
            .try_for_each(|address| check_peer_address("--advertise", address))?;
        let public_url =
            self.public_url.as_deref().map(linkraft_core::domain::parse_base_url).transpose();
        self.public_url =
            public_url.map_err(|problem| usage(format!("--public-url: {problem}")))?;

        let (is_router, has_seeds) =
            (self.role == Some(Role::Router), self.peers.is_some() || self.join.is_some());
        let rules = [
            (self.shards.is_some_and(|shards| !(1..=limits::SHARDS).contains(&shards)), format!("--shards is 1 to {}", limits::SHARDS)),
            (self.split_mb == Some(0), "--split-mb is 1 or more".into()),
            (self.replicas.is_some_and(|replicas| !(1..=limits::REPLICAS).contains(&replicas)), format!("--replicas is 1 to {}", limits::REPLICAS)),
            (self.peers.as_ref().is_some_and(|peers| peers.len() > limits::NODES), format!("--peers lists at most {}", limits::NODES)),
            (self.zone.iter().chain(&self.advertise).any(|text| text.len() > limits::MEMBER_TEXT_BYTES), format!("--zone and --advertise have at most {} bytes", limits::MEMBER_TEXT_BYTES)),
            (self.cache_mb.is_some_and(|cache| cache < LEAST_MB), format!("--cache-mb is {LEAST_MB} or more")),
            (self.tls_cert.is_some() != self.tls_key.is_some(), "--tls-cert and --tls-key go together".into()),
            (is_router && !has_seeds, "--role router needs --join, with the peer address of a node".into()),
            (!is_router && has_seeds && self.peer_listen.is_none(), "a node of a cluster needs --peer-listen; a process that stores nothing takes --role router".into()),
            (self.advertise.is_some() && self.peer_listen.is_none(), "--advertise needs --peer-listen".into()),
        ];
        rules
            .into_iter()
            .find(|(is_broken, _)| *is_broken)
            .map_or(Ok(()), |(_, rule)| Err(usage(rule)))
    }

    pub fn credentials(&self) -> anyhow::Result<Credentials> {
        if self.peer_listen.is_none() && self.role != Some(Role::Router) {
            return Ok(Credentials::none());
        }
        let Some(current) = secret("LINKRAFT_CLUSTER_SECRET", self.cluster_secret_file.as_deref())?
        else {
            return Err(usage(
                "a cluster needs LINKRAFT_CLUSTER_SECRET, the same on every process; make one with: openssl rand -hex 32",
            ));
        };
        let old = secret("LINKRAFT_CLUSTER_SECRET_OLD", self.cluster_secret_old_file.as_deref())?;
        Credentials::new(&current, old.as_deref())
            .map_err(|why| usage(format!("LINKRAFT_CLUSTER_SECRET: {why}")))
    }

    pub fn admin_key(&self) -> anyhow::Result<Option<String>> {
        let key = secret("LINKRAFT_ADMIN_KEY", self.admin_key_file.as_deref())?;
        if key.as_ref().is_some_and(|key| {
            key.len() < limits::ADMIN_KEY_MIN_CHARS
                || !key.bytes().all(|byte| byte.is_ascii_graphic())
        }) {
            return Err(usage(format!(
                "LINKRAFT_ADMIN_KEY needs {} or more ASCII characters, without spaces",
                limits::ADMIN_KEY_MIN_CHARS
            )));
        }
        Ok(key)
    }
}
