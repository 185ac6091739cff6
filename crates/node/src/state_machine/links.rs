//! Creating and changing links. Each function here is one compare-and-set.

use linkraft_core::code::Code;
use linkraft_core::shard::LinkKey;
use linkraft_core::time::Time;
use linkraft_schema::clicks::Tally;
use linkraft_schema::command::{Change, Create, Naming};
use linkraft_schema::link::{Actor, Liveness, Record};
use linkraft_schema::outcome::{Outcome, Stored};
use linkraft_schema::rejection::Rejection;
use linkraft_schema::state::{ClaimedResult, UrlClaim};
use linkraft_supervisor::Result;

use super::Machine;
use crate::fault_injection;
use crate::store::{Read, keys};

fn is_plain_link_to(record: &Record, url: &str) -> bool {
    record.is_plain() && record.url == url
}

impl Machine {
    pub fn link(&self, key: &LinkKey) -> Result<Option<Record>> {
        self.table.get(&keys::of_link(keys::LINK, key))
    }

    /// A link with its click total.
    pub fn stored(&self, key: LinkKey, record: Record) -> Result<Stored> {
        Ok(Stored { clicks: self.tally(&key, &record)?.clicks, code: key.code, record })
    }

    fn answer_with(&self, key: LinkKey, record: Record) -> Result<Outcome> {
        Ok(Outcome::Link(Box::new(self.stored(key, record)?)))
    }

    pub(super) fn create(&mut self, mut create: Create, now: Time) -> Result<Outcome> {
        let (domain, retry) = (create.key.domain, create.retry);
        match retry.map(|retry| self.earlier_result(retry)).transpose()?.flatten() {
            Some(ClaimedResult::Outcome(outcome)) => return Ok(outcome),
            Some(ClaimedResult::Code(code)) => {
                let key = LinkKey { domain, code };
                return match self.link(&key)? {
                    Some(record) => self.answer_with(key, record),
                    None => Ok(Outcome::MadeElsewhere(key.code)),
                };
            }
            None => {}
        }
        if !create.dated {
            create.record.created_at = now;
        }
        let outcome = self.decide(&create)?;
        if let Some(retry) = retry {
            let code = match (&outcome, create.naming) {
                (Outcome::Created, _) => create.key.code,
                (Outcome::CreatedSpare, Naming::Hashed { spare: Some(spare) }) => spare,
                (Outcome::Link(link), _) => link.code.clone(),
                _ => return Ok(outcome),
            };
            self.claim(retry, ClaimedResult::Code(code))?;
        }
        Ok(outcome)
    }

    fn decide(&mut self, create: &Create) -> Result<Outcome> {
        let Create { key, naming, record, .. } = create;
        let occupant = self.link(key)?.filter(|_| !fault_injection::is_broken("compare"));
        let is_hashed = matches!(naming, Naming::Hashed { .. });
        // A URL claims a code only once its hash code is taken, and codes are never freed. So a
        // free hash code settles it, without a second read.
        let dedupe = create.dedupe.as_ref().filter(|_| !is_hashed || occupant.is_some());
        let claimed: Option<Code> = dedupe
            .map(|dedupe| self.table.get(&keys::url_claim(dedupe.url)))
            .transpose()?
            .flatten()
            .map(|UrlClaim(code)| code);
        if let Some(code) = claimed.clone() {
            let claimed = LinkKey { domain: key.domain, code };
            match self.link(&claimed)? {
                Some(link) if is_plain_link_to(&link, &record.url) => {
                    return self.share(claimed, link);
                }
                None if dedupe
                    .is_some_and(|dedupe| dedupe.replacing.as_ref() != Some(&claimed.code)) =>
                {
                    return Ok(Outcome::ClaimedElsewhere(claimed.code));
                }
                _ => {}
            }
        }

        let tally = (create.clicks > 0).then(|| Tally::imported(create.clicks));
        let (outcome, code) = match (occupant, naming) {
            (None, _) => {
                (self.insert(key, record, tally.as_ref()).map(|()| Outcome::Created)?, &key.code)
            }
            (Some(link), Naming::Custom) => return self.answer_for_custom_code(key, link, record),
            (Some(link), Naming::Hashed { .. }) if is_plain_link_to(&link, &record.url) => {
                let shared = self.share(key.clone(), link)?;
                if claimed.is_none() {
                    return Ok(shared);
                }
                (shared, &key.code)
            }
            (Some(_), Naming::Hashed { spare: Some(spare) }) => {
                let spare_key = LinkKey { domain: key.domain, code: spare.clone() };
                if self.link(&spare_key)?.is_some() {
                    return Ok(Outcome::Taken);
                }
                (
                    self.insert(&spare_key, record, tally.as_ref())
                        .map(|()| Outcome::CreatedSpare)?,
                    spare,
                )
            }
            (Some(_), Naming::Hashed { spare: None } | Naming::Drawn) => return Ok(Outcome::Taken),
        };
        if let Some(dedupe) = dedupe {
            self.table.put(keys::url_claim(dedupe.url), &UrlClaim(code.clone()))?;
        }
        Ok(outcome)
    }

    fn answer_for_custom_code(
        &self,
        key: &LinkKey,
        link: Record,
        asked: &Record,
    ) -> Result<Outcome> {
        if link.has_content_of(asked) {
            return self.answer_with(key.clone(), link);
        }
        Ok(Outcome::Refused(match link.deleted {
            None => Rejection::CodeTaken,
            Some(_) if link.is_purged() => Rejection::CodePurged,
            Some(_) => Rejection::CodeDeleted,
        }))
    }

    /// Stores a link under a code that is free.
    pub(super) fn insert(
        &mut self,
        key: &LinkKey,
        record: &Record,
        tally: Option<&Tally>,
    ) -> Result<()> {
        self.table.put(keys::of_link(keys::LINK, key), record)?;
        if let Some(tally) = tally {
            self.table.put(keys::of_link(keys::TALLY, key), tally)?;
        }
        *self.totals.links.entry(key.domain).or_default() += 1;
        self.unindexed.add(key, record);
        self.retag(key, &[], record)
    }

    fn share(&mut self, key: LinkKey, mut record: Record) -> Result<Outcome> {
        if !record.shared {
            record.shared = true;
            self.table.put(keys::of_link(keys::LINK, &key), &record)?;
        }
        self.answer_with(key, record)
    }

    pub(super) fn share_if_plain(&mut self, key: LinkKey, url: &str) -> Result<Outcome> {
        match self.link(&key)? {
            Some(record) if is_plain_link_to(&record, url) => self.share(key, record),
            _ => Ok(Outcome::Taken),
        }
    }

    pub(super) fn change(
        &mut self,
        key: LinkKey,
        change: &Change,
        by: Actor,
        now: Time,
    ) -> Result<Outcome> {
        let updated = self.update(&key, |old| match change {
            Change::Edit(edit) => old.edited(edit, by, now),
            Change::Delete { purge, if_version } => {
                old.check_version(if_version.as_deref()).map(|()| old.after_delete(*purge, by, now))
            }
            // A refusal that no version would avoid comes first (RFC 9110, 13.2.1).
            Change::Undelete { if_version } => old
                .after_undelete(by, now)
                .and_then(|new| old.check_version(if_version.as_deref()).map(|()| new)),
        })?;
        match updated {
            Err(rejection) => Ok(rejection.into()),
            Ok(_) if matches!(change, Change::Delete { .. }) => Ok(Outcome::Done),
            Ok(new) => self.answer_with(key, new),
        }
    }

    #[cfg(feature = "next-format")]
    pub(super) fn annotate(&mut self, key: LinkKey, note: &str, now: Time) -> Result<Outcome> {
        match self.update(&key, |old| old.with_note(note, now))? {
            Err(rejection) => Ok(rejection.into()),
            Ok(new) => self.answer_with(key, new),
        }
    }

    /// Replaces a link by what `change` makes of it, and gives the result.
    fn update(
        &mut self,
        key: &LinkKey,
        change: impl FnOnce(&Record) -> Result<Record, Rejection>,
    ) -> Result<Result<Record, Rejection>> {
        let Some(old) = self.link(key)? else { return Ok(Err(Rejection::NoSuchLink)) };
        let changed = change(&old);
        if let Some(new) = changed.as_ref().ok().filter(|&new| *new != old) {
            self.table.put(keys::of_link(keys::LINK, key), new)?;
            self.retag(key, &old.tags, new)?;
            if new.is_purged() {
                self.table.remove(keys::of_link(keys::TALLY, key))?;
            }
            self.tell_routers(key);
        }
        Ok(changed)
    }

    pub(super) fn visit(&mut self, key: LinkKey, now: Time) -> Result<Outcome> {
        let Some(mut record) = self.link(&key)? else { return Ok(Rejection::NoSuchLink.into()) };
        let is_granted = !record.is_gone() && record.rules.liveness_at(now) == Liveness::Live;
        if is_granted && record.rules.max_visits.is_some() {
            let after = Record { visits: record.visits + 1, ..record.clone() };
            self.table.put(keys::of_link(keys::LINK, &key), &after)?;
            if after.is_gone() {
                self.tell_routers(&key);
            }
        }
        if self.is_past_first_version() {
            // A redirect needs neither, and together they can be larger than the URL.
            (record.title, record.tags) = (None, Vec::new());
        }
        let link = Box::new(Stored { code: key.code, record, clicks: 0 });
        Ok(if is_granted { Outcome::Visited(link) } else { Outcome::Link(link) })
    }

    pub(super) fn return_visit(&mut self, key: &LinkKey) -> Result<Outcome> {
        // A link that was purged meanwhile has no visits.
        if let Some(mut record) = self.link(key)?.filter(|record| record.visits > 0) {
            let was_gone = record.is_gone();
            record.visits -= 1;
            self.table.put(keys::of_link(keys::LINK, key), &record)?;
            if was_gone && !record.is_gone() {
                self.tell_routers(key);
            }
        }
        Ok(Outcome::Done)
    }

    fn tell_routers(&mut self, key: &LinkKey) {
        self.totals.changes += 1;
        self.changed.push(key.clone());
    }
}
