//! Refusing a file in which two old hosts want one code for different pages.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufReader, BufWriter, Seek};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::convert;
use super::routes::Routes;
use super::row::Record;
use super::source::Source;
use crate::output::counted;

const CLASHES_NAMED: usize = 10;
/// Codes are compared one part at a time, so that memory holds a small share of them.
const PARTS: usize = 128;

/// A row's claim to a code, with the row's number, its old host and its place in the file.
#[derive(Serialize, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Claim(Slot, u64, String, UrlHash, String);
/// A domain and a code.
type Slot = (String, String);
type UrlHash = u64;

pub fn refuse(source: &Source, routes: &Routes) -> Result<()> {
    let hasher = RandomState::new();
    let parts = (0..PARTS).map(|_| tempfile::tempfile().map(BufWriter::new));
    let mut parts: Vec<BufWriter<File>> = parts.collect::<Result<_, _>>()?;
    let mut number = 0;
    source.read(&source.bar("Comparing hosts"), |record: Record| {
        number += 1;
        let Ok(row) = record.row() else { return Ok(()) };
        let url = convert::destination(&row).unwrap_or_default();
        let url = hasher.hash_one(url::Url::parse(&url).map_or(url, String::from));
        for name in routes.names(&row).unwrap_or_default() {
            let Some(code) = name.code else { continue };
            let slot = (name.domain.name.clone(), code);
            let part = &mut parts[hasher.hash_one(&slot) as usize % PARTS];
            let (host, place) = (name.host.unwrap_or_default(), record.place.to_string());
            serde_json::to_writer(part, &Claim(slot, number, host, url, place))?;
        }
        Ok(())
    })?;

    let (mut named, mut count) = (BTreeMap::new(), 0);
    for part in parts {
        let mut file = part.into_inner()?;
        file.rewind()?;
        let claims = serde_json::Deserializer::from_reader(BufReader::new(file)).into_iter();
        let mut claims: Vec<Claim> = claims.collect::<Result<_, _>>()?;
        claims.sort_unstable();
        for rivals in claims.chunk_by(|a, b| a.0 == b.0) {
            let Claim((domain, code), number, host, url, place) = &rivals[0];
            let rival = rivals.iter().find(|Claim(_, _, other_host, other_url, _)| {
                other_host != host && other_url != url
            });
            let Some(Claim(_, _, other_host, _, other_place)) = rival else { continue };
            count += 1;
            let said = format!(
                "\n  {host}/{code} ({place}) and {other_host}/{code} ({other_place}) would both be {code} in {domain}"
            );
            named.insert(
                (*number, said),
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
