//! How an empty data folder becomes part of a cluster: by founding one, or by joining one.
//!
//! An empty disk cannot know that it was wiped. So a cluster is founded only when *every* listed
//! peer reports that it is empty, each with the random incarnation that it has synced. The first of
//! them then writes the directory, and the others take it because it names their incarnations. A
//! folder whose incarnation a cluster does not name can only join it as a new member.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use linkraft_cluster::splitting::shards_for;
use linkraft_cluster::{Cluster, Seeds, placement};
use linkraft_core::domain::Domain;
use linkraft_core::preset::Preset;
use linkraft_core::shard::ShardMap;
use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::{
    ApiKey, Catalog, ClusterId, Directory, Domains, KeyHash, Member, key_secret_from,
};
use linkraft_schema::version::ClusterVersion;

use super::{Config, address};
use crate::folder::Folder;

/// Each further group makes writes smaller and so dearer. With two, a leader that fails holds up only
/// half of the writes, and applying them can use two cores.
const LEAST_SHARDS: u16 = 2;
const JOIN_PAUSE: Duration = Duration::from_millis(200);
const JOIN_ATTEMPTS_PER_NOTICE: u32 = 100;

/// The settings that are read only when a cluster is founded. `None` is the default.
#[derive(Clone, Default)]
pub struct Founding {
    pub preset: Option<Preset>,
    pub shards: Option<u16>,
    pub replicas: Option<u8>,
    pub admin_key: Option<String>,
}

impl Founding {
    /// Says which of the settings are being ignored, and how to get what they ask for.
    pub fn log_differences(&self, directory: &Directory) {
        let restore = "to change it, restore a backup into a new cluster";
        let founded = directory.placements.iter().skip(1).filter(|it| it.parent.is_none()).count();
        if let Some(asked) = self.shards.filter(|&asked| usize::from(asked) != founded) {
            tracing::warn!(
                "--shards {asked} is ignored: the cluster was founded with {founded}; for more, run: linkraft cluster split"
            );
        }
        if let Some(asked) = self.replicas.filter(|&asked| asked != directory.replicas) {
            tracing::warn!(
                "--replicas {asked} is ignored: the cluster was founded with {}; {restore}",
                directory.replicas
            );
        }
        let stored = directory.catalog.domains.first().map(|domain| domain.preset);
        if let Some((asked, stored)) =
            self.preset.zip(stored).filter(|(asked, stored)| asked != stored)
        {
            tracing::warn!(
                "--preset {asked} is ignored: the default domain was made with {stored}; while it has no link, change it with: linkraft domain edit default --preset {asked}"
            );
        }
        let is_unknown = |secret: &String| {
            directory.catalog.keys.iter().all(|key| key.hash != KeyHash::of(secret))
        };
        if self.admin_key.as_ref().is_some_and(is_unknown) {
            tracing::warn!(
                "LINKRAFT_ADMIN_KEY is ignored: it is read only at founding; to replace a lost key run: linkraft key recover"
            );
        }
    }
}

/// The first directory of a cluster of `founders`. Writes the admin key if it has to make one.
fn first_directory(
    config: &Config,
    folder: &Folder,
    founders: Vec<Member>,
) -> Result<Arc<Directory>, String> {
    let base_url = config.public_url.as_ref().or(config.listen_url.as_ref()).ok_or(
        "--listen is a wildcard address, so short URLs cannot be made from it; give --public-url, such as https://s.example.com",
    )?;
    let settings = &config.founding;
    let admin_key = settings.admin_key.clone().unwrap_or_else(|| key_secret_from(rand::random()));
    if settings.admin_key.is_none() {
        folder.save_admin_key(&admin_key).map_err(|error| error.explain(folder.path()))?;
    }
    let default = Domain::default_one(settings.preset.unwrap_or_default(), base_url);
    let mut catalog = Catalog {
        hash_key: rand::random(),
        domains: Domains(vec![Domain { catch_all: config.public_url.is_none(), ..default }]),
        base_url_chosen: config.public_url.is_some(),
        public_urls: config.public_url.iter().cloned().collect(),
        ..Catalog::default()
    };
    catalog.add_key(ApiKey::admin("admin", KeyHash::of(&admin_key)));
    let incarnations: Vec<u8> =
        founders.iter().flat_map(|founder| founder.incarnation.to_be_bytes()).collect();
    let replicas = settings.replicas.unwrap_or(3);
    let enough = LEAST_SHARDS.max(shards_for(founders.len(), replicas) as u16);
    let mut directory = Directory {
        cluster: ClusterId(xxhash_rust::xxh3::xxh3_64(&incarnations)),
        cluster_version: ClusterVersion::supported_by_all(
            founders.iter().map(|founder| founder.supports),
        ),
        revision: 1,
        shards: ShardMap::even(settings.shards.unwrap_or(enough)),
        replicas,
        members: BTreeMap::new(),
        last_node: 0,
        placements: Vec::new(),
        last_replica_serial: 0,
        unclaimed_shards: Vec::new(),
        split: None,
        asked_splits: Vec::new(),
        catalog,
        restore: None,
    };
    for founder in founders {
        directory.add_member(founder);
    }
    placement::found(&mut directory);
    Ok(Arc::new(directory))
}

/// The directory of the cluster that an empty folder belongs to. It may not name this incarnation yet.
pub async fn find_or_found(
    config: &Config,
    folder: &Arc<Folder>,
    incarnation: u64,
) -> Result<Arc<Directory>, String> {
    let founder = |incarnation, supports, address, zone| Member {
        incarnation,
        supports,
        address,
        zone,
        leaving: false,
    };
    let founders = if config.is_router_only || (config.peers.is_empty() && !config.join.is_empty())
    {
        return Seeds::new(&config.seeds(), &config.credentials).find_cluster().await;
    } else if config.peers.is_empty() {
        vec![founder(
            incarnation,
            ClusterVersion::NEWEST.number(),
            address::find_own(config, incarnation, None).await?,
            config.zone.clone(),
        )]
    } else {
        let mut seeds = Seeds::new(&config.peers, &config.credentials);
        loop {
            let answers = seeds.ask().await;
            if let Some(directory) = seeds.newest(&answers)? {
                return Ok(directory);
            }
            let incarnations: Vec<u64> =
                answers.iter().flatten().map(|answer| answer.incarnation).collect();
            if incarnations.len() == config.peers.len() {
                if !incarnations.contains(&incarnation) {
                    return Err("none of --peers leads to this node; list it too, or use --join once the others have started".into());
                } else if incarnations.iter().collect::<BTreeSet<_>>().len() < incarnations.len() {
                    return Err("two of --peers lead to the same node; list each node once".into());
                } else if incarnations.first() == Some(&incarnation) {
                    break answers
                        .iter()
                        .flatten()
                        .zip(&config.peers)
                        .map(|(peer, address)| {
                            founder(peer.incarnation, peer.supports, Some(address.clone()), None)
                        })
                        .collect();
                }
            }
            seeds.pause("found the cluster, which needs every one of --peers once", &answers).await;
        }
    };
    let (config, folder) = (config.clone(), folder.clone());
    tokio::task::spawn_blocking(move || first_directory(&config, &folder, founders))
        .await
        .map_err(|error| error.to_string())?
}

/// Becomes a member of a running cluster.
pub async fn join(config: &Config, cluster: &Cluster, incarnation: u64) -> Result<(), String> {
    let address = address::find_own(config, incarnation, None)
        .await?
        .ok_or("a node that joins needs --peer-listen; or give --role router")?;
    let member = Member {
        incarnation,
        supports: ClusterVersion::NEWEST.number(),
        address: Some(address),
        zone: config.zone.clone(),
        leaving: false,
    };
    let seeds = Seeds::new(&config.seeds(), &config.credentials);
    for attempt in 0_u32.. {
        let joined = async {
            cluster
                .write_meta(MetaOp::Join(member.clone()), None)
                .await
                .and(cluster.refresh().await)
        };
        match joined.await {
            Ok(_) => break,
            Err(problem) if problem.status < 500 => return Err(format!("cannot join: {problem}")),
            Err(problem) if attempt % JOIN_ATTEMPTS_PER_NOTICE == 1 => {
                tracing::warn!("waiting to join: {problem}")
            }
            Err(_) => {}
        }
        // The members may have had no addresses yet, or others, when the seeds were first asked.
        seeds
            .ask()
            .await
            .into_iter()
            .flatten()
            .filter_map(|answer| answer.directory)
            .for_each(|held| cluster.learn(held));
        tokio::time::sleep(JOIN_PAUSE).await;
    }
    Ok(())
}

/// Refuses to start a folder of one cluster with the seeds of another. A stranger at a member's
/// address is no reason to stop: that node is the one in the wrong place.
pub async fn check_seeds(config: &Config, directory: &Directory) -> Result<(), String> {
    let is_a_members = |seed: &String| {
        directory.members.values().any(|member| member.address.as_ref() == Some(seed))
    };
    let strange: Vec<String> =
        config.seeds().into_iter().filter(|seed| !is_a_members(seed)).collect();
    let answers = Seeds::new(&strange, &config.credentials).ask().await;
    let held = strange
        .iter()
        .zip(answers)
        .filter_map(|(seed, answer)| Some((seed, answer.ok()?.directory?.cluster)));
    match held.into_iter().find(|&(_, cluster)| cluster != directory.cluster) {
        None => Ok(()),
        Some((seed, other)) => Err(format!(
            "{} belongs to cluster {}, but {seed} is in another cluster, {other}; to join that one, give --data an empty folder",
            config.data.display(),
            directory.cluster
        )),
    }
}
