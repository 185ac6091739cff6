//! The calls on links.

use std::fmt::Display;

use futures_util::{StreamExt, stream};
use hyper::Method;
use linkraft_core::api::{Link, LinkPatch, ListQuery, NewLink, Page, Stats};
use linkraft_core::code;
use tokio::time::Instant;

use crate::batch::{self, Batch, Created};
use crate::client::Client;
use crate::error::{Error, Result};
use crate::merge;
use crate::request::{self, Request};

const BATCHES_IN_FLIGHT: usize = 4;

/// The conditions of an edit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EditOptions {
    /// Refuse the edit unless the link is at this version.
    pub if_version: Option<u64>,
    /// Change the URL even of a shared link.
    pub force: bool,
}

/// The conditions and the extent of a delete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DeleteOptions {
    /// Refuse the delete unless the link, or its tombstone, is at this version.
    pub if_version: Option<u64>,
    /// Keep nothing but the code, for good. It needs an admin key.
    pub purge: bool,
}

/// The conditions of an undelete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UndeleteOptions {
    /// Refuse the undelete unless the tombstone is at this version. A list with `deleted` shows it.
    pub if_version: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QrFormat {
    Svg,
    Png,
}

with_blocking_twin!(
    impl Client {
        /// Makes a link from a URL or a [`NewLink`], or finds the one that exists. Concurrent
        /// calls travel together.
        pub async fn shorten(&self, link: impl Into<NewLink>) -> Result<Link> {
            let json = batch::keyed(self.placed(link.into()));
            merge::create(&self.shared, json).await.map(|created| created.link)
        }

        /// As [`shorten`](Self::shorten), and says whether the link is new.
        pub async fn create(&self, link: impl Into<NewLink>) -> Result<Created> {
            let json = batch::keyed(self.placed(link.into()));
            merge::create(&self.shared, json).await
        }

        /// Makes any number of links, with one result for each, in order. Each batch has its own
        /// deadline; once one gets nowhere within it, those not yet sent are not applied.
        pub async fn shorten_many(
            &self,
            links: impl IntoIterator<Item = impl Into<NewLink>>,
        ) -> Vec<Result<Link>> {
            self.send_many(self.encoded(links, batch::keyed), |created| created.link).await
        }

        /// As [`shorten_many`](Self::shorten_many), and says which links are new.
        pub async fn create_many(
            &self,
            links: impl IntoIterator<Item = impl Into<NewLink>>,
        ) -> Vec<Result<Created>> {
            self.send_many(self.encoded(links, batch::keyed), |created| created).await
        }

        /// As [`create_many`](Self::create_many), but links with a `code`, `dedupe` or a `dedupe_key`
        /// go without an idempotency key, which spares the server storing one. Retrying them is safe
        /// as long as nobody edits them meanwhile.
        pub async fn import_many(
            &self,
            links: impl IntoIterator<Item = impl Into<NewLink>>,
        ) -> Vec<Result<Created>> {
            self.send_many(self.encoded(links, keyed_if_needed), |created| created).await
        }

        /// Reads a link. A deleted one is refused with [`Cause::Deleted`](crate::Cause::Deleted).
        pub async fn get(&self, code: &str) -> Result<Link> {
            self.shared.call(self.scoped(Request::read(path(code, "")))).await
        }

        pub async fn edit(&self, code: &str, patch: &LinkPatch) -> Result<Link> {
            self.edit_with(code, patch, EditOptions::default()).await
        }

        pub async fn edit_with(
            &self,
            code: &str,
            patch: &LinkPatch,
            options: EditOptions,
        ) -> Result<Link> {
            let request = self.scoped(Request::write(Method::PATCH, path(code, "")));
            let request = request.query([("force", options.force.then_some(true))]).json(patch);
            self.shared.call(Request { if_version: options.if_version, ..request }).await
        }

        /// Deletes a link. Its code stays taken, and [`undelete`](Self::undelete) brings it back.
        pub async fn delete(&self, code: &str) -> Result<()> {
            self.delete_with(code, DeleteOptions::default()).await
        }

        /// Deletes a link for good, keeping nothing but its code. It needs an admin key.
        pub async fn purge(&self, code: &str) -> Result<()> {
            self.delete_with(code, DeleteOptions { purge: true, if_version: None }).await
        }

        pub async fn delete_with(&self, code: &str, options: DeleteOptions) -> Result<()> {
            let request = self.scoped(Request::write(Method::DELETE, path(code, "")));
            let request = request.query([("purge", options.purge.then_some(true))]);
            self.shared.order(Request { if_version: options.if_version, ..request }).await
        }

        pub async fn undelete(&self, code: &str) -> Result<Link> {
            self.undelete_with(code, UndeleteOptions::default()).await
        }

        pub async fn undelete_with(&self, code: &str, options: UndeleteOptions) -> Result<Link> {
            let request = self.scoped(Request::write(Method::POST, path(code, "/undelete")));
            self.shared.call(Request { if_version: options.if_version, ..request }).await
        }

        /// One page of links, newest first. Pass its `next` as `cursor` until there is none; a
        /// page before the last can be empty.
        pub async fn list(&self, query: &ListQuery) -> Result<Page> {
            let request = Request::read("/links").query(query);
            let request = if query.domain.is_some() { request } else { self.scoped(request) };
            self.shared.call(request).await
        }

        pub async fn stats(&self, code: &str) -> Result<Stats> {
            self.shared.call(self.scoped(Request::read(path(code, "/stats")))).await
        }

        /// An image file of the link's short URL as a QR code, about `size` pixels wide.
        pub async fn qr(&self, code: &str, format: QrFormat, size: Option<u32>) -> Result<Vec<u8>> {
            let format = if format == QrFormat::Png { "png" } else { "svg" };
            let request = self.scoped(Request::read(path(code, "/qr")));
            let request = request.query([("format", format)]).query([("size", size)]);
            self.shared.send(&request).await.map(Vec::from)
        }
    }
);

fn path(code: &str, rest: &str) -> impl Display {
    format!("/links/{}{rest}", code::in_api_path(code))
}

fn keyed_if_needed(link: NewLink) -> Vec<u8> {
    let repeatable = link.code.is_some() || link.dedupe == Some(true) || link.dedupe_key.is_some();
    if repeatable { request::to_json(&link) } else { batch::keyed(link) }
}

impl Client {
    fn scoped(&self, request: Request) -> Request {
        request.query([("domain", self.domain.as_deref())])
    }

    fn placed(&self, mut link: NewLink) -> NewLink {
        link.domain = link.domain.or_else(|| self.domain.as_deref().map(String::from));
        link
    }

    /// Done before the first wait, so that a call can move between threads whatever its iterator.
    fn encoded(
        &self,
        links: impl IntoIterator<Item = impl Into<NewLink>>,
        encode: fn(NewLink) -> Vec<u8>,
    ) -> Vec<Batch<usize>> {
        let mut batches: Vec<Batch<usize>> = Vec::new();
        for (place, link) in links.into_iter().enumerate() {
            let json = encode(self.placed(link.into()));
            if !batches.last().is_some_and(|batch| batch.has_room_for(&json)) {
                batches.push(Batch::new());
            }
            batches.last_mut().expect("one was just added").push(json, place);
        }
        batches
    }

    async fn send_many<T>(
        &self,
        batches: Vec<Batch<usize>>,
        keep: fn(Created) -> T,
    ) -> Vec<Result<T>> {
        let count = batches.iter().map(Batch::len).sum();
        let mut results: Vec<Option<Result<T>>> = (0..count).map(|_| None).collect();
        let outage = std::sync::OnceLock::new();
        let mut sent = stream::iter(batches)
            .take_while(|_| std::future::ready(outage.get().is_none()))
            .map(|batch| self.send_one(batch))
            .buffer_unordered(BATCHES_IN_FLIGHT);
        while let Some(batch) = sent.next().await {
            if let Some((_, Err(error))) = batch.first()
                && batch.iter().all(|(_, result)| result.as_ref().is_err_and(Error::is_transient))
            {
                outage.get_or_init(|| error.problem().detail.clone());
            }
            for (place, result) in batch {
                results[place] = Some(result.map(keep));
            }
        }
        let cause = outage.get().map_or("", String::as_str);
        let unsent = || Err(Error::not_applied(format!("not sent, because {cause}")));
        results.into_iter().map(|result| result.unwrap_or_else(unsent)).collect()
    }

    async fn send_one(&self, batch: Batch<usize>) -> Vec<(usize, Result<Created>)> {
        let mut results = Vec::with_capacity(batch.len());
        let deliver = |place, result| results.push((place, result));
        batch.send(&self.shared, Instant::now(), |_| true, deliver).await;
        results
    }
}
