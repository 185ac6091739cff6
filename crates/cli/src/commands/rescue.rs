//! `linkraft key recover` and `linkraft salvage`, which work on a node's data folder.

use std::io::{BufWriter, Write};
use std::path::Path;

use crate::{output, private_file};

pub fn recover_key(data: &Path) -> anyhow::Result<()> {
    let file = linkraft_node::recover_admin_key(data).map_err(anyhow::Error::msg)?;
    output::note(format_args!(
        "A new admin key is in {}. It works within seconds while that node runs and has a quorum.",
        file.display()
    ));
    output::note("Then revoke the lost one: linkraft key list");
    Ok(())
}

pub fn salvage(data: &Path, file: &Path) -> anyhow::Result<()> {
    let manifest = private_file::write(file, |file| {
        let mut out = BufWriter::new(file);
        let manifest = linkraft_node::salvage(data, &mut out).map_err(anyhow::Error::msg)?;
        out.flush()?;
        Ok(manifest)
    })?;
    output::note(format_args!(
        "Wrote {} to {}. It lacks the writes that had not reached this node.",
        output::counted(manifest.links, "link"),
        file.display()
    ));
    Ok(())
}
