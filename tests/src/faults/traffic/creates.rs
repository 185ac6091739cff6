//! Making links in every preset: keyed, deduped, custom and bare, singly and in batches.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use linkraft_client::{Client, Error};
use linkraft_core::api::{Batch, BatchResults, Link, NewLink};

use super::{Ask, Outcome, PATIENCE, Traffic};
use crate::faults::model::{Create, DOMAINS, Domain, HASH, HASH_ID, Key, Made};
use crate::faults::testbed::SLICES;
use crate::{ADMIN_KEY, Http, shards};

/// A request for one link.
#[derive(Clone)]
pub(super) struct Order {
    domain: &'static Domain,
    link: NewLink,
    idempotency_key: Option<u64>,
    round: usize,
}

impl Order {
    fn is_safe_to_repeat(&self) -> bool {
        self.idempotency_key.is_some() || self.link.code.is_some() || self.link.dedupe == Some(true)
    }

    fn ask(&self) -> Ask {
        let ask = Ask::api("POST", "/links").json(&self.link);
        self.idempotency_key.into_iter().fold(ask, Ask::with_idempotency_key)
    }
}

impl Traffic {
    /// A request for a link to a URL that nothing else uses.
    pub fn new_link(&self, domain: &Domain) -> NewLink {
        NewLink {
            domain: Some(domain.host.into()),
            tags: Some(vec![self.round().to_string()]),
            dedupe: Some(false),
            ..NewLink::new(self.new_url())
        }
    }

    fn bare_order(&self, domain: &'static Domain) -> Order {
        Order { domain, link: self.new_link(domain), idempotency_key: None, round: self.round() }
    }

    fn any_order(&self) -> Order {
        let mut order = self.bare_order(DOMAINS[self.below(DOMAINS.len())]);
        match self.below(6) {
            0 => {}
            1 => order.link.code = Some(format!("custom-{}", self.serial())),
            2 => order.link.dedupe = Some(true),
            _ => order.idempotency_key = Some(self.serial()),
        }
        order
    }

    /// Notes how an order ended: with a link, in doubt or, failing both, not applied.
    fn settle(&self, order: &Order, link: Option<Link>, in_doubt: bool) -> Option<Arc<Made>> {
        let url = order.link.url.clone();
        let Some(link) = link else {
            self.state.lock().history.creates.extend(in_doubt.then_some(Create::Unknown(url)));
            return None;
        };
        if link.url != url || link.domain != order.domain.host {
            self.surprise(&order.ask(), &link);
        }
        let key = Key { domain: order.domain, code: link.code };
        let made =
            Arc::new(Made { key, url, max_visits: order.link.max_visits, round: order.round });
        let mut state = self.state.lock();
        state.history.creates.push(Create::Acknowledged(made.clone()));
        if made.max_visits.is_none() {
            state.known.push(made.clone());
        }
        Some(made)
    }

    async fn place(&self, order: &Order) -> Option<Arc<Made>> {
        let ask = order.ask();
        let answer = self.write(&ask, order.is_safe_to_repeat()).await.answer;
        self.conclude(order, &ask, answer)
    }

    fn conclude(&self, order: &Order, ask: &Ask, answer: Outcome) -> Option<Arc<Made>> {
        match answer {
            Outcome::Definite(reply) => self.settle(order, self.body(ask, &reply), true),
            Outcome::Unknown => self.settle(order, None, true),
            Outcome::NotApplied => self.settle(order, None, false),
        }
    }

    /// Follows the new link at once, when a lagging replica would not have it yet.
    pub(super) async fn create_one(&self) {
        let order = self.any_order();
        if let Some(made) = self.place(&order).await {
            self.state.lock().repeatable.extend(order.is_safe_to_repeat().then_some(order));
            self.follow(self.any_router(), made).await;
        }
    }

    /// One attempt through one router, to be repeated through others by the rest of the traffic.
    pub async fn create_through(
        &self,
        router: &Http,
        domain: &'static Domain,
        link: NewLink,
    ) -> Option<Arc<Made>> {
        let order = Order { link, idempotency_key: Some(self.serial()), ..self.bare_order(domain) };
        let ask = order.ask();
        let made = self.conclude(&order, &ask, self.send(Some(router.clone()), &ask).await);
        self.state.lock().repeatable.push(order);
        made
    }

    pub(super) async fn race_for_one_url(&self) {
        let mut order = self.bare_order(&HASH);
        order.link.dedupe = Some(true);
        join_all((0..3).map(|_| self.place(&order))).await;
    }

    /// Sends a create again, from this round or any before it.
    pub(super) async fn repeat_a_create(&self) {
        let orders = self.state.lock().repeatable.len();
        if orders > 0 {
            let index = self.lately(orders);
            let order = self.state.lock().repeatable[index].clone();
            self.place(&order).await;
        }
    }

    pub(super) async fn use_up_a_limited_link(&self) {
        let mut order = self.any_order();
        (order.link.max_visits, order.link.dedupe) = (Some(3), Some(false));
        if let Some(made) = self.place(&order).await {
            join_all((0..5).map(|_| self.follow(self.any_router(), made.clone()))).await;
        }
    }

    pub(super) async fn create_batch(&self) {
        let orders: Vec<Order> = (0..4).map(|_| self.any_order()).collect();
        self.send_batch(&orders, self.any_router()).await;
    }

    /// Whether a batch with a link for each of the shards is acknowledged in full.
    pub async fn write_to_every_shard(&self, router: &Http) -> bool {
        let slices: Vec<_> = (0..SLICES).map(|index| shards::slice(index, SLICES)).collect();
        self.write_to(router, &slices).await
    }

    /// Whether a batch with a link in each of these ranges of points is acknowledged in full.
    pub async fn write_to(&self, router: &Http, ranges: &[Range<u128>]) -> bool {
        let order = |range| {
            let mut order = self.bare_order(&HASH);
            let stem = format!("placed-{}", self.serial());
            order.link.code = Some(shards::code_in(range, HASH_ID, &stem));
            order
        };
        let orders: Vec<Order> = ranges.iter().map(order).collect();
        self.send_batch(&orders, Some(router.clone())).await
    }

    async fn send_batch(&self, orders: &[Order], router: Option<Http>) -> bool {
        let item = |order: &Order| NewLink {
            idempotency_key: order.idempotency_key.map(|key| key.to_string()),
            ..order.link.clone()
        };
        let batch = Batch { links: orders.iter().map(item).collect() };
        let ask = Ask::api("POST", "/links/batch").json(&batch);
        let answer = self.send(router, &ask).await;
        let mut results = match &answer {
            Outcome::Definite(reply) => self.body(&ask, reply).map(|all: BatchResults| all.results),
            _ => None,
        }
        .unwrap_or_default()
        .into_iter();
        let made = orders.iter().filter_map(|order| match results.next() {
            None => self.settle(order, None, !matches!(answer, Outcome::NotApplied)),
            Some(result) => {
                if ![200, 201, 503, 504].contains(&result.status) {
                    self.surprise(&order.ask(), &result);
                }
                self.settle(order, result.link, result.status != 503)
            }
        });
        made.count() == orders.len()
    }

    /// Concurrent calls that the library merges into one request, with some dropped on the way.
    pub(super) async fn create_through_the_library(&self) {
        let mut routers: Vec<_> = self.any_router().into_iter().collect();
        routers.extend(self.any_router());
        let urls = routers.iter().map(|router| format!("http://{}", router.addr()));
        let Ok(client) = Client::builder(urls, ADMIN_KEY).deadline(PATIENCE / 5).build() else {
            return assert!(routers.is_empty(), "the library refused its routers");
        };
        let call = async |patience: Duration| {
            let order = self.bare_order(&HASH);
            match tokio::time::timeout(patience, client.shorten(order.link.clone())).await {
                Ok(Ok(link)) => self.settle(&order, Some(link), true),
                Ok(Err(Error::NotApplied(_))) => self.settle(&order, None, false),
                Ok(Err(Error::Unknown(_))) | Err(_) => self.settle(&order, None, true),
                Ok(Err(Error::Refused(problem))) => {
                    self.surprise(&order.ask(), &problem);
                    None
                }
            }
        };
        let short = Duration::from_millis(self.below(8) as u64);
        join_all([short, PATIENCE, short, PATIENCE].map(call)).await;
    }
}
