//! The calls on API keys.

use axum::body::Body;
use hyper::StatusCode;
use linkraft_cluster::unexpected;
use linkraft_core::api::{CreatedKey, KeyId, KeyInfo, Keys, NewKey, Role};
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::time::Time;
use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::{ApiKey, Catalog, KeyHash, key_secret_from};
use linkraft_schema::outcome::Outcome;

use linkraft_schema::fingerprint::Form;

use super::Reply;
use super::caller::{Caller, NoQuery};
use super::reply::{json, no_content, ok};

pub fn info(catalog: &Catalog, key: &ApiKey) -> KeyInfo {
    let domain = key
        .domain
        .and_then(|id| catalog.domains.get(id as usize))
        .map(|domain| domain.name.clone());
    KeyInfo {
        id: key.id,
        name: key.name.clone(),
        role: key.role,
        domain,
        created_at: key.created_at,
    }
}

/// Add a key
#[utoipa::path(post, path = "/api/v1/keys", operation_id = "addKey", request_body = NewKey, responses(
    (status = 201, description = "The key, with its secret", body = CreatedKey),
))]
pub async fn add(mut caller: Caller, body: Body) -> Reply {
    let NoQuery {} = caller.needs(Role::Admin)?;
    let request: NewKey = caller.json(body).await?;
    let name = request.name.trim();
    if !(1..=limits::NAME_CHARS).contains(&name.chars().count()) || name.contains(char::is_control)
    {
        return Err(Problem::invalid(
            "name",
            format!(
                "a name has 1 to {} characters, none of them a control character",
                limits::NAME_CHARS
            ),
        )
        .into());
    }
    let domain = match &request.domain {
        Some(domain) => Some(caller.domain(Some(domain)).await?),
        None => caller.key.domain,
    };
    // A retry must get the same secret, and no secret is stored. So with an idempotency key it is
    // derived, from the hash key and the caller's own secret, which no backup holds.
    let seed = match caller.idempotency_key()? {
        Some(idempotency_key) => caller.sites.keyed_hash(
            b'k',
            caller.secret().as_bytes(),
            &format!("{name}\0{}\0{idempotency_key}", request.role),
        ),
        None => rand::random(),
    };
    let secret = key_secret_from(seed);
    let key = ApiKey {
        id: KeyId(0),
        name: name.into(),
        role: request.role,
        domain,
        hash: KeyHash::of(&secret),
        created_at: Time::now(),
    };
    let retry = caller.own_retry(None, || Form::add_key(caller.key.domain, key.hash, domain))?;
    match caller.router.cluster.write_meta(MetaOp::AddKey(key), retry).await? {
        Outcome::Key(key) => Ok(json(
            StatusCode::CREATED,
            &CreatedKey { key: secret, info: info(&caller.sites.directory.catalog, &key) },
        )),
        _ => Err(unexpected().into()),
    }
}

/// List the keys
#[utoipa::path(get, path = "/api/v1/keys", operation_id = "listKeys", responses(
    (status = 200, description = "The keys that are not revoked", body = Keys),
))]
pub async fn list(mut caller: Caller) -> Reply {
    let NoQuery {} = caller.needs(Role::Admin)?;
    caller.refresh().await?;
    let catalog = &caller.sites.directory.catalog;
    Ok(ok(&Keys {
        keys: catalog
            .keys
            .iter()
            .filter(|key| caller.may_see(key.domain))
            .map(|key| info(catalog, key))
            .collect(),
    }))
}

/// Revoke a key
#[utoipa::path(delete, path = "/api/v1/keys/{id}", operation_id = "revokeKey", params(("id" = KeyId, Path)), responses(
    (status = 204, description = "It stops working on every connected router within a second"),
))]
pub async fn revoke(mut caller: Caller) -> Reply {
    let NoQuery {} = caller.needs(Role::Admin)?;
    let id: KeyId = caller
        .segment(1)
        .parse()
        .map_err(|why| Cause::NotFound.because(format!("there is no such key: {why}")))?;
    caller.refresh().await?;
    let catalog = &caller.sites.directory.catalog;
    if id > catalog.last_key
        || catalog.keys.iter().any(|key| key.id == id && !caller.may_see(key.domain))
    {
        return Err(Cause::NotFound.because(format!("there is no key {id}")).into());
    }
    caller
        .router
        .cluster
        .write_meta(
            MetaOp::RevokeKey(id),
            caller.own_retry(None, || Form::revoke_key(caller.key.domain, id))?,
        )
        .await?;
    // The key is revoked either way; this only makes it stop here at once.
    caller.refresh().await.ok();
    Ok(no_content())
}

/// Describe the calling key
#[utoipa::path(get, path = "/api/v1/me", operation_id = "getOwnKey", responses(
    (status = 200, description = "The key", body = KeyInfo),
))]
pub async fn me(caller: Caller) -> Reply {
    let NoQuery {} = caller.needs(Role::Metrics)?;
    Ok(ok(&info(&caller.sites.directory.catalog, &caller.key)))
}
