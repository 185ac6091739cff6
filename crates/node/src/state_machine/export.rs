//! A shard's contents as a backup holds them, and back again.

use linkraft_schema::backup::Saved;
use linkraft_schema::clicks::Tally;
use linkraft_schema::codec;
use linkraft_schema::command::{Spelling, UrlHash};
use linkraft_schema::link::Record;
use linkraft_schema::outcome::Outcome;
use linkraft_schema::state::{Fold, SpellingClaim, UrlClaim};
use linkraft_storage::Key;
use linkraft_supervisor::Result;

use super::Machine;
use super::clicks::{self, Unfolded};
use crate::store::Read;
use crate::store::keys::{self, Parts};

/// The kinds of key that a backup needs. The rest can be derived, or belongs to this cluster alone.
const SAVED_KINDS: [u8; 4] = [keys::LINK, keys::URL_CLAIM, keys::SPELLING, keys::EXPIRING];
/// Bounds a part by count too, as each link may bring a tally that is far larger than itself.
const PART_ITEMS: usize = 1024;

/// What a view needs besides the table, as of the same log index.
pub struct Exporter {
    clicks: Unfolded,
    fold: Option<Fold>,
    first_live_day: u32,
}

impl Exporter {
    /// The items from the key `from` on, and the key to go on from. `None` at the end.
    pub fn part(
        &self,
        table: &impl Read,
        from: &[u8],
        most_bytes: usize,
    ) -> Result<Option<(Vec<Saved>, Key)>> {
        for kind in SAVED_KINDS.into_iter().filter(|&kind| *from < [kind + 1][..]) {
            let (mut found, mut bytes) = (Vec::new(), 0);
            table.scan(from.max(&[kind]), &[kind + 1], &mut |key, value| {
                found.push((Key::from_slice(key), value.to_vec()));
                bytes += value.len();
                Ok(bytes < most_bytes && found.len() < PART_ITEMS)
            })?;
            if let Some((last, _)) = found.last() {
                let saved = found
                    .iter()
                    .filter_map(|(key, value)| self.saved(table, key, value).transpose());
                return Ok(Some((saved.collect::<Result<_>>()?, keys::after(last))));
            }
        }
        Ok(None)
    }

    fn saved(&self, table: &impl Read, key: &[u8], value: &[u8]) -> Result<Option<Saved>> {
        let mut parts = Parts(key);
        Ok(Some(match parts.take()? {
            [keys::LINK] => {
                let (key, record) = (parts.link()?, Box::new(codec::decode::<Record>(value)?));
                let tally = clicks::tally(table, &self.clicks, self.fold, &key, &record)?;
                Saved::Link {
                    key,
                    record,
                    tally: (tally != Tally::default()).then(|| Box::new(tally)),
                }
            }
            [keys::URL_CLAIM] => {
                let url = UrlHash {
                    point: u64::from_be_bytes(parts.take()?),
                    digest: u128::from_be_bytes(parts.take()?),
                };
                Saved::UrlClaim { url, code: codec::decode::<UrlClaim>(value)?.0 }
            }
            [keys::SPELLING] => {
                let SpellingClaim(holder) = codec::decode(value)?;
                Saved::Spelling(Spelling { key: parts.link()?, holder })
            }
            _ if u32::from_be_bytes(parts.take()?) >= self.first_live_day
                && parts.take()? == [keys::RETRY_CLAIM] =>
            {
                Saved::RetryClaim {
                    key: u128::from_be_bytes(parts.take()?),
                    claim: codec::decode(value)?,
                }
            }
            _ => return Ok(None),
        }))
    }
}

impl Machine {
    pub fn exporter(&self) -> Exporter {
        Exporter {
            clicks: self.clicks.clone(),
            fold: self.totals.fold,
            first_live_day: self.yesterday(),
        }
    }

    /// Overwrites no link and no URL's claim, so it is safe to repeat, however late.
    pub(super) fn restore(&mut self, saved: Vec<Saved>) -> Result<Outcome> {
        for item in saved {
            match item {
                Saved::Link { key, record, tally } if self.link(&key)?.is_none() => {
                    self.insert(&key, &record, tally.as_deref())?
                }
                Saved::UrlClaim { url, code }
                    if self.table.with_value(&keys::url_claim(url), |_| Ok(()))?.is_none() =>
                {
                    self.table.put(keys::url_claim(url), &UrlClaim(code))?;
                }
                Saved::RetryClaim { key, claim } => self.store_claim(key, &claim)?,
                // It overrules a claim that the restore has derived from a link.
                Saved::Spelling(spelling) => self.store_spelling(spelling)?,
                Saved::Link { .. } | Saved::UrlClaim { .. } => {}
            }
        }
        Ok(Outcome::Done)
    }
}
