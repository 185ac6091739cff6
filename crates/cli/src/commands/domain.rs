//! `linkraft domain`.

use anyhow::{Result, bail};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use linkraft_client::{DomainInfo, DomainPatch, Domains, NewDomain, Preset, Strategy, Time};
use linkraft_core::domain::{DEFAULT_NAME, parse_host};
use serde_json::json;

use crate::output::{self, Output, listed, rounded, yes_or_no};
use crate::{Usage, connect, dates};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a domain
    Add {
        /// Such as s.example.com
        host: String,
        #[command(flatten)]
        codes: Codes,
        #[command(flatten)]
        settings: Settings,
    },
    /// List the domains
    List,
    /// Show a domain's settings, and how full its code space is
    Show {
        #[arg(default_value = DEFAULT_NAME)]
        host: String,
    },
    /// Change a domain's settings; any of them, until it has a link
    Edit {
        /// Its host, or default
        host: String,
        #[command(flatten)]
        changes: Box<Changes>,
    },
    /// Remove a domain that has never had a link, and revoke the keys that are tied to it
    Remove { host: String },
    /// Free a host that an import recorded, so that another domain can take it
    Release {
        host: String,
        /// Release it although its domain has links, whose short URLs under it may then fail
        #[arg(long)]
        force: bool,
    },
}

/// What only `domain edit` takes, and the settings.
#[derive(clap::Args)]
pub struct Changes {
    /// Give the domain another host
    #[arg(long, value_name = "HOST")]
    rename: Option<String>,
    /// Make codes as this preset does
    #[arg(long, value_parser = one_of(Preset::ALL, Preset::name))]
    preset: Option<Preset>,
    #[command(flatten)]
    shape: Shape,
    /// Drop an alias
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    remove_alias: Vec<String>,
    /// On default: whether it answers for host names that no domain lists
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    catch_all: Option<bool>,
    #[command(flatten)]
    settings: Settings,
}

/// A preset, and overrides of what shapes its codes.
#[derive(clap::Args)]
pub struct Codes {
    /// How codes are made
    #[arg(long, default_value_t, value_parser = one_of(Preset::ALL, Preset::name))]
    preset: Preset,
    #[command(flatten)]
    shape: Shape,
}

#[derive(clap::Args)]
struct Shape {
    /// Override the preset's way to make codes
    #[arg(long, value_parser = one_of(Strategy::ALL, Strategy::name))]
    strategy: Option<Strategy>,
    /// base62, base36, print, or the characters themselves
    #[arg(long)]
    alphabet: Option<String>,
    /// The length of generated codes
    #[arg(long, value_name = "N")]
    length: Option<u8>,
    /// Where the time in Snowflake codes starts [default: 2026-01-01]
    #[arg(long, value_name = "TIME", value_parser = dates::flag)]
    epoch: Option<Time>,
}

impl Codes {
    pub fn for_host(self, host: String) -> NewDomain {
        let Self { preset, shape: Shape { strategy, alphabet, length, epoch } } = self;
        NewDomain { strategy, alphabet, length, epoch, ..NewDomain::new(host, preset) }
    }
}

/// What `domain add` and `domain edit` both take, besides the shape of codes.
#[derive(clap::Args)]
pub struct Settings {
    /// Find codes in any letter case
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    ignore_case: Option<bool>,
    /// Pass counter values through a fixed permutation
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    scatter: Option<bool>,
    /// Add a host that answers for the same links; it cannot be removed once there is a link
    #[arg(long = "alias", value_name = "HOST", value_delimiter = ',')]
    aliases: Option<Vec<String>>,
    /// What stands before /CODE in short URLs [default: HOST, with the default domain's scheme and port]
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// Where a visit without a code leads; '' for the server's own page
    #[arg(long, value_name = "URL")]
    root_url: Option<String>,
    /// In a hash domain, the length of the random codes that collisions and links without dedupe get
    #[arg(long, value_name = "N")]
    drawn_length: Option<u8>,
    /// 404s a minute for each client and router; 0 is no limit
    #[arg(long, value_name = "N")]
    miss_limit: Option<u32>,
    /// How long a router that is cut off goes on redirecting
    #[arg(long, value_name = "SECONDS")]
    serve_stale_secs: Option<u32>,
    /// All the schemes to allow besides http and https; '' for none
    #[arg(long, value_name = "SCHEME", value_delimiter = ',', alias = "scheme")]
    schemes: Option<Vec<String>>,
}

/// A parser for one of core's named values, whose names then show in help and completions.
pub fn one_of<T>(all: &[T], name: fn(T) -> &'static str) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync + std::str::FromStr<Err = String> + 'static,
{
    PossibleValuesParser::new(all.iter().copied().map(name)).try_map(|text| text.parse::<T>())
}

pub fn run(command: Command, out: &Output) -> Result<()> {
    let domain = match command {
        Command::Add { host, codes, settings } => {
            connect::client()?.add_domain(&codes.for_host(host).with_settings(settings.into()))?
        }
        Command::List => return list(out),
        Command::Show { host } => connect::client()?.domain(&host)?,
        Command::Edit { host, changes } => edit(&host, *changes)?,
        Command::Remove { host } => return remove(&host, out),
        Command::Release { host, force } => return release(&host, force, out),
    };
    if let Some(takeover) = &domain.takes_over {
        output::note(format_args!("warning: {}", takeover.detail));
    }
    out.show(&domain, || describe(&domain))
}

fn edit(host: &str, changes: Changes) -> Result<DomainInfo> {
    let Changes { rename, preset, shape, remove_alias, catch_all, settings } = changes;
    let Shape { strategy, alphabet, length, epoch } = shape;
    let mut patch = DomainPatch {
        host: rename,
        preset,
        strategy,
        alphabet,
        length,
        epoch,
        catch_all,
        ..settings.into()
    };
    if patch == DomainPatch::default() && remove_alias.is_empty() {
        bail!(Usage("name something to change; see linkraft domain edit --help".into()));
    }
    let client = connect::client()?;
    if patch.aliases.is_some() || !remove_alias.is_empty() {
        let mut kept = client.domain(host)?.aliases;
        for dropped in remove_alias {
            let dropped = parse_host(&dropped)?;
            let Some(place) = kept.iter().position(|alias| *alias == dropped) else {
                bail!("{dropped} is not an alias of the domain {host}");
            };
            kept.remove(place);
        }
        patch.aliases.get_or_insert_default().extend(kept);
    }
    Ok(client.edit_domain(host, &patch)?)
}

fn remove(host: &str, out: &Output) -> Result<()> {
    let client = connect::client()?;
    let (name, mut keys) = (client.domain(host)?.host, client.keys()?);
    keys.retain(|key| key.domain.as_ref() == Some(&name));
    client.remove_domain(host)?;
    out.show(&json!({"removed": name, "revoked_keys": keys}), || {
        let removed = format!("Removed the domain {}.", output::safe(&name));
        match keys.is_empty() {
            true => removed,
            false => format!("{removed} Its keys are revoked:\n{}", super::key::table(&keys)),
        }
    })
}

fn release(host: &str, force: bool, out: &Output) -> Result<()> {
    let client = connect::client()?;
    let domain = client.domain(host)?.host;
    client.release_imported_host(&domain, host, force)?;
    out.show(&json!({"released": host, "domain": domain}), || {
        output::safe(&format!("Released {host} from the domain {domain}.")).into()
    })
}

impl From<Settings> for DomainPatch {
    fn from(settings: Settings) -> Self {
        let named =
            |schemes: Vec<String>| schemes.into_iter().filter(|one| !one.is_empty()).collect();
        Self {
            ignore_case: settings.ignore_case,
            scatter: settings.scatter,
            aliases: settings.aliases,
            root_url: settings.root_url.map(|url| Some(url).filter(|url| !url.is_empty())),
            base_url: settings.base_url,
            drawn_length: settings.drawn_length,
            miss_limit: settings.miss_limit,
            serve_stale_secs: settings.serve_stale_secs,
            schemes: settings.schemes.map(named),
            ..Self::default()
        }
    }
}

fn list(out: &Output) -> Result<()> {
    let all = Domains { domains: connect::client()?.domains()? };
    let rows = all.domains.iter().map(|domain| {
        let (links, used) = domain.usage.as_ref().map_or(("?".into(), "?".into()), |usage| {
            let warning = if usage.is_filling_up() { " FILLING UP" } else { "" };
            (output::grouped(usage.links), percent(usage.used) + warning)
        });
        let sample = format!("{}/{}", domain.base_url, domain.sample_code);
        [domain.host.clone(), domain.preset.to_string(), sample, links, used]
    });
    out.show(&all, || {
        output::table(&["DOMAIN", "PRESET", "LOOKS LIKE", "LINKS", "CODES USED"], rows)
    })
}

fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.001 {
        "under 0.1%".into()
    } else {
        format!("{:.1}%", share * 100.0)
    }
}

fn describe(domain: &DomainInfo) -> String {
    let usage = domain.usage.as_ref();
    let used = usage.map_or("unknown while a shard cannot be asked".into(), |usage| {
        format!("{} of {}", percent(usage.used), rounded(usage.codes))
    });
    let miss_limit = match domain.miss_limit {
        0 => "none".into(),
        limit => format!("{limit} a minute"),
    };
    let text = output::fields([
        ("host", Some(domain.host.clone())),
        ("aliases", listed(&domain.aliases)),
        ("imported_hosts", listed(&domain.imported_hosts)),
        ("catch_all", (domain.host == DEFAULT_NAME).then(|| yes_or_no(domain.catch_all))),
        ("base_url", Some(domain.base_url.clone())),
        ("root_url", domain.root_url.clone()),
        ("preset", Some(domain.preset.to_string())),
        ("strategy", Some(domain.strategy.to_string())),
        ("alphabet", Some(domain.alphabet.clone())),
        ("length", Some(format!("{}, like {}", domain.length, domain.sample_code))),
        ("drawn_length", domain.drawn_length.map(|length| length.to_string())),
        ("ignore_case", Some(yes_or_no(domain.ignore_case))),
        ("scatter", Some(yes_or_no(domain.scatter))),
        ("epoch", domain.epoch.map(output::to_the_second)),
        ("miss_limit", Some(miss_limit)),
        ("serve_stale_secs", Some(domain.serve_stale_secs.to_string())),
        ("schemes", listed(&domain.schemes)),
        ("links", usage.map(|usage| output::grouped(usage.links))),
        ("codes used", Some(used)),
    ]);
    let Some(usage) = usage.filter(|usage| usage.is_filling_up()) else { return text };
    let state = if usage.used >= 1.0 { "full" } else { "filling up" };
    let longer = |flag: &str, length: u8| {
        let (host, length) = (output::safe(&domain.host), length.saturating_add(1));
        format!("For longer codes:\n  linkraft domain edit {host} --{flag} {length}")
    };
    let mend = match domain.strategy {
        Strategy::Hash => longer("drawn-length", domain.drawn_length.unwrap_or(domain.length)),
        Strategy::Counter | Strategy::Random => longer("length", domain.length),
        Strategy::Snowflake => "Add a domain with a later epoch.".into(),
    };
    format!("{text}\n\nWARNING: this domain's code space is {state}. {mend}")
}
