//! Which domain and code each name in a row gets.

use std::collections::{HashMap, HashSet};

use linkraft_core::code;
use linkraft_core::domain::{DEFAULT_NAME, Domain};

use super::columns::Field;
use super::dialect::{self, DUB_ROOT};
use super::row::{Cell, Row};
use super::values;
use crate::Usage;
use crate::hosts::{self, Hosts, ShortUrl};

pub struct Routes<'a> {
    pub hosts: &'a Hosts,
    mapped: HashMap<String, &'a Domain>,
    /// What `--domain` names.
    chosen: Option<&'a Domain>,
    /// The key's own domain, or else the default one.
    own: &'a Domain,
    /// Dub's hosts on which the file shows that case matters.
    pub case_sensitive: HashSet<Option<String>>,
}

/// One of the links that a row asks for.
pub struct Name<'a> {
    /// The host that it had in the other shortener.
    pub host: Option<String>,
    pub domain: &'a Domain,
    pub code: Option<String>,
    /// The code as the file has it, where that differs and a link here may have that spelling.
    pub spelled: Option<String>,
    /// It is the host's own address, and no link.
    pub is_root: bool,
}

impl<'a> Routes<'a> {
    pub fn new(
        hosts: &'a Hosts,
        map: &[(String, String)],
        chosen: Option<&str>,
        own: Option<&str>,
    ) -> Result<Self, Usage> {
        let find = |name: &str| {
            hosts.find(&hosts::host_name(name)).ok_or_else(|| {
                Usage(format!(
                    "this key can see no domain {name}; add it with: linkraft domain add {name}"
                ))
            })
        };
        let mapped = map.iter().map(|(old, new)| Ok((hosts::host_name(old), find(new)?)));
        Ok(Self {
            hosts,
            mapped: mapped.collect::<Result<_, _>>()?,
            chosen: chosen.map(find).transpose()?,
            own: find(own.unwrap_or(DEFAULT_NAME))?,
            case_sensitive: HashSet::new(),
        })
    }

    /// The row's own name, and then its custom ones, with the codes that they are to have here.
    pub fn names(&self, row: &Row) -> Result<Vec<Name<'a>>, String> {
        let mut names = self.names_as_spelled(row)?;
        for name in names.iter_mut().filter(|_| row.layout.dialect.is_dub()) {
            let Some(code) = &name.code else { continue };
            // A code in lower case is found in any case, as it was in Dub.
            let lower = code::lower(code);
            let keeps_case = name.domain.ignore_case || self.case_sensitive.contains(&name.host);
            if lower != *code && !keeps_case && !code::is_reserved(&lower) {
                let spelled = name.code.replace(lower.into());
                name.spelled = spelled.filter(|_| self.hosts.may_have_links(name.domain));
            }
        }
        Ok(names)
    }

    pub fn names_as_spelled(&self, row: &Row) -> Result<Vec<Name<'a>>, String> {
        let named =
            row.text(Field::Domain).map(hosts::host_name).filter(|host| host != DEFAULT_NAME);
        let (short, code) = (row.text(Field::Short), row.text(Field::Code));
        let mut names = vec![self.name(row, short, code, named)?];
        let custom = match row.cell(Field::Custom) {
            Cell::Empty => return Ok(names),
            Cell::Text(text) => values::list(&text.replace([' ', '\n', ';'], ","), false),
            Cell::List(items) => items.clone(),
        };
        for short in custom {
            let name = self.name(row, Some(&short), None, names[0].host.clone())?;
            if !name.is_root
                && !names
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
        row: &Row,
        short: Option<&str>,
        code: Option<&str>,
        named: Option<String>,
    ) -> Result<Name<'a>, String> {
        let short = short.map(values::undamaged).transpose()?.map(ShortUrl::parse);
        let (host, path) = short.map_or((None, None), |short| (short.host, Some(short.path)));
        let candidates = || host.iter().chain(&named);
        let mapped = candidates().find_map(|host| self.mapped.get(host).copied());
        let listing = || candidates().find_map(|host| self.hosts.listing(host));
        let recorded = || candidates().find_map(|host| self.hosts.find(host));
        let domain = mapped.or_else(listing).or(self.chosen).or_else(recorded).unwrap_or(self.own);
        let name = Name { host: host.or(named), domain, code: None, spelled: None, is_root: false };

        let is_dub = row.layout.dialect.is_dub();
        let in_url = path.map(|path| hosts::code_within(domain, path));
        let given = code.map(|code| hosts::decoded(code.trim_matches('/')));
        let code = match (given, in_url) {
            (_, Some(path))
                if is_dub && name.host.is_some() && ["", DUB_ROOT].contains(&&*path) =>
            {
                return Ok(Name { is_root: true, ..name });
            }
            (Some(code), Some(path))
                if path.strip_suffix(&code).is_some_and(|base| base.ends_with('/')) =>
            {
                Some(code)
            }
            (_, Some(path)) if path.is_empty() => return Err("the short URL has no code".into()),
            // Where the two differ, a spreadsheet has taken the code for a number or a date.
            (_, Some(path)) => Some(path),
            (Some(code), None) => Some(values::undamaged(&code)?.to_owned()),
            (None, None) => None,
        };
        let code = if is_dub { code.as_deref().map(dialect::dub_key) } else { code };
        Ok(Name { code, ..name })
    }
}
