//! Bringing a table's values to the versions that this release writes.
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

use crate::store::keys;

fn rewrite<T: Versioned + Serialize>(value: &[u8]) -> Result<Bytes> {
    Ok(codec::encode(&codec::decode::<T>(value)?))
}

/// The value of any key but the header, as this release would have stored it.
pub fn migrate(key: &[u8], value: &[u8]) -> Result<Bytes> {
    match key {
        keys::TOTALS => rewrite::<Totals>(value),
        keys::DIRECTORY => rewrite::<Directory>(value),
        keys::COUNTERS => rewrite::<Counters>(value),
        keys::MACHINES => rewrite::<MachineLeases>(value),
        [keys::CLICK_BATCH, ..] => rewrite::<ClickBatch>(value),
        [keys::LINK, ..] => rewrite::<Record>(value),
        [keys::TALLY, ..] => rewrite::<Tally>(value),
        [keys::URL_CLAIM, ..] => rewrite::<UrlClaim>(value),
        [keys::EXPIRING, _, _, _, _, keys::RETRY_CLAIM, ..] => rewrite::<RetryClaim>(value),
        [keys::EXPIRING, _, _, _, _, keys::SESSION, ..] => {
            let LastAnswer { number, answer } = codec::decode(value)?;
            Ok(codec::encode(&LastAnswer { number, answer: rewrite::<Applied>(&answer)? }))
        }
        [keys::BY_TIME | keys::BY_TAG, ..] => rewrite::<IndexRun>(value),
        _ => Err(Fatal::damage("a stored key is of no known kind")),
    }
}
