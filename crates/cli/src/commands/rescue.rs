//! `linkraft key recover` and `linkraft salvage`, which work on a node's data folder.

use std::path::Path;

use linkraft_supervisor::Supervisor;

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
    let supervisor = Supervisor::default();
    supervisor.fail_on_panic(linkraft_storage::classify_panic);
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let manifest = private_file::write(file, |file| {
        let salvage = linkraft_node::salvage(data, file.try_clone()?, &supervisor);
        runtime.block_on(salvage).map_err(anyhow::Error::msg)
    });
    // After a failure, the thread that was reading may never end.
    runtime.shutdown_background();
    let manifest = manifest?;
    output::note(format_args!(
        "Wrote {} to {}. It lacks the writes that had not reached this node.",
        output::counted(manifest.links, "link"),
        file.display()
    ));
    Ok(())
}
