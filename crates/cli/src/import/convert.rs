//! Turning a row into requests for links.

use linkraft_client::{NewLink, Problem, Time};
use linkraft_core::destination::Destination;
use linkraft_core::domain::Domain;
use linkraft_core::{code, labels};
use linkraft_schema::link::Rules;

use super::columns::Field;
use super::identity::Identities;
use super::routes::{Name, Routes};
use super::row::{Cell, Row};
use super::{campaign, values};
use crate::dates::Order;

/// Statuses of links that no longer redirect. Bitly's hidden and archived ones still do.
const STOPPED: [&str; 8] =
    ["inactive", "disabled", "deactivated", "deleted", "expired", "blocked", "banned", "suspended"];

pub struct Converter<'a> {
    pub routes: &'a Routes<'a>,
    pub order: Option<Order>,
    /// As `--forward-query` gives it.
    pub forward_query: Option<bool>,
    pub may_purge: bool,
    pub identities: Identities,
}

/// What a row asks for.
pub enum Wish<'a> {
    Links(Vec<Wanted<'a>>),
    /// That the domain's own address leads to this URL.
    Root(&'a Domain, String),
}

/// A link to make.
pub struct Wanted<'a> {
    pub link: NewLink,
    pub domain: &'a Domain,
    /// See [`Name::spelled`].
    pub spelled: Option<String>,
    pub losses: Losses,
}

/// What a link had in the other shortener and cannot have here.
#[derive(Clone, Copy)]
pub struct Losses {
    /// Why it comes in disabled, where the file does not say so itself.
    pub guard: Option<Guard>,
    /// Whether some of its visitors went to another destination.
    pub targeting: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Guard {
    /// Linkraft has no passwords, and the page was not meant for everyone.
    Password,
    Banned,
    Inactive,
}

impl<'a> Converter<'a> {
    pub fn wish(&mut self, row: &Row) -> Result<Wish<'a>, String> {
        let names = self.routes.names(row)?;
        if let [Name { is_root: true, domain, .. }] = names[..] {
            return self.root(row, domain);
        }
        let losses = Losses { guard: guard(row)?, targeting: has_targeting(row)? };
        let mut model = Some(self.request(row, losses.guard.is_some())?);
        let mut links = Vec::with_capacity(names.len());
        for Name { domain, code, spelled, .. } in names {
            // The clicks are the row's, so only its first name gets them.
            let again = || NewLink {
                clicks: None,
                ..links.first().map(|first: &Wanted| first.link.clone()).unwrap_or_default()
            };
            let mut link = NewLink {
                domain: Some(domain.name.clone()),
                code,
                ..model.take().unwrap_or_else(again)
            };
            let is_plain = rules(&link) == Ok(Rules::default()) && link.disabled.is_none();
            self.identities.name(&mut link, domain, row, is_plain);
            links.push(Wanted { link, domain, spelled, losses });
        }
        Ok(Wish::Links(links))
    }

    fn root(&self, row: &Row, domain: &'a Domain) -> Result<Wish<'a>, String> {
        // Dub gives every domain this link, with no destination until its owner sets one.
        if row.text(Field::Url).is_none() {
            return Ok(Wish::Links(Vec::new()));
        }
        let link = self.request(row, guard(row)?.is_some())?;
        if link.disabled.is_some() || link.expires_at.is_some() {
            return Err("the domain's own address had a password, an expiry or was switched off, which a root_url cannot keep".into());
        }
        Ok(Wish::Root(domain, link.url))
    }

    fn request(&self, row: &Row, guarded: bool) -> Result<NewLink, String> {
        let time = |field: Field| -> Result<Option<Time>, String> {
            row.parse(field, |text| values::time(text, self.order)).map(Option::flatten)
        };
        // Zero says nothing, or stands for "no limit".
        let count = |field: Field| -> Result<Option<u64>, String> {
            Ok(row.parse(field, values::count)?.flatten().filter(|&count| count > 0))
        };
        let (deleted_at, purged) = (time(Field::DeletedAt)?, flag(row, Field::Purged)?);
        if purged && !self.may_purge {
            return Err("the link was purged, and only an admin key can import that".into());
        }
        let tags = match row.cell(Field::Tags) {
            Cell::Empty => Vec::new(),
            Cell::Text(text) => values::list(text, row.layout.tags_by_bar),
            Cell::List(items) => items.clone(),
        };
        let status = count(Field::RedirectStatus)?.map(u16::try_from).transpose();
        let (clicks, max_visits) = (count(Field::Clicks)?, count(Field::MaxVisits)?);
        let visits = match row.layout.place(Field::VisitsUsed) {
            Some(_) => count(Field::VisitsUsed)?,
            // Other shorteners hold the clicks against the limit.
            None => clicks.zip(max_visits).map(|(clicks, limit)| clicks.min(limit)),
        };
        let forwards = self.forward_query.or(choice(row, Field::ForwardQuery)?);
        let forwards = forwards.unwrap_or(row.layout.dialect.forwards_query());
        Ok(NewLink {
            title: row.text(Field::Title).map(String::from),
            tags: (!tags.is_empty()).then_some(tags),
            starts_at: time(Field::StartsAt)?,
            expires_at: time(Field::ExpiresAt)?,
            max_visits,
            confirm: choice(row, Field::Confirm)?,
            redirect_status: status
                .map_err(|_| "the redirect status is not 301, 302, 307 or 308")?,
            forward_query: (forwards && !purged).then_some(true),
            disabled: (flag(row, Field::Disabled)? || guarded).then_some(true),
            imported: Some(true),
            created_at: time(Field::CreatedAt)?,
            updated_at: time(Field::UpdatedAt)?,
            version: count(Field::Version)?,
            clicks,
            visits,
            shared: flag(row, Field::Shared)?.then_some(true),
            deleted_at,
            purged: purged.then_some(true),
            ..NewLink::new(if purged { String::new() } else { destination(row)? })
        })
    }
}

/// The row's URL with its `utm_` parameters.
pub fn destination(row: &Row) -> Result<String, String> {
    let url = row.text(Field::Url).ok_or("the row has no destination")?;
    let mut cells = Vec::new();
    for &(column, parameter) in &row.layout.campaign {
        cells.push((parameter, row.source.cell(column, Field::Campaign)?));
    }
    let mut parameters = Vec::new();
    for (parameter, cell) in &cells {
        let value = cell.as_text().map(values::undamaged).transpose()?;
        parameters.extend(value.map(|value| (*parameter, value)));
    }
    Ok(campaign::tagged(url, &parameters))
}

fn choice(row: &Row, field: Field) -> Result<Option<bool>, String> {
    row.parse(field, values::flag)
}

fn flag(row: &Row, field: Field) -> Result<bool, String> {
    choice(row, field).map(Option::unwrap_or_default)
}

fn guard(row: &Row) -> Result<Option<Guard>, String> {
    // Some exports say whether there is a password, and others give it.
    let password = flag(row, Field::Password).unwrap_or(true);
    let status = row.text(Field::Status).unwrap_or_default();
    let stopped = STOPPED.iter().any(|word| status.eq_ignore_ascii_case(word))
        || choice(row, Field::Enabled)? == Some(false)
        || row.text(Field::DisabledAt).is_some_and(|text| !values::is_no_time(text));
    let causes = [
        (flag(row, Field::Banned)?, Guard::Banned),
        (password, Guard::Password),
        (stopped, Guard::Inactive),
    ];
    Ok(causes.into_iter().find_map(|(holds, guard)| holds.then_some(guard)))
}

fn has_targeting(row: &Row) -> Result<bool, String> {
    row.layout.targeting.iter().try_fold(false, |found, &column| {
        Ok(match row.source.cell(column, Field::Targeting)? {
            Cell::Empty => found,
            Cell::Text(text) => found || values::flag(&text).unwrap_or(true),
            Cell::List(_) => true,
        })
    })
}

fn rules(link: &NewLink) -> Result<Rules, Problem> {
    let NewLink { starts_at, expires_at, max_visits, redirect_status, confirm, .. } = *link;
    let forward_query = link.forward_query == Some(true);
    Ok(Rules { starts_at, expires_at, max_visits, redirect_status, forward_query, confirm }
        .checked()?)
}

impl Wanted<'_> {
    /// Applies the server's rules, as far as they need nothing that is stored.
    pub fn check(&self) -> Result<(), Problem> {
        let code = self.link.code.as_deref().map(code::imported).transpose()?;
        if self.link.purged.is_none() {
            let destination = Destination::parse(&self.link.url, self.domain)?;
            code.map_or(Ok(()), |code| destination.check_not_loop(&code))?;
        }
        labels::check_title(self.link.title.as_deref())?;
        labels::check_tags(self.link.tags.as_deref().unwrap_or_default())?;
        rules(&self.link).map(drop)
    }
}
