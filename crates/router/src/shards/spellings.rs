//! Finding the link that some spelling of a code means, and claiming spellings for links.

use std::time::Duration;

use futures_util::future::join_all;
use linkraft_core::code::Code;
use linkraft_core::domain::Domain;
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::{LinkKey, ShardId};
use linkraft_core::spelling::{Candidate, Candidates};
use linkraft_rpc::calls::Held;
use linkraft_schema::command::{Op, Spelling};
use linkraft_schema::link::Record;
use linkraft_schema::outcome::Outcome;
use linkraft_schema::rejection::Rejection;

use super::{Shards, Source};
use crate::directory::DomainIndex;

/// This many claims of the longest codes weigh about as much as a command should.
const COMMAND_CLAIMS: usize = 512;
const CLAIMS_POLL: Duration = Duration::from_millis(20);

/// The first candidate for which `read` gives a link. If one cannot be read, no later one is tried,
/// since that could be another link.
pub async fn first_link<T, F: Future<Output = Result<Held<T>, Problem>>>(
    mut candidates: Candidates,
    mut read: impl FnMut(Candidate) -> F,
) -> Result<Option<(Code, T)>, Problem> {
    while let Some(candidate) = candidates.next() {
        match read(candidate.clone()).await? {
            Held::Link(link) => return Ok(Some((candidate.code, link))),
            Held::Claim(holder) => candidates.follow_claim(&candidate, holder),
            Held::Nothing => {}
        }
    }
    Ok(None)
}

/// Whether a link of release 0.1.0 could be another spelling of `code`, and not have claimed it yet.
pub fn may_lack_claim(index: &DomainIndex, domain: &Domain, code: &str) -> bool {
    !index.directory.unclaimed_shards.is_empty() && (domain.ignore_case || !code.is_ascii())
}

impl Shards {
    /// Waits until the links of release 0.1.0 have made their claims, as they do after an upgrade.
    pub async fn await_old_claims(&self) -> Result<(), Problem> {
        let made = async {
            while !self.cluster.directory().unclaimed_shards.is_empty() {
                tokio::time::sleep(CLAIMS_POLL).await;
            }
        };
        tokio::time::timeout(limits::ANSWER_WAIT, made).await.map_err(|_| {
            Cause::Unavailable
                .because("the upgrade is still indexing the spellings of codes; try again shortly")
        })
    }

    /// Makes the claims, of which an earlier one wins over a later. For each, it gives the code that
    /// has that spelling instead, if one does.
    pub async fn claim_all(&self, claims: Vec<Spelling>) -> Vec<Result<Option<Code>, Problem>> {
        let mut results = vec![Ok(None); claims.len()];
        let mut unsent: Vec<usize> = (0..claims.len()).collect();
        while !unsent.is_empty() {
            let shard_of = |place: usize| self.cluster.shard_of(claims[place].key.point());
            let mut routed: Vec<(ShardId, usize)> =
                unsent.drain(..).map(|place| (shard_of(place), place)).collect();
            routed.sort_unstable();
            let by_shard = routed.chunk_by(|a, b| a.0 == b.0);
            let parts: Vec<_> = by_shard.flat_map(|all| all.chunks(COMMAND_CLAIMS)).collect();
            let mut writes = Vec::new();
            for part in &parts {
                let ops = part.iter().map(|&(_, place)| Op::ClaimSpelling(claims[place].clone()));
                writes.push(self.writes.write(part[0].0, ops.collect()));
            }
            for (part, written) in parts.iter().zip(join_all(writes).await) {
                for (number, &(_, place)) in part.iter().enumerate() {
                    match written.as_ref().map(|it| &it.outcomes[number].1) {
                        Ok(Outcome::SpelledAs(code)) => results[place] = Ok(Some(code.clone())),
                        Ok(Outcome::Refused(Rejection::Split(cut))) if self.cluster.knows(*cut) => {
                            unsent.push(place);
                        }
                        Ok(Outcome::Refused(why)) => results[place] = Err(why.clone().into()),
                        Ok(_) => {}
                        Err(problem) => results[place] = Err(problem.clone()),
                    }
                }
            }
        }
        results
    }

    /// What the leader of the candidate's shard holds for it. A link comes with its clicks.
    pub async fn read_candidate(
        &self,
        domain: &Domain,
        Candidate { code, only_if_custom }: Candidate,
    ) -> Result<Held<(Record, u64)>, Problem> {
        let key = LinkKey { domain: domain.id, code: code.clone() };
        let read = self.reads.read(Source::Leader, &key, true).await?;
        Ok(match read.held {
            Held::Link((record, _))
                if only_if_custom && !record.origin.is_custom(&code, domain) =>
            {
                Held::Nothing
            }
            held => held,
        })
    }
}
