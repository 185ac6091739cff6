//! What an import changes in the domains: the old hosts that they serve, and where their roots lead.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use linkraft_client::blocking::Client;
use linkraft_client::{DomainPatch, Error, Role};
use linkraft_core::destination::Destination;
use linkraft_core::domain::{self, Domain};
use linkraft_core::limits;

use crate::hosts::Hosts;
use crate::output::{counted, listed};

/// Hosts that a public shortener runs for all its users, so that none of them can bring one along.
const PUBLIC_HOSTS: [&str; 24] = [
    "amzn.to",
    "bit.ly",
    "bitly.com",
    "bitly.is",
    "buff.ly",
    "cutt.ly",
    "dub.link",
    "dub.sh",
    "goo.gl",
    "is.gd",
    "j.mp",
    "kutt.it",
    "kutt.to",
    "lnkd.in",
    "ow.ly",
    "rb.gy",
    "rebrand.ly",
    "short.gy",
    "shorturl.at",
    "t.co",
    "t.ly",
    "tiny.cc",
    "tinyurl.com",
    "v.gd",
];
const HOSTS_NAMED: usize = 20;

pub struct Domains<'a> {
    /// `None` in a dry run.
    client: Option<&'a Client>,
    hosts: &'a Hosts,
    role: Role,
    /// The root URLs that this import has set, by domain.
    roots: HashMap<String, String>,
    /// Sentences for the summary.
    pub notes: Vec<String>,
}

/// The first few hosts, and how many more there are.
fn some_of(hosts: &[&str]) -> Option<String> {
    let named = listed(hosts.iter().take(HOSTS_NAMED))?;
    Some(match hosts.len().saturating_sub(HOSTS_NAMED) {
        0 => named,
        more => format!("{named} and {}", counted(more as u64, "more host")),
    })
}

impl<'a> Domains<'a> {
    pub fn new(client: Option<&'a Client>, hosts: &'a Hosts, role: Role) -> Self {
        Self { client, hosts, role, roots: HashMap::new(), notes: Vec::new() }
    }

    /// Has each domain answer for the hosts that its imported links had, so that no other domain
    /// can take those later and give the codes to other pages.
    pub fn record_hosts(&mut self, old_hosts: &BTreeMap<String, BTreeSet<String>>) -> Result<()> {
        for (domain, hosts) in old_hosts {
            let (mut free, mut foreign, mut taken) = (Vec::new(), Vec::new(), Vec::new());
            for host in hosts.iter().map(String::as_str) {
                let is_public = PUBLIC_HOSTS.contains(&host.trim_start_matches("www."));
                let is_name =
                    domain::parse_host(host).is_ok() && !domain::is_address_or_localhost(host);
                match self.hosts.find(host) {
                    Some(_) => taken.push(host),
                    None if is_name && !is_public => free.push(host),
                    None => foreign.push(host),
                }
            }
            let go = |hosts: &[&str]| {
                Some(format!("The links of {} go to the domain {domain}", some_of(hosts)?))
            };
            self.notes.extend(go(&foreign).map(|go| {
                format!(
                    "{go}. Such a host cannot move here, so only their new short URLs reach it."
                )
            }));
            self.notes.extend(go(&taken).map(|go| {
                format!("{go}, but their old short URLs do not: another domain answers there.")
            }));
            let Some(go) = go(&free) else { continue };
            match self.client {
                _ if free.len() > limits::DOMAIN_IMPORTED_HOSTS => self.notes.push(format!(
                    "{go}. None of the hosts is recorded, because a domain can have at most {}.",
                    limits::DOMAIN_IMPORTED_HOSTS
                )),
                Some(client) => self.record(client, domain, &free)?,
                None => self.notes.push(format!("{go}, which would record and answer for them.")),
            }
        }
        Ok(())
    }

    fn record(&mut self, client: &Client, domain: &str, hosts: &[&str]) -> Result<()> {
        let named = some_of(hosts).unwrap_or_default();
        match client.record_imported_hosts(domain, hosts) {
            Ok(info) => {
                self.notes.push(format!(
                    "Recorded {named} for the domain {domain}. Point the DNS here, and the old short URLs work."
                ));
                self.notes.extend(info.takes_over.map(|takeover| takeover.detail));
            }
            Err(error) if !is_refusal(&error) => return Err(error.into()),
            // The call is all or nothing, and one host should not cost the others their place.
            Err(error) if hosts.len() > 1 && error.problem().field.is_some() => {
                hosts.iter().try_for_each(|host| self.record(client, domain, &[host]))?;
            }
            Err(error) => self.notes.push(format!(
                "The links of {named} go to the domain {domain}, which could not record that: {error}"
            )),
        }
        Ok(())
    }

    /// Has the domain's own address lead to `url`, unless it leads elsewhere already. Gives that
    /// address.
    pub fn set_root(&mut self, domain: &Domain, url: &str) -> Result<String, String> {
        let url = Destination::parse(url, domain).map_err(|problem| problem.to_string())?.url;
        let name = &domain.name;
        let command = format!("linkraft domain edit {name} --root-url URL");
        match self.roots.get(name).or(domain.root_url.as_ref()) {
            Some(present) if *present == url => return Ok(domain.base_url.clone()),
            Some(present) => {
                return Err(format!(
                    "the root_url of the domain {name} is {present} already, and not {url}; to replace it: {command}"
                ));
            }
            None if self.role != Role::Admin => {
                return Err(format!(
                    "this row is the root_url of the domain {name}, which only an admin key can set: {command}"
                ));
            }
            None => {}
        }
        if let Some(client) = self.client {
            let patch = DomainPatch { root_url: Some(Some(url.clone())), ..DomainPatch::default() };
            let edited = client.edit_domain(name, &patch);
            edited.map_err(|error| {
                format!("cannot set the root_url of the domain {name}: {error}")
            })?;
        }
        let set = if self.client.is_some() { "Set" } else { "It would set" };
        self.notes.push(format!("{set} the root_url of the domain {name} to {url}"));
        self.roots.insert(name.clone(), url);
        Ok(domain.base_url.clone())
    }
}

/// Whether the server has answered that these hosts cannot be recorded with this key.
fn is_refusal(error: &Error) -> bool {
    matches!(error, Error::Refused(problem) if matches!(problem.status, 403 | 409 | 422))
}
