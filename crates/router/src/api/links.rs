//! The calls on links.

use axum::body::Body;
use axum::response::Response;
use hyper::StatusCode;
use hyper::header::{ETAG, IF_MATCH};
use linkraft_cluster::unexpected;
use linkraft_core::api::{
    Batch, BatchResult, BatchResults, Link, LinkPatch, ListQuery, NewLink, Page, Role, Stats,
};
use linkraft_core::code;
use linkraft_core::destination::Destination;
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::LinkKey;
use linkraft_rpc::calls::{Filter, ReadTally};
use linkraft_schema::command::{Change, Op};
use linkraft_schema::directory::Group;
use linkraft_schema::fingerprint::Form;
use linkraft_schema::link::Edit;
use linkraft_schema::outcome::Outcome;
use linkraft_schema::rejection::Rejection;
use serde::Deserialize;
use utoipa::IntoParams;

use super::Reply;
use super::body::{self, RawBatch};
use super::caller::{Caller, NoQuery, check_idempotency_key};
use super::reply::{json, no_content, ok};
use crate::draft::Draft;
use crate::listing;
use crate::reads::Source;

/// A large batch lets other requests run after checking this many items.
const ITEMS_PER_TURN: usize = 256;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct InDomain {
    /// Left out, the key's own domain, else `default`.
    domain: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct EditQuery {
    /// Left out, the key's own domain, else `default`.
    domain: Option<String>,
    /// Change the URL even of a shared link.
    force: Option<bool>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct DeleteQuery {
    /// Left out, the key's own domain, else `default`.
    domain: Option<String>,
    /// Keep nothing but the code. It needs an admin key, and is final.
    purge: Option<bool>,
}

fn link_reply(status: StatusCode, link: &Link) -> Response {
    let mut response = json(status, link);
    response
        .headers_mut()
        .extend(format!("\"{}\"", link.version).try_into().map(|version| (ETAG, version)));
    response
}

fn status_of(is_new: bool) -> StatusCode {
    if is_new { StatusCode::CREATED } else { StatusCode::OK }
}

impl Caller {
    async fn draft(
        &mut self,
        request: &NewLink,
        idempotency_key: Option<&str>,
    ) -> Result<Draft, Problem> {
        let domain = self.domain(request.domain.as_deref()).await?;
        let own_key = request.idempotency_key.as_deref().map(check_idempotency_key).transpose()?;
        let draft = Draft::new(self, domain, request, own_key.or(idempotency_key))?;
        self.router.cluster.require(draft.create.needs()).await?;
        Ok(draft)
    }

    /// The link that the path names. Where the domain ignores case, the exact code still wins.
    async fn link_key(&mut self, domain: Option<&str>) -> Result<LinkKey, Problem> {
        let (domain, segment) = (self.domain(domain).await?, self.segment(1));
        let code =
            code::custom(&segment, false).map_err(|_| Rejection::NoSuchLink.about(&segment))?;
        let (lower, exact) = (code::lower(&code), LinkKey { domain, code });
        if self.sites.domain(domain).ignore_case
            && lower != exact.code
            && self.read(&exact).await?.is_none()
        {
            return Ok(LinkKey { domain, code: lower });
        }
        Ok(exact)
    }

    async fn read(
        &self,
        key: &LinkKey,
    ) -> Result<Option<(linkraft_schema::link::Record, u64)>, Problem> {
        Ok(self
            .router
            .reads
            .read(self.sites.shard_of(key.point()), Source::Leader, key.clone(), true)
            .await?
            .link)
    }

    pub(super) async fn live_link(&mut self, domain: Option<&str>) -> Result<Link, Problem> {
        let key = self.link_key(domain).await?;
        let (record, clicks) =
            self.read(&key).await?.ok_or_else(|| Rejection::NoSuchLink.about(&key.code))?;
        record.check_not_deleted()?;
        Ok(crate::convert::link_of(self.sites.domain(key.domain), &key.code, record, clicks))
    }

    async fn change(&self, key: LinkKey, change: Change) -> Reply {
        let (domain, point) = (self.sites.domain(key.domain), key.point());
        let retry = self.own_retry(Some(point), || {
            Form::change(self.key.domain, &self.segment(1), &key, &change)
        })?;
        match self
            .router
            .writes
            .write_one(
                self.sites.shard_of(point),
                Op::Change { key, change, by: self.actor(), retry },
            )
            .await?
        {
            Outcome::Done => Ok(no_content()),
            Outcome::Link(link) => Ok(link_reply(
                StatusCode::OK,
                &crate::convert::link_of(domain, &link.code, link.record, link.clicks),
            )),
            _ => Err(unexpected().into()),
        }
    }

    /// The versions that `If-Match` allows. A tag that is not one of ours matches none.
    fn allowed_versions(&self) -> Option<Vec<u64>> {
        let header = String::from_utf8_lossy(self.headers.get(IF_MATCH)?.as_bytes());
        // Proxies that compress a response mark its tag as weak.
        let version =
            |tag: &str| tag.trim().trim_start_matches("W/").trim_matches('"').parse().ok();
        (header.trim() != "*").then(|| header.split(',').filter_map(version).collect())
    }
}

/// Make a link
#[utoipa::path(post, path = "/api/v1/links", operation_id = "createLink", request_body = NewLink, responses(
    (status = 201, description = "The new link", body = Link),
    (status = 200, description = "The link existed already", body = Link),
))]
pub async fn create(mut caller: Caller, body: Body) -> Reply {
    let NoQuery {} = caller.needs(Role::Write)?;
    let request: NewLink = caller.json(body).await?;
    let idempotency_key = caller.idempotency_key()?.map(String::from);
    let draft = caller.draft(&request, idempotency_key.as_deref()).await?;
    let (is_new, link) =
        caller.create(vec![Ok(draft)]).await.pop().unwrap_or_else(|| Err(unexpected()))?;
    Ok(link_reply(status_of(is_new), &link))
}

/// Make up to 10,000 links
#[utoipa::path(post, path = "/api/v1/links/batch", operation_id = "createLinks", request_body = Batch, responses(
    (status = 200, description = "A result for each item, in order", body = BatchResults),
))]
pub async fn batch(mut caller: Caller, body: Body) -> Reply {
    let NoQuery {} = caller.needs(Role::Write)?;
    let body = body::receive(&caller.router, body, limits::BATCH_BODY_BYTES).await?;
    let router = caller.router.clone();
    let _turn = body::take_turn(&router, &body).await?;
    let RawBatch { links } = body::parse(&body.bytes)?;
    if links.len() > limits::BATCH_LINKS {
        return Err(Cause::TooLarge
            .because(format!("a batch has at most {} links; split it", limits::BATCH_LINKS))
            .into());
    }
    let batch_key = caller.idempotency_key()?.map(String::from);
    let mut drafts = Vec::with_capacity(links.len());
    for (place, item) in links.into_iter().enumerate() {
        let item_key = batch_key.as_ref().map(|batch_key| format!("{batch_key}/{place}"));
        drafts.push(match body::parse::<NewLink>(item.get().as_bytes()) {
            Ok(request) => caller.draft(&request, item_key.as_deref()).await,
            Err(problem) => Err(problem),
        });
        if drafts.len() % ITEMS_PER_TURN == 0 {
            tokio::task::yield_now().await;
        }
    }
    let result = |made| match made {
        Ok((is_new, link)) => {
            BatchResult { status: status_of(is_new).as_u16(), link: Some(link), error: None }
        }
        Err(problem @ Problem { status, .. }) => {
            BatchResult { status, link: None, error: Some(problem) }
        }
    };
    Ok(ok(&BatchResults { results: caller.create(drafts).await.into_iter().map(result).collect() }))
}

/// List links, newest first
#[utoipa::path(get, path = "/api/v1/links", operation_id = "listLinks", params(ListQuery), responses(
    (status = 200, description = "One page", body = Page),
))]
pub async fn list(mut caller: Caller) -> Reply {
    let query: ListQuery = caller.needs(Role::Read)?;
    let limit = query.limit.unwrap_or(limits::DEFAULT_PAGE_LINKS);
    if !(1..=limits::PAGE_LINKS).contains(&limit) {
        return Err(Problem::invalid(
            "limit",
            format!("a page has 1 to {} links", limits::PAGE_LINKS),
        )
        .into());
    }
    let domain = match &query.domain {
        Some(name) => Some(caller.domain(Some(name)).await?),
        None => caller.key.domain,
    };
    let given = |text: Option<String>| {
        text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    };
    let text = given(query.q).map(|text| text.to_lowercase());
    let filter = Filter {
        domain,
        tag: given(query.tag),
        creator: query.key,
        text,
        with_deleted: query.deleted.unwrap_or_default(),
    };
    let after = given(query.cursor).as_deref().map(listing::position_of).transpose()?;
    let (found, next) = listing::page(&caller.router.cluster, &filter, after, limit).await?;

    let known = caller.sites.directory.catalog.domains.len();
    if found.iter().any(|(position, _)| position.domain as usize >= known) {
        caller.refresh().await?;
    }
    let links = found.into_iter().map(|(position, link)| {
        crate::convert::link_of(
            caller.sites.domain(position.domain),
            &link.code,
            link.record,
            link.clicks,
        )
    });
    Ok(ok(&Page { links: links.collect(), next: next.as_ref().map(listing::cursor_of) }))
}

/// Read a link
#[utoipa::path(get, path = "/api/v1/links/{code}", operation_id = "getLink", params(("code" = String, Path), InDomain), responses(
    (status = 200, description = "The link", body = Link, headers(("ETag" = String, description = "Its version"))),
))]
pub async fn get(mut caller: Caller) -> Reply {
    let query: InDomain = caller.needs(Role::Read)?;
    Ok(link_reply(StatusCode::OK, &caller.live_link(query.domain.as_deref()).await?))
}

/// Change a link
#[utoipa::path(patch, path = "/api/v1/links/{code}", operation_id = "editLink", request_body = LinkPatch,
    params(("code" = String, Path), EditQuery, ("If-Match" = Option<String>, Header, nullable = false, description = "The ETag that the link must have")),
    responses((status = 200, description = "The link after the change", body = Link)),
)]
pub async fn edit(mut caller: Caller, body: Body) -> Reply {
    let query: EditQuery = caller.needs(Role::Write)?;
    let patch: LinkPatch = caller.json(body).await?;
    let key = caller.link_key(query.domain.as_deref()).await?;
    let destination = patch
        .url
        .as_deref()
        .map(|url| Destination::parse(url, caller.sites.domain(key.domain)))
        .transpose()?;
    destination.iter().try_for_each(|destination| destination.check_not_loop(&key.code))?;
    let edit = Edit {
        url: destination.map(|destination| destination.url),
        if_version: caller.allowed_versions(),
        force: query.force.unwrap_or_default(),
        ..crate::convert::edit_of(&patch)?
    };
    caller.change(key, Change::Edit(edit)).await
}

/// Delete a link, leaving a tombstone
#[utoipa::path(delete, path = "/api/v1/links/{code}", operation_id = "deleteLink", params(("code" = String, Path), DeleteQuery), responses(
    (status = 204, description = "It is deleted"),
))]
pub async fn delete(mut caller: Caller) -> Reply {
    let query: DeleteQuery = caller.needs(Role::Write)?;
    let purge = query.purge.unwrap_or_default();
    if purge {
        caller.check_role(Role::Admin)?;
    }
    let key = caller.link_key(query.domain.as_deref()).await?;
    caller.change(key, Change::Delete { purge }).await
}

/// Bring a deleted link back
#[utoipa::path(post, path = "/api/v1/links/{code}/undelete", operation_id = "undeleteLink", params(("code" = String, Path), InDomain), responses(
    (status = 200, description = "The link", body = Link),
))]
pub async fn undelete(mut caller: Caller) -> Reply {
    let query: InDomain = caller.needs(Role::Write)?;
    let key = caller.link_key(query.domain.as_deref()).await?;
    caller.change(key, Change::Undelete).await
}

#[cfg(feature = "next-format")]
pub async fn annotate(mut caller: Caller, body: Body) -> Reply {
    #[derive(Deserialize)]
    struct Note {
        note: String,
    }
    let query: InDomain = caller.needs(Role::Write)?;
    let Note { note } = caller.json(body).await?;
    let key = caller.link_key(query.domain.as_deref()).await?;
    let (domain, shard) = (caller.sites.domain(key.domain), caller.sites.shard_of(key.point()));
    match caller.router.writes.write_one(shard, Op::Annotate { key, note }).await? {
        Outcome::Link(link) => {
            Ok(ok(&crate::convert::link_of(domain, &link.code, link.record, link.clicks)))
        }
        _ => Err(unexpected().into()),
    }
}

/// Read a link's clicks
#[utoipa::path(get, path = "/api/v1/links/{code}/stats", operation_id = "getStats", params(("code" = String, Path), InDomain), responses(
    (status = 200, description = "Its statistics", body = Stats),
))]
pub async fn stats(mut caller: Caller) -> Reply {
    let query: InDomain = caller.needs(Role::Read)?;
    let key = caller.link_key(query.domain.as_deref()).await?;
    let shard = caller.sites.shard_of(key.point());
    let found = caller
        .router
        .cluster
        .ask_leader(Group::of(shard), ReadTally { shard, key: key.clone() })
        .await?;
    let (tally, record) = *found.ok_or_else(|| Rejection::NoSuchLink.about(&key.code))?;
    record.check_not_deleted().map_err(Problem::from)?;
    Ok(ok(&crate::convert::stats_of(tally)))
}
