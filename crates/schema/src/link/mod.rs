//! A link as it is stored.

mod changes;

pub use changes::Edit;
use linkraft_core::api::KeyId;
use linkraft_core::domain::Domain;
use linkraft_core::preset::Strategy;
use linkraft_core::time::Time;
use linkraft_core::{labels, limits};
use serde::{Deserialize, Serialize};

use crate::rejection::Rejection;
use crate::{layout, v1, versioned};

pub const DEFAULT_REDIRECT_STATUS: u16 = 302;

/// Who disabled or deleted a link. Only an admin undoes what an admin did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Actor {
    Writer,
    Admin,
}

/// When and how a link redirects. A link with the default rules is *plain*.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub starts_at: Option<Time>,
    pub expires_at: Option<Time>,
    pub max_visits: Option<u64>,
    /// `None` is [`DEFAULT_REDIRECT_STATUS`].
    pub redirect_status: Option<u16>,
    pub forward_query: bool,
    /// `None` follows `max_visits`; see [`Self::confirms`].
    pub confirm: Option<bool>,
}

layout!(Rules {} optional {
    0: starts_at,
    1: expires_at,
    2: max_visits,
    3: redirect_status,
    4: forward_query,
    5: confirm since 2,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deletion {
    pub at: Time,
    pub by: Actor,
    pub purged: bool,
}

/// Where a link's code came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    #[default]
    Generated,
    /// Someone chose it or imported it.
    Custom,
    /// Release 0.1.0 did not record it.
    Unknown,
}

impl Origin {
    /// Whether someone chose `code`. Where that is unknown, a code is taken for chosen if the domain
    /// could not have generated it. So is a hash code's look-alike with only lower-case letters, such
    /// as `pricing`: few hash codes have that form, and no two are likely to differ only in case.
    pub fn is_custom(self, code: &str, domain: &Domain) -> bool {
        let lengths = domain.fixed_length.into()..=domain.drawn_length.into();
        match self {
            Self::Generated => false,
            Self::Custom => true,
            Self::Unknown => {
                !lengths.contains(&code.len())
                    || domain.alphabet.decode(code).is_none()
                    || (domain.strategy == Strategy::Hash
                        && code.bytes().all(|byte| byte.is_ascii_lowercase()))
            }
        }
    }
}

/// A stored link. A deleted one stays as its code's tombstone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub url: String,
    pub created_at: Time,
    pub created_by: KeyId,
    /// `None` until the first change.
    pub updated_at: Option<Time>,
    pub version: u64,
    pub title: Option<String>,
    pub tags: Vec<String>,
    pub rules: Rules,
    /// How many of `max_visits` are used.
    pub visits: u64,
    /// Whether dedupe handed it to a second request.
    pub shared: bool,
    pub disabled: Option<Actor>,
    pub deleted: Option<Deletion>,
    pub origin: Origin,
    #[cfg(feature = "next-format")]
    pub note: Option<String>,
}

layout!(Record { url, created_at, created_by, version } optional {
    0: title,
    1: tags,
    2: rules,
    3: shared,
    4: updated_at,
    5: origin,
    6: visits,
    7: disabled,
    8: deleted,
    #[cfg(feature = "next-format")]
    9: note since 3,
});
versioned!(Record, "a link", version 2, from v1::Record);

/// Whether a link redirects at a given time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    NotStarted,
    Live,
    Gone(Ended),
}

/// Why a link no longer redirects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ended {
    /// It is deleted or disabled.
    TurnedOff,
    UsedUp,
    Expired,
}

impl Rules {
    /// Whether a visitor has to press a button first.
    pub fn confirms(&self) -> bool {
        self.confirm.unwrap_or(self.max_visits.is_some())
    }

    pub fn liveness_at(&self, now: Time) -> Liveness {
        if self.expires_at.is_some_and(|expires| now >= expires) {
            Liveness::Gone(Ended::Expired)
        } else if self.starts_at.is_some_and(|starts| now < starts) {
            Liveness::NotStarted
        } else {
            Liveness::Live
        }
    }

    /// Checks the rules and gives each its one spelling.
    pub fn checked(mut self) -> Result<Self, Rejection> {
        self.redirect_status =
            self.redirect_status.filter(|&status| status != DEFAULT_REDIRECT_STATUS);
        self.confirm = self.confirm.filter(|&confirm| confirm || self.max_visits.is_some());
        if self.redirect_status.is_some_and(|status| ![301, 307, 308].contains(&status)) {
            return Err(Rejection::BadRedirectStatus);
        }
        if self.max_visits.is_some_and(|visits| !(1..=limits::COUNT).contains(&visits)) {
            return Err(Rejection::BadMaxVisits);
        }
        if self.starts_at.zip(self.expires_at).is_some_and(|(starts, expires)| expires <= starts) {
            return Err(Rejection::ExpiresBeforeStart);
        }
        Ok(self)
    }
}

impl Record {
    /// The size of its URL and labels.
    pub fn text_bytes(&self) -> usize {
        self.url.len() + self.title.iter().chain(&self.tags).map(String::len).sum::<usize>()
    }

    pub fn is_purged(&self) -> bool {
        self.deleted.is_some_and(|deletion| deletion.purged)
    }

    /// Why it does not redirect, whatever the time.
    pub fn ended(&self) -> Option<Ended> {
        if self.deleted.is_some() || self.disabled.is_some() {
            return Some(Ended::TurnedOff);
        }
        self.rules.max_visits.is_some_and(|max| self.visits >= max).then_some(Ended::UsedUp)
    }

    pub fn is_gone(&self) -> bool {
        self.ended().is_some()
    }

    /// Whether it redirects whenever it is asked, with the default settings.
    pub fn is_plain(&self) -> bool {
        self.rules == Rules::default() && self.disabled.is_none() && self.deleted.is_none()
    }

    /// Whether it does what `other` would do for a visitor.
    pub fn has_effect_of(&self, other: &Self) -> bool {
        let spelled_out = |rules: Rules| Rules { confirm: Some(rules.confirms()), ..rules };
        self.url == other.url
            && spelled_out(self.rules) == spelled_out(other.rules)
            && self.disabled.is_some() == other.disabled.is_some()
            && self.deleted.is_some() == other.deleted.is_some()
    }

    pub fn has_labels_of(&self, other: &Self) -> bool {
        self.title == other.title && labels::tag_set(&self.tags) == labels::tag_set(&other.tags)
    }

    /// Whether the code, URL, title or a tag contains `needle`, which is [`labels::folded`].
    pub fn mentions(&self, code: &str, needle: &str) -> bool {
        let labels = self.title.iter().chain(&self.tags).map(String::as_str);
        let mut texts = [code, &self.url].into_iter().chain(labels);
        texts.any(|text| labels::folded(text).contains(needle))
    }

    /// Refuses to treat a tombstone as a link.
    pub fn check_not_deleted(&self) -> Result<(), Rejection> {
        match self.deleted {
            None => Ok(()),
            Some(Deletion { purged: true, .. }) => Err(Rejection::LinkPurged),
            Some(_) => Err(Rejection::LinkDeleted),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_link_stores_one_byte_for_all_the_fields_that_it_lacks() {
        let plain =
            Record { url: "u".into(), created_by: KeyId(3), version: 1, ..Record::default() };
        // The format's version, the mask, the URL, the time, the key and the link's version.
        assert_eq!(crate::codec::encode(&plain), [2, 0, 1, b'u', 0, 3, 1][..]);
    }
}
