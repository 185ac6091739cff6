//! Links, edits and statistics at version 1.

use std::collections::BTreeMap;

use linkraft_core::api::KeyId;
use linkraft_core::domain::DomainId;
use linkraft_core::time::Time;
use serde::Deserialize;

use crate::link::{self, Actor, Deletion};
use crate::state::{self, Fold};
use crate::version::ClusterVersion;
use crate::{clicks, versioned};

#[derive(Deserialize)]
pub struct Record {
    url: String,
    created_at: Time,
    created_by: KeyId,
    updated_at: Option<Time>,
    version: u64,
    title: Option<String>,
    tags: Vec<String>,
    starts_at: Option<Time>,
    expires_at: Option<Time>,
    max_visits: Option<u64>,
    redirect_status: Option<u16>,
    forward_query: bool,
    visits: u64,
    shared: bool,
    disabled: Option<Actor>,
    deleted: Option<Deletion>,
}

versioned!(Record, "a link", version 1);

impl From<Record> for link::Record {
    fn from(old: Record) -> Self {
        Self {
            url: old.url,
            created_at: old.created_at,
            created_by: old.created_by,
            updated_at: old.updated_at,
            version: old.version,
            title: old.title,
            tags: old.tags,
            rules: link::Rules {
                starts_at: old.starts_at,
                expires_at: old.expires_at,
                max_visits: old.max_visits,
                redirect_status: old.redirect_status,
                forward_query: old.forward_query,
                ..Default::default()
            },
            visits: old.visits,
            shared: old.shared,
            disabled: old.disabled,
            deleted: old.deleted,
            origin: link::Origin::Unknown,
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
pub struct Edit {
    url: Option<String>,
    title: Option<Option<String>>,
    tags: Option<Vec<String>>,
    starts_at: Option<Option<Time>>,
    expires_at: Option<Option<Time>>,
    max_visits: Option<Option<u64>>,
    redirect_status: Option<Option<u16>>,
    forward_query: Option<bool>,
    disabled: Option<bool>,
    if_version: Option<Vec<u64>>,
    force: bool,
}

impl From<Edit> for link::Edit {
    fn from(old: Edit) -> Self {
        Self {
            url: old.url,
            title: old.title,
            tags: old.tags,
            starts_at: old.starts_at,
            expires_at: old.expires_at,
            max_visits: old.max_visits,
            redirect_status: old.redirect_status,
            forward_query: old.forward_query,
            disabled: old.disabled,
            if_version: old.if_version,
            force: old.force,
            ..Self::default()
        }
    }
}

#[derive(Deserialize)]
pub struct Tally {
    clicks: u64,
    bots: u64,
    days: BTreeMap<i32, u64>,
    referrers: BTreeMap<String, u64>,
    other_referrers: u64,
    devices: [u64; 4],
}

versioned!(Tally, "a link's statistics", version 1);

impl From<Tally> for clicks::Tally {
    fn from(Tally { clicks, bots, days, referrers, other_referrers, devices }: Tally) -> Self {
        Self { clicks, bots, days, referrers, other_referrers, devices, ..Self::default() }
    }
}

#[derive(Deserialize)]
pub struct Totals {
    clock_secs: u64,
    changes: u64,
    links: BTreeMap<DomainId, u64>,
    swept_to: Vec<u8>,
    last_click_batch: u64,
    fold: Option<Fold>,
}

versioned!(Totals, "a group's totals", version 1);

impl From<Totals> for state::Totals {
    fn from(
        Totals { clock_secs, changes, links, swept_to, last_click_batch, fold }: Totals,
    ) -> Self {
        Self {
            cluster_version: ClusterVersion::FIRST,
            clock_secs,
            changes,
            links,
            swept_to,
            last_click_batch,
            fold,
            ..Self::default()
        }
    }
}
