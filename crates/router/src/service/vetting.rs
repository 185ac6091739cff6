//! The checks of a create that need other links: that it closes no loop, and that its code is not
//! another spelling of an existing one. Most creates need neither, and read nothing here.

use futures_util::future::join_all;
use linkraft_core::problem::{Cause, Problem};
use linkraft_schema::command::{Naming, Spelling};

use super::chains::{Links, Pending};
use super::draft::Draft;
use crate::directory::DomainIndex;
use crate::shards::{Shards, may_lack_claim};

/// Each has one read under way, and all of them have to fit in a shard's queue.
pub const DRAFTS_AT_ONCE: usize = 512;

type Slot = Result<Draft, Problem>;

pub fn spelled_as(code: &str, existing: &str) -> Problem {
    let detail = format!(
        "the code {code:?} would be taken for {existing:?}, which names a link or is reserved for one; choose another code"
    );
    Cause::CodeTaken.because(detail).at("code")
}

impl Draft {
    fn spelling(&self, index: &DomainIndex) -> Option<Spelling> {
        let key = Some(&self.create.key).filter(|_| self.create.naming == Naming::Custom)?;
        Spelling::of(&key.code, index.domain(key.domain))
    }

    /// A loop becomes an objection. An error means that a link on the way could not be read.
    async fn check_chain(&mut self, links: Links<'_>) -> Result<(), Problem> {
        let domain = links.index.domain(self.create.key.domain);
        let chain = links.follow(&self.create.record.url).await?;
        let claimed = self.spelling(links.index).map(|spelling| spelling.key);
        let custom = Some(&self.create.key).filter(|_| self.create.naming == Naming::Custom);
        if let Err(problem) = chain.check(custom.into_iter().chain(&claimed)) {
            self.object(problem);
        }
        let in_domain = chain.tried.into_iter().filter(|key| key.domain == domain.id);
        self.plan.destination.also_loops_at(in_domain.map(|key| key.code));
        self.create.avoids_code |= self.plan.destination.loops_at(&self.create.key.code);
        Ok(())
    }
}

/// Objects to the drafts that fail a check, and makes the claims that the others need.
pub async fn vet(index: &DomainIndex, shards: &Shards, slots: &mut [Slot]) {
    let must_wait = |draft: &Draft| {
        may_lack_claim(index, index.domain(draft.create.key.domain), &draft.create.key.code)
    };
    if slots.iter().flatten().any(must_wait)
        && let Err(problem) = Box::pin(shards.await_old_claims()).await
    {
        let waiting = slots.iter_mut().filter(|slot| slot.as_ref().is_ok_and(must_wait));
        waiting.for_each(|slot| *slot = Err(problem.clone()));
    }
    let is_checked = |draft: &Draft| draft.plan.leads_home || draft.spelling(index).is_some();
    if !slots.iter().flatten().any(is_checked) {
        return;
    }
    let pending = &pending(index, slots);
    let mut checks = Vec::new();
    for (position, slot) in slots.iter_mut().enumerate() {
        if slot.as_ref().is_ok_and(|draft| draft.plan.leads_home) {
            checks.push(check_chain(slot, Links { index, shards, pending, position }));
        }
        if checks.len() == DRAFTS_AT_ONCE {
            join_all(std::mem::take(&mut checks)).await;
        }
    }
    join_all(checks).await;
    claim_spellings(index, shards, pending, slots).await;
}

async fn check_chain(slot: &mut Slot, links: Links<'_>) {
    if let Ok(draft) = slot
        && let Err(problem) = draft.check_chain(links).await
    {
        *slot = Err(problem);
    }
}

fn pending(index: &DomainIndex, slots: &[Slot]) -> Pending {
    let mut pending = Pending::default();
    for (position, slot) in slots.iter().enumerate() {
        let Ok(draft) = slot else { continue };
        if draft.create.naming == Naming::Custom && !draft.create.only_if_done {
            let claimed = draft.spelling(index).map(|spelling| spelling.key);
            for key in claimed.into_iter().chain([draft.create.key.clone()]) {
                pending.entry(key).or_insert_with(|| (position, draft.create.record.url.clone()));
            }
        }
    }
    pending
}

/// A claim is made before its link, so no link is ever acknowledged without one. If the create then
/// fails, the spelling stays reserved for that code.
async fn claim_spellings(
    index: &DomainIndex,
    shards: &Shards,
    pending: &Pending,
    slots: &mut [Slot],
) {
    let (mut claimants, mut claims) = (Vec::new(), Vec::new());
    for (position, slot) in slots.iter_mut().enumerate() {
        let Ok(draft) = slot else { continue };
        let Some(spelling) = draft.spelling(index) else { continue };
        // All claims are made before any link, but an earlier item of the batch has to win.
        if !draft.create.imported
            && pending.get(&spelling.key).is_some_and(|(at, _)| *at < position)
        {
            draft.object(spelled_as(&spelling.holder, &spelling.key.code));
        }
        if !draft.create.only_if_done {
            claims.push(spelling);
            claimants.push(slot);
        }
    }
    let results = shards.claim_all(claims).await;
    for (slot, result) in claimants.into_iter().zip(results) {
        match (&mut *slot, result) {
            (Ok(draft), Ok(Some(existing))) if !draft.create.imported => {
                draft.object(spelled_as(&draft.create.key.code, &existing));
            }
            (_, Err(problem)) => *slot = Err(problem),
            (_, Ok(_)) => {}
        }
    }
}
