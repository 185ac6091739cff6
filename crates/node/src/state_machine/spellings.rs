//! The claims that links have on the canonical spellings of their codes.
//!
//! A claim is in the shard of the canonical spelling, so one compare-and-set there decides between
//! all the spellings of a code. Like a code, it is never freed.

use linkraft_core::code::Code;
use linkraft_core::shard::LinkKey;
use linkraft_schema::command::Spelling;
use linkraft_schema::outcome::Outcome;
use linkraft_schema::state::SpellingClaim;
use linkraft_supervisor::Result;

use super::Machine;
use crate::store::{Read, keys};

impl Machine {
    /// The code of the link that has claimed this spelling.
    pub fn spelling_holder(&self, key: &LinkKey) -> Result<Option<Code>> {
        if !self.totals.spelled_domains.contains(&key.domain) {
            return Ok(None);
        }
        Ok(self.table.get(&keys::of_link(keys::SPELLING, key))?.map(|SpellingClaim(code)| code))
    }

    pub(super) fn claim_spelling(&mut self, spelling: Spelling) -> Result<Outcome> {
        if self.link(&spelling.key)?.is_some() {
            return Ok(Outcome::SpelledAs(spelling.key.code));
        }
        match self.spelling_holder(&spelling.key)? {
            Some(holder) if holder == spelling.holder => Ok(Outcome::Done),
            Some(holder) => Ok(Outcome::SpelledAs(holder)),
            None => self.store_spelling(spelling).map(|()| Outcome::Done),
        }
    }

    pub(super) fn store_spelling(&mut self, Spelling { key, holder }: Spelling) -> Result<()> {
        self.totals.spelled_domains.insert(key.domain);
        self.table.put(keys::of_link(keys::SPELLING, &key), &SpellingClaim(holder))
    }
}
