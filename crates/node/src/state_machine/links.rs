//! Storing and changing links. Each change is one compare-and-set.

use linkraft_core::shard::LinkKey;
use linkraft_core::time::Time;
use linkraft_schema::clicks::Tally;
use linkraft_schema::command::Change;
use linkraft_schema::link::{Actor, Liveness, Record};
use linkraft_schema::outcome::{Outcome, Stored};
use linkraft_schema::rejection::Rejection;
use linkraft_supervisor::Result;

use super::Machine;
use crate::store::{Read, keys};

impl Machine {
    pub fn link(&self, key: &LinkKey) -> Result<Option<Record>> {
        self.table.get(&keys::of_link(keys::LINK, key))
    }

    /// A link with its click total.
    pub fn stored(&self, key: LinkKey, record: Record) -> Result<Stored> {
        Ok(Stored { clicks: self.tally(&key, &record)?.clicks, code: key.code, record })
    }

    pub(super) fn answer_with(&self, key: LinkKey, record: Record) -> Result<Outcome> {
        Ok(Outcome::Link(Box::new(self.stored(key, record)?)))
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
