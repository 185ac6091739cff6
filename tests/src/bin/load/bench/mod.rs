//! The benchmark: Linkraft beside PostgreSQL, etcd and nginx, with the ratios set against targets.
//!
//! The [`sections`] start [`systems`] in turn, put load on them and record [`figures`]. At the end,
//! [`report`] prints the medians and judges the [`targets`]. Every server runs on loopback, in a
//! temporary folder, and alone while it is timed. A server stops when its value is dropped, so
//! an error, a panic or a signal leaves none behind.

pub mod chart;
mod figures;
mod machine;
mod options;
mod programs;
mod report;
mod sections;
mod systems;
mod targets;

use std::cell::RefCell;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use futures_util::future::select_all;
use linkraft_tests::Lab;
use nix::sys::signal::Signal;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use self::figures::{Figures, Unit};
pub use self::options::Options;
use self::programs::Daemon;
use self::systems::{LINKRAFT, Linkraft, System};
use crate::Endpoint;
use crate::summary::Summary;

/// What the sections share.
struct Bench {
    options: Options,
    lab: Lab,
    /// The servers to use with `--attach`.
    attached: Endpoint,
    figures: RefCell<Figures>,
    /// With `--keep`, the Linkraft that was used last.
    kept: RefCell<Option<Linkraft>>,
}

pub async fn run(options: Options, attached: Endpoint) -> Result<()> {
    options.check()?;
    let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let mut signals = kinds.map(signal).into_iter().collect::<Result<Vec<_>, _>>()?;
    let mut interrupted = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv())));

    let lab = Lab::open(programs::find(&options.linkraft)?).await;
    machine::must_be_on_disk(lab.folder()).await?;
    // PostgreSQL may run as another user.
    fs::set_permissions(lab.folder(), Permissions::from_mode(0o711))?;
    println!("{}; {}", machine::describe()?, options.describe());
    let bench =
        Bench { options, lab, attached, figures: RefCell::default(), kept: RefCell::default() };

    // The test kit panics where a server does not come up.
    let sections = AssertUnwindSafe(sections::run(&bench)).catch_unwind();
    let ended = tokio::select! {
        biased;
        _ = &mut interrupted => None,
        ended = sections => Some(ended.unwrap_or_else(|_| Err(anyhow!("a section panicked")))),
    };
    print!("{}", report::tables(&bench.figures.borrow(), &targets::all(&bench.options)));
    match ended {
        None => bail!("interrupted"),
        Some(Err(error)) => {
            match bench.save_logs() {
                Ok(folder) => eprintln!("The logs are in {}", folder.display()),
                Err(error) => eprintln!("The logs could not be saved: {error}"),
            }
            return Err(error);
        }
        Some(Ok(())) => {}
    }
    if let Some(mut linkraft) = bench.kept.take() {
        linkraft.resume().await;
        println!("\nLinkraft runs until Ctrl-C. For --attach:\n{}", linkraft.exports());
        interrupted.await;
    }
    Ok(())
}

impl Bench {
    /// Runs `load`, which must not have begun, and records its figures under `label`.
    async fn measure(
        &self,
        system: &impl System,
        label: &str,
        load: impl Future<Output = Result<Summary>>,
    ) -> Result<()> {
        let (name, pids) = (system.name(), system.pids());
        let run = async {
            let checkpoints_before = system.checkpoints().await?;
            let _profiler = self.profile(system, label)?;
            let cpu_before = machine::cpu_seconds(&pids)?;
            let summary = load.await?;
            let cpu = machine::cpu_seconds(&pids)? - cpu_before;
            // A peer at zero would flatter the ratio. pgbench can spend a short run on connecting.
            ensure!(summary.done > 0, "nothing was done; raise --seconds");
            let checkpoints = system.checkpoints().await?.into_iter().zip(checkpoints_before);
            let fewest = checkpoints.map(|(after, before)| after - before).reduce(f64::min);

            let mut figures = figures::of(&summary);
            figures.push((Unit::Cpu, cpu * 1e6 / summary.done as f64));
            figures.extend(fewest.map(|count| (Unit::Checkpoints, count)));
            Ok(figures)
        };
        self.record(name, label, &run.await.with_context(|| format!("{name}: {label}"))?);
        Ok(())
    }

    /// Prints one run's figures, and keeps them for the report.
    fn record(&self, system: &'static str, label: &str, figures: &[(Unit, f64)]) {
        println!("{}", report::progress(system, label, figures));
        for &(unit, value) in figures {
            self.figures.borrow_mut().add(system, label, unit, value);
        }
    }

    /// With `--profile`, starts perf on Linkraft's processes.
    fn profile(&self, system: &impl System, label: &str) -> Result<Option<Daemon>> {
        let folder = self.options.profile.as_ref().filter(|_| system.name() == LINKRAFT);
        let Some(folder) = folder else { return Ok(None) };
        fs::create_dir_all(folder)?;
        let run = self.figures.borrow().runs(LINKRAFT, label, Unit::Rate).map_or(0, <[_]>::len) + 1;
        let name = label.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let pids: Vec<String> = system.pids().iter().map(u32::to_string).collect();
        let mut perf = programs::command("perf")?;
        perf.args(["record", "-g", "-F", "999", "-p", &pids.join(","), "-o"]);
        perf.arg(folder.join(format!("{name}-{run}.data")));
        Daemon::start(&self.lab, "perf", perf, Signal::SIGTERM).map(Some)
    }

    /// A folder for the data of a system that is about to start.
    async fn fresh_folder(&self) -> Result<TempDir> {
        // What the last system left unwritten must not slow this one's fsyncs.
        machine::sync(self.lab.folder()).await?;
        Ok(TempDir::with_prefix_in("data-", self.lab.folder())?)
    }

    /// Stops a Linkraft that has done its work. With `--keep`, it is only paused.
    fn retire(&self, mut linkraft: Linkraft) {
        if self.options.keep {
            linkraft.pause();
            self.kept.replace(Some(linkraft));
        }
    }

    /// Copies the servers' logs to a folder that outlasts the benchmark.
    fn save_logs(&self) -> Result<PathBuf> {
        let folder = TempDir::with_prefix("linkraft-logs-")?.keep();
        for entry in fs::read_dir(self.lab.folder())? {
            let entry = entry?;
            if entry.path().extension().is_some_and(|extension| extension == "log") {
                fs::copy(entry.path(), folder.join(entry.file_name()))?;
            }
        }
        Ok(folder)
    }
}
