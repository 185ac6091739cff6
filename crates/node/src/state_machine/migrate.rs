//! Bringing a table's contents to the form that this release writes.
//!
//! Reading migrates an old value anyway. But replicas are compared by their bytes, and one may have
//! an old value in its checkpoint where another has yet to write the new one from its log.

use bytes::Bytes;
use linkraft_schema::clicks::{ClickBatch, Tally};
use linkraft_schema::codec::{self, Versioned};
use linkraft_schema::directory::Directory;
use linkraft_schema::link::Record;
use linkraft_schema::outcome::Applied;
use linkraft_schema::state::{
    Counters, IndexRun, LastAnswer, MachineLeases, RetryClaim, Totals, UrlClaim,
};
use linkraft_supervisor::{Fatal, Result};
use serde::Serialize;

use super::index::tag_entries;
use crate::store::keys::{self, Parts};

fn rewrite<T: Versioned + Serialize>(value: &[u8]) -> Result<Bytes> {
    Ok(codec::encode(&codec::decode::<T>(value)?))
}

/// Gives `put` what this release would have stored in place of any key but the header.
pub fn migrate(
    key: &[u8],
    value: &[u8],
    put: &mut impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    match key {
        // Release 0.1.0 indexed tags as they were spelled, so that index is made anew from the links.
        [keys::BY_TAG, ..] => Ok(()),
        [keys::LINK, rest @ ..] => {
            let record: Record = codec::decode(value)?;
            for entry in tag_entries(&Parts(rest).link()?, &record, &record.tags) {
                put(&entry, &codec::encode(&IndexRun::default()))?;
            }
            put(key, &codec::encode(&record))
        }
        _ => put(key, &migrated_value(key, value)?),
    }
}

fn migrated_value(key: &[u8], value: &[u8]) -> Result<Bytes> {
    match key {
        keys::TOTALS => rewrite::<Totals>(value),
        keys::DIRECTORY => rewrite::<Directory>(value),
        keys::COUNTERS => rewrite::<Counters>(value),
        keys::MACHINES => rewrite::<MachineLeases>(value),
        [keys::CLICK_BATCH, ..] => rewrite::<ClickBatch>(value),
        [keys::TALLY, ..] => rewrite::<Tally>(value),
        [keys::URL_CLAIM, ..] => rewrite::<UrlClaim>(value),
        [keys::EXPIRING, _, _, _, _, keys::RETRY_CLAIM, ..] => rewrite::<RetryClaim>(value),
        [keys::EXPIRING, _, _, _, _, keys::SESSION, ..] => {
            let LastAnswer { number, answer } = codec::decode(value)?;
            Ok(codec::encode(&LastAnswer { number, answer: rewrite::<Applied>(&answer)? }))
        }
        [keys::BY_TIME, ..] => rewrite::<IndexRun>(value),
        _ => Err(Fatal::damage("a stored key is of no known kind")),
    }
}
