//! The calls on links.

use linkraft_cluster::unexpected;
use linkraft_core::api::{Link, LinkPatch, ListQuery, NewLink, Page, Stats};
use linkraft_core::code::Code;
use linkraft_core::destination::Destination;
use linkraft_core::domain::{Domain, DomainId};
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::LinkKey;
use linkraft_core::spelling::Candidates;
use linkraft_core::{code, labels, limits};
use linkraft_rpc::calls::{Filter, ReadTally};
use linkraft_schema::command::{Change, Op, Retry};
use linkraft_schema::directory::Group;
use linkraft_schema::fingerprint::Form;
use linkraft_schema::link::{Edit, Record};
use linkraft_schema::outcome::Outcome;
use linkraft_schema::rejection::Rejection;

use super::chains::Links;
use super::convert::{edit_of, link_of, stats_of};
use super::create::{Created, Creator};
use super::draft::{Draft, check_expiry};
use super::{Action, IdempotencyKey, Principal, Service};
use crate::shards::{decode_cursor, encode_cursor, first_link, list_page};

/// A large batch lets other requests run each time that it has checked this many items.
const ITEMS_PER_YIELD: usize = 256;

/// A link, as a caller names it.
#[derive(Clone, Copy)]
pub struct LinkName<'a> {
    /// Without it, the link is in the principal's own domain, or else in the default domain.
    pub domain: Option<&'a str>,
    pub code: &'a str,
}

/// What a code names.
pub enum Found {
    Link(Box<Link>),
    /// `problem` says that the link was deleted or purged.
    Tombstone {
        link: Box<Link>,
        problem: Problem,
    },
}

/// When an edit may go ahead.
pub struct EditConditions {
    /// The link must be at one of these versions. `None` allows any.
    pub if_version: Option<Vec<u64>>,
    /// Whether the URL may change even if the link is shared.
    pub force: bool,
}

impl Service {
    pub async fn create_link(
        &self,
        principal: &mut Principal,
        request: &NewLink,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<Created, Problem> {
        principal.authorize(Action::WriteLinks)?;
        let draft = self.draft(principal, request, idempotency_key).await?;
        let mut results = self.creator(principal).create(vec![Ok(draft)]).await;
        results.pop().unwrap_or_else(|| Err(unexpected()))
    }

    /// Gives a result for each request, in order. A request that is an error already, as one that
    /// could not be parsed is, keeps that error. The requests are taken one at a time, so an API
    /// can parse each as it is needed.
    pub async fn create_links(
        &self,
        principal: &mut Principal,
        requests: impl ExactSizeIterator<Item = Result<NewLink, Problem>>,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<Vec<Result<Created, Problem>>, Problem> {
        principal.authorize(Action::WriteLinks)?;
        if requests.len() > limits::BATCH_LINKS {
            return Err(Cause::TooLarge
                .because(format!("a batch has at most {} links; split it", limits::BATCH_LINKS)));
        }
        let mut drafts = Vec::with_capacity(requests.len());
        for (position, request) in requests.enumerate() {
            let item_key = idempotency_key.map(|key| key.for_item(position));
            drafts.push(match request {
                Ok(request) => self.draft(principal, &request, item_key.as_ref()).await,
                Err(problem) => Err(problem),
            });
            if drafts.len() % ITEMS_PER_YIELD == 0 {
                tokio::task::yield_now().await;
            }
        }
        Ok(self.creator(principal).create(drafts).await)
    }

    /// One page of links, newest first.
    pub async fn list_links(
        &self,
        principal: &mut Principal,
        query: ListQuery,
    ) -> Result<Page, Problem> {
        principal.authorize(Action::ReadLinks)?;
        let limit = query.limit.unwrap_or(limits::DEFAULT_PAGE_LINKS);
        if !(1..=limits::PAGE_LINKS).contains(&limit) {
            let detail = format!("a page has 1 to {} links", limits::PAGE_LINKS);
            return Err(Problem::invalid("limit", detail));
        }
        let given = |text: Option<String>| {
            text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
        };
        let filter = Filter {
            domain: principal.scope(&self.directory, query.domain.as_deref()).await?,
            tag: given(query.tag),
            creator: query.key,
            text: given(query.q).map(|text| labels::folded(&text)),
            with_deleted: query.deleted.unwrap_or_default(),
        };
        let after = given(query.cursor).as_deref().map(decode_cursor).transpose()?;
        let (found, next) = list_page(&self.cluster, &filter, after, limit).await?;

        // A link can be in a domain that is newer than the request's version of the directory.
        let known = principal.index.directory.catalog.domains.len();
        if found.iter().any(|(position, _)| position.domain as usize >= known) {
            principal.refresh(&self.directory).await?;
        }
        let links = found.into_iter().map(|(position, link)| {
            link_of(principal.index.domain(position.domain), &link.code, link.record, link.clicks)
        });
        Ok(Page { links: links.collect(), next: next.as_ref().map(encode_cursor) })
    }

    /// A deleted link is an error.
    pub async fn link(
        &self,
        principal: &mut Principal,
        name: LinkName<'_>,
    ) -> Result<Link, Problem> {
        match self.find_link(principal, name).await? {
            Found::Link(link) => Ok(*link),
            Found::Tombstone { problem, .. } => Err(problem),
        }
    }

    pub async fn find_link(
        &self,
        principal: &mut Principal,
        name: LinkName<'_>,
    ) -> Result<Found, Problem> {
        principal.authorize(Action::ReadLinks)?;
        let (key, candidates) = self.candidates(principal, name).await?;
        let found = self.read_link(principal, key.domain, candidates).await?;
        let (code, (record, clicks)) =
            found.ok_or_else(|| Rejection::NoSuchLink.about(&key.code))?;
        let standing = record.check_not_deleted();
        let link = link_of(principal.index.domain(key.domain), &code, record, clicks).into();
        Ok(match standing {
            Ok(()) => Found::Link(link),
            Err(deleted) => Found::Tombstone { link, problem: deleted.into() },
        })
    }

    pub async fn link_stats(
        &self,
        principal: &mut Principal,
        name: LinkName<'_>,
    ) -> Result<Stats, Problem> {
        principal.authorize(Action::ReadLinks)?;
        let key = self.link_key(principal, name).await?;
        let shard = principal.index.shard_of(key.point());
        let read = ReadTally { shard, key: key.clone() };
        let found = self.cluster.ask_leader(Group::of(shard), read).await?;
        let (tally, record) = *found.ok_or_else(|| Rejection::NoSuchLink.about(&key.code))?;
        record.check_not_deleted()?;
        Ok(stats_of(tally))
    }

    pub async fn edit_link(
        &self,
        principal: &mut Principal,
        name: LinkName<'_>,
        patch: &LinkPatch,
        conditions: EditConditions,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<Option<Link>, Problem> {
        principal.authorize(Action::WriteLinks)?;
        let key = self.link_key(principal, name).await?;
        let domain = principal.index.domain(key.domain);
        let parse = |url| Destination::parse_any_scheme(url, domain);
        let destination = patch.url.as_deref().map(parse).transpose()?;
        let edit = Edit {
            url: destination.as_ref().map(|destination| destination.url.clone()),
            if_version: conditions.if_version,
            force: conditions.force,
            ..edit_of(patch)?
        };
        let objection = self.objection_to(principal, &key, &edit, destination.as_ref()).await?;
        let change = Change::Edit(edit);
        let Some(objection) = objection else {
            return self.change_link(principal, name, key, change, idempotency_key).await;
        };
        // The edit may have been carried out before there was anything against it.
        let Some(retry) = retry_of(principal, name, &key, &change, idempotency_key) else {
            return Err(objection);
        };
        let shard = principal.index.shard_of(key.point());
        match self.shards.writes.write_one(shard, Op::Recall(retry)).await? {
            Outcome::Unclaimed => Err(objection),
            outcome => changed_link(domain, outcome),
        }
    }

    /// Leaves a tombstone. With `purge`, the tombstone keeps nothing but the code.
    pub async fn delete_link(
        &self,
        principal: &mut Principal,
        name: LinkName<'_>,
        purge: bool,
        if_version: Option<Vec<u64>>,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<Option<Link>, Problem> {
        principal.authorize(if purge { Action::PurgeLinks } else { Action::WriteLinks })?;
        let key = self.link_key(principal, name).await?;
        self.change_link(
            principal,
            name,
            key,
            Change::Delete { purge, if_version },
            idempotency_key,
        )
        .await
    }

    pub async fn undelete_link(
        &self,
        principal: &mut Principal,
        name: LinkName<'_>,
        if_version: Option<Vec<u64>>,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<Option<Link>, Problem> {
        principal.authorize(Action::WriteLinks)?;
        let key = self.link_key(principal, name).await?;
        self.change_link(principal, name, key, Change::Undelete { if_version }, idempotency_key)
            .await
    }

    #[cfg(feature = "next-format")]
    pub async fn annotate_link(
        &self,
        principal: &mut Principal,
        name: LinkName<'_>,
        note: String,
    ) -> Result<Link, Problem> {
        principal.authorize(Action::WriteLinks)?;
        let key = self.link_key(principal, name).await?;
        let index = &principal.index;
        let (domain, shard) = (index.domain(key.domain), index.shard_of(key.point()));
        match self.shards.writes.write_one(shard, Op::Annotate { key, note }).await? {
            Outcome::Link(link) => Ok(link_of(domain, &link.code, link.record, link.clicks)),
            _ => Err(unexpected()),
        }
    }

    fn creator<'a>(&'a self, principal: &'a Principal) -> Creator<'a> {
        Creator { index: &principal.index, shards: &self.shards, issuer: &self.issuer }
    }

    /// An idempotency key in the request itself takes the place of `idempotency_key`.
    async fn draft(
        &self,
        principal: &mut Principal,
        request: &NewLink,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<Draft, Problem> {
        let domain = principal.domain(&self.directory, request.domain.as_deref()).await?;
        let own_key = request.idempotency_key.as_deref().map(IdempotencyKey::parse).transpose()?;
        let draft = Draft::new(principal, domain, request, own_key.as_ref().or(idempotency_key))?;
        self.cluster.require(draft.create.needs()).await?;
        Ok(draft)
    }

    /// The key as the caller spelled it, and the codes that it can mean.
    async fn candidates(
        &self,
        principal: &mut Principal,
        name: LinkName<'_>,
    ) -> Result<(LinkKey, Candidates), Problem> {
        let domain = principal.domain(&self.directory, name.domain).await?;
        let code =
            code::normalize(name.code).ok_or_else(|| Rejection::NoSuchLink.about(name.code))?;
        let candidates =
            Candidates::for_call(code.clone(), principal.index.domain(domain).ignore_case);
        Ok((LinkKey { domain, code }, candidates))
    }

    /// The key of the link that a caller means. A link with the exact code wins.
    async fn link_key(
        &self,
        principal: &mut Principal,
        name: LinkName<'_>,
    ) -> Result<LinkKey, Problem> {
        let (key, candidates) = self.candidates(principal, name).await?;
        let ignore_case = principal.index.domain(key.domain).ignore_case;
        if candidates.is_exact() {
            return Ok(key);
        }
        let code = match self.read_link(principal, key.domain, candidates).await? {
            Some((code, _)) => code,
            // The shard is still asked, since it may know the call's idempotency key.
            None if ignore_case => code::lower(&key.code),
            None => key.code,
        };
        if !code::can_exist(&code) {
            return Err(Rejection::NoSuchLink.about(name.code));
        }
        Ok(LinkKey { code, domain: key.domain })
    }

    /// The link's own code, the link and its clicks, from its shard's leader.
    async fn read_link(
        &self,
        Principal { index, .. }: &Principal,
        domain: DomainId,
        candidates: Candidates,
    ) -> Result<Option<(Code, (Record, u64))>, Problem> {
        let domain = index.domain(domain);
        first_link(candidates, |candidate| self.shards.read_candidate(index, domain, candidate))
            .await
    }

    /// Why an edit is refused, if that depends on the time, the domain or other links. A value that the link
    /// has already is no reason, so that a caller can send back what it has read.
    async fn objection_to(
        &self,
        principal: &Principal,
        key: &LinkKey,
        edit: &Edit,
        destination: Option<&Destination>,
    ) -> Result<Option<Problem>, Problem> {
        let index = &*principal.index;
        let expired = check_expiry(edit.expires_at.flatten()).err();
        let mut bad_url =
            destination.and_then(|it| it.check_scheme(index.domain(key.domain)).err());
        if let Some(destination) = destination.filter(|it| index.by_host(it.host()).is_some()) {
            let chain =
                Box::pin(Links::stored(index, &self.shards).follow(&destination.url)).await?;
            bad_url = bad_url.or(chain.check([key]).err());
        }
        if expired.is_none() && bad_url.is_none() {
            return Ok(None);
        }
        let exact = Candidates::for_call(key.code.clone(), false);
        // Where there is no such link, the edit itself will say so.
        let Some((_, (link, _))) = self.read_link(principal, key.domain, exact).await? else {
            return Ok(None);
        };
        let expired = expired.filter(|_| edit.expires_at != Some(link.rules.expires_at));
        Ok(bad_url.filter(|_| edit.url.as_ref() != Some(&link.url)).or(expired))
    }

    /// Gives the link after the change, or `None` after a delete.
    async fn change_link(
        &self,
        principal: &Principal,
        name: LinkName<'_>,
        key: LinkKey,
        change: Change,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<Option<Link>, Problem> {
        let (domain, point) = (principal.index.domain(key.domain), key.point());
        let retry = retry_of(principal, name, &key, &change, idempotency_key);
        let op = Op::Change { key, change, by: principal.actor(), retry };
        changed_link(
            domain,
            self.shards.writes.write_one(principal.index.shard_of(point), op).await?,
        )
    }
}

fn retry_of(
    principal: &Principal,
    name: LinkName<'_>,
    key: &LinkKey,
    change: &Change,
    idempotency_key: Option<&IdempotencyKey<'_>>,
) -> Option<Retry> {
    let form = || Form::change(principal.key.domain, name.code, key, change);
    principal.retry(idempotency_key, Some(key.point()), form)
}

fn changed_link(domain: &Domain, outcome: Outcome) -> Result<Option<Link>, Problem> {
    match outcome {
        Outcome::Done => Ok(None),
        Outcome::Link(link) => Ok(Some(link_of(domain, &link.code, link.record, link.clicks))),
        _ => Err(unexpected()),
    }
}
