//! The layout of a table. Integers in keys are big-endian, and every value is a versioned record.

use linkraft_core::domain::DomainId;
use linkraft_core::shard::LinkKey;
use linkraft_schema::command::UrlHash;
use linkraft_storage::Key;
use linkraft_supervisor::{Fatal, Result};

/// The applied index and membership. It is the replica's own, and no part of a snapshot.
pub const HEADER: &[u8] = &[0x00];
pub const TOTALS: &[u8] = &[0x01];
pub const DIRECTORY: &[u8] = &[0x02];
pub const COUNTERS: &[u8] = &[0x03];
pub const MACHINES: &[u8] = &[0x04];
/// Then a sequence number.
pub const CLICK_BATCH: u8 = 0x10;
/// Then the first four bytes of its point, a domain and a code. Clicks come in order of point, so
/// folding them reads links and tallies in sequence.
pub const LINK: u8 = 0x20;
/// Then the same as [`LINK`].
pub const TALLY: u8 = 0x30;
/// Then a point and a digest.
pub const URL_CLAIM: u8 = 0x40;
/// Then the same as [`LINK`], for the spelling that is claimed.
pub const SPELLING: u8 = 0x48;
/// Then a day of the group's clock, [`SESSION`] or [`RETRY_CLAIM`], and an id.
pub const EXPIRING: u8 = 0x50;
pub const SESSION: u8 = 0;
pub const RETRY_CLAIM: u8 = 1;
/// Then a domain, a creator, an inverted time and a code.
pub const BY_TIME: u8 = 0x60;
/// Then the hash of a tag's folded form, and the same as [`BY_TIME`].
pub const BY_TAG: u8 = 0x61;
/// The keys from here on are scanned often.
pub const FIRST_INDEX: &[u8] = &[BY_TIME];
/// Sorts after every key.
pub const END: &[u8] = &[0xff];

const POINT_BYTES: usize = 4;

pub fn join(parts: &[&[u8]]) -> Key {
    let mut key = Key::new();
    parts.iter().for_each(|part| key.extend_from_slice(part));
    key
}

/// The first key after `key`.
pub fn after(key: &[u8]) -> Key {
    join(&[key, &[0]])
}

pub fn of_link(kind: u8, link: &LinkKey) -> Key {
    let point = link.point().to_be_bytes();
    join(&[&[kind], &point[..POINT_BYTES], &link.domain.to_be_bytes(), link.code.as_bytes()])
}

pub fn url_claim(url: UrlHash) -> Key {
    join(&[&[URL_CLAIM], &url.point.to_be_bytes(), &url.digest.to_be_bytes()])
}

/// Takes a key apart from the front.
pub struct Parts<'a>(pub &'a [u8]);

impl<'a> Parts<'a> {
    pub fn take<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (first, rest) =
            self.0.split_first_chunk().ok_or_else(|| Fatal::damage("a stored key is too short"))?;
        self.0 = rest;
        Ok(*first)
    }

    pub fn code(self) -> Result<&'a str> {
        std::str::from_utf8(self.0).map_err(Fatal::damage)
    }

    pub fn link(mut self) -> Result<LinkKey> {
        self.take::<POINT_BYTES>()?;
        Ok(LinkKey { domain: DomainId::from_be_bytes(self.take()?), code: self.code()?.into() })
    }
}
