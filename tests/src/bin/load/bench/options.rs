//! The benchmark's command line.

use std::num::{NonZeroUsize, ParseIntError};
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;

use super::programs;
use super::sections::Section;
use super::systems::Peer;

const NOTES: &str = "\
One comparison, briefly:
  scripts/bench creates --connections 64 --peers postgresql --seconds 5

LINKRAFT_BIN and LOAD_BIN name the server and the load tool; those left out are built.
Other LINKRAFT_ settings reach the servers. TMPDIR picks the disk, which must be a real one.
It needs Linux, two cores, and Debian's postgresql, etcd-server, nginx-light and wrk;
--profile needs linux-perf.";

/// Measure Linkraft beside PostgreSQL, etcd and nginx, and set the ratios against the targets
#[derive(clap::Args)]
#[command(override_usage = "scripts/bench [OPTIONS] [SECTION]...", after_help = NOTES)]
pub struct Options {
    /// What to measure
    #[arg(value_name = "SECTION", default_value = "usual")]
    sections: Vec<Section>,
    /// Runs of each side of a comparison, taken in turn; their median counts
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = positive())]
    pub runs: u64,
    /// Seconds of each run; over 30 spans a checkpoint
    #[arg(long, value_name = "N", default_value_t = 35, value_parser = positive())]
    pub seconds: u64,
    /// Seconds of redirects, fixed rates and idling, if not as --seconds
    #[arg(long, value_name = "N", value_parser = positive())]
    steady: Option<u64>,
    /// Seconds of the soak
    #[arg(long, value_name = "N", default_value_t = 1800, value_parser = positive())]
    pub soak: u64,
    /// Seconds before disk use is read
    #[arg(long, value_name = "N", default_value_t = 70)]
    pub settle: u64,
    /// Leaders killed in each run of failover
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = positive())]
    pub kills: u64,
    /// Numbers of callers for single creates; PostgreSQL gets 256 at most
    #[arg(long, value_name = "LIST", default_value = "64,256,1024", value_parser = counts)]
    pub connections: Counts,
    /// Numbers of shards for the idle cluster
    #[arg(long, value_name = "LIST", default_value = "8,64,256", value_parser = counts)]
    pub idle_shards: Counts,
    /// Links for redirects and the soak, and in the store that large-store compares creates with
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = positive())]
    pub links: u64,
    /// Links in the large store
    #[arg(long, value_name = "N", default_value_t = 10_000_000, value_parser = positive())]
    pub large: u64,
    /// Linkraft's engine, if not its default
    #[arg(long, env = "LINKRAFT_ENGINE")]
    pub engine: Option<String>,
    /// The peers to compare with
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        default_value = "postgresql,etcd,nginx"
    )]
    peers: Vec<Peer>,
    /// Measure Linkraft alone
    #[arg(long, conflicts_with = "peers")]
    no_peers: bool,
    /// Write a perf record of each timed Linkraft run to DIR; it costs some speed
    #[arg(long, value_name = "DIR")]
    pub profile: Option<PathBuf>,
    /// At the end, keep the last Linkraft running until Ctrl-C
    #[arg(long)]
    pub keep: bool,
    /// Use the Linkraft that --keep holds, by the variables that it printed
    #[arg(long, requires_all = ["attach_pids", "attach_links"], conflicts_with = "keep")]
    pub attach: bool,
    #[arg(long, env = "BENCH_PIDS", value_delimiter = ' ', hide = true)]
    pub attach_pids: Vec<u32>,
    #[arg(long, env = "BENCH_LINKS", hide = true)]
    pub attach_links: Option<PathBuf>,
    /// The server's program
    #[arg(long, value_name = "PATH", env = "LINKRAFT_BIN")]
    pub linkraft: PathBuf,
    /// The servers' cache, on which their memory budget depends.
    #[arg(long, env = "LINKRAFT_CACHE_MB", default_value_t = 512, hide = true)]
    pub cache_mb: u32,
}

/// Positive numbers in rising order. The alias makes clap take the list for one value.
type Counts = Vec<usize>;

fn counts(text: &str) -> Result<Counts, ParseIntError> {
    let counts = text.split(',').flat_map(|part| part.trim().split(' '));
    let mut counts: Counts =
        counts.map(|count| count.parse().map(NonZeroUsize::get)).collect::<Result<_, _>>()?;
    counts.sort_unstable();
    counts.dedup();
    Ok(counts)
}

fn positive() -> RangedU64ValueParser {
    (1..).into()
}

impl Options {
    /// The sections to run, each once, with groups replaced by their members.
    pub fn sections(&self) -> Vec<Section> {
        let mut sections = Vec::new();
        for section in self.sections.iter().flat_map(|section| section.members()) {
            if !sections.contains(&section) {
                sections.push(section);
            }
        }
        sections
    }

    pub fn steady(&self) -> u64 {
        self.steady.unwrap_or(self.seconds)
    }

    pub fn compares_with(&self, peer: Peer) -> bool {
        !self.no_peers && self.peers.contains(&peer)
    }

    /// Refuses at once what would otherwise fail after an hour.
    pub fn check(&self) -> Result<()> {
        for section in self.sections() {
            section.check(self)?;
            for peer in section.peers().iter().filter(|&&peer| self.compares_with(peer)) {
                programs::find(peer.program())?;
            }
        }
        if self.profile.is_some() {
            programs::find("perf")?;
        }
        Ok(())
    }

    pub fn describe(&self) -> String {
        let Self { runs, seconds, .. } = self;
        let (engine, steady) = (self.engine.as_deref().unwrap_or("default"), self.steady());
        format!("{engine} engine; --runs {runs} --seconds {seconds} --steady {steady}")
    }
}

#[cfg(test)]
impl Options {
    pub fn parse(line: &str) -> Result<Self> {
        let words = ["load", "bench", "--linkraft=linkraft"].into_iter().chain(line.split(' '));
        match <crate::Cli as clap::Parser>::try_parse_from(words)?.command {
            crate::Command::Bench(options) => Ok(options),
            _ => unreachable!("the command is bench"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_take_commas_or_spaces_and_only_positive_numbers() {
        assert_eq!(counts("256 64"), Ok(vec![64, 256]));
        assert_eq!(counts("4096, 2,2"), Ok(vec![2, 4096]));
        assert!(["", "0", "8,many"].iter().all(|text| counts(text).is_err()));
    }

    #[test]
    fn a_section_runs_once_however_often_it_is_named() {
        let options = Options::parse("fixed-rate latency --seconds 5").unwrap();
        assert_eq!(options.sections(), [Section::FixedRate, Section::OneAtATime]);
        assert_eq!(options.steady(), 5);
    }

    #[test]
    fn what_cannot_work_is_refused_before_anything_starts() {
        for (line, cause) in [
            ("large --large 50000 --links 50000", "--large must exceed"),
            ("edits --large 10000", "--large must exceed"),
            ("idle --attach --attach-pids 1 --attach-links links", "cannot --attach"),
            ("--runs 0", "--runs"),
        ] {
            let error = Options::parse(&format!("{line} --no-peers")).and_then(|all| all.check());
            assert!(error.unwrap_err().to_string().contains(cause), "{line}");
        }
    }
}
