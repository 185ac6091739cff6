//! The `linkraft` program: the server, and the commands that call it.

mod commands;
mod connect;
mod dates;
mod export;
mod hosts;
mod import;
mod output;
mod pages;
mod private_file;
mod progress;
mod serve;
mod spreadsheet;

use std::fmt;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::{backup, cluster, domain, key, link, list, plan, qr, rescue, shorten, stats};
use crate::output::Output;

/// A distributed, sharded link store and URL shortener
#[derive(Parser)]
#[command(name = "linkraft", version, after_help = connect::HELP)]
struct Cli {
    /// Print results as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a server
    Serve(Box<serve::Args>),
    /// Make links, and print one short URL a line
    Shorten(shorten::Args),
    /// Show a link
    Get(link::Target),
    /// Change a link
    Edit(link::EditArgs),
    /// Delete a link; its code is never given to another
    Delete(link::DeleteArgs),
    /// Bring a deleted link back
    Undelete(link::UndeleteArgs),
    /// Show a link's clicks
    Stats(link::Target),
    /// Show or save a link's QR code
    Qr(qr::Args),
    /// List links, newest first
    List(list::Args),
    /// Bring links in from another shortener's export, a spreadsheet or a list of URLs
    Import(import::Args),
    /// Write out every link, deleted ones too
    Export(export::Args),
    /// Manage domains and their code policies
    #[command(subcommand)]
    Domain(domain::Command),
    /// Manage API keys
    #[command(subcommand)]
    Key(key::Command),
    /// Inspect and shrink the cluster
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Save everything that a running cluster holds to a file
    Backup {
        /// The file to write, or - for standard output
        file: PathBuf,
    },
    /// Load a backup into a running, empty cluster of any size
    Restore(backup::RestoreArgs),
    /// Write a backup from a stopped node's data folder
    Salvage {
        file: PathBuf,
        #[command(flatten)]
        folder: DataFolder,
    },
    /// Work out how long a preset's codes last, and the odds of guessing one
    Plan(plan::PlanArgs),
    /// Show a Snowflake code's time, machine and sequence
    Decode(plan::DecodeArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
struct DataFolder {
    /// The node's data folder
    #[arg(long, value_name = "DIR", env = "LINKRAFT_DATA", default_value = serve::DEFAULT_DATA)]
    data: PathBuf,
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

/// Here and not in the binary, so that the tests' copy of it has the same one.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    // The usual hook shows where the program was built.
    std::panic::set_hook(Box::new(|panic| {
        output::note(format_args!(
            "linkraft: a bug: {}",
            linkraft_supervisor::panics::describe(panic)
        ));
    }));
    let Cli { json, command } = Cli::parse();
    let Err(error) = run(command, &Output::new(json)) else { return ExitCode::SUCCESS };
    for line in format!("linkraft: {error:#}").lines() {
        output::note(line);
    }
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}

fn run(command: Command, out: &Output) -> anyhow::Result<()> {
    match command {
        Command::Serve(args) => serve::run(*args),
        Command::Shorten(args) => shorten::run(args, out),
        Command::Get(target) => link::get(&target, out),
        Command::Edit(args) => link::edit(args, out),
        Command::Delete(args) => link::delete(&args, out),
        Command::Undelete(args) => link::undelete(&args, out),
        Command::Stats(target) => stats::run(&target, out),
        Command::Qr(args) => qr::run(&args, out),
        Command::List(args) => list::run(args, out),
        Command::Import(args) => import::run(&args, out),
        Command::Export(args) => export::run(args, out),
        Command::Domain(command) => domain::run(command, out),
        Command::Key(command) => key::run(command, out),
        Command::Cluster(command) => cluster::run(command, out),
        Command::Backup { file } => backup::save(&file, out),
        Command::Restore(args) => backup::restore(args, out),
        Command::Salvage { file, folder } => rescue::salvage(&folder.data, &file),
        Command::Plan(args) => plan::plan(args, out),
        Command::Decode(args) => plan::decode(args, out),
        Command::Completions { shell } => {
            // The generator panics on a failed write, so it gets a buffer.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "linkraft", &mut script);
            out.bytes(&script)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Cli::command().debug_assert();
    }
}
