//! The last contact with each shard's leader, which lets the next run of this process redirect
//! without a quorum.
//!
//! The process saves the contacts from time to time. A saved time may be too early, which only
//! shortens how long the next run redirects. A saved count of changes must not be too low for a link
//! that was served, or its older version could come back, so serving one waits for the save.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::ShardId;
use linkraft_core::time::Time;
use linkraft_schema::contacts::{Contact, Contacts};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::Cluster;

#[derive(Default)]
pub(super) struct ContactBook {
    /// What the run before this one left.
    inherited: OnceLock<BTreeMap<ShardId, Contact>>,
    latest: Mutex<BTreeMap<ShardId, Contact>>,
    /// What this run has made durable.
    saved: watch::Sender<Contacts>,
    is_awaited: Notify,
}

impl ContactBook {
    fn raise(&self, shard: ShardId, changes: u64, at: Option<Time>) {
        let mut latest = self.latest.lock();
        let contact = latest.entry(shard).or_default();
        *contact = Contact { at: at.unwrap_or(contact.at), changes: changes.max(contact.changes) };
    }

    /// Records that the shard had had no more than `changes` changes at `as_of`.
    pub(super) fn note(&self, shard: ShardId, changes: u64, as_of: Instant) {
        let at = Time::now().micros() - as_of.elapsed().as_micros() as i64;
        self.raise(shard, changes, Some(Time::from_micros(at)));
    }
}

impl Cluster {
    /// Takes in what the run before this one saved. It must come before [`Self::start_watching`].
    pub fn inherit_contacts(&self, contacts: Contacts) {
        if contacts.directory_revision <= self.directory().revision {
            self.contacts.latest.lock().clone_from(&contacts.shards);
            self.contacts.inherited.get_or_init(|| contacts.shards);
        }
    }

    pub fn inherited_contact(&self, shard: ShardId) -> Option<Contact> {
        self.contacts.inherited.get()?.get(&shard).copied()
    }

    /// What to save. Pass it to [`Self::contacts_saved`] afterwards.
    pub fn contacts(&self) -> Contacts {
        let shards = self.contacts.latest.lock().clone();
        Contacts { directory_revision: self.directory().revision, shards }
    }

    /// Everything but the times in `contacts` must be durable.
    pub fn contacts_saved(&self, contacts: Contacts) {
        self.contacts.saved.send_replace(contacts);
    }

    /// Returns once a request is waiting for a save.
    pub async fn contacts_awaited(&self) {
        self.contacts.is_awaited.notified().await;
    }

    /// Returns once no later run of this process will redirect from a replica of `shard` that has
    /// fewer than `changes` changes.
    pub async fn remember_changes(&self, shard: ShardId, changes: u64) -> Result<(), Problem> {
        let book = &self.contacts;
        let covers =
            |saved: &Contacts| saved.shards.get(&shard).is_some_and(|it| it.changes >= changes);
        if covers(&book.saved.borrow()) {
            return Ok(());
        }
        book.raise(shard, changes, None);
        book.is_awaited.notify_one();
        let is_saved = async { book.saved.subscribe().wait_for(covers).await.is_ok() };
        match tokio::time::timeout(limits::ANSWER_WAIT, is_saved).await {
            Ok(true) => Ok(()),
            _ => Err(Cause::Unavailable.because("this process's disk is too slow")),
        }
    }
}
