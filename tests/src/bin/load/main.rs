//! The load generator behind scripts/bench.
//!
//! A timed command prints one line of JSON with its rate and latencies. Only the expected status
//! counts towards the rate, and a wrong answer ends the program with status 1. It all runs on one
//! thread, since it shares the machine with the servers that it measures.

mod calls;
mod creates;
mod etcd;
mod http;
mod links;
mod pace;
mod redirects;
mod urls;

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
    target: Target,
    #[command(subcommand)]
    command: Command,
}

/// The servers under load.
#[derive(clap::Args)]
struct Target {
    /// Their http:// addresses; connections are spread over them
    #[arg(long, env = "LINKRAFT_URL", value_delimiter = ',', global = true)]
    url: Vec<String>,
    #[arg(long, env = "LINKRAFT_KEY", hide_env_values = true, default_value = "", global = true)]
    key: String,
}

impl Target {
    fn client(&self) -> Result<Client> {
        Ok(Client::new(&self.url, &self.key)?)
    }
}

#[derive(Subcommand)]
enum Command {
    /// Time creates of new URLs
    Create(creates::Args),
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
    Fill { links: PathBuf, count: usize },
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
    let Cli { target, command } = Cli::parse();
    match command {
        Command::Create(args) => creates::run(&target, &args).await,
        Command::Etcd { batch, pace } => etcd::run(&target, batch, &pace).await,
        Command::Redirect { links, traffic, pace } => {
            redirects::run(&target, Links::read(&links, traffic)?, &pace).await
        }
        Command::Call { call, links, pace } => {
            calls::run(&target, call, Links::read(&links, Traffic::Uniform)?, &pace).await
        }
        Command::Fill { links, count } => links::fill(&target.client()?, &links, count).await,
        Command::Trace { links, count, traffic } => Links::read(&links, traffic)?.trace(count),
    }
}
