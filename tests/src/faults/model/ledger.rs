//! Every link that a run was promised, and whether the answers and the store agree with that.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use linkraft_core::api::Link;

use super::history::{Create, History, Key, Look, Made, Seen};

/// It lives for a whole run, so that a late round cannot lose or reissue an early round's code.
#[derive(Default)]
pub struct Ledger {
    owners: HashMap<Key, Arc<Made>>,
    by_url: HashMap<String, Arc<Made>>,
    /// URLs whose create may have been applied.
    doubtful: HashSet<String>,
    /// Codes that are edited, and so have no one URL.
    contested: HashSet<(String, String)>,
}

impl Ledger {
    pub fn links(&self) -> impl Iterator<Item = &Arc<Made>> {
        self.owners.values()
    }

    /// Enters a round's creates, and names those that contradict an earlier answer.
    pub fn enter(&mut self, history: &History) -> Vec<String> {
        let contested = history.contests.keys();
        self.contested.extend(contested.map(|key| (key.domain.host.into(), key.code.clone())));
        let mut wrong = Vec::new();
        for create in &history.creates {
            match create {
                Create::Unknown(url) => drop(self.doubtful.insert(url.clone())),
                Create::Acknowledged(made) => {
                    let Made { key, url, .. } = &**made;
                    let owner = self.owners.entry(key.clone()).or_insert_with(|| made.clone());
                    if owner.url != *url {
                        wrong.push(format!("two owners: {key} went to {} and {url}", owner.url));
                    }
                    let first = self.by_url.entry(url.clone()).or_insert_with(|| made.clone());
                    if first.key != *key {
                        wrong.push(format!("two links: {url} got {} and {key}", first.key));
                    }
                }
            }
        }
        wrong
    }

    /// Compares what the store lists with the `promised` links, which must all be among them.
    pub fn compare<'a>(
        &self,
        listed: &[Link],
        promised: impl Iterator<Item = &'a Arc<Made>>,
    ) -> Vec<String> {
        let mut wrong = Vec::new();
        let mut stored: HashMap<&str, &Link> = HashMap::new();
        for link in listed {
            let Link { domain, code, url, .. } = link;
            if self.contested.contains(&(domain.clone(), code.clone())) {
                continue;
            }
            if let Some(first) = stored.insert(url, link) {
                wrong.push(format!("two links: {url} is stored as {} and {code}", first.code));
            }
            if !self.by_url.contains_key(url) && !self.doubtful.contains(url) {
                wrong.push(format!("applied though refused: {domain}/{code} leads to {url}"));
            }
        }
        for made in promised {
            let Made { key, url, .. } = &**made;
            let link = stored.get(url.as_str());
            if !link.is_some_and(|link| link.domain == key.domain.host && link.code == key.code) {
                wrong.push(format!("lost: {key}, acknowledged for {url}, is not stored"));
            }
        }
        wrong
    }
}

/// Names the looks at acknowledged links that showed anything but the link, or nothing at all.
pub fn check_looks(looks: &[Look]) -> Vec<String> {
    let mut wrong = Vec::new();
    let mut limited: HashMap<&Key, Vec<&Look>> = HashMap::new();
    for look in looks {
        let Made { key, url, max_visits, .. } = &*look.link;
        let kind = match &look.seen {
            Seen::Nothing => None,
            Seen::Redirect(seen) if seen == url => None,
            Seen::Link(seen) if seen.url == *url && !seen.deleted => None,
            Seen::Gone if max_visits.is_some() => None,
            Seen::Missing => Some("false 404"),
            _ => Some("wrong redirect"),
        };
        if let Some(kind) = kind {
            let Look { seen, router, .. } = look;
            wrong.push(format!("{kind}: {key}, made for {url}, gave {seen:?} through {router:?}"));
        }
        if max_visits.is_some() {
            limited.entry(key).or_default().push(look);
        }
    }
    wrong.extend(limited.values().filter_map(|looks| check_visits(looks)));
    wrong
}

/// A limited link grants no more than its visits, and refuses only once all may have been used.
fn check_visits(looks: &[&Look]) -> Option<String> {
    let Made { key, max_visits, .. } = &*looks.first()?.link;
    let max = (*max_visits)? as usize;
    let granted = looks.iter().filter(|look| matches!(look.seen, Seen::Redirect(_))).count();
    if granted > max {
        return Some(format!("too many visits: {key} allows {max} and gave {granted}"));
    }
    let refused = looks.iter().filter(|look| look.seen == Seen::Gone);
    let first_refusal = refused.map(|look| look.span.end).min()?;
    let may_count = |look: &&&Look| look.seen != Seen::Gone && look.span.start < first_refusal;
    let used = looks.iter().filter(may_count).count();
    (used < max).then(|| format!("too few visits: {key} allows {max} and was gone after {used}"))
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::faults::model::history::{HASH, Span};

    fn made(code: &str, url: &str, max_visits: Option<u64>) -> Arc<Made> {
        Arc::new(Made {
            key: Key { domain: &HASH, code: code.into() },
            url: url.into(),
            max_visits,
            round: 1,
        })
    }

    fn stored(code: &str, url: &str) -> Link {
        let at = "2026-01-01T00:00:00Z";
        let link = serde_json::json!({
            "code": code, "domain": HASH.host, "short_url": "", "url": url, "created_at": at,
            "created_by": linkraft_core::api::KeyId::default(), "updated_at": at,
            "version": 1, "clicks": 0,
        });
        serde_json::from_value(link).unwrap()
    }

    fn kinds(wrong: Vec<String>) -> Vec<String> {
        wrong.iter().map(|line| line.split(':').next().unwrap().into()).collect()
    }

    #[test]
    fn a_code_or_url_that_is_acknowledged_twice_over_is_named() {
        let creates = [("a", "u"), ("a", "u"), ("a", "v"), ("b", "u")]
            .map(|(code, url)| Create::Acknowledged(made(code, url, None)));
        let history = History { creates: creates.into(), ..History::default() };
        assert_eq!(kinds(Ledger::default().enter(&history)), ["two owners", "two links"]);
    }

    #[test]
    fn the_store_holds_what_was_acknowledged_and_nothing_that_was_refused() {
        let creates = vec![Create::Acknowledged(made("a", "u", None)), Create::Unknown("v".into())];
        let mut ledger = Ledger::default();
        assert!(ledger.enter(&History { creates, ..History::default() }).is_empty());
        let compare = |listed: &[Link]| kinds(ledger.compare(listed, ledger.links()));
        assert!(compare(&[stored("a", "u"), stored("b", "v")]).is_empty());
        assert_eq!(compare(&[stored("b", "v"), stored("c", "v")]), ["two links", "lost"]);
        assert_eq!(compare(&[stored("a", "u"), stored("b", "w")]), ["applied though refused"]);
    }

    #[test]
    fn a_link_gives_its_url_and_exactly_its_visits() {
        let check = |max_visits, seen: &[Seen]| {
            let start = Instant::now();
            let span = Span { start, end: start + std::time::Duration::from_secs(1) };
            let link = made("a", "u", max_visits);
            let look = |seen: &Seen| Look {
                link: link.clone(),
                router: None,
                is_redirect: true,
                span,
                seen: seen.clone(),
            };
            kinds(check_looks(&seen.iter().map(look).collect::<Vec<_>>()))
        };
        let hit = || Seen::Redirect("u".into());
        assert!(check(Some(2), &[hit(), Seen::Nothing, Seen::Gone]).is_empty());
        assert_eq!(check(Some(2), &[hit(), hit(), hit()]), ["too many visits"]);
        assert_eq!(check(Some(2), &[hit(), Seen::Gone]), ["too few visits"]);
        assert_eq!(check(None, &[Seen::Missing, Seen::Gone]), ["false 404", "wrong redirect"]);
    }
}
