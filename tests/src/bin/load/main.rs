//! The benchmark behind scripts/bench, and its load generators, which also run by themselves.
//!
//! A generator's command prints one line of JSON with its rate and latencies. Only the expected
//! status counts towards the rate, and a wrong answer ends the program with status 1. A generator
//! runs on one thread, since it shares the machine with the servers that it measures.

mod bench;
mod calls;
mod creates;
mod etcd;
mod http;
mod links;
mod pace;
mod redirects;
mod summary;
mod urls;
mod visitors;

use std::io::stdout;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};
use linkraft_client::Client;

use crate::links::{Links, Traffic};
use crate::pace::Pace;

/// Puts load on Linkraft and on its peers
#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    endpoint: Endpoint,
    #[command(subcommand)]
    command: Command,
}

/// The servers under load.
#[derive(Clone, clap::Args)]
struct Endpoint {
    /// The http:// addresses of running servers; connections are spread over them
    #[arg(long, env = "LINKRAFT_URL", value_delimiter = ',', global = true)]
    url: Vec<String>,
    /// Their API key
    #[arg(long, env = "LINKRAFT_KEY", hide_env_values = true, default_value = "", global = true)]
    key: String,
}

impl Endpoint {
    fn client(&self) -> Result<Client> {
        Ok(Client::new(&self.url, &self.key)?)
    }
}

#[derive(Subcommand)]
enum Command {
    Bench(bench::Options),
    /// Draw the ratios in the benchmark's saved output against their targets, as SVG
    Chart {
        #[arg(required = true)]
        outputs: Vec<PathBuf>,
    },
    /// Time creates of new URLs
    Create {
        #[command(flatten)]
        way: creates::Way,
        #[command(flatten)]
        pace: Pace,
    },
    /// Time create-if-absent transactions on etcd, over gRPC
    Etcd {
        /// Keys in each transaction
        #[arg(long, default_value_t = 1)]
        batch: u64,
        #[command(flatten)]
        pace: Pace,
    },
    /// Time redirects, and check every Location
    Redirect {
        links: PathBuf,
        #[arg(long, default_value = "zipf")]
        traffic: Traffic,
        #[command(flatten)]
        pace: Pace,
    },
    /// Time one of the other calls
    Call {
        call: calls::Call,
        links: PathBuf,
        #[command(flatten)]
        pace: Pace,
    },
    /// Make COUNT links, and add a line "CODE URL" for each to the file LINKS
    Fill {
        links: PathBuf,
        count: usize,
    },
    /// Print COUNT codes, drawn as visitors would
    Trace {
        links: PathBuf,
        count: u64,
        #[arg(long, default_value = "zipf")]
        traffic: Traffic,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let Cli { endpoint, command } = Cli::parse();
    rlimit::increase_nofile_limit(u64::MAX)?;
    let summary = match command {
        Command::Bench(options) => return bench::run(options, endpoint).await,
        Command::Chart { outputs } => return bench::chart::print(&outputs),
        Command::Trace { links, count, traffic } => {
            return Links::read(&links, traffic)?.trace(count, stdout().lock());
        }
        Command::Create { way, pace } => creates::run(&endpoint, &way, &pace).await,
        Command::Etcd { batch, pace } => etcd::run(&endpoint, batch, None, &pace).await,
        Command::Redirect { links, traffic, pace } => {
            redirects::run(&endpoint, Links::read(&links, traffic)?.into(), &pace).await
        }
        Command::Call { call, links, pace } => {
            calls::run(&endpoint, call, Links::read(&links, Traffic::Uniform)?.into(), &pace).await
        }
        Command::Fill { links, count } => links::fill(&endpoint.client()?, &links, count).await,
    };
    summary?.print()
}
