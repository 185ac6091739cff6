//! The calls that change a link: edit, delete and undelete.

use linkraft_cluster::unexpected;
use linkraft_core::api::{Link, LinkPatch};
use linkraft_core::destination::Destination;
use linkraft_core::domain::Domain;
use linkraft_core::problem::Problem;
use linkraft_core::shard::LinkKey;
use linkraft_core::spelling::Candidates;
use linkraft_schema::command::{Change, Op, Retry};
use linkraft_schema::fingerprint::Form;
use linkraft_schema::link::Edit;
use linkraft_schema::outcome::Outcome;

use super::chains::Links;
use super::convert::{edit_of, link_of};
use super::draft::check_expiry;
use super::{Action, IdempotencyKey, LinkName, Principal, Service};

/// When an edit may go ahead.
pub struct EditConditions {
    /// The link must be at one of these versions. `None` allows any.
    pub if_version: Option<Vec<u64>>,
    /// Whether the URL may change even if the link is shared.
    pub force: bool,
}

impl Service {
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
        match self.shards.writes.write_one(Op::Recall(retry)).await? {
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
        let domain = principal.index.domain(key.domain);
        match self.shards.writes.write_one(Op::Annotate { key, note }).await? {
            Outcome::Link(link) => Ok(link_of(domain, &link.code, link.record, link.clicks)),
            _ => Err(unexpected()),
        }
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
        let domain = principal.index.domain(key.domain);
        let retry = retry_of(principal, name, &key, &change, idempotency_key);
        let op = Op::Change { key, change, by: principal.actor(), retry };
        changed_link(domain, self.shards.writes.write_one(op).await?)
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
