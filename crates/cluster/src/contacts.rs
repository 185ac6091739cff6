//! The last contact with each shard's leader, which lets the next run of this process redirect
//! without a quorum.
//!
//! The process saves the contacts from time to time. A saved time may be too early, which only
//! shortens how long the next run redirects. The saved changes must cover every link that was
//! served, or its older version could come back, so serving an edited link waits for the save.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::{LinkKey, ShardId, ShardMap};
use linkraft_core::time::Time;
use linkraft_rpc::calls::Lead;
use linkraft_schema::contacts::{Contact, Contacts};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::Cluster;

/// How many of each shard's changed links are saved. All are written again with every save.
const SAVED_CHANGES: usize = 64;

#[derive(Default)]
pub(super) struct ContactBook {
    /// What the run before this one left.
    inherited: OnceLock<Contacts>,
    latest: Mutex<BTreeMap<ShardId, Contact>>,
    /// What this run has made durable.
    saved: watch::Sender<Contacts>,
    is_awaited: Notify,
}

/// Adds a leader's report: the last of its `changes` changes were to the links in `changed`, in order.
fn add_report(contact: &mut Contact, changes: u64, changed: &[LinkKey]) {
    let unlisted = changes.saturating_sub(changed.len() as u64);
    if unlisted > contact.changes {
        contact.recent.note_unlisted(unlisted);
    }
    for (count, key) in (unlisted + 1..).zip(changed).filter(|&(count, _)| count > contact.changes)
    {
        contact.recent.note(count, key, SAVED_CHANGES);
    }
    contact.changes = contact.changes.max(changes);
}

/// Whether the contact rules out every version of the link that is older than the one at `changes`.
fn covers(contact: &Contact, key: &LinkKey, changes: u64) -> bool {
    contact.changes >= changes || contact.recent.needed_for(key) >= changes
}

impl ContactBook {
    /// Gives each new shard the contact of the one that held its points. A child counts its changes on
    /// from its parent's count, and that contact is from before the split.
    pub(super) fn follow_splits(&self, old: &ShardMap, new: &ShardMap) {
        let mut latest = self.latest.lock();
        for range in new.ranges().filter(|range| range.shard >= old.count()) {
            if let Some(contact) = latest.get(&old.shard_of(range.first)).cloned() {
                latest.entry(range.shard).or_insert(contact);
            }
        }
    }

    /// Records that `lead` described its shard at `as_of`.
    pub(super) fn note(&self, shard: ShardId, lead: &Lead, as_of: Instant) {
        let mut latest = self.latest.lock();
        let contact = latest.entry(shard).or_default();
        contact.at = Time::from_micros(Time::now().micros() - as_of.elapsed().as_micros() as i64);
        add_report(contact, lead.changes, lead.changed.as_deref().unwrap_or_default());
    }
}

impl Cluster {
    /// Takes in what the run before this one saved. It must come before [`Self::start_watching`].
    pub fn inherit_contacts(&self, contacts: Contacts) {
        let directory = self.directory();
        if contacts.directory_revision > directory.revision {
            return;
        }
        // The two files are saved apart, so either can be the one that knows of a split.
        if let Some(split) = directory.split.as_ref().filter(|it| it.child < contacts.shard_count) {
            self.note_cut(split.cut);
        }
        self.contacts.inherited.get_or_init(|| contacts);
        let shards = 0..self.directory().shards.count();
        let inherited = shards.filter_map(|shard| Some((shard, self.inherited_contact(shard)?)));
        *self.contacts.latest.lock() = inherited.collect();
    }

    pub fn inherited_contact(&self, shard: ShardId) -> Option<Contact> {
        let (saved, directory) = (self.contacts.inherited.get()?, self.directory());
        let holder = directory.lineage(shard).find(|&holder| holder < saved.shard_count)?;
        saved.shards.get(&holder).cloned()
    }

    /// What to save. Pass it to [`Self::contacts_saved`] afterwards.
    pub fn contacts(&self) -> Contacts {
        // Held so that no split can come between the contacts and the count.
        let directory = self.directory.borrow();
        let ((directory_revision, shard_count), latest) =
            (directory.recency(), self.contacts.latest.lock());
        Contacts { directory_revision, shards: latest.clone(), shard_count }
    }

    /// Everything but the times in `contacts` must be durable.
    pub fn contacts_saved(&self, contacts: Contacts) {
        self.contacts.saved.send_replace(contacts);
    }

    /// Returns once a request is waiting for a save.
    pub async fn contacts_awaited(&self) {
        self.contacts.is_awaited.notified().await;
    }

    /// Returns once no later run of this process will serve a version of the link that is older than
    /// the one that `shard` held after `changes` changes.
    pub async fn remember_version(
        &self,
        shard: ShardId,
        key: &LinkKey,
        changes: u64,
    ) -> Result<(), Problem> {
        let book = &self.contacts;
        let has_it =
            |saved: &Contacts| saved.shards.get(&shard).is_some_and(|it| covers(it, key, changes));
        if has_it(&book.saved.borrow()) {
            return Ok(());
        }
        {
            let mut latest = book.latest.lock();
            let contact = latest.entry(shard).or_default();
            if !covers(contact, key, changes) {
                contact.recent.note(changes, key, SAVED_CHANGES);
            }
        }
        book.is_awaited.notify_one();
        let is_saved = async { book.saved.subscribe().wait_for(has_it).await.is_ok() };
        match tokio::time::timeout(limits::ANSWER_WAIT, is_saved).await {
            Ok(true) => Ok(()),
            _ => Err(Cause::Unavailable.because("this process's disk is too slow")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: u64) -> LinkKey {
        LinkKey { domain: 0, code: number.to_string().into() }
    }

    #[test]
    fn a_contact_asks_of_a_replica_only_the_changes_of_the_link_that_is_read() {
        let mut contact = Contact::default();
        let mut needed_after = |changes, changed: &[u64]| {
            add_report(
                &mut contact,
                changes,
                &changed.iter().copied().map(key).collect::<Vec<_>>(),
            );
            [0, 6, 7].map(|number| contact.recent.needed_for(&key(number)))
        };
        assert_eq!(needed_after(5, &[]), [5, 5, 5]);
        assert_eq!(needed_after(7, &[6, 7]), [5, 6, 7]);
        assert_eq!(needed_after(7, &[]), [5, 6, 7], "nothing has changed");
        assert_eq!(needed_after(6, &[]), [5, 6, 7], "a late answer");
        assert_eq!(needed_after(8, &[6, 7, 6]), [5, 8, 7], "a list that overlaps the last");
        assert_eq!(needed_after(10, &[7]), [9, 9, 10], "a list that leaves a gap");
        let many = [1; SAVED_CHANGES + 1];
        assert_eq!(needed_after(10 + many.len() as u64, &many), [11; 3]);
    }
}
