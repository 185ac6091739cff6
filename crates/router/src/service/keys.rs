//! The calls on API keys.

use linkraft_cluster::unexpected;
use linkraft_core::api::{CreatedKey, KeyId, KeyInfo, NewKey};
use linkraft_core::limits;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::time::Time;
use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::{ApiKey, Catalog, KeyHash, key_secret_from};
use linkraft_schema::fingerprint::Form;
use linkraft_schema::outcome::Outcome;

use super::{Action, IdempotencyKey, Principal, Service};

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

fn check_name(name: &str) -> Result<&str, Problem> {
    let (name, most) = (name.trim(), limits::NAME_CHARS);
    if !(1..=most).contains(&name.chars().count()) || name.contains(char::is_control) {
        let detail = format!("a name has 1 to {most} characters, none of them a control character");
        return Err(Problem::invalid("name", detail));
    }
    Ok(name)
}

impl Service {
    pub async fn add_key(
        &self,
        principal: &mut Principal,
        request: &NewKey,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<CreatedKey, Problem> {
        principal.authorize(Action::ManageKeys)?;
        let name = check_name(&request.name)?;
        let domain = principal.scope(&self.directory, request.domain.as_deref()).await?;
        // A retry must get the same secret, and no secret is stored. So with an idempotency key it
        // is derived from the hash key and from the caller's own secret, which no backup holds.
        let seed = match idempotency_key {
            Some(idempotency_key) => principal.index.keyed_hash(
                b'k',
                principal.secret.as_bytes(),
                &format!("{name}\0{}\0{}", request.role, idempotency_key.as_str()),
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
        let form = || Form::add_key(principal.key.domain, key.hash, domain);
        let retry = principal.retry(idempotency_key, None, form);
        match self.cluster.write_meta(MetaOp::AddKey(key), retry).await? {
            Outcome::Key(key) => {
                Ok(CreatedKey { key: secret, info: info(&principal.index.directory.catalog, &key) })
            }
            _ => Err(unexpected()),
        }
    }

    /// The keys that are not revoked, and that the principal may see.
    pub async fn list_keys(&self, principal: &mut Principal) -> Result<Vec<KeyInfo>, Problem> {
        principal.authorize(Action::ManageKeys)?;
        principal.refresh(&self.directory).await?;
        let catalog = &principal.index.directory.catalog;
        let visible = catalog.keys.iter().filter(|key| principal.may_see(key.domain));
        Ok(visible.map(|key| info(catalog, key)).collect())
    }

    /// Revoking a key that is revoked already succeeds.
    pub async fn revoke_key(
        &self,
        principal: &mut Principal,
        id: &str,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<(), Problem> {
        principal.authorize(Action::ManageKeys)?;
        let id: KeyId = id
            .parse()
            .map_err(|why| Cause::NotFound.because(format!("there is no such key: {why}")))?;
        principal.refresh(&self.directory).await?;
        let catalog = &principal.index.directory.catalog;
        if id > catalog.last_key
            || catalog.keys.iter().any(|key| key.id == id && !principal.may_see(key.domain))
        {
            return Err(Cause::NotFound.because(format!("there is no key {id}")));
        }
        let form = || Form::revoke_key(principal.key.domain, id);
        let retry = principal.retry(idempotency_key, None, form);
        self.cluster.write_meta(MetaOp::RevokeKey(id), retry).await?;
        // The key is revoked even if this fails. It only makes this router refuse the key at once.
        principal.refresh(&self.directory).await.ok();
        Ok(())
    }

    pub fn own_key(&self, principal: &Principal) -> Result<KeyInfo, Problem> {
        principal.authorize(Action::DescribeSelf)?;
        Ok(info(&principal.index.directory.catalog, &principal.key))
    }
}
