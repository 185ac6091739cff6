//! Following links, and reading them through the API.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use linkraft_core::api::Link;

use super::{Ask, Outcome, Traffic};
use crate::faults::model::{Key, Look, Made, Seen, Span, Version};
use crate::{Answer, Http};

pub(super) fn version_of(link: Link) -> Version {
    Version { url: link.url, number: link.version, deleted: link.deleted_at.is_some() }
}

impl Traffic {
    async fn see(&self, router: Option<Http>, ask: Ask) -> (Span, Seen) {
        let start = Instant::now();
        let seen = match self.send(router, &ask).await {
            Outcome::Definite(reply) if reply.status == 302 => {
                Seen::Redirect(reply.location().unwrap_or_default().into())
            }
            Outcome::Definite(Answer { status: 404, .. }) => Seen::Missing,
            Outcome::Definite(Answer { status: 410, .. }) => Seen::Gone,
            Outcome::Definite(reply) => {
                self.body(&ask, &reply).map(version_of).map_or(Seen::Nothing, Seen::Link)
            }
            Outcome::NotApplied | Outcome::Unknown => Seen::Nothing,
        };
        (Span::since(start), seen)
    }

    pub(super) async fn redirect(&self, router: Option<Http>, key: &Key) -> (Span, Seen) {
        self.see(router, Ask::redirect(key)).await
    }

    pub(super) async fn read(&self, router: Option<Http>, key: &Key) -> (Span, Seen) {
        self.see(router, Ask::link("GET", key, "")).await
    }

    async fn look(&self, router: Option<Http>, link: Arc<Made>, is_redirect: bool) -> Seen {
        let (span, seen) = match is_redirect {
            true => self.redirect(router.clone(), &link.key).await,
            false => self.read(router.clone(), &link.key).await,
        };
        let router = router.as_ref().map(Http::addr);
        let look = Look { link, router, is_redirect, span, seen: seen.clone() };
        self.state.lock().history.looks.push(look);
        seen
    }

    pub async fn follow(&self, router: Option<Http>, link: Arc<Made>) -> Seen {
        self.look(router, link, true).await
    }

    pub(super) async fn look_at_a_known_link(&self) {
        let links = self.state.lock().known.len();
        if links > 0 {
            let index = self.lately(links);
            let link = self.state.lock().known[index].clone();
            self.look(self.any_router(), link, self.below(4) > 0).await;
        }
    }

    /// The links that were acknowledged last.
    pub fn newest_links(&self, count: usize) -> Vec<Arc<Made>> {
        self.state.lock().known.iter().rev().take(count).cloned().collect()
    }

    /// Asks one router for what it is least likely to have.
    pub async fn follow_newest_links(&self, router: &Http) {
        join_all(
            self.newest_links(12).into_iter().map(|link| self.follow(Some(router.clone()), link)),
        )
        .await;
    }
}
