//! The commands on one link: get, edit, delete and undelete.

use anyhow::{Context, Result, bail};
use linkraft_client::blocking::Client;
use linkraft_client::{Cause, DeleteOptions, EditOptions, Link, LinkPatch, Time, UndeleteOptions};
use linkraft_core::labels::folded;
use serde_json::json;

use crate::hosts::{self, Hosts, ShortUrl};
use crate::output::{self, Output, listed, safe, to_the_second};
use crate::{Usage, connect, dates};

/// Names a link.
#[derive(clap::Args)]
pub struct Target {
    /// A code, or a whole short URL
    code: String,
    /// The link's domain [default: the key's own, else the default domain]
    #[arg(long)]
    domain: Option<String>,
}

impl Target {
    /// A client for the link's domain, and its code.
    pub fn find(&self) -> Result<(Client, String)> {
        let text = self.code.trim();
        let short = ShortUrl::parse(text);
        if short.path.is_empty() {
            bail!(Usage(format!("{text:?} names no code")));
        }
        let client = connect::client_in(self.domain.as_deref())?;
        // Without a scheme, s.example/a is a valid code.
        let Some(host) = short.host.filter(|_| text.contains("://")) else {
            return Ok((client, hosts::decoded(text)));
        };
        let hosts = Hosts::new(client.domains()?);
        let named = self.domain.as_ref().and_then(|name| hosts.find(&hosts::host_name(name)));
        let domain = hosts.find(&host).or(named).with_context(|| {
            format!("{host} is not the host of a domain that this key can see; give the code alone, or --domain")
        })?;
        if let Some(other) = self.domain.as_ref().filter(|_| named != Some(domain)) {
            bail!(Usage(format!("{text} is in the domain {}, not {other}", domain.name)));
        }
        Ok((client.in_domain(&domain.name), hosts::code_within(domain, short.path)))
    }
}

/// The flags that making and editing a link share.
#[derive(clap::Args)]
pub struct Settings {
    /// A label for people
    #[arg(long)]
    pub title: Option<String>,
    /// A label to filter by; repeat it for more
    #[arg(long = "tag", value_name = "TAG")]
    pub tags: Option<Vec<String>>,
    /// Answer 404 before this time: 2030-01-31, 2030-01-31T12:00:00Z, or 12h from now
    #[arg(long, value_name = "TIME", value_parser = dates::flag, alias = "starts")]
    pub starts_at: Option<Time>,
    /// Answer 410 from this time on
    #[arg(long, value_name = "TIME", value_parser = dates::flag, alias = "expires")]
    pub expires_at: Option<Time>,
    /// Redirect this many times, and then answer 410
    #[arg(long, value_name = "N")]
    pub max_visits: Option<u64>,
    /// Have a visitor press a button first, which mail scanners do not [default: true with --max-visits]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub confirm: Option<bool>,
    /// 301, 302, 307 or 308
    #[arg(long, value_name = "STATUS")]
    pub redirect_status: Option<u16>,
    /// Pass the visitor's query on to the destination
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub forward_query: Option<bool>,
    /// Answer 410 until the link is enabled
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", visible_alias = "disable")]
    pub disabled: Option<bool>,
}

#[derive(clap::Args)]
pub struct EditArgs {
    #[command(flatten)]
    target: Target,
    /// The new destination
    #[arg(long)]
    url: Option<String>,
    #[command(flatten)]
    settings: Settings,
    /// Let a disabled link redirect again
    #[arg(long, conflicts_with = "disabled")]
    enable: bool,
    /// Add a tag, where --tag would replace them all
    #[arg(long, value_name = "TAG", conflicts_with = "tags")]
    add_tag: Vec<String>,
    /// Take a tag off
    #[arg(long, value_name = "TAG", conflicts_with = "tags")]
    remove_tag: Vec<String>,
    /// Unset these fields
    #[arg(long, value_name = "FIELD", value_delimiter = ',')]
    clear: Vec<Clearable>,
    /// Refuse the edit unless the link is at this version
    #[arg(long, value_name = "N")]
    if_version: Option<u64>,
    /// Change the destination even of a link that was handed to more than one request
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Clearable {
    Title,
    Tags,
    #[value(alias = "starts_at")]
    StartsAt,
    #[value(alias = "expires_at")]
    ExpiresAt,
    #[value(alias = "max_visits")]
    MaxVisits,
    Confirm,
    #[value(alias = "redirect_status")]
    RedirectStatus,
}

#[derive(clap::Args)]
pub struct DeleteArgs {
    #[command(flatten)]
    target: Target,
    /// Also erase its destination, labels and statistics, for good (admin)
    #[arg(long)]
    purge: bool,
    /// Refuse unless the link, or its tombstone, is at this version
    #[arg(long, value_name = "N")]
    if_version: Option<u64>,
}

#[derive(clap::Args)]
pub struct UndeleteArgs {
    #[command(flatten)]
    target: Target,
    /// Refuse unless the deleted link is at this version
    #[arg(long, value_name = "N")]
    if_version: Option<u64>,
}

/// The fields that an edit can change.
fn editable(link: &Link) -> [(&'static str, Option<String>); 10] {
    let flag = |set: bool| set.then(|| "yes".to_owned());
    [
        ("url", Some(link.url.clone())),
        ("title", link.title.clone()),
        ("tags", listed(&link.tags)),
        ("starts_at", link.starts_at.map(to_the_second)),
        ("expires_at", link.expires_at.map(to_the_second)),
        ("max_visits", link.max_visits.map(|visits| visits.to_string())),
        ("confirm", link.confirm.map(|confirm| if confirm { "yes" } else { "no" }.into())),
        ("redirect_status", link.redirect_status.map(|status| status.to_string())),
        ("forward_query", flag(link.forward_query)),
        ("disabled", flag(link.disabled)),
    ]
}

/// Why the link does not redirect now, if it does not.
pub fn hindrance(link: &Link) -> Option<&'static str> {
    let now = Time::now();
    let causes = [
        (link.purged, "purged"),
        (link.deleted_at.is_some(), "deleted"),
        (link.disabled, "disabled"),
        (link.expires_at.is_some_and(|time| time <= now), "expired"),
        (link.max_visits.is_some_and(|max| link.visits >= Some(max)), "used up"),
        (link.starts_at.is_some_and(|time| time > now), "not started"),
    ];
    causes.into_iter().find_map(|(holds, name)| holds.then_some(name))
}

pub fn get(target: &Target, out: &Output) -> Result<()> {
    let (client, code) = target.find()?;
    let link = client.get(&code)?;
    let facts = [
        ("state", hindrance(&link).unwrap_or("live").into()),
        ("domain", link.domain.clone()),
        ("clicks", output::grouped(link.clicks)),
        ("created_at", format!("{} by {}", to_the_second(link.created_at), link.created_by)),
        ("version", link.version.to_string()),
    ];
    let rare = [
        ("updated_at", (link.version > 1).then(|| to_the_second(link.updated_at))),
        ("visits", link.visits.map(output::grouped)),
        ("shared", link.shared.then(|| "yes: changing its url needs --force".into())),
    ];
    let all = [("short_url", Some(link.short_url.clone()))].into_iter().chain(editable(&link));
    let all = all.chain(facts.map(|(name, value)| (name, Some(value)))).chain(rare);
    out.show(&link, || output::fields(all))
}

fn change<T>(value: Option<T>, field: Clearable, clear: &[Clearable]) -> Result<Option<Option<T>>> {
    match (value, clear.contains(&field)) {
        (Some(_), true) => bail!(Usage("a field cannot be both set and cleared".into())),
        (None, false) => Ok(None),
        (value, _) => Ok(Some(value)),
    }
}

pub fn edit(args: EditArgs, out: &Output) -> Result<()> {
    let EditArgs { settings, clear, .. } = args;
    let mut patch = LinkPatch {
        url: args.url,
        title: change(settings.title, Clearable::Title, &clear)?,
        tags: change(settings.tags, Clearable::Tags, &clear)?,
        starts_at: change(settings.starts_at, Clearable::StartsAt, &clear)?,
        expires_at: change(settings.expires_at, Clearable::ExpiresAt, &clear)?,
        max_visits: change(settings.max_visits, Clearable::MaxVisits, &clear)?,
        confirm: change(settings.confirm, Clearable::Confirm, &clear)?,
        redirect_status: change(settings.redirect_status, Clearable::RedirectStatus, &clear)?,
        forward_query: settings.forward_query.map(Some),
        disabled: settings.disabled.or(args.enable.then_some(false)).map(Some),
    };
    let retags = !args.add_tag.is_empty() || !args.remove_tag.is_empty();
    if patch == LinkPatch::default() && !retags {
        bail!(Usage("name something to change, such as --url; see linkraft edit --help".into()));
    }
    let (client, code) = args.target.find()?;
    let before = client.get(&code)?;
    let mut options = EditOptions { if_version: args.if_version, force: args.force };
    if retags {
        let removed: Vec<String> = args.remove_tag.iter().map(|tag| folded(tag.trim())).collect();
        let kept = before
            .tags
            .iter()
            .filter(|tag| patch.tags.is_none() && !removed.contains(&folded(tag)));
        patch.tags = Some(Some(kept.cloned().chain(args.add_tag).collect()));
        // The new list is right only for the tags that were read.
        options.if_version.get_or_insert(before.version);
    }
    let after = client.edit_with(&code, &patch, options)?;
    out.show(&after, || {
        let shown = |value: Option<String>| value.unwrap_or_else(|| "(none)".into());
        let pairs = editable(&before).into_iter().zip(editable(&after));
        let changes: Vec<_> = pairs
            .filter(|(old, new)| old != new)
            .map(|((name, old), (_, new))| {
                (name, Some(format!("{} -> {}", shown(old), shown(new))))
            })
            .collect();
        let short_url = safe(&after.short_url);
        if after.version == before.version {
            return format!("{short_url} was like that already");
        }
        format!(
            "Changed {short_url}, now at version {}\n{}",
            after.version,
            output::fields(changes)
        )
    })
}

pub fn delete(args: &DeleteArgs, out: &Output) -> Result<()> {
    let (client, code) = args.target.find()?;
    let before = match client.get(&code) {
        Err(error) if error.is(Cause::Deleted) => None,
        found => Some(found?),
    };
    client.delete_with(&code, DeleteOptions { if_version: args.if_version, purge: args.purge })?;
    let result = json!({"code": code, "deleted": true, "purged": args.purge, "was": before});
    out.show(&result, || {
        let verb = if args.purge { "Purged" } else { "Deleted" };
        let said = match &before {
            Some(link) => format!("{verb} {}, which led to {}", link.short_url, link.url),
            None if args.purge => format!("Purged {code}, which was deleted already"),
            None => format!("{code} was deleted already"),
        };
        safe(&said).into()
    })
}

pub fn undelete(args: &UndeleteArgs, out: &Output) -> Result<()> {
    let (client, code) = args.target.find()?;
    let link = client.undelete_with(&code, UndeleteOptions { if_version: args.if_version })?;
    let but = hindrance(&link).map(|state| format!(", but is {state}")).unwrap_or_default();
    out.show(&link, || safe(&format!("{} leads to {}{but}", link.short_url, link.url)).into())
}
