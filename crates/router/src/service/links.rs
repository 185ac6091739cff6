//! The calls that create, list and read links.

use linkraft_cluster::unexpected;
use linkraft_core::api::{Link, ListQuery, NewLink, Page, Stats};
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::{labels, limits};
use linkraft_rpc::calls::{Filter, ReadTally};
use linkraft_schema::directory::Group;
use linkraft_schema::rejection::Rejection;

use super::convert::{link_of, stats_of};
use super::create::{Created, Creator};
use super::draft::Draft;
use super::{Action, IdempotencyKey, LinkName, Principal, Service};
use crate::shards::{decode_cursor, encode_cursor, list_page};

/// A large batch lets other requests run each time that it has checked this many items.
const ITEMS_PER_YIELD: usize = 256;

/// What a code names.
pub enum Found {
    Link(Box<Link>),
    /// `problem` says that the link was deleted or purged.
    Tombstone {
        link: Box<Link>,
        problem: Problem,
    },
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
        let read = self.cluster.across_splits(|directory| {
            let shard = directory.shards.shard_of(key.point());
            self.cluster.ask_leader(Group::of(shard), ReadTally { shard, key: key.clone() })
        });
        let found = read.await?;
        let (tally, record) = *found.ok_or_else(|| Rejection::NoSuchLink.about(&key.code))?;
        record.check_not_deleted()?;
        Ok(stats_of(tally))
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
}
