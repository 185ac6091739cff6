//! A short URL that was handed out never leads to another link, through random creates, imports,
//! domain changes, backups and restores.
//!
//! Every link has a destination of its own, so a visit shows which link it reached. The only
//! exceptions that are allowed are those that promise 2 makes for a restore.

use std::collections::BTreeMap;

use linkraft_client::{DomainInfo, Link};
use linkraft_tests::links::url;
use linkraft_tests::{Answer, Lab, Server};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::lab;

const STEPS: usize = 80;
/// Few, so that domains often have the same ones. Some begin like a base path.
const CODES: &[&str] = &["x", "y", "X", "s/x", "s", "t/y"];
const PATHS: &[&str] = &["", "/s", "/t", "/s/t"];
const PRESETS: &[&str] = &["counter", "counter", "print", "hash", "snowflake"];
const SHAPE: &[(&str, &str)] = &[("shards", "2"), ("preset", "counter")];

/// A short URL, as its host and path, that was handed out.
struct Handed {
    destination: String,
    is_generated: bool,
    step: usize,
    /// The step of the backup, where a restore of it has lost the link.
    lost_after: Option<usize>,
}

struct Run {
    rng: StdRng,
    server: Server,
    step: usize,
    handed: BTreeMap<String, Handed>,
    /// The step of a backup that has not been restored.
    backup: Option<usize>,
    /// The step at which each destination was shortened.
    made_at: BTreeMap<String, usize>,
    /// What took effect, in order.
    history: Vec<String>,
}

impl Run {
    async fn start(lab: &Lab, seed: u64) -> Self {
        let mut server = Server::new(lab);
        if seed.is_multiple_of(2) {
            server.flag("public-url", "https://h0.example");
        }
        server.set_flags(SHAPE).start().await;
        let (handed, made_at) = Default::default();
        let rng = StdRng::seed_from_u64(seed);
        Self { rng, server, step: 0, handed, backup: None, made_at, history: Vec::new() }
    }

    fn pick(&mut self, among: &[&'static str]) -> &'static str {
        among.choose(&mut self.rng).unwrap()
    }

    /// One of a few, so that hosts are contested. They shift as the run goes on, so some are free.
    fn any_host(&mut self) -> String {
        format!("h{}.example", self.step / 6 + self.rng.random_range(0..4))
    }

    async fn any_domain(&mut self) -> DomainInfo {
        self.server.client().domains().await.unwrap().choose(&mut self.rng).unwrap().clone()
    }

    fn new_destination(&mut self) -> String {
        let destination = url(self.made_at.len());
        self.made_at.insert(destination.clone(), self.step);
        destination
    }

    /// Any step may be refused, but only as a conflict or as a bad value.
    fn took_effect(&mut self, what: String, answer: &Answer) -> bool {
        assert!(matches!(answer.status, 200..=204 | 404 | 409 | 422), "{answer:?}");
        self.history.extend((answer.status < 300).then_some(what));
        answer.status < 300
    }

    fn hand_out(&mut self, short_url: &str, destination: &str, is_generated: bool) {
        let (authority, path) = short_url.split_once("://").unwrap().1.split_once('/').unwrap();
        let name = format!("{}/{path}", authority.split(':').next().unwrap());
        let step = self.step;
        let new = Handed { destination: destination.into(), is_generated, step, lost_after: None };
        if let Some(old) = self.handed.insert(name.clone(), new) {
            panic!("{name} was handed out for {} too: {:#?}", old.destination, self.history);
        }
    }

    async fn create(&mut self) {
        let (domain, destination) = (self.any_domain().await.host, self.new_destination());
        let code = self.rng.random_bool(0.4).then(|| self.pick(CODES));
        let request = json!({"url": destination, "domain": domain, "code": code});
        let answer = self.server.http.create(request.clone()).await;
        if self.took_effect(format!("create {request}"), &answer) {
            self.hand_out(&answer.parse::<Link>().short_url, &destination, code.is_none());
        }
    }

    /// An old short URL counts as handed out if the import makes it lead to its row's destination.
    async fn import(&mut self) {
        let old = format!("https://{}/{}", self.any_host(), self.pick(&["x", "y", "old"]));
        let (domain, destination) = (self.any_domain().await.host, self.new_destination());
        self.server.lab().write("rows.csv", format!("short_url,url\n{old},{destination}\n"));
        self.server.cli(["import", "rows.csv", "--domain", &domain]).run().await;
        if self.server.http.open(&old).await.location() == Some(&destination) {
            self.history.push(format!("import {old} into {domain}"));
            self.hand_out(&old, &destination, false);
        }
    }

    fn any_patch(&mut self, domain: &DomainInfo) -> Value {
        let (host, path) = (self.any_host(), self.pick(PATHS));
        let own = if domain.host == "default" { &host } else { &domain.host };
        match self.rng.random_range(0..8) {
            0 => json!({"preset": self.pick(PRESETS)}),
            1 => json!({"ignore_case": !domain.ignore_case}),
            2 => json!({"aliases": ([&domain.aliases[..], &[host]].concat())}),
            3 => json!({"aliases": []}),
            4 => json!({"host": host}),
            5 => json!({"catch_all": !domain.catch_all}),
            _ => json!({"base_url": format!("https://{own}{path}")}),
        }
    }

    async fn change_domains(&mut self) {
        let (http, domain, host) =
            (self.server.http.clone(), self.any_domain().await, self.any_host());
        let (what, call) = match self.rng.random_range(0..10) {
            0..3 => {
                let request = json!({"host": host, "preset": self.pick(PRESETS)});
                (format!("add {request}"), http.api("POST", "/domains").json(request))
            }
            3 => (format!("remove {}", domain.host), http.remove_domain(&domain.host)),
            4 => {
                // The newest domain is the likeliest to have no link yet.
                let newest = self.server.client().domains().await.unwrap().pop().unwrap().host;
                (format!("remove {newest}"), http.remove_domain(&newest))
            }
            5 => {
                let path = format!("/domains/{host}/imported-hosts/{host}");
                (format!("release {host}"), http.api("DELETE", &path))
            }
            _ => {
                let patch = self.any_patch(&domain);
                (format!("edit {} {patch}", domain.host), http.edit_domain(&domain.host, patch))
            }
        };
        self.took_effect(what, &call.await);
    }

    async fn back_up_or_restore(&mut self) {
        let Some(taken_at) = self.backup.take() else {
            self.server.cli(["backup", "saved"]).run().await.exits(0);
            self.backup = Some(self.step);
            return self.history.push("backup".into());
        };
        self.server = Server::single(self.server.lab(), SHAPE).await;
        self.server.cli(["restore", "saved"]).run().await.exits(0);
        self.history.push("restore".into());
        self.handed.retain(|_, handed| handed.step < taken_at || handed.is_generated);
        for handed in self.handed.values_mut().filter(|handed| handed.step > taken_at) {
            handed.lost_after.get_or_insert(taken_at);
        }
    }

    async fn check(&self) {
        for (name, handed) in &self.handed {
            let answer = self.server.http.open(&format!("http://{name}")).await;
            let is_right = match (handed.lost_after, answer.location()) {
                (None, reached) => reached == Some(&handed.destination),
                (Some(_), None) => answer.status == 404,
                // The host was given to its domain after the backup, and has another's links again.
                (Some(backup), Some(reached)) => self.made_at[reached] < backup,
            };
            assert!(
                is_right,
                "{name} was for {}: {answer:?} {:#?}",
                handed.destination, self.history
            );
        }
    }
}

#[tokio::test]
async fn no_short_url_ever_leads_to_another_link() {
    let (lab, mut history) = (lab().await, Vec::new());
    for seed in 0..3 {
        let mut run = Run::start(&lab, seed).await;
        for step in 0..STEPS {
            run.step = step;
            let taken = run.history.len();
            match run.rng.random_range(0..100) {
                0..34 => run.create().await,
                34..42 => run.import().await,
                42..94 => run.change_domains().await,
                _ => run.back_up_or_restore().await,
            }
            // What a create does wrong lasts, so it is seen after the next step of another kind.
            if run.history[taken..].iter().any(|step| !step.starts_with("create")) {
                run.check().await;
            }
        }
        run.check().await;
        history.extend(run.history);
    }
    for kind in ["create", "import", "add", "edit", "remove", "backup", "restore"] {
        let count = history.iter().filter(|step| step.starts_with(kind)).count();
        assert!(count >= 3, "only {count} steps of the kind {kind} took effect");
    }
}
