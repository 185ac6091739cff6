//! Deciding a create, as one compare-and-set: which link it gets, and whether that link is new.

use linkraft_core::code::Code;
use linkraft_core::shard::LinkKey;
use linkraft_core::time::Time;
use linkraft_schema::clicks::Tally;
use linkraft_schema::command::{Create, Dedupe, Naming, UrlHash};
use linkraft_schema::link::Record;
use linkraft_schema::outcome::Outcome;
use linkraft_schema::rejection::Rejection;
use linkraft_schema::state::{ClaimedResult, UrlClaim};
use linkraft_supervisor::Result;

use super::Machine;
use crate::fault_injection;
use crate::store::{Read, keys};

fn is_plain_link_to(link: &Record, create: &Create) -> bool {
    link.is_plain() && link.url == create.record.url
}

/// Whether dedupe may hand `link` to `create`.
fn matches(link: &Record, create: &Create) -> bool {
    if create.dedupe.as_ref().is_some_and(|dedupe| dedupe.keyed) {
        return link.deleted.is_none() && link.url == create.record.url;
    }
    let needs_labels = create.dedupe.as_ref().is_some_and(|dedupe| dedupe.labelled.is_some());
    is_plain_link_to(link, create) && (!needs_labels || link.has_labels_of(&create.record))
}

/// What a claim on a URL means for a create.
enum Claimed {
    Unclaimed,
    /// The claim's link has been changed or deleted.
    Outdated,
    /// The claim's link is one to the URL with other labels, or may be.
    OtherLabels,
    Answer(Outcome),
}

impl Machine {
    pub(super) fn create(&mut self, mut create: Create, now: Time) -> Result<Outcome> {
        let retry = create.retry;
        if let Some(earlier) = retry.map(|retry| self.earlier_result(retry)).transpose()?.flatten()
        {
            return self.answer_again(&create, earlier);
        }
        if !create.dated {
            create.record.created_at = now;
        }
        let outcome = match create.naming {
            Naming::Custom => self.create_custom(&create)?,
            Naming::Hashed { .. } | Naming::Drawn => self.create_generated(&create)?,
        };
        if let Some(retry) = retry {
            let result = match (&outcome, create.naming) {
                (Outcome::Created, _) => ClaimedResult::Code(create.key.code),
                (Outcome::CreatedSpare, Naming::Hashed { spare: Some(spare) }) => {
                    ClaimedResult::Code(spare)
                }
                (Outcome::Link(link), _) if self.is_past_first_version() => {
                    ClaimedResult::Found(link.code.clone())
                }
                (Outcome::Link(link), _) => ClaimedResult::Code(link.code.clone()),
                _ => return Ok(outcome),
            };
            self.claim(retry, result)?;
        }
        Ok(outcome)
    }

    /// A retry gets the link of its first attempt, as that is by now.
    fn answer_again(&self, create: &Create, earlier: ClaimedResult) -> Result<Outcome> {
        let is_found = matches!(earlier, ClaimedResult::Found(_));
        let (code, was_made) = match earlier {
            ClaimedResult::Outcome(outcome) => return Ok(outcome),
            ClaimedResult::Code(code) => (code, self.is_past_first_version()),
            ClaimedResult::Found(code) => (code, false),
        };
        let key = LinkKey { domain: create.key.domain, code };
        match self.link(&key)? {
            Some(record) if was_made => Ok(Outcome::Replayed(self.stored(key, record)?.into())),
            Some(record) => self.answer_with(key, record),
            None if is_found => Ok(Outcome::FoundElsewhere(key.code)),
            None => Ok(Outcome::MadeElsewhere(key.code)),
        }
    }

    fn occupant(&self, key: &LinkKey) -> Result<Option<Record>> {
        Ok(self.link(key)?.filter(|_| !fault_injection::is_broken("compare")))
    }

    fn store(&mut self, key: &LinkKey, create: &Create) -> Result<()> {
        let tally = (create.clicks > 0).then(|| Tally::imported(create.clicks));
        self.insert(key, &create.record, tally.as_ref())
    }

    /// The same content is the same link, and other content a conflict.
    fn create_custom(&mut self, create: &Create) -> Result<Outcome> {
        let Create { key, record: asked, .. } = create;
        let Some(link) = self.occupant(key)? else {
            if create.only_if_done {
                return Ok(Outcome::Taken);
            }
            return match self.spelling_holder(key)?.filter(|_| !create.imported) {
                Some(holder) => Ok(Outcome::SpelledAs(holder)),
                None => self.store(key, create).map(|()| Outcome::Created),
            };
        };
        let has_labels = if self.is_past_first_version() {
            link.has_labels_of(asked)
        } else {
            (&link.title, &link.tags) == (&asked.title, &asked.tags)
        };
        if has_labels && link.has_effect_of(asked) {
            return self.answer_with(key.clone(), link);
        }
        Ok(Outcome::Refused(match link.deleted {
            _ if create.only_if_done => return Ok(Outcome::Taken),
            None => Rejection::CodeTaken,
            Some(_) if link.is_purged() => Rejection::CodePurged,
            Some(_) => Rejection::CodeDeleted,
        }))
    }

    fn create_generated(&mut self, create: &Create) -> Result<Outcome> {
        let Create { key, naming, .. } = create;
        let occupant = self.occupant(key)?;
        let is_free =
            occupant.is_none() && !create.avoids_code && self.spelling_holder(key)?.is_none();
        let is_hashed = matches!(naming, Naming::Hashed { .. });
        // A URL claims a code only once its hash code is taken, and codes are never freed. So a
        // free hash code settles it, without a second read.
        let mut claims = Vec::new();
        if let Some(dedupe) = create.dedupe.as_ref().filter(|_| !(is_hashed && is_free)) {
            let occupant = occupant.filter(|link| is_hashed && is_plain_link_to(link, create));
            if let Some(outcome) = self.deduped(create, dedupe, occupant, &mut claims)? {
                return Ok(outcome);
            }
        }
        let (key, outcome) = match naming {
            _ if create.only_if_done => return Ok(Outcome::Taken),
            _ if is_free => (key.clone(), Outcome::Created),
            Naming::Hashed { spare: Some(spare) } => {
                let key = LinkKey { domain: key.domain, code: spare.clone() };
                if self.link(&key)?.is_some() || self.spelling_holder(&key)?.is_some() {
                    return Ok(Outcome::Taken);
                }
                (key, Outcome::CreatedSpare)
            }
            _ => return Ok(Outcome::Taken),
        };
        self.store(&key, create)?;
        claims.into_iter().try_for_each(|claim| self.claim_url(claim, &key.code))?;
        Ok(outcome)
    }

    /// The answer, if a link exists that the create is deduped to. Otherwise `claims` gets what a
    /// new link has to claim. `hashed` is the link under the URL's hash code, if it is to that URL.
    fn deduped(
        &mut self,
        create: &Create,
        dedupe: &Dedupe,
        hashed: Option<Record>,
        claims: &mut Vec<UrlHash>,
    ) -> Result<Option<Outcome>> {
        if let Some(digest) = dedupe.labelled {
            let labelled = UrlHash { digest, ..dedupe.url };
            if let Claimed::Answer(outcome) = self.follow(labelled, create, dedupe)? {
                return Ok(Some(outcome));
            }
            claims.push(labelled);
        }
        match (self.follow(dedupe.url, create, dedupe)?, hashed) {
            (Claimed::Answer(outcome), _) => return Ok(Some(outcome)),
            (claimed, Some(link)) if matches(&link, create) => {
                if let Claimed::Outdated = claimed {
                    self.claim_url(dedupe.url, &create.key.code)?;
                }
                return self.share(create.key.clone(), link, create).map(Some);
            }
            // The URL keeps its link, and the new one is found by its labels.
            (Claimed::OtherLabels, _) | (_, Some(_)) => {}
            (Claimed::Unclaimed | Claimed::Outdated, None) => claims.push(dedupe.url),
        }
        Ok(None)
    }

    fn follow(&mut self, claim: UrlHash, create: &Create, dedupe: &Dedupe) -> Result<Claimed> {
        let Some(UrlClaim(code)) = self.table.get(&keys::url_claim(claim))? else {
            return Ok(Claimed::Unclaimed);
        };
        let key = LinkKey { domain: create.key.domain, code };
        Ok(match self.link(&key)? {
            Some(link) if matches(&link, create) => Claimed::Answer(self.share(key, link, create)?),
            Some(link) if is_plain_link_to(&link, create) => Claimed::OtherLabels,
            Some(_) => Claimed::Outdated,
            None if !dedupe.ruled_out.contains(&key.code) => {
                Claimed::Answer(Outcome::ClaimedElsewhere(key.code))
            }
            None if dedupe.labelled.is_some() => Claimed::OtherLabels,
            None => Claimed::Outdated,
        })
    }

    fn claim_url(&mut self, claim: UrlHash, code: &Code) -> Result<()> {
        self.table.put(keys::url_claim(claim), &UrlClaim(code.clone()))
    }

    fn share(&mut self, key: LinkKey, mut link: Record, create: &Create) -> Result<Outcome> {
        let is_rerun = create.imported && link.created_by == create.record.created_by;
        if !link.shared && !is_rerun {
            link.shared = true;
            self.table.put(keys::of_link(keys::LINK, &key), &link)?;
        }
        self.answer_with(key, link)
    }

    pub(super) fn share_if_matching(&mut self, create: &Create) -> Result<Outcome> {
        match self.link(&create.key)? {
            Some(link) if matches(&link, create) => self.share(create.key.clone(), link, create),
            _ => Ok(Outcome::Taken),
        }
    }
}
