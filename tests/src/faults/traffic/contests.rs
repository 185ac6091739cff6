//! Races for custom codes, and concurrent edits, deletes and reads of them.
//!
//! A code takes a bounded number of calls, few of them at once, so its history is quick to check.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use futures_util::future::join_all;
use linkraft_core::api::{LinkPatch, NewLink};
use tokio::sync::Semaphore;

use super::looks::version_of;
use super::{Ask, Ending, Outcome, Traffic};
use crate::faults::model::{Call, HASH, Key, PRINT, PRIVATE, Seen, Span, Step, Write};
use crate::{Answer, Http};

const CODES_AT_ONCE: usize = 3;
const CALLS_A_CODE: u64 = 12;
const CALLS_AT_ONCE: usize = 5;

pub(super) struct Contested {
    key: Key,
    calls: AtomicU64,
    room: Semaphore,
    /// The highest version that any caller has seen.
    version: AtomicU64,
}

impl Traffic {
    pub(super) async fn contest(&self) {
        let chosen = self.below(CODES_AT_ONCE);
        let code = self.state.lock().contests.iter().rev().nth(chosen).cloned();
        let code = code.filter(|code| code.calls.fetch_add(1, Relaxed) < CALLS_A_CODE);
        let Some((code, _room)) =
            code.as_ref().and_then(|code| Some((code, code.room.try_acquire().ok()?)))
        else {
            return self.race_for_a_new_code().await;
        };
        let edit = |if_version| Write::Edit { url: self.new_url(), if_version };
        let write = match self.below(12) {
            0..3 => edit(None),
            3..5 => edit(Some(code.version.load(Relaxed))),
            5 => Write::Delete,
            6 => Write::Undelete,
            7 => Write::Create { url: self.new_url() },
            _ => return drop(self.read_contested(self.any_router(), &code.key).await),
        };
        self.change(code, write).await;
    }

    async fn race_for_a_new_code(&self) {
        let domain = [&HASH, &PRIVATE, &PRINT][self.below(3)];
        let code = Arc::new(Contested {
            key: Key { domain, code: format!("contested-{}", self.serial()) },
            calls: AtomicU64::new(0),
            room: Semaphore::new(CALLS_AT_ONCE),
            version: AtomicU64::new(1),
        });
        self.state.lock().contests.push(code.clone());
        join_all((0..3).map(|_| self.change(&code, Write::Create { url: self.new_url() }))).await;
    }

    fn ask_for(&self, key: &Key, write: &Write) -> Ask {
        match write {
            Write::Create { url } => Ask::api("POST", "/links").json(&NewLink {
                url: url.clone(),
                code: Some(key.code.clone()),
                ..self.new_link(key.domain)
            }),
            Write::Edit { url, if_version } => {
                let patch = LinkPatch { url: Some(url.clone()), ..LinkPatch::default() };
                let ask = Ask::link("PATCH", key, "").json(&patch);
                if_version.iter().fold(ask, |ask, n| ask.header("if-match", format!("\"{n}\"")))
            }
            Write::Delete => Ask::link("DELETE", key, ""),
            Write::Undelete => Ask::link("POST", key, "/undelete"),
        }
    }

    async fn change(&self, code: &Contested, write: Write) {
        let (mut ask, keyed) = (self.ask_for(&code.key, &write), self.below(4) > 0);
        if keyed {
            ask = ask.with_idempotency_key(self.serial());
        }
        let start = Instant::now();
        let Ending { answer, after_doubt, last_sent } =
            self.write(&ask, keyed || matches!(write, Write::Create { .. })).await;
        let note = |start, step| self.note_call(&code.key, Call { span: Span::since(start), step });
        match answer {
            Outcome::NotApplied => {}
            Outcome::Unknown => note(start, Step::Unknown(write)),
            Outcome::Definite(Answer { status: status @ (404 | 409 | 410 | 412), .. }) => {
                // An earlier attempt may still arrive. With a key it cannot have been applied yet,
                // or this one would have got its result.
                if after_doubt {
                    note(if keyed { last_sent } else { start }, Step::Unknown(write.clone()));
                }
                // With a key, the refusal may be an earlier attempt's, given again.
                note(if keyed { start } else { last_sent }, Step::Refused(write, status));
            }
            Outcome::Definite(Answer { status: 204, .. }) => {
                note(start, Step::Applied(write, None))
            }
            Outcome::Definite(reply) => {
                let Some(link) = self.body(&ask, &reply).map(version_of) else { return };
                code.version.fetch_max(link.number, Relaxed);
                if after_doubt {
                    // The answer to a repeat may show a later version than the write made.
                    note(start, Step::Applied(write, None));
                    note(start, Step::Read(Seen::Link(link)));
                } else {
                    note(start, Step::Applied(write, Some(link)));
                }
            }
        }
    }

    fn note_call(&self, key: &Key, call: Call) {
        self.state.lock().history.contests.entry(key.clone()).or_default().calls.push(call);
    }

    pub async fn read_contested(&self, router: Option<Http>, key: &Key) -> Seen {
        let (span, seen) = self.read(router, key).await;
        if seen != Seen::Nothing {
            self.note_call(key, Call { span, step: Step::Read(seen.clone()) });
        }
        seen
    }

    pub async fn follow_contested(&self, router: Option<Http>, key: &Key) -> Seen {
        let (span, seen) = self.redirect(router, key).await;
        let mut state = self.state.lock();
        state.history.contests.entry(key.clone()).or_default().redirects.push((span, seen.clone()));
        seen
    }

    pub(super) async fn follow_a_contested_code(&self) {
        let codes = self.state.lock().contests.len();
        if codes > 0 {
            let among = if self.below(2) == 0 { codes.min(CODES_AT_ONCE) } else { codes };
            let index = codes - 1 - self.below(among);
            let code = self.state.lock().contests[index].clone();
            self.follow_contested(self.any_router(), &code.key).await;
        }
    }
}
