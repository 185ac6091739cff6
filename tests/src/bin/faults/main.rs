//! The fault harness's command line. `scripts/faults` builds and runs it.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use linkraft_tests::Lab;
use linkraft_tests::faults::{
    self, Engine, Need, Plan, Report, SCENARIOS, Scenario, Turn, WITH_SPLIT,
};
use rand::prelude::*;
use tokio::signal::unix::{SignalKind, signal};

/// Each deliberate breakage, the scenario that must expose it, and the findings that count.
const BREAKAGES: [(&str, &str, &[&str]); 4] = [
    // A lost edit or delete shows as a history that is not linearizable, a lost visit as one too many.
    ("fsync", "power-cut-all", &["lost", "false 404", "not linearizable", "too many visits"]),
    ("compare", "cancelled", &["not linearizable", "two owners"]),
    ("follower-misses", "isolate-leader", &["false 404"]),
    // The parent takes links of the half that it has given away, where nobody looks for them.
    ("range-check", "split", &["lost", "false 404"]),
];
const ROUNDS_TO_EXPOSE: usize = 30;
const CLUSTERS_TO_EXPOSE: u64 = 5;
/// Copying and reading back take longer as a store grows, so a heavy run starts afresh this often.
const HEAVY_ROUNDS_A_CLUSTER: usize = 5;

/// Runs faults against real Linkraft processes, and checks the promises.
#[derive(Parser)]
#[command(name = "scripts/faults")]
struct Args {
    /// Scenarios to run in turn; or `all`, `random`, `breakages` or `list`. With `+split` after a
    /// scenario or `all`, a shard is split beside each fault
    #[arg(required = true)]
    scenarios: Vec<String>,
    /// How many rounds [default: one for each scenario, or 20 random ones]
    #[arg(long)]
    rounds: Option<usize>,
    #[arg(long, value_enum, default_value = "fjall")]
    engine: Engine,
    /// Use one node without peers
    #[arg(long)]
    single: bool,
    /// Also write thousands of links a second, into a store many times its cache
    #[arg(long)]
    heavy: bool,
    /// How many links are loaded first, by `--heavy` and by the scenarios that copy a large store
    #[arg(long)]
    links: Option<usize>,
    /// [default: a random one]
    #[arg(long)]
    seed: Option<u64>,
    /// The server, built with the feature `fault-injection`
    #[arg(long, env = "FAULTS_SERVER")]
    server: PathBuf,
    /// Where a failed run leaves its processes' logs
    #[arg(long, default_value = "target/faults")]
    logs: PathBuf,
}

impl Args {
    fn lacks(&self, scenario: &Scenario) -> Option<Need> {
        let is_unmet = |need: &Need| !need.is_met() || (self.single && *need == Need::Peers);
        scenario.needs.iter().copied().find(is_unmet)
    }

    fn named(&self, name: &str) -> Result<Turn> {
        let turn =
            Turn::named(name).with_context(|| format!("no scenario {name:?}; try `list`"))?;
        match self.lacks(turn.scenario) {
            Some(need) => bail!("{name} needs {need}"),
            None => Ok(turn),
        }
    }

    /// Every scenario that can share a run with others. One that this machine cannot run is an error.
    fn mixable(&self) -> Result<Vec<&'static Scenario>> {
        let apart = |need: &Need| {
            matches!(need, Need::Quiet | Need::Time) || (self.single && *need == Need::Peers)
        };
        let mixable = SCENARIOS.iter().filter(|scenario| !scenario.needs.iter().any(apart));
        mixable.map(|scenario| Ok(self.named(scenario.name)?.scenario)).collect()
    }

    fn plan(&self, rounds: Vec<Turn>, seed: u64) -> Plan {
        let Self { engine, single, heavy, links, .. } = *self;
        Plan { rounds, engine, single, heavy, links, seed, breakage: None }
    }

    async fn run(&self, plan: &Plan) -> Report {
        println!("seed {}, engine {:?}, {} rounds", plan.seed, plan.engine, plan.rounds.len());
        faults::run(&Lab::open(&self.server).await, plan, |round| println!("{round}")).await
    }

    async fn must_pass(&self, plan: Plan) -> Result<()> {
        let report = self.run(&plan).await;
        println!("{report}");
        if report.passed() {
            return Ok(());
        }
        let folder = self.logs.join(plan.seed.to_string());
        std::fs::create_dir_all(&folder)?;
        std::fs::write(folder.join("findings"), report.findings.join("\n"))?;
        for (name, log) in &report.logs {
            std::fs::write(folder.join(format!("{name}.log")), log)?;
        }
        bail!("the findings and logs are in {}", folder.display())
    }

    /// A broken server can also stall, which ends a run before it has shown the wrong answer. That
    /// proves nothing either way, so another cluster is tried. A run that passes is final.
    async fn must_fail(&self, seed: u64) -> Result<()> {
        for (breakage, scenario, kinds) in BREAKAGES {
            for attempt in 1.. {
                let turns = vec![self.named(scenario)?; ROUNDS_TO_EXPOSE];
                let rounds = faults::share_out(turns, 0, usize::MAX).swap_remove(0);
                let plan = self.plan(rounds, seed + attempt - 1);
                // Replicas that have each forgotten different writes stall more often than one.
                let single = plan.single || breakage == "fsync";
                let report =
                    self.run(&Plan { breakage: Some(breakage.into()), single, ..plan }).await;
                let counts = |finding: &&String| kinds.iter().any(|kind| finding.starts_with(kind));
                if let Some(finding) = report.findings.iter().find(counts) {
                    let (place, headline) =
                        (report.stopped_in.unwrap_or_default(), finding.lines().next());
                    println!("caught {breakage:?} in {place}: {}", headline.unwrap_or_default());
                    break;
                }
                let verdict =
                    format!("the breakage {breakage:?} gave no finding among {kinds:?}\n{report}");
                ensure!(!report.passed() && attempt < CLUSTERS_TO_EXPOSE, verdict);
                println!("{verdict}");
            }
        }
        Ok(())
    }

    async fn obey(&self) -> Result<()> {
        ensure!(self.server.is_file(), "there is no server at {}", self.server.display());
        let seed = self.seed.unwrap_or_else(|| rand::random::<u32>().into());
        let names: Vec<&str> = self.scenarios.iter().map(String::as_str).collect();
        let turns: Vec<Turn> = match names[..] {
            ["list"] => {
                SCENARIOS.iter().for_each(|scenario| println!("{scenario}"));
                return Ok(());
            }
            ["breakages"] => return self.must_fail(seed).await,
            [name] if name.trim_end_matches(WITH_SPLIT) == "all" => {
                let turn = |scenario| Turn::new(scenario, name.ends_with(WITH_SPLIT));
                self.mixable()?.into_iter().map(turn).collect()
            }
            ["random"] => {
                let (all, mut rng) = (self.mixable()?, StdRng::seed_from_u64(seed));
                (0..self.rounds.unwrap_or(20)).map(|_| Turn::random(&all, &mut rng)).collect()
            }
            _ => names.iter().map(|name| self.named(name)).collect::<Result<_>>()?,
        };
        let rounds = self.rounds.unwrap_or(turns.len());
        let turns = turns.into_iter().cycle().take(rounds).collect();
        let rounds_a_cluster = if self.heavy { HEAVY_ROUNDS_A_CLUSTER } else { usize::MAX };
        let clusters = faults::share_out(turns, usize::from(seed as u16), rounds_a_cluster);
        for (later, rounds) in (0..).zip(clusters) {
            self.must_pass(self.plan(rounds, seed.wrapping_add(later))).await?;
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let args = Args::parse();
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Dropping the run ends its processes and unmounts its disks.
    let outcome = tokio::select! {
        outcome = args.obey() => outcome,
        _ = interrupt.recv() => Err(anyhow::anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow::anyhow!("terminated")),
    };
    Ok(outcome
        .inspect_err(|error| eprintln!("{error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}
