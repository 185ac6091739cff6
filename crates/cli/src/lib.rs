//! The `linkraft` program: the server, and the commands that call it.

pub mod private_file;
pub mod serve;

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A distributed, sharded link store and URL shortener
#[derive(Parser)]
#[command(name = "linkraft", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a server
    Serve(Box<serve::Args>),
    /// Write a backup from a stopped node's data folder
    Salvage {
        file: PathBuf,
        #[arg(long, env = "LINKRAFT_DATA", default_value = serve::DEFAULT_DATA)]
        data: PathBuf,
    },
}

/// The command line asks for something that makes no sense: exit status 2.
#[derive(Debug)]
pub(crate) struct Usage(pub String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let done = match Cli::parse().command {
        Command::Serve(args) => serve::run(*args),
        Command::Salvage { file, data } => serve::salvage(&data, &file),
    };
    let Err(error) = done else { return ExitCode::SUCCESS };
    eprintln!("linkraft: {error:#}");
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}
