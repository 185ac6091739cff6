//! A cluster rolls from today's format to the next under traffic, and no call fails.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use linkraft_client::{Client, EditOptions, Link, LinkPatch, NewLink};
use linkraft_tests::links::url;
use linkraft_tests::{Cluster, Http, wait};
use serde_json::json;
use tokio::sync::Mutex;

use crate::lab;
use crate::next_format::{
    Build, CURRENT_VERSION, NEXT_VERSION, assert_notes_are_refused, assert_verifies,
    create_with_note, note_of, restart_as, set_note, until_version_rises, versions,
};

const ROUTER: usize = 3;
/// Leaves most of the machine to the servers.
const PAUSE: Duration = Duration::from_millis(20);
const LINKS_OF_PROGRESS: usize = 20;
/// Longer than the 10 seconds for which the cluster counts a router that it has not heard from.
const ROUTER_LEASE: Duration = Duration::from_secs(13);

/// A caller and a visitor, each of which panics at its first failure.
struct Traffic {
    client: Client,
    /// A visitor never tries again, so it is sent to a process that is not being restarted, as a
    /// load balancer would send it.
    entrance: Mutex<Http>,
    links: RefCell<Vec<Link>>,
    visits: Cell<usize>,
}

impl Traffic {
    /// Makes a link with an idempotency key and one without, edits the first, and reads both.
    async fn call(&self, turn: usize) -> linkraft_client::Result<[Link; 2]> {
        let keyed = self.client.shorten(url(format_args!("keyed/{turn}"))).await?;
        let code = format!("unkeyed-{turn}");
        let named = NewLink { code: Some(code.clone()), ..NewLink::new(url(code)) };
        let unkeyed = self.client.import_many([named]).await.remove(0)?.link;

        // A second effect would find the version stale.
        let once = EditOptions { if_version: Some(1), force: false };
        let patch = LinkPatch { title: Some(Some(turn.to_string())), ..LinkPatch::default() };
        let edited = self.client.edit_with(&keyed.code, &patch, once).await?;
        assert_eq!((edited.version, &edited.title), (2, &Some(turn.to_string())));
        for link in [&edited, &unkeyed] {
            assert_eq!(&self.client.get(&link.code).await?, link);
        }
        Ok([edited, unkeyed])
    }

    async fn keep_calling(&self) {
        for turn in 0.. {
            let made = self.call(turn).await.expect("no call fails");
            self.links.borrow_mut().extend(made);
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn keep_visiting(&self) {
        loop {
            let newest = self.links.borrow().last().cloned();
            if let Some(link) = newest {
                self.entrance.lock().await.follow(&link).await.leads_to(&link.url);
                self.visits.set(self.visits.get() + 1);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn goes_on(&self) {
        let (links, visits) = (self.links.borrow().len(), self.visits.get());
        wait::until("the traffic goes on", async || {
            self.links.borrow().len() >= links + LINKS_OF_PROGRESS && self.visits.get() > visits
        })
        .await;
    }

    async fn upgrade(&self, cluster: &mut Cluster, place: usize) {
        let other = (place + 1) % cluster.servers.len();
        *self.entrance.lock().await = cluster[other].http.clone();
        self.goes_on().await;
        restart_as(cluster, place, Build::Next).await;
        *self.entrance.lock().await = cluster[place].http.clone();
        self.goes_on().await;
        assert_verifies(cluster).await;
    }
}

/// Upgrades the processes in this order. The node at place `i` has the id `i + 1`.
async fn roll(cluster: &mut Cluster, traffic: &Traffic, order: [usize; 4]) {
    let mut behind = vec![1, 2, 3];
    assert_eq!(versions(&cluster[0].http).await, (CURRENT_VERSION, vec![CURRENT_VERSION; 3]));
    for (done, &place) in order[..3].iter().enumerate() {
        traffic.upgrade(cluster, place).await;
        behind.retain(|&id| id as usize != place + 1);
        let supports = |id| if behind.contains(&id) { CURRENT_VERSION } else { NEXT_VERSION };
        let expected = (CURRENT_VERSION, (1..=3).map(supports).collect());
        for server in &cluster.servers {
            wait::until("the versions show", async || versions(&server.http).await == expected)
                .await;
        }
        for &upgraded in &order[..=done] {
            assert_notes_are_refused(&cluster[upgraded].http, &behind).await;
        }
    }
    // One old process holds the version back for as long as it runs.
    let since = Instant::now();
    while since.elapsed() < ROUTER_LEASE {
        assert_notes_are_refused(&cluster[order[0]].http, &behind).await;
        traffic.goes_on().await;
    }

    traffic.upgrade(cluster, order[3]).await;
    until_version_rises(cluster).await;
    for (place, server) in cluster.servers.iter().enumerate() {
        let (code, next) = (format!("noted-{place}"), &cluster[(place + 1) % 4].http);
        assert_eq!(
            create_with_note(&server.http, &code, "new").await.is(201).json()["note"],
            "new"
        );
        assert_eq!(note_of(next, &code).await, "new");
        assert_eq!(set_note(&server.http, "plain", &code).await.is(200).json()["note"], code);
        assert_eq!(note_of(next, "plain").await, code);
        next.visit(&code).await.leads_to(&url(&code));
    }
    traffic.goes_on().await;
}

async fn assert_rolls(order: [usize; 4]) {
    let mut cluster = Cluster::plan(&lab().await, 3);
    // With so many shards, every node leads some when its turn comes.
    cluster.servers.iter_mut().for_each(|server| _ = server.flag("shards", 8));
    cluster[1].flag("engine", "sled");
    cluster.list_peers().add_router();
    cluster.start_all().await;
    cluster[0].http.named_link("plain", json!({})).await;
    let traffic = Traffic {
        // With the library's own deadline, which is shorter than the kit's.
        client: Client::new(cluster.urls(), linkraft_tests::ADMIN_KEY).unwrap(),
        entrance: Mutex::new(cluster[ROUTER].http.clone()),
        links: RefCell::default(),
        visits: Cell::default(),
    };
    tokio::select! {
        () = roll(&mut cluster, &traffic, order) => {}
        () = traffic.keep_calling() => unreachable!("the caller never stops"),
        () = traffic.keep_visiting() => unreachable!("the visitor never stops"),
    }
    assert_verifies(&cluster).await;

    cluster.kill_all();
    cluster.start_all().await;
    let links = traffic.links.take();
    println!("{} links and {} visits during the upgrade", links.len(), traffic.visits.get());
    for link in links {
        assert_eq!(Link { clicks: 0, ..traffic.client.get(&link.code).await.unwrap() }, link);
    }
    assert_eq!(note_of(&cluster[ROUTER].http, "noted-0").await, "new");
    assert_eq!(note_of(&cluster[ROUTER].http, "plain").await, "noted-3");
    assert_verifies(&cluster).await;
}

#[tokio::test]
async fn the_nodes_and_then_the_router() {
    assert_rolls([0, 1, 2, ROUTER]).await;
}

#[tokio::test]
async fn the_router_and_then_the_nodes() {
    assert_rolls([ROUTER, 2, 1, 0]).await;
}
