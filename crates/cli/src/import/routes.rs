//! Which domain and code each name in a row gets.

use std::collections::HashMap;

use linkraft_core::domain::{DEFAULT_NAME, Domain};

use super::columns::{Cell, Field, Row};
use super::values;
use crate::Usage;
use crate::hosts::{self, Hosts, ShortUrl};

pub struct Routes<'a> {
    hosts: &'a Hosts,
    mapped: HashMap<String, &'a Domain>,
    fallback: &'a Domain,
}

/// One of the links that a row asks for.
pub struct Name<'a> {
    /// The host that it had in the other shortener.
    pub host: Option<String>,
    pub domain: &'a Domain,
    pub code: Option<String>,
}

impl<'a> Routes<'a> {
    pub fn new(hosts: &'a Hosts, map: &[(String, String)], fallback: &str) -> Result<Self, Usage> {
        let find = |name: &str| {
            hosts.find(&hosts::host_name(name)).ok_or_else(|| {
                Usage(format!(
                    "this key can see no domain {name}; add it with: linkraft domain add {name}"
                ))
            })
        };
        let mapped = map.iter().map(|(old, new)| Ok((hosts::host_name(old), find(new)?)));
        Ok(Self { hosts, mapped: mapped.collect::<Result<_, _>>()?, fallback: find(fallback)? })
    }

    /// Whether links of this host go where they do for want of a domain of their own.
    pub fn is_homeless(&self, host: &str) -> bool {
        !self.mapped.contains_key(host) && self.hosts.find(host).is_none()
    }

    /// The row's own name, and then its custom ones.
    pub fn names(&self, row: &Row) -> Result<Vec<Name<'a>>, String> {
        let named =
            row.text(Field::Domain).map(hosts::host_name).filter(|host| host != DEFAULT_NAME);
        let (short, code) = (row.text(Field::Short), row.text(Field::Code));
        let mut names = vec![self.name(short, code, named)?];
        let custom = match row.cell(Field::Custom) {
            Cell::Empty => return Ok(names),
            Cell::Text(text) => values::list(&text.replace([' ', '\n', ';'], ","), false),
            Cell::List(items) => items.clone(),
        };
        for short in custom {
            let name = self.name(Some(&short), None, names[0].host.clone())?;
            if !names
                .iter()
                .any(|seen| seen.code == name.code && seen.domain.name == name.domain.name)
            {
                names.push(name);
            }
        }
        if names.len() > 1 {
            names.retain(|name| name.code.is_some());
        }
        Ok(names)
    }

    fn name(
        &self,
        short: Option<&str>,
        code: Option<&str>,
        named: Option<String>,
    ) -> Result<Name<'a>, String> {
        let (host, path) =
            short.map(ShortUrl::parse).map_or((None, None), |short| (short.host, Some(short.path)));
        let candidates = || host.iter().chain(&named);
        let mapped = candidates().find_map(|host| self.mapped.get(host).copied());
        let own = || candidates().find_map(|host| self.hosts.find(host));
        let domain = mapped.or_else(own).unwrap_or(self.fallback);

        let in_url = path.map(|path| hosts::code_within(domain, path));
        let code = match (code.map(|code| hosts::decoded(code.trim_matches('/'))), in_url) {
            (Some(code), Some(path))
                if path.strip_suffix(&code).is_some_and(|base| base.ends_with('/')) =>
            {
                Some(code)
            }
            (_, Some(path)) if path.is_empty() => return Err("the short URL has no code".into()),
            // Where the two differ, a spreadsheet has taken the code for a number or a date.
            (code, path) => path.or(code),
        };
        Ok(Name { host: host.or(named), domain, code })
    }
}
