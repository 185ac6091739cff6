//! Turning drafts of links into commands, and outcomes into answers.
//!
//! One command to one shard decides each create. A generated code is drawn *in* the deciding shard,
//! so a claim and its link are written together. When the shard says that the code is taken, the
//! request goes round again with another.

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

use crate::api::Caller;
use crate::draft::{Draft, Plan};
use crate::issuer::space_is_full;
use crate::reads::Source;

/// A space that is nine tenths full still gives a code 998 times in 1,000.
const ROUNDS: u32 = 64;
/// From this round on, taken counter values are skipped in doubling strides.
const FIRST_SKIPPING_ROUND: u32 = 6;

/// A link, and whether this request made it.
pub type Made = Result<(bool, Link), Problem>;

enum Next {
    Answer(Made),
    Again(Draft),
}

/// The drafts of one command.
struct Parcel {
    ops: Vec<Op>,
    plans: Vec<Plan>,
    weight: usize,
}

impl Caller {
    /// Gives an answer for each request, in order.
    pub async fn create(&self, requests: Vec<Result<Draft, Problem>>) -> Vec<Made> {
        let mut answers: Vec<Option<Made>> = Vec::with_capacity(requests.len());
        let mut drafts = Vec::with_capacity(requests.len());
        for (place, request) in requests.into_iter().enumerate() {
            answers.push(
                request
                    .map(|draft| drafts.push(Draft { plan: Plan { place, ..draft.plan }, ..draft }))
                    .err()
                    .map(Err),
            );
        }
        for round in 0..ROUNDS {
            let (shards, parcels): (Vec<ShardId>, Vec<Parcel>) =
                self.pack(std::mem::take(&mut drafts), &mut answers).await;
            let send = |(shard, parcel): (ShardId, Parcel)| async move {
                (self.router.writes.write(shard, parcel.ops).await, parcel.plans)
            };
            for (written, plans) in join_all(shards.into_iter().zip(parcels).map(send)).await {
                let written = match written {
                    Ok(written) => written,
                    Err(problem) => {
                        plans
                            .iter()
                            .for_each(|plan| answers[plan.place] = Some(Err(problem.clone())));
                        continue;
                    }
                };
                for ((op, outcome), plan) in
                    written.ops.into_iter().zip(written.outcomes).zip(plans)
                {
                    let (Op::Create(create), place) = (op, plan.place) else { continue };
                    match self.follow(Draft { create, plan }, outcome, written.now, round).await {
                        Next::Answer(made) => answers[place] = Some(made),
                        Next::Again(draft) => drafts.push(draft),
                    }
                }
            }
            if drafts.is_empty() {
                break;
            }
            drafts.sort_by_key(|draft| draft.plan.place);
        }
        for draft in drafts {
            answers[draft.plan.place] =
                Some(Err(space_is_full(self.sites.domain(draft.create.key.domain))));
        }
        answers.into_iter().flatten().collect()
    }

    /// Draws the codes that are needed, and sorts the drafts into commands.
    async fn pack(
        &self,
        drafts: Vec<Draft>,
        answers: &mut [Option<Made>],
    ) -> (Vec<ShardId>, Vec<Parcel>) {
        let (mut shards, mut parcels) = (Vec::new(), Vec::<Parcel>::new());
        let share = (drafts.len() * 5 / 4).div_ceil(self.sites.directory.shards.count().into());
        let mut unavailable: Option<Problem> = None;
        for Draft { mut create, mut plan } in drafts {
            if std::mem::take(&mut plan.needs_code) {
                let domain = self.sites.domain(create.key.domain);
                let drawn = match &unavailable {
                    Some(problem) => Err(problem.clone()),
                    None => {
                        self.router
                            .issuer
                            .draw(&self.sites, domain, plan.shard, &plan.destination)
                            .await
                    }
                };
                match (drawn, &mut create.naming) {
                    (Ok(code), Naming::Hashed { spare }) => *spare = Some(code),
                    (Ok(code), _) => create.key.code = code,
                    (Err(problem), _) => {
                        // The rest of the batch would each wait as long for the same answer.
                        unavailable = problem.is(Cause::Unavailable).then(|| problem.clone());
                        answers[plan.place] = Some(Err(problem));
                        continue;
                    }
                }
            }
            let shard = plan.shard.unwrap_or_else(|| self.sites.shard_of(create.key.point()));
            let open = shards
                .iter()
                .rposition(|&open| open == shard)
                .filter(|&last| parcels[last].weight < COMMAND_BYTES);
            let open = open.unwrap_or_else(|| {
                shards.push(shard);
                parcels.push(Parcel {
                    ops: Vec::with_capacity(share),
                    plans: Vec::with_capacity(share),
                    weight: 0,
                });
                parcels.len() - 1
            });
            let (parcel, op) = (&mut parcels[open], Op::Create(create));
            parcel.weight += op.weight();
            parcel.ops.push(op);
            parcel.plans.push(plan);
        }
        (shards, parcels)
    }

    async fn follow(&self, mut draft: Draft, outcome: Outcome, now: Time, round: u32) -> Next {
        let domain = self.sites.domain(draft.create.key.domain);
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
                return Next::Answer(Ok((
                    true,
                    crate::convert::link_of(domain, &code, record, clicks),
                )));
            }
            Outcome::Taken => {
                if let Some(doublings) = round.checked_sub(FIRST_SKIPPING_ROUND) {
                    self.router.issuer.skip(domain, 1 << doublings);
                }
                draft.plan.needs_code = true;
                return Next::Again(draft);
            }
            Outcome::Link(link) => Ok(*link),
            Outcome::MadeElsewhere(code) => Box::pin(self.made_elsewhere(domain, code)).await,
            Outcome::ClaimedElsewhere(code) => {
                let key = LinkKey { domain: domain.id, code: code.clone() };
                let (shard, url) =
                    (self.sites.shard_of(key.point()), draft.create.record.url.clone());
                match Box::pin(self.router.writes.write_one(shard, Op::Share { key, url })).await {
                    Ok(Outcome::Link(link)) => Ok(*link),
                    Ok(_) => {
                        draft
                            .create
                            .dedupe
                            .iter_mut()
                            .for_each(|dedupe| dedupe.replacing = Some(code.clone()));
                        return Next::Again(draft);
                    }
                    Err(problem) => Err(problem),
                }
            }
            Outcome::Refused(rejection) => Err(rejection.about(&draft.create.key.code)),
            _ => Err(unexpected()),
        };
        if draft.create.naming == Naming::Drawn {
            self.router.issuer.give_back(&self.sites, draft.create.key);
        }
        Next::Answer(existing.and_then(|Stored { code, record, clicks }| {
            // A retry gets its link even if that has since been deleted, unless nothing is left of it.
            if record.is_purged() && !draft.create.record.is_purged() {
                record.check_not_deleted()?;
            }
            Ok((false, crate::convert::link_of(domain, &code, record, clicks)))
        }))
    }

    /// After a restore into another number of shards, a claim and its link can lie apart.
    async fn made_elsewhere(&self, domain: &Domain, code: Code) -> Result<Stored, Problem> {
        let key = LinkKey { domain: domain.id, code: code.clone() };
        let read = self
            .router
            .reads
            .read(self.sites.shard_of(key.point()), Source::Leader, key, true)
            .await?;
        let (record, clicks) = read.link.ok_or_else(|| {
            Cause::KeyReused.because("this idempotency key was used in another domain")
        })?;
        Ok(Stored { code, record, clicks })
    }
}
