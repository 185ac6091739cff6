//! `linkraft backup` and `linkraft restore`.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use indicatif::ProgressBar;
use linkraft_client::{BackupError, BackupProgress, Error, Restored};
use serde_json::json;

use super::key;
use crate::output::{self, Output, counted, safe, to_the_second};
use crate::{connect, private_file, progress};

/// Shows each stage as a bar of its own.
fn bars(copying: &'static str) -> impl FnMut(BackupProgress) {
    let (mut check, mut copy): (Option<ProgressBar>, Option<ProgressBar>) = (None, None);
    move |step| match step {
        BackupProgress::Checking { bytes, of } => {
            check.get_or_insert_with(|| progress::bytes("Checking", of)).set_position(bytes)
        }
        BackupProgress::Copying { links, of } => {
            check = None;
            copy.get_or_insert_with(|| progress::links(copying, of)).set_position(links.min(of));
        }
    }
}

pub fn save(path: &Path, out: &Output) -> Result<()> {
    let client = connect::client()?;
    let manifest = private_file::write(path, |file| {
        client.backup(file.try_clone()?, bars("Backing up")).context("no backup was written")
    })?;
    out.show(&manifest, || {
        let (links, time) = (counted(manifest.links, "link"), to_the_second(manifest.taken_at));
        safe(&format!("Saved {links} to {}, with every write up to {time}.", path.display())).into()
    })
}

pub fn restore(path: &Path, out: &Output) -> Result<()> {
    let restored = connect::client()?.restore(path, bars("Restoring"));
    let Restored { started, links } = restored.map_err(|error| match error {
        BackupError::Call(error @ Error::Refused(_)) => error.into(),
        BackupError::Call(error) => anyhow!("{error}; run the same command again to finish"),
        error => anyhow!("cannot restore {}: {error}", path.display()),
    })?;
    let result = json!({
        "backup": started.backup,
        "taken_at": started.taken_at,
        "links": links,
        "already_restored": started.finished,
        "revived_keys": started.revived_keys,
    });
    out.show(&result, || {
        let (links, time) = (output::counted(links, "link"), to_the_second(started.taken_at));
        let mut text = match started.finished {
            true => format!("The backup of {time}, with {links}, was restored here already."),
            false => format!("Restored {links} from the backup of {time}."),
        };
        if !started.revived_keys.is_empty() {
            text += "\n\nThe backup's keys work again, even those revoked since. Revoke any that should not:\n";
            text += &key::table(&started.revived_keys);
        }
        text
    })
}
