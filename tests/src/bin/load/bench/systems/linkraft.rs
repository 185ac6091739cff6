//! Linkraft as it is shipped: default settings, fsync, an API key and encrypted peers.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use linkraft_client::{Client, ClusterStatus};
use linkraft_tests::{ADMIN_KEY, Cluster, Server};
use tempfile::TempDir;

use super::{LINKRAFT, SERVER_CORE, System};
use crate::bench::report::grouped;
use crate::bench::{Bench, machine};
use crate::{Endpoint, links};

pub struct Linkraft {
    /// It has no servers with `--attach`.
    pub cluster: Cluster,
    pub endpoint: Endpoint,
    /// The file of the links that have been loaded.
    pub links: PathBuf,
    attached_pids: Vec<u32>,
    // This comes after the cluster, so that the servers end before their data is removed.
    pub folder: TempDir,
}

impl Linkraft {
    /// Three nodes, with these flags besides.
    pub async fn cluster(bench: &Bench, flags: &[(&str, &str)]) -> Result<Self> {
        let mut cluster = Cluster::plan(&bench.lab, 3);
        for server in &mut cluster.list_peers().servers {
            server.set_flags(flags);
        }
        Self::start(bench, cluster).await
    }

    /// One process on the servers' core.
    pub async fn single(bench: &Bench) -> Result<Self> {
        let mut cluster = Cluster::plan(&bench.lab, 0);
        let server = cluster.servers.push_mut(Server::new(&bench.lab));
        server.wrapper = ["taskset", "-c", SERVER_CORE].map(String::from).into();
        Self::start(bench, cluster).await
    }

    async fn start(bench: &Bench, cluster: Cluster) -> Result<Self> {
        bench.kept.take();
        let (options, folder) = (&bench.options, bench.fresh_folder().await?);
        let endpoint = Endpoint { url: cluster.urls(), key: ADMIN_KEY.into() };
        let links = folder.path().join("links");
        let mut this = Self { cluster, endpoint, links, attached_pids: Vec::new(), folder };
        if let Some(links) = options.attach_links.as_ref().filter(|_| options.attach) {
            this.cluster.servers.clear();
            this.endpoint = bench.attached.clone();
            this.links.clone_from(links);
            this.attached_pids.clone_from(&options.attach_pids);
        } else {
            (0..this.cluster.servers.len()).for_each(|place| this.configure(bench, place));
            this.cluster.start_all().await;
        }
        Ok(this)
    }

    /// Gives a server its folder and the user's `LINKRAFT_` settings, but for the kit's secrets.
    pub fn configure(&mut self, bench: &Bench, place: usize) {
        let server = &mut self.cluster[place];
        server.data = self.folder.path().join(&server.name);
        server.flags.extend(bench.options.engine.clone().map(|engine| ("engine".into(), engine)));
        for (name, value) in std::env::vars_os() {
            if let (Some(name), Some(value)) = (name.to_str(), value.to_str())
                && name.starts_with("LINKRAFT_")
            {
                server.env.entry(name.into()).or_insert(value.into());
            }
        }
    }

    /// Freezes the servers, so that their background work does not slow another system's run.
    pub fn pause(&mut self) {
        self.cluster.servers.iter_mut().for_each(Server::pause);
    }

    pub async fn resume(&mut self) {
        if !self.cluster.servers.is_empty() {
            self.cluster.servers.iter_mut().for_each(Server::resume);
            self.cluster.start_all().await;
        }
    }

    /// Makes links until the file lists about this many.
    pub async fn fill_to(&self, bench: &Bench, count: u64) -> Result<()> {
        File::options().create(true).append(true).open(&self.links)?;
        let listed = self.listed_links()?.try_fold(0, |sum, line| line.map(|_| sum + 1))?;
        // Filling leaves a few links out of the file, which is no reason to fill again.
        let missing = count.saturating_sub(listed);
        if missing <= count / 1000 {
            return Ok(());
        }
        let nodes = if self.endpoint.url.len() > 1 { "a cluster" } else { "one process" };
        let label = format!("Loading {} links into {nodes}", grouped(missing));
        let client = self.endpoint.client()?;
        bench.measure(self, &label, links::fill(&client, &self.links, missing as usize)).await
    }

    /// The lines of the file of links.
    pub fn listed_links(&self) -> io::Result<impl Iterator<Item = io::Result<String>>> {
        Ok(BufReader::new(File::open(&self.links)?).lines())
    }

    pub async fn status(&self) -> Result<ClusterStatus> {
        Ok(self.endpoint.client()?.cluster().await?)
    }

    pub async fn stored_links(&self) -> Result<u64> {
        Ok(self.status().await?.shards.iter().map(|shard| shard.links).sum())
    }

    /// The space that the first node's Raft log takes.
    pub fn log_bytes(&self) -> Result<f64> {
        let log = self.cluster.servers.first().map(|server| server.data.join("log"));
        Ok(log.map_or(Ok(0), |log| machine::disk_bytes(&log))? as f64)
    }

    /// Each node's sum of a metric over all its labels.
    pub async fn metric(&self, name: &str) -> Result<Vec<f64>> {
        let (name, mut sums) = (format!("linkraft_{name}"), Vec::new());
        for url in &self.endpoint.url {
            let text = Client::new([url], &self.endpoint.key)?.metrics().await?;
            let lines = text.lines().filter(|line| line.split([' ', '{']).next() == Some(&name));
            let values: Vec<f64> =
                lines.filter_map(|line| line.rsplit(' ').next()?.parse().ok()).collect();
            ensure!(!values.is_empty(), "{url} has no metric {name}");
            sums.push(values.iter().sum());
        }
        Ok(sums)
    }

    /// The shell command that sets what `--attach` reads.
    pub fn exports(&self) -> String {
        let pids: Vec<String> = self.pids().iter().map(u32::to_string).collect();
        let (urls, key, pids) = (self.endpoint.url.join(","), &self.endpoint.key, pids.join(" "));
        let links = self.links.display().to_string().replace('\'', r"'\''");
        format!(
            "export LINKRAFT_URL={urls} LINKRAFT_KEY={key} BENCH_PIDS='{pids}' BENCH_LINKS='{links}'"
        )
    }
}

impl System for Linkraft {
    fn name(&self) -> &'static str {
        LINKRAFT
    }

    fn pids(&self) -> Vec<u32> {
        let started = self.cluster.servers.iter().filter_map(Server::pid);
        started.chain(self.attached_pids.iter().copied()).collect()
    }

    async fn checkpoints(&self) -> Result<Vec<f64>> {
        self.metric("checkpoint_seconds_count").await
    }
}
