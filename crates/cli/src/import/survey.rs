//! The pass before anything is written. It settles what no single row can tell: the order of day
//! and month, whether case matters in codes, and which hosts and columns the file has.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use anyhow::{Result, bail};
use linkraft_core::code;

use super::clashes;
use super::columns::TIMES;
use super::routes::{Name, Routes};
use super::row::{Findings, Place, Record, Row};
use super::source::Source;
use super::values::quoted;
use super::write_back::Columns;
use crate::dates::{self, Order, Reading};

/// More old hosts than this are a sign that destinations stand in the column of short URLs.
const MOST_OLD_HOSTS: usize = 10_000;

pub struct Survey {
    pub order: Option<Order>,
    pub findings: Findings,
    /// For each domain, the hosts that its links had and that it does not list.
    pub old_hosts: BTreeMap<String, BTreeSet<String>>,
}

/// The first date of each kind, as a line and a value to show.
#[derive(Default)]
struct Dates {
    day_first: Option<String>,
    month_first: Option<String>,
    either: Option<String>,
}

impl Dates {
    fn see(&mut self, place: &Place, row: &Row) {
        // A date that starts with its year says nothing, and most do.
        let starts_with_year =
            |text: &&str| text.bytes().take_while(u8::is_ascii_digit).count() == 4;
        for text in
            TIMES.iter().filter_map(|&field| row.text(field)).filter(|text| !starts_with_year(text))
        {
            let kind = match dates::read(text) {
                Some(Reading::Only(Order::Dmy, _)) => &mut self.day_first,
                Some(Reading::Only(Order::Mdy, _)) => &mut self.month_first,
                Some(Reading::Either { .. }) => &mut self.either,
                Some(Reading::Plain(_)) | None => continue,
            };
            kind.get_or_insert_with(|| format!("{} on {place}", quoted(text)));
        }
    }

    fn order(self) -> Result<Option<Order>> {
        let mend = "say which with --date-order dmy or --date-order mdy";
        match (self.day_first, self.month_first, self.either) {
            (_, _, None) => Ok(None),
            (Some(_), None, _) => Ok(Some(Order::Dmy)),
            (None, Some(_), _) => Ok(Some(Order::Mdy)),
            (None, None, Some(either)) => {
                bail!("{either} could have its day or its month first; {mend}")
            }
            (Some(day), Some(month), Some(either)) => {
                bail!(
                    "{day} has its day first and {month} its month, so {either} could have either; {mend}"
                )
            }
        }
    }
}

/// Finds the hosts that have two codes which differ only in case.
#[derive(Default)]
struct Cases {
    hasher: RandomState,
    /// The first spelling of each host's codes, all as hashes.
    spellings: HashMap<u64, u64>,
    sensitive: HashSet<Option<String>>,
}

impl Cases {
    fn see(&mut self, Name { host, code, .. }: &Name) {
        let Some(code) = code else { return };
        let spelling = self.hasher.hash_one(code);
        let folded = self.hasher.hash_one((host, code::lower(code)));
        if *self.spellings.entry(folded).or_insert(spelling) != spelling {
            self.sensitive.insert(host.clone());
        }
    }
}

/// Also tells `routes` where case matters, and adds the file's columns to `columns`.
pub fn survey(
    source: &Source,
    routes: &mut Routes,
    order: Option<Order>,
    mut columns: Option<&mut Columns>,
) -> Result<Survey> {
    let (mut dates, mut cases, mut dialects) =
        (Dates::default(), Cases::default(), BTreeSet::new());
    let (mut first_hosts, mut hosts_meet, mut strays) = (HashMap::new(), false, BTreeSet::new());
    let mut findings = source.read(&source.bar("Checking"), |record: Record| {
        if let Some(columns) = &mut columns {
            columns.place_all(record.layout)?;
        }
        // Bad rows are reported by the last pass, in order with those that the server refuses.
        let Ok(row) = record.row() else { return Ok(()) };
        dates.see(&record.place, &row);
        dialects.insert(row.layout.dialect);
        for name in routes.names_as_spelled(&row).unwrap_or_default() {
            if row.layout.dialect.is_dub() {
                cases.see(&name);
            }
            let domain = name.domain.name.as_str();
            let first = first_hosts.entry(domain).or_insert_with(|| name.host.clone());
            hosts_meet |= *first != name.host;
            // Beside no code, a column named "domain" may as well hold the destination's site.
            let had_address = name.code.is_some() || name.is_root;
            let is_stray = |host: &String| had_address && name.domain.hosts().all(|own| own != host);
            strays.extend(name.host.filter(is_stray).map(|host| (domain, host)));
        }
        if strays.len() > MOST_OLD_HOSTS {
            bail!(
                "its short URLs have more than {MOST_OLD_HOSTS} hosts; is a column of destinations named \"link\" or \"domain\"?"
            );
        }
        Ok(())
    })?;
    let order = if order.is_some() { order } else { dates.order()? };
    routes.case_sensitive = cases.sensitive;
    if hosts_meet {
        clashes::refuse(source, routes)?;
    }

    findings.notes.extend(dialects.iter().filter_map(|one| one.caveat()).map(String::from));
    if dialects.iter().any(|dialect| dialect.is_dub()) {
        findings.notes.push(match routes.case_sensitive.is_empty() {
            true => "As in Dub, the codes are found in any case.".into(),
            false => {
                "Some of Dub's codes differ only in case, so their hosts keep them as spelled."
                    .into()
            }
        });
    }
    let mut old_hosts = BTreeMap::<_, BTreeSet<_>>::new();
    for (domain, host) in strays {
        old_hosts.entry(domain.to_owned()).or_default().insert(host);
    }
    Ok(Survey { order, findings, old_hosts })
}
