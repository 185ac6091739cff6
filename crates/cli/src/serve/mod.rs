//! The commands that work on a data folder.

use std::path::Path;

use anyhow::bail;

pub const DEFAULT_DATA: &str = "linkraft-data";

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_args: Args) -> anyhow::Result<()> {
    bail!("this build has no server")
}

pub fn recover_key(_data: &Path) -> anyhow::Result<()> {
    bail!("this build has no server")
}

pub fn salvage(_data: &Path, _file: &Path) -> anyhow::Result<()> {
    bail!("this build has no server")
}
