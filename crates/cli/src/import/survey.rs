//! The passes before anything is written. They settle what no single row can tell: the order of
//! day and month, and whether two old hosts want one code for different pages.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufReader, BufWriter, Seek};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::columns::{Field, Row, TIMES};
use super::routes::Routes;
use super::source::Source;
use super::values::quoted;
use crate::dates::{self, Order, Reading};
use crate::output::counted;

const HOSTS_NAMED: usize = 20;
const CLASHES_NAMED: usize = 10;
/// Codes are compared one part at a time, so that memory holds a small share of them.
const PARTS: usize = 128;

pub struct Survey {
    pub order: Option<Order>,
    pub unused_columns: BTreeSet<String>,
    /// Old hosts that are no domain here, with the domain that takes their links.
    pub homeless: BTreeMap<String, String>,
}

/// The first date of each kind, as a line and a value to show.
#[derive(Default)]
struct Dates {
    day_first: Option<String>,
    month_first: Option<String>,
    either: Option<String>,
}

impl Dates {
    fn see(&mut self, line: u64, row: &Row) {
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
            kind.get_or_insert_with(|| format!("{} on line {line}", quoted(text)));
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

pub fn survey(source: &Source, routes: &Routes, order: Option<Order>) -> Result<Survey> {
    let (mut dates, mut homeless) = (Dates::default(), BTreeMap::new());
    let (mut first_hosts, mut hosts_meet) = (HashMap::new(), false);
    let unused_columns =
        source.read(&source.bar("Checking"), |line, row: Result<Row, String>| {
            // Bad rows are reported by the last pass, in order with those that the server refuses.
            let Ok(row) = row else { return Ok(()) };
            dates.see(line, &row);
            for name in routes.names(&row).unwrap_or_default() {
                let domain = name.domain.name.as_str();
                let first = first_hosts.entry(domain).or_insert_with(|| name.host.clone());
                hosts_meet |= *first != name.host;
                let host = name
                    .host
                    .filter(|host| homeless.len() < HOSTS_NAMED && routes.is_homeless(host));
                if let Some(host) = host {
                    homeless.entry(host).or_insert_with(|| domain.to_owned());
                }
            }
            Ok(())
        })?;
    let order = if order.is_some() { order } else { dates.order()? };
    if hosts_meet {
        refuse_clashes(source, routes)?;
    }
    Ok(Survey { order, unused_columns, homeless })
}

/// A row's wish for a code.
#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Wish(Slot, u64, String, UrlHash);
/// A domain and a code.
type Slot = (String, String);
type UrlHash = u64;

fn refuse_clashes(source: &Source, routes: &Routes) -> Result<()> {
    let hasher = RandomState::new();
    let parts = (0..PARTS).map(|_| tempfile::tempfile().map(BufWriter::new));
    let mut parts: Vec<BufWriter<File>> = parts.collect::<Result<_, _>>()?;
    source.read(&source.bar("Comparing hosts"), |line, row: Result<Row, String>| {
        let Ok(row) = row else { return Ok(()) };
        let url = row.text(Field::Url).unwrap_or_default();
        let stored = url::Url::parse(url).map(String::from);
        let url = hasher.hash_one(stored.as_deref().unwrap_or(url));
        for name in routes.names(&row).unwrap_or_default() {
            let Some(code) = name.code else { continue };
            let slot = (name.domain.name.clone(), code);
            let part = &mut parts[hasher.hash_one(&slot) as usize % PARTS];
            serde_json::to_writer(part, &Wish(slot, line, name.host.unwrap_or_default(), url))?;
        }
        Ok(())
    })?;

    let (mut named, mut count) = (BTreeMap::new(), 0);
    for part in parts {
        let mut file = part.into_inner()?;
        file.rewind()?;
        let wishes = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter();
        let mut wishes: Vec<Wish> = wishes.collect::<Result<_, _>>()?;
        wishes.sort_unstable();
        for rivals in wishes.chunk_by(|a, b| a.0 == b.0) {
            let Wish((domain, code), line, host, url) = &rivals[0];
            let rival = rivals
                .iter()
                .find(|Wish(_, _, other_host, other_url)| other_host != host && other_url != url);
            let Some(Wish(_, other_line, other_host, _)) = rival else { continue };
            count += 1;
            let said = format!(
                "\n  {host}/{code} (line {line}) and {other_host}/{code} (line {other_line}) would both be {code} in {domain}"
            );
            named.insert(
                (*line, said),
                if other_host.is_empty() { host } else { other_host }.clone(),
            );
            if named.len() > CLASHES_NAMED {
                named.pop_last();
            }
        }
    }
    let Some(host) = named.values().next() else { return Ok(()) };
    bail!(
        "different hosts give {} different destinations:{}\nKeep the hosts apart: add a domain (linkraft domain add {host}), or send one to another with --map {host}=DOMAIN",
        counted(count, "code"),
        named.keys().map(|(_, said)| said.as_str()).collect::<String>(),
    )
}
