//! Judging links that are written by the thousand. Each has a serial number, from which its URL
//! follows, so the record of a link is no more than its code.

use std::ops::Range;

use linkraft_core::api::Link;
use rand::prelude::*;

const URL_START: &str = "https://example.com/bulk/";
/// One fault can lose a whole shard.
const MOST_FINDINGS: usize = 100;

pub struct BulkLedger {
    url_bytes: usize,
    /// By serial number: the code of each link that was acknowledged.
    codes: Vec<Option<Box<str>>>,
}

/// One comparison of a range of serial numbers with what the store lists.
pub struct BulkComparison {
    serials: Range<usize>,
    was_listed: Vec<bool>,
    findings: Vec<String>,
}

impl BulkLedger {
    pub fn new(url_bytes: usize) -> Self {
        Self { url_bytes, codes: Vec::new() }
    }

    /// How many serial numbers have been given out.
    pub fn issued(&self) -> usize {
        self.codes.len()
    }

    pub fn issue(&mut self, count: usize) -> Range<usize> {
        let first = self.issued();
        self.codes.resize(first + count, None);
        first..first + count
    }

    /// Its padding is random, so that compression does not make the store small.
    pub fn url(&self, serial: usize) -> String {
        let (mut url, mut rng) =
            (format!("{URL_START}{serial}/"), SmallRng::seed_from_u64(serial as u64));
        while url.len() < self.url_bytes {
            url += &format!("{:032x}", rng.random::<u128>());
        }
        url
    }

    pub fn acknowledge(&mut self, serial: usize, code: &str) {
        self.codes[serial] = Some(code.into());
    }

    pub fn code(&self, serial: usize) -> Option<&str> {
        self.codes.get(serial)?.as_deref()
    }

    pub fn acknowledged(&self) -> usize {
        self.codes.iter().flatten().count()
    }
}

impl BulkComparison {
    pub fn of(serials: Range<usize>) -> Self {
        Self { was_listed: vec![false; serials.len()], serials, findings: Vec::new() }
    }

    /// A link that was never acknowledged may be listed, but only once and only as it was sent.
    pub fn see(&mut self, ledger: &BulkLedger, link: &Link) {
        let Link { code, url, .. } = link;
        let serial = url.strip_prefix(URL_START).and_then(|rest| rest.split('/').next());
        let serial = serial.and_then(|serial| serial.parse().ok());
        let sent = |serial: &usize| self.serials.contains(serial) && ledger.url(*serial) == *url;
        let finding = match serial.filter(sent) {
            None => format!("wrong link: {code} leads to {url}, which nobody asked for"),
            Some(serial) => {
                let was_listed = &mut self.was_listed[serial - self.serials.start];
                if std::mem::replace(was_listed, true) {
                    format!("made twice: bulk link {serial} is also stored as {code}")
                } else if let Some(promised) = ledger.code(serial).filter(|known| known != code) {
                    format!("wrong link: bulk link {serial} was given {promised}, but is {code}")
                } else {
                    return;
                }
            }
        };
        self.findings.extend((self.findings.len() < MOST_FINDINGS).then_some(finding));
    }

    pub fn findings(self, ledger: &BulkLedger) -> Vec<String> {
        let unlisted = self.serials.zip(self.was_listed).filter(|&(_, was_listed)| !was_listed);
        let lost = unlisted.filter_map(|(serial, _)| {
            Some(format!("lost: bulk link {serial}, acknowledged as {}", ledger.code(serial)?))
        });
        lost.take(MOST_FINDINGS).chain(self.findings).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Links 0 and 1 are acknowledged as `a` and `b`, and link 2 is in doubt.
    fn kinds_found(listed: &[(&str, usize)]) -> Vec<String> {
        let mut ledger = BulkLedger::new(60);
        let mut comparison = BulkComparison::of(ledger.issue(3));
        ledger.acknowledge(0, "a");
        ledger.acknowledge(1, "b");
        for &(code, serial) in listed {
            let time = "2027-01-01T00:00:00Z";
            let link = serde_json::json!({
                "code": code, "domain": "", "short_url": "", "url": ledger.url(serial),
                "created_at": time, "created_by": "k1", "updated_at": time, "version": 1, "clicks": 0,
            });
            comparison.see(&ledger, &serde_json::from_value(link).unwrap());
        }
        let findings = comparison.findings(&ledger);
        findings.iter().map(|finding| finding.split(':').next().unwrap().into()).collect()
    }

    #[test]
    fn a_link_in_doubt_may_be_stored_or_not() {
        assert!(kinds_found(&[("a", 0), ("b", 1)]).is_empty());
        assert!(kinds_found(&[("a", 0), ("b", 1), ("c", 2)]).is_empty());
    }

    #[test]
    fn lost_swapped_doubled_and_unknown_links_are_found() {
        assert_eq!(kinds_found(&[("a", 0)]), ["lost"]);
        assert_eq!(kinds_found(&[("a", 1), ("b", 0)]), ["wrong link", "wrong link"]);
        assert_eq!(kinds_found(&[("a", 0), ("b", 1), ("c", 2), ("d", 2)]), ["made twice"]);
        assert_eq!(kinds_found(&[("a", 0), ("b", 1), ("c", 3)]), ["wrong link"]);
    }
}
