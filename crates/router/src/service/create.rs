//! Turning drafts of links into commands, and outcomes into answers.
//!
//! One command to one shard decides each create. A generated code is drawn *in* the deciding shard,
//! so a claim and its link are written together. When the shard says that the code is taken, the
//! request is sent again with another code.

use std::ops::ControlFlow;

use futures_util::future::join_all;
use linkraft_cluster::unexpected;
use linkraft_core::api::Link;
use linkraft_core::code::Code;
use linkraft_core::domain::Domain;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::{LinkKey, ShardId};
use linkraft_core::time::Time;
use linkraft_schema::command::{COMMAND_BYTES, Create, Naming, Op};
use linkraft_schema::outcome::{Outcome, Stored};
use linkraft_schema::rejection::Rejection;

use super::convert::link_of;
use super::draft::{Draft, Plan};
use super::vetting::{DRAFTS_AT_ONCE, spelled_as, vet};
use crate::codes::{Issuer, space_is_full};
use crate::directory::DomainIndex;
use crate::shards::{Shards, Source};

/// With this many attempts, a space that is nine tenths full gives a code 998 times in 1,000.
const ROUNDS: u32 = 64;
/// From this round on, taken counter values are skipped in doubling strides.
const FIRST_SKIPPING_ROUND: u32 = 6;

/// The link that a request to create one was given.
pub struct Created {
    pub link: Link,
    pub made: Made,
}

/// When a request's link was made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Made {
    Now,
    /// By an earlier attempt with the same idempotency key.
    ByEarlierAttempt,
    /// By some other request, whose link this one shares or repeats.
    Before,
}

type CreateResult = Result<Created, Problem>;

/// An answer, or a draft to send again.
type Next = ControlFlow<CreateResult, Draft>;

fn file(
    position: usize,
    next: Next,
    answers: &mut [Option<CreateResult>],
    drafts: &mut Vec<Draft>,
) {
    match next {
        Next::Break(result) => answers[position] = Some(result),
        Next::Continue(draft) => drafts.push(draft),
    }
}

/// The drafts that go to one shard in one command.
struct ShardBatch {
    shard: ShardId,
    ops: Vec<Op>,
    plans: Vec<Plan>,
    weight: usize,
}

/// Creates the links of one request.
pub struct Creator<'a> {
    pub index: &'a DomainIndex,
    pub shards: &'a Shards,
    pub issuer: &'a Issuer,
}

impl Creator<'_> {
    /// Gives an answer for each request, in order.
    pub async fn create(&self, mut requests: Vec<Result<Draft, Problem>>) -> Vec<CreateResult> {
        vet(self.index, self.shards, &mut requests).await;
        let mut answers: Vec<Option<CreateResult>> = Vec::with_capacity(requests.len());
        let mut drafts = Vec::with_capacity(requests.len());
        for (position, request) in requests.into_iter().enumerate() {
            match request {
                // With a drawn code and no claim, there is no first answer that a shard could find.
                Ok(Draft { plan: Plan { objection: Some(problem), point: None, .. }, .. }) => {
                    answers.push(Some(Err(*problem)));
                }
                Ok(draft) => {
                    drafts.push(Draft { plan: Plan { position, ..draft.plan }, ..draft });
                    answers.push(None);
                }
                Err(problem) => answers.push(Some(Err(problem))),
            }
        }
        for round in 0..ROUNDS {
            let batches = self.batch_by_shard(std::mem::take(&mut drafts), &mut answers).await;
            let send = |batch: ShardBatch| async move {
                (self.shards.writes.write(batch.shard, batch.ops).await, batch.plans)
            };
            let mut elsewhere = Vec::new();
            for (written, plans) in join_all(batches.into_iter().map(send)).await {
                let written = match written {
                    Ok(written) => written,
                    Err(problem) => {
                        for plan in plans {
                            answers[plan.position] = Some(Err(problem.clone()));
                        }
                        continue;
                    }
                };
                for ((op, (now, outcome)), plan) in
                    written.ops.into_iter().zip(written.outcomes).zip(plans)
                {
                    let (Op::Create(create), position) = (op, plan.position) else { continue };
                    let is_elsewhere = outcome.is_elsewhere();
                    let step = self.next_step(Draft { create, plan }, outcome, now, round);
                    if is_elsewhere {
                        elsewhere.push(async move { (position, step.await) });
                    } else {
                        file(position, step.await, &mut answers, &mut drafts);
                    }
                }
            }
            // After splits, most repeats in a batch can need another shard. They ask together.
            while !elsewhere.is_empty() {
                let some = elsewhere.split_off(elsewhere.len().saturating_sub(DRAFTS_AT_ONCE));
                for (position, next) in join_all(some).await {
                    file(position, next, &mut answers, &mut drafts);
                }
            }
            if drafts.is_empty() {
                break;
            }
            drafts.sort_by_key(|draft| draft.plan.position);
        }
        for draft in drafts {
            answers[draft.plan.position] =
                Some(Err(space_is_full(self.index.domain(draft.create.key.domain))));
        }
        answers.into_iter().flatten().collect()
    }

    /// Draws the codes that are needed, and sorts the drafts into commands. A draft for which no
    /// code can be drawn gets its answer here.
    async fn batch_by_shard(
        &self,
        drafts: Vec<Draft>,
        answers: &mut [Option<CreateResult>],
    ) -> Vec<ShardBatch> {
        let mut batches = Vec::<ShardBatch>::new();
        // The place of each shard's latest batch.
        let mut open = foldhash::HashMap::<ShardId, usize>::default();
        // The request's own copy may be older than a split that has refused one of its drafts.
        let directory = self.shards.cluster.directory();
        let map = &directory.shards;
        let share = (drafts.len() * 5 / 4).div_ceil(map.count().into());
        let mut unavailable: Option<Problem> = None;
        for Draft { mut create, mut plan } in drafts {
            if std::mem::take(&mut plan.needs_code) {
                let domain = self.index.domain(create.key.domain);
                let drawn = match &unavailable {
                    Some(problem) => Err(problem.clone()),
                    None => {
                        let wanted = plan.point.map(|point| map.range_at(point));
                        self.issuer.draw(map, domain, wanted, &plan.destination).await
                    }
                };
                match (drawn, &mut create.naming) {
                    (Ok(code), Naming::Hashed { spare }) => *spare = Some(code),
                    (Ok(code), _) => create.key.code = code,
                    (Err(problem), _) => {
                        // The error is kept for the other drafts, each of which would otherwise
                        // wait as long for the same answer.
                        unavailable = problem.is(Cause::Unavailable).then(|| problem.clone());
                        answers[plan.position] = Some(Err(problem));
                        continue;
                    }
                }
            }
            let shard = map.shard_of(plan.point.unwrap_or_else(|| create.key.point()));
            let place = open.entry(shard).or_insert(batches.len());
            if batches.get(*place).is_none_or(|batch| batch.weight >= COMMAND_BYTES) {
                let (ops, plans) = (Vec::with_capacity(share), Vec::with_capacity(share));
                *place = batches.len();
                batches.push(ShardBatch { shard, ops, plans, weight: 0 });
            }
            let (batch, op) = (&mut batches[*place], Op::Create(create));
            batch.weight += op.weight();
            batch.ops.push(op);
            batch.plans.push(plan);
        }
        batches
    }

    /// Turns a shard's outcome into an answer, or into a draft to send again.
    async fn next_step(&self, mut draft: Draft, outcome: Outcome, now: Time, round: u32) -> Next {
        let domain = self.index.domain(draft.create.key.domain);
        let is_replayed = matches!(outcome, Outcome::Replayed(_) | Outcome::MadeElsewhere(_));
        let existing = match outcome {
            Outcome::Created | Outcome::CreatedSpare => {
                let Create { key, naming, mut record, dated, clicks, .. } = draft.create;
                let code = match naming {
                    Naming::Hashed { spare: Some(spare) } if outcome == Outcome::CreatedSpare => {
                        spare
                    }
                    _ => key.code,
                };
                if !dated {
                    record.created_at = now;
                }
                let link = link_of(domain, &code, record, clicks);
                return Next::Break(Ok(Created { link, made: Made::Now }));
            }
            Outcome::Taken if let Some(problem) = draft.plan.objection.take() => Err(*problem),
            Outcome::Taken => {
                if let Some(doublings) = round.checked_sub(FIRST_SKIPPING_ROUND) {
                    self.issuer.skip(domain, 1 << doublings);
                }
                draft.plan.needs_code = true;
                return Next::Continue(draft);
            }
            Outcome::Link(link) | Outcome::Replayed(link) => Ok(*link),
            Outcome::SpelledAs(existing) => Err(spelled_as(&draft.create.key.code, &existing)),
            Outcome::MadeElsewhere(code) | Outcome::FoundElsewhere(code) => {
                Box::pin(self.read_elsewhere(domain, code)).await
            }
            Outcome::ClaimedElsewhere(code) => {
                match Box::pin(self.share_elsewhere(&mut draft.create, code)).await.transpose() {
                    Some(shared) => shared,
                    None => return Next::Continue(draft),
                }
            }
            Outcome::Refused(Rejection::Split(cut)) if self.shards.cluster.knows(cut) => {
                // Any code that was drawn may be in the other half.
                draft.plan.needs_code = match &draft.create.naming {
                    Naming::Drawn => draft.plan.point.is_some() && !draft.create.only_if_done,
                    Naming::Hashed { spare } => spare.is_some(),
                    Naming::Custom => false,
                };
                return Next::Continue(draft);
            }
            Outcome::Refused(Rejection::DomainFenced { generation }) => {
                match Box::pin(self.shards.fences.pass(domain, generation)).await {
                    Ok(generation) => {
                        draft.create.generation = generation;
                        return Next::Continue(draft);
                    }
                    Err(problem) => Err(problem),
                }
            }
            Outcome::Refused(rejection) => Err(rejection.about(&draft.create.key.code)),
            _ => Err(unexpected()),
        };
        if draft.create.naming == Naming::Drawn && !draft.create.only_if_done {
            self.issuer.give_back(domain, draft.create.key.code);
        }
        Next::Break(existing.and_then(|Stored { code, record, clicks }| {
            // A retry gets its link even if that has since been deleted, unless it was purged.
            if record.is_purged() && !draft.create.record.is_purged() {
                record.check_not_deleted()?;
            }
            let made = if is_replayed { Made::ByEarlierAttempt } else { Made::Before };
            Ok(Created { link: link_of(domain, &code, record, clicks), made })
        }))
    }

    /// Asks for the link that a URL's claim names, which a split or a restore has put into another
    /// shard. `None` means that the create must be sent again.
    async fn share_elsewhere(
        &self,
        create: &mut Create,
        code: Code,
    ) -> Result<Option<Stored>, Problem> {
        let key = LinkKey { domain: create.key.domain, code: code.clone() };
        let share = Op::Share(Create { key, ..create.clone() });
        let Outcome::Link(link) = self.shards.writes.write_one(share).await? else {
            if let Some(dedupe) = &mut create.dedupe {
                dedupe.ruled_out.push(code);
            }
            return Ok(None);
        };
        // A retry must get this link too, even if it has been edited by then.
        let Some(retry) = create.retry else { return Ok(Some(*link)) };
        let remembered = self.shards.writes.write_one(Op::Remember { retry, code }).await?;
        Ok((remembered == Outcome::Done).then_some(*link))
    }

    /// Reads the link that an idempotency key's claim names, in another shard.
    async fn read_elsewhere(&self, domain: &Domain, code: Code) -> Result<Stored, Problem> {
        let key = LinkKey { domain: domain.id, code: code.clone() };
        let read = self.shards.reads.read(Source::Leader, &key, true).await?;
        let (record, clicks) = read.held.link().ok_or_else(|| {
            Cause::KeyReused.because("this idempotency key was used in another domain")
        })?;
        Ok(Stored { code, record, clicks })
    }
}
