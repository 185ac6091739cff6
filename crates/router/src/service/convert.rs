//! Conversions between what is stored and the JSON types of the API.

use linkraft_core::api::{Link, LinkPatch, Stats};
use linkraft_core::domain::Domain;
use linkraft_core::labels::{check_tags, check_title};
use linkraft_core::problem::Problem;
use linkraft_core::time::Time;
use linkraft_schema::clicks::{OTHER_REFERRERS, Tally};
use linkraft_schema::link::{Edit, Record};

/// The names are in the order of [`Tally::devices`].
const DEVICE_NAMES: [&str; 4] = ["desktop", "mobile", "tablet", "other"];

pub fn link_of(domain: &Domain, code: &str, record: Record, clicks: u64) -> Link {
    Link {
        code: code.into(),
        domain: domain.name.clone(),
        short_url: domain.short_url(code),
        purged: record.is_purged(),
        url: record.url,
        created_at: record.created_at,
        created_by: record.created_by,
        updated_at: record.updated_at.unwrap_or(record.created_at),
        version: record.version,
        clicks,
        title: record.title,
        tags: record.tags,
        starts_at: record.rules.starts_at,
        expires_at: record.rules.expires_at,
        max_visits: record.rules.max_visits,
        visits: (record.rules.max_visits.is_some() || record.visits > 0).then_some(record.visits),
        confirm: (record.rules.confirms() || record.rules.max_visits.is_some())
            .then(|| record.rules.confirms()),
        redirect_status: record.rules.redirect_status,
        forward_query: record.rules.forward_query,
        disabled: record.disabled.is_some(),
        shared: record.shared,
        deleted_at: record.deleted.map(|deletion| deletion.at),
        #[cfg(feature = "next-format")]
        note: record.note,
    }
}

pub fn stats_of(tally: Tally) -> Stats {
    let mut referrers = tally.referrers;
    if tally.other_referrers > 0 {
        referrers.insert(OTHER_REFERRERS.into(), tally.other_referrers);
    }
    let devices = DEVICE_NAMES.into_iter().map(String::from).zip(tally.devices);
    Stats {
        clicks: tally.clicks,
        bots: tally.bots,
        by_day: tally
            .days
            .into_iter()
            .map(|(day, count)| (Time::date_of_day(day), count))
            .collect(),
        referrers,
        devices: devices.filter(|&(_, count)| count > 0).collect(),
    }
}

/// Checks everything in a patch but its URL, whose rules depend on the domain.
pub fn edit_of(patch: &LinkPatch) -> Result<Edit, Problem> {
    let tags = patch.tags.as_ref().map(|tags| check_tags(tags.as_deref().unwrap_or_default()));
    Ok(Edit {
        title: patch.title.as_ref().map(|title| check_title(title.as_deref())).transpose()?,
        tags: tags.transpose()?,
        starts_at: patch.starts_at,
        expires_at: patch.expires_at,
        max_visits: patch.max_visits,
        confirm: patch.confirm,
        redirect_status: patch.redirect_status,
        forward_query: patch.forward_query.map(Option::unwrap_or_default),
        disabled: patch.disabled.map(Option::unwrap_or_default),
        ..Edit::default()
    })
}
