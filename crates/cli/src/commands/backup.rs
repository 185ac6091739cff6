//! `linkraft backup` and `linkraft restore`.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use indicatif::ProgressBar;
use linkraft_client::{BackupError, BackupProgress, CounterLeap, Error, Restored};
use serde_json::json;
use tempfile::NamedTempFile;

use super::key;
use crate::output::{self, Output, counted, grouped, safe, to_the_second};
use crate::{Usage, connect, private_file, progress};

/// The file name that stands for standard input or output.
const STANDARD: &str = "-";

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// The backup, or - for standard input
    file: PathBuf,
    /// Check the file and the cluster, say what a restore would do, and change nothing
    #[arg(long)]
    dry_run: bool,
}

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
    let is_piped = path == Path::new(STANDARD);
    if is_piped && io::stdout().is_terminal() {
        bail!(Usage("a backup is not text; send standard output to a file or a pipe".into()));
    }
    let client = connect::client()?;
    let download = |file| client.backup(file, bars("Backing up"));
    let (manifest, place) = if is_piped {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        (download(stdout).context("the backup is not whole")?, "standard output".into())
    } else {
        let fill = |file: &mut File| download(file.try_clone()?).context("no backup was written");
        (private_file::write(path, fill)?, path.display().to_string())
    };
    let (links, time) = (counted(manifest.links, "link"), to_the_second(manifest.taken_at));
    let text = format!("Saved {links} to {place}, with every write up to {time}.");
    if !is_piped {
        return out.show(&manifest, || safe(&text).into());
    }
    output::note(if out.json { json!(manifest).to_string() } else { text });
    Ok(())
}

/// A backup is read twice, so one on standard input is first copied to a private, temporary file.
fn spool() -> Result<NamedTempFile> {
    let copy = || {
        let mut file = NamedTempFile::new()?;
        io::copy(&mut io::stdin().lock(), file.as_file_mut()).map(|_| file)
    };
    copy().context("cannot copy standard input to a temporary file; TMPDIR names its folder")
}

pub fn restore(RestoreArgs { file, dry_run }: RestoreArgs, out: &Output) -> Result<()> {
    let client = connect::client()?;
    let spooled = (file == Path::new(STANDARD)).then(spool).transpose()?;
    let path = spooled.as_ref().map_or(file.as_path(), NamedTempFile::path);
    let restored = match dry_run {
        true => client.plan_restore(path, bars("Restoring")),
        false => client.restore(path, bars("Restoring")),
    };
    let restored = restored.map_err(|error| match error {
        BackupError::Call(error) if dry_run || matches!(error, Error::Refused(_)) => error.into(),
        BackupError::Call(error) => anyhow!("{error}; run the same command again to finish"),
        error => anyhow!("cannot restore {}: {error}", file.display()),
    })?;
    let mut result = json!(restored.started);
    result["links"] = restored.links.into();
    result["already_restored"] = restored.started.finished.into();
    result["dry_run"] = dry_run.into();
    out.show(&result, || describe(&restored, dry_run))
}

fn describe(Restored { started, links }: &Restored, dry_run: bool) -> String {
    let (links, time) = (counted(*links, "link"), to_the_second(started.taken_at));
    let mut parts = vec![match (started.finished, dry_run) {
        (true, _) => format!("The backup of {time}, with {links}, was restored here already."),
        (_, true) => format!(
            "Dry run: would restore {links} from the backup of {time}. Nothing has changed."
        ),
        _ => format!("Restored {links} from the backup of {time}."),
    }];
    let mut undone = vec![
        format!(
            "A restore undoes what was done in the {} after the backup:",
            age(started.age_secs)
        ),
        "- Links made since are gone, and their custom codes are free again.".into(),
        "- Links edited, disabled, deleted or used up since are as they were before.".into(),
        "- Domains and hosts added since are gone. Add them again, with the same settings.".into(),
    ];
    if started.catch_all {
        undone.push(
            "  Until then they reach the default domain's links, since catch_all is on.".into(),
        );
    }
    parts.push(undone.join("\n"));
    let listed = |names: &[String]| output::listed(names.iter().map(|name| safe(name)));
    parts.extend(listed(&started.domains).map(|names| format!("The backup's domains: {names}")));
    parts
        .extend(listed(&started.dropped_domains).map(|names| {
            format!("It drops this cluster's domains that the backup lacks: {names}")
        }));
    for (heading, keys) in [
        ("It drops this cluster's keys that the backup lacks:", &started.dropped_keys),
        (
            "The backup's keys work again, even those revoked since. Revoke any that should not:",
            &started.revived_keys,
        ),
    ] {
        parts.extend((!keys.is_empty()).then(|| format!("{heading}\n{}", key::table(keys))));
    }
    parts.extend((!started.counters.is_empty()).then(|| describe_leaps(&started.counters)));
    parts.join("\n\n")
}

fn describe_leaps(counters: &[CounterLeap]) -> String {
    let rows = counters.iter().map(|leap| {
        let [floor, per_day, margin, skipped] =
            [leap.floor, leap.per_day, leap.margin, leap.skipped].map(grouped);
        [leap.domain.clone(), floor, per_day, margin, skipped, format!("{:.1}%", leap.left * 100.0)]
    });
    format!(
        "Counters skip a margin and a random stretch, so that no lost code is given to another URL:\n{}\n\
         This assumes that no domain counted more codes than its margin after the backup: the floor,\n\
         and the rate for each day since, up to half of what was left. If one may have, make its codes\n\
         longer before anyone shortens a URL, with: linkraft domain edit HOST --length N",
        output::table(&["DOMAIN", "FLOOR", "A DAY", "MARGIN", "SKIPPED", "CODES LEFT"], rows)
    )
}

fn age(secs: u64) -> String {
    match secs {
        0..120 => counted(secs, "second"),
        120..7200 => counted(secs / 60, "minute"),
        7200..172_800 => counted(secs / 3600, "hour"),
        _ => counted(secs / 86_400, "day"),
    }
}
