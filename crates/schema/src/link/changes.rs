//! What an edit, a delete and an undelete make of a link.

use linkraft_core::time::Time;

use super::{Actor, Deletion, Record, Rules};
use crate::layout;
use crate::rejection::Rejection;

impl Record {
    /// Refuses a change that is meant for other versions. `None` allows any.
    pub fn check_version(&self, allowed: Option<&[u64]>) -> Result<(), Rejection> {
        if allowed.is_some_and(|versions| !versions.contains(&self.version)) {
            return Err(Rejection::StaleVersion { current: self.version });
        }
        Ok(())
    }

    /// The link after an edit whose URL, title and tags are already in their stored form.
    pub fn edited(&self, patch: &Edit, by: Actor, now: Time) -> Result<Self, Rejection> {
        self.check_not_deleted()?;
        self.check_version(patch.if_version.as_deref())?;
        let mut next = self.clone();
        if let Some(url) = patch.url.as_ref().filter(|&url| *url != self.url) {
            if self.shared && !patch.force {
                return Err(Rejection::SharedLink);
            }
            next.url = url.clone();
        }
        next.title = patch.title.clone().unwrap_or(next.title);
        next.tags = patch.tags.clone().unwrap_or(next.tags);
        next.rules = Rules {
            starts_at: patch.starts_at.unwrap_or(self.rules.starts_at),
            expires_at: patch.expires_at.unwrap_or(self.rules.expires_at),
            max_visits: patch.max_visits.unwrap_or(self.rules.max_visits),
            redirect_status: patch.redirect_status.unwrap_or(self.rules.redirect_status),
            forward_query: patch.forward_query.unwrap_or(self.rules.forward_query),
            confirm: patch.confirm.unwrap_or(self.rules.confirm),
        }
        .checked()?;
        match patch.disabled {
            Some(true) => next.disabled = self.disabled.max(Some(by)),
            Some(false) if self.disabled > Some(by) => {
                return Err(Rejection::DisabledByAdmin);
            }
            Some(false) => next.disabled = None,
            None => {}
        }
        Ok(self.succeeded_by(next, now))
    }

    pub fn after_delete(&self, purge: bool, by: Actor, now: Time) -> Self {
        let at = self.deleted.map_or(now, |earlier| earlier.at);
        let by = self.deleted.map_or(by, |earlier| earlier.by.max(by));
        let deleted = Some(Deletion { at, by, purged: purge || self.is_purged() });
        // Creation time and creator stay, because the list index finds the tombstone by them.
        let Self { created_at, created_by, origin, .. } = *self;
        let bare = Self { created_at, created_by, origin, ..Self::default() };
        let kept = if purge && !self.is_purged() { bare } else { self.clone() };
        self.succeeded_by(Self { deleted, ..kept }, now)
    }

    pub fn after_undelete(&self, by: Actor, now: Time) -> Result<Self, Rejection> {
        if self.is_purged() {
            self.check_not_deleted()?;
        }
        if self.deleted.is_some_and(|deletion| deletion.by > by) {
            return Err(Rejection::DeletedByAdmin);
        }
        Ok(self.succeeded_by(Self { deleted: None, ..self.clone() }, now))
    }

    #[cfg(feature = "next-format")]
    pub fn with_note(&self, note: &str, now: Time) -> Result<Self, Rejection> {
        self.check_not_deleted()?;
        Ok(self.succeeded_by(Self { note: Some(note.into()), ..self.clone() }, now))
    }

    /// Makes `next` the next version, unless nothing changed.
    fn succeeded_by(&self, next: Self, now: Time) -> Self {
        if next == *self {
            return next;
        }
        Self { version: self.version.saturating_add(1), updated_at: Some(now), ..next }
    }
}

/// A checked change to a link, with its conditions. `None` leaves a field alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Edit {
    pub url: Option<String>,
    pub title: Option<Option<String>>,
    pub tags: Option<Vec<String>>,
    pub starts_at: Option<Option<Time>>,
    pub expires_at: Option<Option<Time>>,
    pub max_visits: Option<Option<u64>>,
    pub redirect_status: Option<Option<u16>>,
    pub forward_query: Option<bool>,
    pub disabled: Option<bool>,
    /// The link must be at one of these versions.
    pub if_version: Option<Vec<u64>>,
    /// Change the URL even of a shared link.
    pub force: bool,
    pub confirm: Option<Option<bool>>,
}

layout!(Edit {} optional {
    0: url,
    1: title,
    2: tags,
    3: starts_at,
    4: expires_at,
    5: max_visits,
    6: redirect_status,
    7: forward_query,
    8: disabled,
    9: if_version,
    10: force,
    11: confirm since 2,
});

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: fn() -> Time = || Time::from_millis(5);

    fn link() -> Record {
        Record {
            url: "https://a.example/".into(),
            title: Some("A".into()),
            version: 1,
            ..Record::default()
        }
    }

    #[test]
    fn only_a_change_makes_a_version() {
        let same = Edit { url: Some(link().url), ..Edit::default() };
        assert_eq!(link().edited(&same, Actor::Writer, NOW()).unwrap(), link());
        let cleared = link()
            .edited(&Edit { title: Some(None), ..Edit::default() }, Actor::Writer, NOW())
            .unwrap();
        assert_eq!((cleared.title, cleared.version, cleared.updated_at), (None, 2, Some(NOW())));
    }

    #[test]
    fn a_shared_links_url_needs_force() {
        let shared = Record { shared: true, ..link() };
        let edit = Edit { url: Some("https://b.example/".into()), ..Edit::default() };
        assert_eq!(shared.edited(&edit, Actor::Admin, NOW()), Err(Rejection::SharedLink));
        assert!(shared.edited(&Edit { force: true, ..edit }, Actor::Writer, NOW()).is_ok());
    }

    #[test]
    fn a_writer_cannot_launder_an_admins_decision() {
        let set = |link: &Record, disabled, by| {
            link.edited(&Edit { disabled: Some(disabled), ..Edit::default() }, by, NOW())
        };
        let twice = set(&set(&link(), true, Actor::Admin).unwrap(), true, Actor::Writer).unwrap();
        assert_eq!(set(&twice, false, Actor::Writer), Err(Rejection::DisabledByAdmin));
        assert_eq!(set(&twice, false, Actor::Admin).unwrap().disabled, None);

        let deleted = link().after_delete(false, Actor::Admin, NOW()).after_delete(
            false,
            Actor::Writer,
            NOW(),
        );
        assert_eq!(deleted.after_undelete(Actor::Writer, NOW()), Err(Rejection::DeletedByAdmin));
        assert_eq!(deleted.after_undelete(Actor::Admin, NOW()).unwrap().url, link().url);
    }

    #[test]
    fn a_purge_keeps_no_content_and_is_final() {
        let purged = link().after_delete(true, Actor::Admin, NOW());
        assert_eq!((purged.url.as_str(), &purged.title), ("", &None));
        assert_eq!(purged.after_delete(true, Actor::Admin, NOW()), purged);
        assert_eq!(purged.after_undelete(Actor::Admin, NOW()), Err(Rejection::LinkPurged));
    }
}
