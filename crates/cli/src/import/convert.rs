//! Turning a row into requests for links.

use linkraft_client::{NewLink, Problem, Time};
use linkraft_core::destination::Destination;
use linkraft_core::domain::Domain;
use linkraft_core::{code, labels};
use linkraft_schema::link::Rules;

use super::columns::{Cell, Field, Row};
use super::routes::{Name, Routes};
use super::values;
use crate::dates::Order;

/// Statuses of links that no longer redirect. Bitly's hidden and archived ones still do.
const STOPPED: [&str; 8] =
    ["inactive", "disabled", "deactivated", "deleted", "expired", "blocked", "banned", "suspended"];

pub struct Converter<'a> {
    pub routes: &'a Routes<'a>,
    pub order: Option<Order>,
    pub forward_query: bool,
}

/// A link to make.
pub struct Wanted<'a> {
    pub link: NewLink,
    pub domain: &'a Domain,
    /// Why it comes in disabled, where the file does not say so itself.
    pub guard: Option<Guard>,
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
    pub fn links(&self, row: &Row) -> Result<Vec<Wanted<'a>>, String> {
        let guard = guard(row)?;
        let mut model = Some(self.request(row, guard.is_some())?);
        let names = self.routes.names(row)?;
        let mut links = Vec::with_capacity(names.len());
        for Name { domain, code, .. } in names {
            // The clicks are the row's, so only its first name gets them.
            let again = || NewLink {
                clicks: None,
                ..links.first().map(|first: &Wanted| first.link.clone()).unwrap_or_default()
            };
            let link = NewLink {
                domain: Some(domain.name.clone()),
                code,
                ..model.take().unwrap_or_else(again)
            };
            links.push(Wanted { link: repeatable(link), domain, guard });
        }
        Ok(links)
    }

    fn request(&self, row: &Row, guarded: bool) -> Result<NewLink, String> {
        let time = |field: Field| -> Result<Option<Time>, String> {
            row.text(field).map_or(Ok(None), |text| values::time(text, self.order))
        };
        // Zero says nothing, or stands for "no limit".
        let count = |field: Field| -> Result<Option<u64>, String> {
            Ok(row.text(field).map_or(Ok(None), values::count)?.filter(|&count| count > 0))
        };
        let (deleted_at, purged) = (time(Field::DeletedAt)?, flag(row, Field::Purged)?);
        let url =
            row.text(Field::Url).or(purged.then_some("")).ok_or("the row has no destination")?;
        let tags = match row.cell(Field::Tags) {
            Cell::Empty => Vec::new(),
            Cell::Text(text) => values::list(text, row.tags_by_bar),
            Cell::List(items) => items.clone(),
        };
        let status = count(Field::RedirectStatus)?.map(u16::try_from).transpose();
        Ok(NewLink {
            title: row.text(Field::Title).map(String::from),
            tags: (!tags.is_empty()).then_some(tags),
            starts_at: time(Field::StartsAt)?,
            expires_at: time(Field::ExpiresAt)?,
            max_visits: count(Field::MaxVisits)?,
            redirect_status: status
                .map_err(|_| "the redirect status is not 301, 302, 307 or 308")?,
            forward_query: (flag(row, Field::ForwardQuery)? || self.forward_query && !purged)
                .then_some(true),
            disabled: (flag(row, Field::Disabled)? || guarded).then_some(true),
            imported: Some(true),
            created_at: time(Field::CreatedAt)?,
            updated_at: time(Field::UpdatedAt)?,
            version: count(Field::Version)?,
            clicks: count(Field::Clicks)?,
            visits: count(Field::VisitsUsed)?,
            shared: flag(row, Field::Shared)?.then_some(true),
            deleted_at,
            purged: purged.then_some(true),
            ..NewLink::new(url)
        })
    }
}

fn flag(row: &Row, field: Field) -> Result<bool, String> {
    row.text(field).map_or(Ok(false), values::flag)
}

fn guard(row: &Row) -> Result<Option<Guard>, String> {
    // Some exports say whether there is a password, and others give it.
    let password = flag(row, Field::Password).unwrap_or(true);
    let status = row.text(Field::Status).unwrap_or_default();
    let stopped = STOPPED.iter().any(|word| status.eq_ignore_ascii_case(word));
    let causes = [
        (flag(row, Field::Banned)?, Guard::Banned),
        (password, Guard::Password),
        (stopped, Guard::Inactive),
    ];
    Ok(causes.into_iter().find_map(|(holds, guard)| holds.then_some(guard)))
}

fn rules(link: &NewLink) -> Result<Rules, Problem> {
    let NewLink { starts_at, expires_at, max_visits, redirect_status, .. } = *link;
    let forward_query = link.forward_query == Some(true);
    Ok(Rules {
        starts_at,
        expires_at,
        max_visits,
        redirect_status,
        forward_query,
        confirm: link.confirm,
    }
    .checked()?)
}

/// Makes a second run find the link that the first one made.
fn repeatable(link: NewLink) -> NewLink {
    if link.code.is_some() {
        return link;
    }
    if rules(&link) == Ok(Rules::default()) && link.disabled.is_none() {
        return NewLink { dedupe: Some(true), ..link };
    }
    // Only plain links can be found by their URL.
    let content = blake3::hash(format!("{link:?}").as_bytes()).to_hex();
    NewLink { idempotency_key: Some(format!("import-{}", &content[..32])), ..link }
}

impl Wanted<'_> {
    /// Applies the server's rules, as far as they need nothing that is stored.
    pub fn check(&self) -> Result<(), Problem> {
        let code = self.link.code.as_deref().map(|code| code::imported(code)).transpose()?;
        if self.link.purged.is_none() {
            let destination = Destination::parse(&self.link.url, self.domain)?;
            code.map_or(Ok(()), |code| destination.check_not_loop(&code))?;
        }
        labels::check_title(self.link.title.as_deref())?;
        labels::check_tags(self.link.tags.as_deref().unwrap_or_default())?;
        rules(&self.link).map(drop)
    }
}
