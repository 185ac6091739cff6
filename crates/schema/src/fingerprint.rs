//! Telling a retry from another request that reuses its idempotency key.
//!
//! A claim stores a *fingerprint*: the low 32 bits of XXH3-64 over a fixed form of the request.
//! Claims outlive upgrades and go into backups, so the form of a request never changes, and does
//! not follow the way that links are stored. It is the byte 1 and then these values, in bincode's
//! standard encoding:
//!
//! | Request | Values |
//! |---|---|
//! | Create a link | Domain id, custom or hash code (else empty), dedupe, the link's twelve first fields, clicks |
//! | Edit, delete or undelete one | Path, scope, domain id, code, and 0 with the edit's eleven first fields, 1 with `purge`, or 2 |
//! | Add or edit a domain | Path, scope, the request as JSON with sorted keys and no unset ones |
//! | Add a key | Path, scope, the key's hash, its domain id if any |
//! | Record imported hosts | Path, scope, the hosts in order |
//! | Revoke a key, remove a node or a domain, release a host | Path, scope |
//!
//! The *path* names the operation by its canonical path in the HTTP API, and the *scope* is the
//! domain that the caller is tied to, if any. A field that is added later goes at the end, as its
//! name and value, and only where it is set. Requests without it so keep their fingerprints. The
//! `if_version` of a delete or an undelete is such a field, and so is `confirm`.

use linkraft_core::api::{KeyId, NodeId, PREFIX};
use linkraft_core::code::in_api_path;
use linkraft_core::domain::DomainId;
use linkraft_core::shard::LinkKey;
use linkraft_core::shard::ShardId;
use serde::Serialize;
use serde_json::Value;

use crate::codec;
use crate::command::Change;
use crate::directory::KeyHash;
use crate::link::{Edit, Record, Rules};

/// The fixed form of one request.
pub struct Form(Vec<u8>);

impl Form {
    fn of(values: &impl Serialize) -> Self {
        let mut bytes = Vec::with_capacity(256);
        bytes.push(1);
        Self(bytes).and(values)
    }

    fn and(mut self, values: &impl Serialize) -> Self {
        codec::write(values, &mut self.0);
        self
    }

    fn at(path: &str, scope: Option<DomainId>) -> Self {
        Self::of(&([PREFIX, path].concat(), scope))
    }

    /// Appends a field that was added after the form was fixed.
    pub fn and_if_set<T: Serialize + Default + PartialEq>(self, name: &str, value: &T) -> Self {
        if *value == T::default() { self } else { self.and(&(name, value)) }
    }

    pub fn fingerprint(&self, seed: u64) -> u32 {
        xxhash_rust::xxh3::xxh3_64_with_seed(&self.0, seed) as u32
    }

    pub fn create(
        domain: DomainId,
        code: &str,
        dedupe: bool,
        record: &Record,
        clicks: u64,
    ) -> Self {
        // Every field is named, so that a new one does not compile until it has a place here.
        let Record {
            url,
            created_at,
            // A retry may come with another API key of the same name.
            created_by: _,
            updated_at,
            version,
            title,
            tags,
            rules:
                Rules { starts_at, expires_at, max_visits, redirect_status, forward_query, confirm },
            visits,
            shared,
            disabled,
            deleted,
            // The code says as much.
            origin: _,
            #[cfg(feature = "next-format")]
            note,
        } = record;
        let form = Self::of(&(domain, code, dedupe))
            .and(&(url, created_at, 0_u32, updated_at, version, title, tags))
            .and(&(starts_at, expires_at, max_visits, redirect_status, forward_query))
            .and(&(visits, shared, disabled, deleted, clicks))
            .and_if_set("confirm", confirm);
        #[cfg(feature = "next-format")]
        let form = form.and_if_set("note", note);
        form
    }

    /// `given_code` is the code as the caller spelled it, which can differ from the key's in case.
    pub fn change(
        scope: Option<DomainId>,
        given_code: &str,
        key: &LinkKey,
        change: &Change,
    ) -> Self {
        let action = if matches!(change, Change::Undelete { .. }) { "/undelete" } else { "" };
        let form = Self::at(&format!("/links/{}{action}", in_api_path(given_code)), scope)
            .and(&(key.domain, &key.code));
        match change {
            Change::Edit(Edit {
                url,
                title,
                tags,
                starts_at,
                expires_at,
                max_visits,
                redirect_status,
                forward_query,
                disabled,
                if_version,
                force,
                confirm,
            }) => form
                .and(&(0_u8, url, title, tags, starts_at, expires_at, max_visits, redirect_status))
                .and(&(forward_query, disabled, if_version, force))
                .and_if_set("confirm", confirm),
            Change::Delete { purge, if_version } => {
                form.and(&(1_u8, purge)).and_if_set("if_version", if_version)
            }
            Change::Undelete { if_version } => form.and(&2_u8).and_if_set("if_version", if_version),
        }
    }

    /// `host` is the domain to edit as the caller named it, or `None` to add one.
    pub fn domain(scope: Option<DomainId>, host: Option<&str>, mut request: Value) -> Self {
        let path = host.map_or("/domains".into(), |host| format!("/domains/{}", in_api_path(host)));
        request.sort_all_objects();
        Self::at(&path, scope).and(&request.to_string())
    }

    pub fn remove_domain(host: &str) -> Self {
        Self::at(&format!("/domains/{}", in_api_path(host)), None)
    }

    pub fn record_hosts(scope: Option<DomainId>, domain: &str, hosts: &[String]) -> Self {
        Self::at(&format!("/domains/{}/imported-hosts", in_api_path(domain)), scope).and(&hosts)
    }

    pub fn release_host(domain: &str, host: &str) -> Self {
        let (domain, host) = (in_api_path(domain), in_api_path(host));
        Self::at(&format!("/domains/{domain}/imported-hosts/{host}"), None)
    }

    pub fn add_key(scope: Option<DomainId>, hash: KeyHash, domain: Option<DomainId>) -> Self {
        Self::at("/keys", scope).and(&(hash, domain))
    }

    pub fn revoke_key(scope: Option<DomainId>, id: KeyId) -> Self {
        Self::at(&format!("/keys/{id}"), scope)
    }

    pub fn split_shard(shard: ShardId) -> Self {
        Self::at(&format!("/cluster/shards/{shard}/split"), None)
    }

    pub fn remove_node(node: NodeId) -> Self {
        Self::at(&format!("/cluster/nodes/{node}"), None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forms_are_the_documented_bytes() {
        let record =
            Record { url: "u".into(), created_by: KeyId(9), version: 1, ..Record::default() };
        assert_eq!(
            Form::create(4, "c", true, &record, 5).0,
            b"\x01\x04\x01c\x01\x01u\0\0\0\x01\0\0\0\0\0\0\0\0\0\0\0\x05"
        );
        let key = LinkKey { domain: 4, code: "é".into() };
        assert_eq!(
            Form::change(Some(4), "é", &key, &Change::Delete { purge: true, if_version: None }).0,
            b"\x01\x14/api/v1/links/%C3%A9\x01\x04\x04\x02\xc3\xa9\x01\x01"
        );
        assert_eq!(
            Form::domain(None, None, serde_json::json!({"preset": "hash", "host": "a"})).0,
            b"\x01\x0f/api/v1/domains\0\x1c{\"host\":\"a\",\"preset\":\"hash\"}"
        );
    }

    #[test]
    fn a_later_field_counts_only_where_it_is_set() {
        let with = |note: Option<&str>| Form::remove_node(1).and_if_set("note", &note).0;
        assert_eq!(with(None), Form::remove_node(1).0);
        assert_eq!(with(Some("a")), [&with(None)[..], b"\x04note\x01\x01a"].concat());
    }
}
