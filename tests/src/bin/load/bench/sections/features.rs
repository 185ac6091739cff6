//! Timing every call and command but creates and redirects, on a store that has been loaded.

use std::fs;
use std::process::Stdio;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use linkraft_tests::wait;
use tempfile::NamedTempFile;
use tokio::process::Command;

use super::redirects::check_sample;
use crate::bench::figures::Unit;
use crate::bench::programs::{command, output};
use crate::bench::report::grouped;
use crate::bench::systems::{LINKRAFT, Linkraft, System};
use crate::bench::{Bench, machine};
use crate::calls::{self, Call};
use crate::links::{Links, Traffic};
use crate::pace::{Outcome, Pace};
use crate::summary::Summary;

/// Each call with its number of callers. The edits give the tag's list its links.
const CALLS: [(&str, Call, usize); 7] = [
    ("Get", Call::Get, 64),
    ("Edit", Call::Edit, 64),
    ("Statistics", Call::Stats, 64),
    ("A visit to an unknown code", Call::Miss, 64),
    ("A page of a list", Call::List, 1),
    ("A page of a tag's list", Call::ListTag, 1),
    ("A page of a search", Call::Search, 1),
];
const COMMANDS: [&str; 5] =
    ["get CODE", "edit CODE --title new", "stats CODE", "list", "list --search example"];
const COMMAND_RUNS: u64 = 20;
/// Copying a large store takes longer than the test kit waits.
const MOVE_PATIENCE: Duration = Duration::from_secs(600);

/// About `--links` of a store's links, evenly spread, so that they fit in the load tool's memory.
pub struct Sample {
    pub file: NamedTempFile,
    pub links: Rc<Links>,
    /// The size of the store that they are from.
    count: u64,
}

impl Sample {
    pub async fn take(bench: &Bench, linkraft: &Linkraft, count: u64) -> Result<Self> {
        let step = (count / bench.options.links).max(1) as usize;
        let lines = linkraft.listed_links()?.step_by(step).collect::<Result<Vec<_>, _>>()?;
        let file = NamedTempFile::new_in(bench.lab.folder())?;
        fs::write(&file, lines.join("\n") + "\n")?;
        machine::sync(file.path()).await?;
        Ok(Self { links: Links::read(file.path(), Traffic::Uniform)?.into(), file, count })
    }

    fn label(&self, work: &str) -> String {
        format!("{work}, {} links", grouped(self.count))
    }
}

/// `linkraft ARGS` against the cluster, with its output thrown away.
fn cli(bench: &Bench, linkraft: &Linkraft, args: &[&str]) -> Result<Command> {
    let mut cli = command(bench.lab.binary())?;
    cli.env("LINKRAFT_URL", linkraft.endpoint.url.join(","))
        .env("LINKRAFT_KEY", &linkraft.endpoint.key);
    cli.args(args).current_dir(bench.lab.folder()).stdout(Stdio::null());
    Ok(cli)
}

/// The calls go through the client library, each for a third of `--seconds`. A command's time
/// includes the program's start.
pub async fn time_calls_and_commands(
    bench: &Bench,
    linkraft: &Linkraft,
    sample: &Sample,
) -> Result<()> {
    for (name, call, callers) in CALLS {
        let pace = Pace::flat_out(callers, bench.options.seconds.div_ceil(3));
        let load = calls::run(&linkraft.endpoint, call, sample.links.clone(), &pace);
        bench
            .measure(linkraft, &sample.label(&format!("{name}, {callers} at a time")), load)
            .await?;
    }
    for line in COMMANDS {
        let with_a_code = |number| {
            let code = sample.links.draw(number)?.0;
            let args = line.split(' ').map(|word| if word == "CODE" { code } else { word });
            cli(bench, linkraft, &args.collect::<Vec<_>>())
        };
        let mut commands = (0..COMMAND_RUNS).map(with_a_code).collect::<Result<Vec<_>>>()?;
        let caller = async move |number: u64| {
            output(&mut commands[number as usize]).await.map(|_| Outcome::of_one(true))
        };
        let (label, pace) = (sample.label(&format!("`{line}`")), Pace::counted(1, COMMAND_RUNS));
        bench.measure(linkraft, &label, pace.run([caller])).await?;
    }
    Ok(())
}

/// Times what moves whole stores about, and returns the cluster that was restored from a backup.
pub async fn time_bulk_work(
    bench: &Bench,
    mut linkraft: Linkraft,
    sample: &Sample,
) -> Result<Linkraft> {
    let time = async |linkraft: &Linkraft, args: &[&str], count| {
        let mut cli = cli(bench, linkraft, args)?;
        let load = async {
            let began = Instant::now();
            output(&mut cli).await?;
            Ok(Summary::new(count, 0, began.elapsed(), Vec::new()))
        };
        bench.measure(linkraft, &sample.label(&format!("`{}`", args[0])), load).await
    };
    let stored = linkraft.stored_links().await?;
    time(&linkraft, &["export"], stored).await?;
    time(&linkraft, &["backup", "backup"], stored).await?;
    let rows = fs::read_to_string(&sample.file)?.replace(' ', "-new,");
    bench.lab.write("new.csv", format!("code,url\n{rows}"));
    time(&linkraft, &["import", "new.csv"], rows.lines().count() as u64).await?;
    add_node(bench, &mut linkraft, sample).await?;
    let peak = machine::peak_memory_mib(&linkraft.pids())?;
    bench.record(LINKRAFT, &sample.label("Peak memory after the bulk work"), &[(Unit::Mib, peak)]);
    drop(linkraft);

    let restored = Linkraft::cluster(bench, &[]).await?;
    time(&restored, &["restore", "backup"], stored).await?;
    check_sample(&restored.endpoint, sample.links.clone()).await?;
    fs::remove_file(bench.lab.path("backup"))?;
    Ok(restored)
}

async fn add_node(bench: &Bench, linkraft: &mut Linkraft, sample: &Sample) -> Result<()> {
    let place = linkraft.cluster.servers.len();
    linkraft.cluster.add_node();
    linkraft.configure(bench, place);
    let began = Instant::now();
    linkraft.cluster[place].start().await;
    let moved = wait::within(MOVE_PATIENCE, async || {
        let status = linkraft.status().await.ok().filter(|status| status.settled)?;
        let node = status.nodes.get(place).filter(|node| node.replicas > 0)?;
        let held = status.shards.iter().filter(|shard| shard.group.replicas.contains(&node.id));
        Some(held.map(|shard| shard.links).sum::<u64>())
    });
    let moved = moved.await.context("gave up waiting for the fourth node to get its replicas")?;
    let seconds = began.elapsed().as_secs_f64();
    bench.record(
        LINKRAFT,
        &sample.label("Moving replicas to a fourth node"),
        &[(Unit::Seconds, seconds)],
    );
    bench.record(LINKRAFT, &sample.label("Links that moved"), &[(Unit::Count, moved as f64)]);
    Ok(())
}
