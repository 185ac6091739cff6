//! What a group remembers for a day, so that a retried write takes effect once: each session's
//! last answer, and what each idempotency key did.
//!
//! Records are filed under the day of the group's own clock, and looked for under today and
//! yesterday. So they last 24 to 48 hours, and the expired ones are one range of keys, which is
//! removed without looking at the rest.

use bytes::Bytes;
use linkraft_core::code::Code;
use linkraft_schema::codec::Versioned;
use linkraft_schema::command::{RequestId, Retry};
use linkraft_schema::outcome::Outcome;
use linkraft_schema::rejection::Rejection;
use linkraft_schema::state::{ClaimedResult, LastAnswer, RetryClaim};
use linkraft_storage::Key;
use linkraft_supervisor::Result;

use super::Machine;
use crate::store::Read;
use crate::store::keys::{self, RETRY_CLAIM, SESSION};

const DAY_SECS: u64 = 24 * 60 * 60;
const SWEEP_KEYS: usize = 2048;

fn day_start(day: u32) -> Key {
    keys::join(&[&[keys::EXPIRING], &day.to_be_bytes()])
}

fn key(day: u32, kind: u8, id: u128) -> Key {
    keys::join(&[&day_start(day), &[kind], &id.to_be_bytes()])
}

impl Machine {
    fn today(&self) -> u32 {
        (self.totals.clock_secs / DAY_SECS) as u32
    }

    /// The first day whose records still count.
    pub(super) fn yesterday(&self) -> u32 {
        self.today().saturating_sub(1)
    }

    fn recall<T: Versioned>(&self, kind: u8, id: u128) -> Result<Option<T>> {
        let mut days = (self.yesterday()..=self.today()).rev();
        days.find_map(|day| self.table.get(&key(day, kind, id)).transpose()).transpose()
    }

    pub(super) fn last_answer(&self, session: u64) -> Result<Option<LastAnswer>> {
        self.recall(SESSION, session.into())
    }

    pub(super) fn remember_answer(&mut self, request: RequestId, answer: &Bytes) -> Result<()> {
        self.table.put(
            key(self.today(), SESSION, request.session.into()),
            &LastAnswer { number: request.number, answer: answer.clone() },
        )
    }

    /// What to answer if this idempotency key has been used.
    pub(super) fn earlier_result(&self, retry: Retry) -> Result<Option<ClaimedResult>> {
        Ok(self.recall::<RetryClaim>(RETRY_CLAIM, retry.key)?.map(|claim| {
            if claim.fingerprint == retry.fingerprint {
                return claim.result;
            }
            ClaimedResult::Outcome(Rejection::KeyReused.into())
        }))
    }

    pub(super) fn claim(&mut self, retry: Retry, result: ClaimedResult) -> Result<()> {
        self.store_claim(
            retry.key,
            &RetryClaim { fingerprint: retry.fingerprint, point: retry.point, result },
        )
    }

    pub(super) fn remember_found(&mut self, retry: Retry, code: Code) -> Result<Outcome> {
        if self.earlier_result(retry)?.is_some() {
            return Ok(Outcome::Taken);
        }
        self.claim(retry, ClaimedResult::Found(code)).map(|()| Outcome::Done)
    }

    pub(super) fn store_claim(&mut self, id: u128, claim: &RetryClaim) -> Result<()> {
        self.table.put(key(self.today(), RETRY_CLAIM, id), claim)
    }

    /// Does `write` unless this idempotency key has, and gives the first outcome either way.
    pub(super) fn once(
        &mut self,
        retry: Option<Retry>,
        write: impl FnOnce(&mut Self) -> Result<Outcome>,
    ) -> Result<Outcome> {
        let Some(retry) = retry else { return write(self) };
        if let Some(outcome) = self.earlier_outcome(retry)? {
            return Ok(outcome);
        }
        let outcome = write(self)?;
        self.claim(retry, ClaimedResult::Outcome(outcome.clone())).map(|()| outcome)
    }

    /// Like [`Self::earlier_result`], for any write but a create.
    pub(super) fn earlier_outcome(&self, retry: Retry) -> Result<Option<Outcome>> {
        Ok(self.earlier_result(retry)?.map(|result| match result {
            ClaimedResult::Outcome(outcome) => outcome,
            ClaimedResult::Code(_) | ClaimedResult::Found(_) => Rejection::KeyReused.into(),
        }))
    }

    pub(super) fn tick(&mut self, secs: u64) -> Result<Outcome> {
        self.totals.clock_secs = self.totals.clock_secs.saturating_add(secs);
        let from = day_start(0).max(self.totals.swept_to[..].into());
        let mut expired: Vec<Key> = Vec::new();
        self.table.scan(&from, &day_start(self.yesterday()), &mut |key, _| {
            expired.push(key.into());
            Ok(expired.len() < SWEEP_KEYS)
        })?;
        let is_cut_short = expired.len() == SWEEP_KEYS;
        for key in expired {
            self.totals.swept_to = key.to_vec();
            self.table.remove(key)?;
        }
        Ok(if is_cut_short { Outcome::More } else { Outcome::Done })
    }
}
