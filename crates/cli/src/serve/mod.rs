//! `linkraft serve`, which only wires a process to a router.

mod cache_size;
mod greeting;
mod listen;
mod settings;
mod tuning;

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use linkraft_node::{Founding, Process};
use linkraft_router::{Router, Server, StartupGate, Tls};
use linkraft_supervisor::{Fatal, Supervisor};
use listen::listen;
use prometheus_client::registry::Registry;
pub use settings::Args;
use settings::{LogFormat, Role};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::Usage;

pub const DEFAULT_DATA: &str = "linkraft-data";
/// Enough for a grown store and a few connections. At a lower limit the store would stop the node.
const LEAST_FILE_LIMIT: u64 = linkraft_storage::MOST_OPEN_FILES.next_power_of_two() as u64;
/// The default of `--split-mb`. A shard of this size is copied to another node in three minutes.
const SPLIT_MB: u32 = 8192;
/// A process with a quorum at hand is ready well within this; one without starts serving anyway.
const READY_WAIT: Duration = Duration::from_secs(1);
/// openraft logs routine events as errors. What matters comes back to Linkraft as an error, and is
/// reported there.
const RAFT_LOG_FILTER: &str = "openraft=off";

pub fn run(args: Args) -> anyhow::Result<()> {
    let args = args.settled()?;
    start_logging(&args)?;
    tuning::return_memory_promptly();
    #[cfg(target_os = "linux")]
    if let Err(error) = tuning::schedule_for_throughput() {
        tracing::info!("keeping the default scheduling policy: {error}");
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .max_blocking_threads(64)
        .build()?;
    let supervisor = Supervisor::default();
    supervisor.fail_on_panic(linkraft_storage::classify_panic);
    let ended = runtime.block_on(serve(args, &supervisor));
    supervisor.stop();
    // Everything acknowledged is in the log, and the stores must not flush on their way out after
    // a failure. So nothing is unwound.
    std::mem::forget(runtime);
    ended
}

fn start_logging(args: &Args) -> anyhow::Result<()> {
    let level = args.log_level.as_deref().unwrap_or("info");
    let storage = linkraft_storage::LOG_FILTERS.join(",");
    let filter = EnvFilter::try_new(format!("{RAFT_LOG_FILTER},{storage},{level}"))
        .map_err(|error| Usage(format!("--log-level {level}: {error}")))?;
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    match args.log_format.unwrap_or_default() {
        LogFormat::Text => {
            logs.with_target(false).with_ansi(std::io::stderr().is_terminal()).init()
        }
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    Ok(())
}

async fn serve(args: Args, supervisor: &Supervisor) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut asked_to_stop =
        async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
    let file_limit =
        rlimit::increase_nofile_limit(1 << 16).context("cannot raise the limit on open files")?;
    anyhow::ensure!(
        file_limit >= LEAST_FILE_LIMIT,
        "this process may open only {file_limit} files, and needs {LEAST_FILE_LIMIT} or more; raise `ulimit -Hn`, or LimitNOFILE under systemd"
    );
    let (role, credentials, admin_key) =
        (args.role.unwrap_or_default(), args.credentials()?, args.admin_key()?);
    let tls = match args.tls_cert.zip(args.tls_key) {
        Some((chain, key)) => Some(Tls::load(chain, key).await.map_err(anyhow::Error::msg)?),
        None => None,
    };
    let open_ports = async {
        let address = args.listen.as_deref().unwrap_or(listen::DEFAULT_ADDRESS);
        let clients = listen("--listen", address).await?;
        let peers = match args.peer_listen.as_ref().filter(|_| role != Role::Router) {
            Some(address) => Some(listen("--peer-listen", address).await?),
            None => None,
        };
        anyhow::Ok((clients, peers.unzip()))
    };
    let ((listener, address), (peer_listener, peer_listen)) = tokio::select! {
        opened = open_ports => opened?,
        () = asked_to_stop() => return Ok(()),
    };

    let scheme = if tls.is_some() { "https" } else { "http" };
    let listen_url = linkraft_core::domain::parse_base_url(&format!("{scheme}://{address}")).ok();
    let data = args.data.unwrap_or_else(|| DEFAULT_DATA.into());
    let cache_bytes = cache_size::choose(args.cache_mb);
    // Beside a router, a node's shares of the budget come to half of it.
    let (node_budget, router_cache_bytes) = match role {
        Role::All => (cache_bytes, cache_bytes / 2),
        Role::Node => (cache_bytes * 2, 1 << 16),
        Role::Router => (0, cache_bytes),
    };
    let config = linkraft_node::Config {
        data: data.clone(),
        engine: args.engine,
        cache_bytes: node_budget,
        split_bytes: u64::from(args.split_mb.unwrap_or(SPLIT_MB)) << 20,
        is_router_only: role == Role::Router,
        peer_listen,
        advertise: args.advertise,
        zone: args.zone,
        peers: args.peers.unwrap_or_default(),
        join: args.join.unwrap_or_default(),
        credentials,
        public_url: args.public_url,
        listen_url: listen_url.filter(|_| !address.ip().is_unspecified()),
        founding: Founding {
            preset: args.preset,
            shards: args.shards,
            replicas: args.replicas,
            admin_key,
        },
    };
    let gate = Arc::new(StartupGate::default());
    let server =
        Server { gate: gate.clone(), listener, tls, file_limit, supervisor: supervisor.clone() };
    // Spawned, so that connections are accepted on a worker and start on its own queue.
    let (stopped, has_stopped) = tokio::sync::oneshot::channel::<()>();
    let serving = tokio::spawn(server.run(async { has_stopped.await.unwrap_or(()) }));
    let process = tokio::select! {
        started = Process::start(config, peer_listener, supervisor) => started.map_err(anyhow::Error::msg)?,
        () = asked_to_stop() => return Ok(()),
    };

    let mut registry = Registry::with_prefix("linkraft");
    process.register_metrics(&mut registry);
    let trusted_proxies =
        args.trusted_proxy.into_iter().flatten().map(|network| network.0).collect();
    let config = linkraft_router::Config {
        cache_bytes: router_cache_bytes,
        trusted_proxies,
        serves_links: role != Role::Node,
    };
    let router = Router::start(process.cluster.clone(), config, registry);
    process.announced_within(READY_WAIT).await;
    router.serve(&gate);
    greeting::print(scheme, address, &data, role);

    let stop = async {
        tokio::select! {
            () = asked_to_stop() => tracing::info!("stopping"),
            () = process.removed() => tracing::info!("this node has been removed from its cluster, and stops"),
        }
        router.begin_stopping();
        process.hand_over().await;
    };
    let serve_and_finish = async {
        stop.await;
        drop(stopped);
        serving.await.map_err(Fatal::bug)?;
        router.finish().await;
        process.finish().await
    };
    supervisor.unless_failed(serve_and_finish).await.map_err(|fatal| anyhow!(fatal.explain(&data)))
}
