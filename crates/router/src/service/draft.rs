//! Checking a request for a link, and choosing the shard that decides it.
//!
//! A request with a custom code is decided by that code's shard, and one with dedupe by the shard
//! of its URL's hash. With neither, the hash of the idempotency key picks the shard. If there is no
//! such key either, the drawn code does.

use linkraft_core::api::NewLink;
use linkraft_core::code::{self, Code};
use linkraft_core::destination::Destination;
use linkraft_core::domain::DomainId;
use linkraft_core::preset::Strategy;
use linkraft_core::problem::Problem;
use linkraft_core::shard::{self, LinkKey, Point};
use linkraft_core::time::Time;
use linkraft_core::{labels, limits};
use linkraft_schema::command::{Create, Dedupe, Naming, UrlHash};
use linkraft_schema::fingerprint::Form;
use linkraft_schema::link::{Deletion, Origin, Record, Rules};

use super::{Action, IdempotencyKey, Principal};
use crate::codes::{hash_code, is_obscene};
use crate::directory::DomainIndex;

/// A checked request.
pub struct Draft {
    pub create: Create,
    pub plan: Plan,
}

/// What stays with the router while a request is at its shard.
pub struct Plan {
    /// The request's position in its batch.
    pub position: usize,
    pub destination: Destination,
    /// The point whose shard decides, unless the drawn code picks it.
    pub point: Option<Point>,
    pub needs_code: bool,
    /// Whether the destination is under a host of this cluster, and so may lead on.
    pub leads_home: bool,
    /// Why the request is refused, unless it has been carried out before.
    pub objection: Option<Box<Problem>>,
}

fn check_count(field: &'static str, count: Option<u64>) -> Result<u64, Problem> {
    let count = count.unwrap_or_default();
    if count > limits::COUNT {
        return Err(Problem::invalid(field, format!("{field} is at most {}", limits::COUNT)));
    }
    Ok(count)
}

/// The record that a request asks for, with its URL still empty.
fn record_of(request: &NewLink, principal: &Principal) -> Result<Record, Problem> {
    let purged = request.purged.unwrap_or_default();
    if (purged && request.deleted_at.is_none())
        || (request.deleted_at.is_some() && request.code.is_none())
    {
        return Err(Problem::invalid(
            "deleted_at",
            "purged needs deleted_at, and deleted_at needs code",
        ));
    }
    let bare = Record {
        created_at: request.created_at.unwrap_or_default(),
        updated_at: request.updated_at.filter(|&updated| Some(updated) != request.created_at),
        version: check_count("version", request.version)?.max(1),
        deleted: request.deleted_at.map(|at| Deletion { at, by: principal.actor(), purged }),
        origin: if request.code.is_some() { Origin::Custom } else { Origin::Generated },
        ..Record::default()
    };
    if purged {
        return Ok(bare);
    }
    let rules = Rules {
        starts_at: request.starts_at,
        expires_at: request.expires_at,
        max_visits: request.max_visits,
        redirect_status: request.redirect_status,
        forward_query: request.forward_query.unwrap_or_default(),
        confirm: request.confirm,
    };
    Ok(Record {
        title: labels::check_title(request.title.as_deref())?,
        tags: labels::check_tags(request.tags.as_deref().unwrap_or_default())?,
        rules: rules.checked()?,
        visits: check_count("visits", request.visits)?,
        shared: request.shared.unwrap_or_default(),
        disabled: (request.disabled == Some(true)).then(|| principal.actor()),
        #[cfg(feature = "next-format")]
        note: request.note.clone(),
        ..bare
    })
}

/// The digest of a URL's claim for a link with these labels, if there are any. It is stored, so
/// what it is made of never changes.
fn labelled_digest(index: &DomainIndex, url: UrlHash, record: &Record) -> Option<u128> {
    (record.title.is_some() || !record.tags.is_empty()).then(|| {
        // No tag is empty or has a line break, so no other labels give this text.
        let tags: String =
            labels::tag_set(&record.tags).into_iter().map(|tag| tag + "\n").collect();
        let text = format!("{tags}\n{}", record.title.as_deref().unwrap_or_default());
        index.keyed_hash(b'l', &url.digest.to_be_bytes(), &text)[0]
    })
}

/// The claim for a URL together with a caller's key. It is stored, so what it is made of never
/// changes.
fn keyed_dedupe(
    index: &DomainIndex,
    domain: DomainId,
    key: &str,
    url: &str,
) -> Result<Dedupe, Problem> {
    // An empty key, as an unset variable gives, would make unrelated requests share a link.
    if !(1..=limits::IDEMPOTENCY_KEY_BYTES).contains(&key.len()) {
        let detail = format!("a dedupe key has 1 to {} bytes", limits::IDEMPOTENCY_KEY_BYTES);
        return Err(Problem::invalid("dedupe_key", detail));
    }
    // No URL has a line break, so no other pair gives this text.
    let [digest, number] = index.keyed_hash(b'k', &domain.to_be_bytes(), &format!("{url}\n{key}"));
    let url = UrlHash { point: number as Point, digest };
    Ok(Dedupe { url, labelled: None, ruled_out: Vec::new(), keyed: true })
}

pub fn check_expiry(expires_at: Option<Time>) -> Result<(), Problem> {
    match expires_at.filter(|&time| time <= Time::now()) {
        None => Ok(()),
        Some(time) => Err(Problem::invalid(
            "expires_at",
            format!("the expiry, {time}, is in the past; give a later time, or disable the link"),
        )),
    }
}

impl Draft {
    /// Refuses the request, unless its shard finds that it has been carried out before. A check
    /// whose verdict can change uses this, so that a retry still gets its first answer.
    pub fn object(&mut self, problem: Problem) {
        self.plan.objection.get_or_insert(problem.into());
        (self.create.only_if_done, self.plan.needs_code) = (true, false);
    }

    pub fn new(
        principal: &Principal,
        domain: DomainId,
        request: &NewLink,
        idempotency_key: Option<&IdempotencyKey<'_>>,
    ) -> Result<Self, Problem> {
        let (index, domain) = (&principal.index, principal.index.domain(domain));
        let mut record = record_of(request, principal)?;
        let imported = request.is_imported();
        let (mut destination, mut verdict) = if record.is_purged() {
            let allowed = principal.authorize(Action::PurgeLinks);
            (Destination::default(), allowed.map_err(|problem| problem.at("purged")))
        } else {
            let destination = Destination::parse_any_scheme(&request.url, domain)?;
            let expiry = record.rules.expires_at.filter(|_| !imported);
            let verdict = destination.check_scheme(domain).and(check_expiry(expiry));
            (destination, verdict)
        };
        let leads_home = index.by_host(destination.host()).is_some();
        record.url = std::mem::take(&mut destination.url);
        let stored_form = |code: &str| {
            if imported { code::imported(code) } else { code::custom(code, domain.ignore_case) }
        };
        let custom = request.code.as_deref().map(stored_form).transpose()?;
        let is_hashed = domain.strategy == Strategy::Hash;
        let dedupe_key = request.dedupe_key.as_deref().filter(|_| custom.is_none());
        let dedupes = custom.is_none()
            && dedupe_key.is_none()
            && request.dedupe.unwrap_or(is_hashed && record.is_plain());
        if dedupes && !record.is_plain() {
            let detail = "only plain links can be deduped: those with no start, expiry, visit limit, confirmation or redirect settings, and not disabled";
            return Err(Problem::invalid("dedupe", detail));
        }

        let (mut code, mut naming, mut dedupe, mut point) =
            (Code::default(), Naming::Drawn, None, None::<Point>);
        if let Some(custom) = custom {
            verdict = verdict.and(domain.check_not_shadowed(&custom));
            (point, code, naming) =
                (Some(shard::point(domain.id, &custom)), custom, Naming::Custom);
        } else if let Some(key) = dedupe_key {
            let keyed = keyed_dedupe(index, domain.id, key, &record.url)?;
            (point, dedupe) = (Some(keyed.url.point), Some(keyed));
        } else if dedupes {
            let [digest, number] = index.keyed_hash(b'u', &domain.id.to_be_bytes(), &record.url);
            let mut url = UrlHash { point: number as Point, digest };
            let labelled =
                request.dedupe.is_none().then(|| labelled_digest(index, url, &record)).flatten();
            if is_hashed {
                (code, naming) =
                    (hash_code(domain, number, &destination)?, Naming::Hashed { spare: None });
                url.point = shard::point(domain.id, &code);
            }
            (point, dedupe) = (
                Some(url.point),
                Some(Dedupe { url, labelled, ruled_out: Vec::new(), keyed: false }),
            );
        }
        let clicks = check_count("clicks", request.clicks)?;
        let form = || {
            Form::create(domain.id, &code, dedupes, &record, clicks)
                .and_if_set("dedupe_key", &dedupe_key)
        };
        let retry = principal.retry(idempotency_key, point, form);
        record.created_by = principal.key.id;

        let point = retry.map(|retry| retry.point).or(point);
        let avoids_code = matches!(naming, Naming::Hashed { .. }) && is_obscene(&code);
        // Most large batches have such a hash code, so waiting to be asked would cost them a round.
        let needs_code = naming == Naming::Drawn || avoids_code;
        let plan =
            Plan { position: 0, destination, point, needs_code, leads_home, objection: None };
        let create = Create {
            dated: request.created_at.is_some(),
            clicks,
            dedupe,
            retry,
            generation: domain.generation,
            imported,
            avoids_code,
            ..Create::new(LinkKey { domain: domain.id, code }, naming, record)
        };
        let mut draft = Self { create, plan };
        if let Err(problem) = verdict {
            draft.object(problem);
        }
        Ok(draft)
    }
}
