//! PostgreSQL with synchronous standbys, under load from pgbench.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use linkraft_tests::Port;
use nix::sys::signal::Signal;
use tempfile::TempDir;
use tokio::process::Command;

use super::{POSTGRESQL, System};
use crate::bench::programs::{Daemon, command, output};
use crate::bench::{Bench, machine};
use crate::summary::Summary;
use crate::urls::Urls;

/// PostgreSQL refuses to run as root, so root runs it as this user and group.
const NOBODY: u32 = 65534;
/// Its cache is as large as Linkraft's.
const SETTINGS: &str = "
listen_addresses = '127.0.0.1'
unix_socket_directories = ''
max_connections = 300
shared_buffers = 512MB
max_wal_size = 4GB
";
/// A commit waits until any one standby has it on disk.
const QUORUM: &str = "synchronous_standby_names = 'ANY 1 (*)'\n";
const TABLE: &str = "create table links \
    (code text primary key, url text not null, created_at timestamptz default now())";
/// A new connection's process has to fill its caches first. Those waits would be all of a short
/// run's p99, so this much of a run's start is left out of the latencies.
const COLD_MICROS: u64 = 500_000;

pub struct Postgres {
    /// The primary comes first.
    servers: Vec<(Daemon, Port)>,
    access: Access,
    folder: TempDir,
}

/// What PostgreSQL's programs need to reach the primary.
struct Access {
    port: u16,
    /// Other users of the machine can reach the port.
    password: String,
}

impl Access {
    fn client(&self, program: &str) -> Result<Command> {
        let mut command = command(program)?;
        command.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-U", "bench"]);
        command.env("PGPASSWORD", &self.password).env("PGDATABASE", "postgres");
        Ok(command)
    }

    fn psql(&self, statement: &str) -> Result<Command> {
        let mut psql = self.client("psql")?;
        psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", statement]);
        Ok(psql)
    }

    async fn sql(&self, statement: &str) -> Result<String> {
        output(&mut self.psql(statement)?).await
    }
}

impl Postgres {
    pub async fn start(bench: &Bench, standbys: usize) -> Result<Self> {
        let (folder, port, mut password) =
            (bench.fresh_folder().await?, Port::reserve(), String::new());
        Urls::new().append_id(32, &mut password);
        let user = (folder.path().metadata()?.uid() == 0).then_some(NOBODY);
        fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
        let password_file = folder.path().join("password");
        fs::write(&password_file, &password)?;
        chown(&password_file, user, user).and_then(|()| chown(&folder, user, user))?;
        let access = Access { port: port.addr().port(), password };
        let mut this = Self { servers: Vec::new(), access, folder };

        let in_folder = |mut command: Command, place: usize| {
            if let Some(user) = user {
                command.uid(user).gid(user);
            }
            command.current_dir(&this.folder).args(["-D", &place.to_string()]);
            command
        };
        let mut initdb = in_folder(command("initdb")?, 0);
        initdb.args(["-N", "-U", "bench", "-A", "md5", "--pwfile", "password", "--locale", "C"]);
        output(&mut initdb).await?;
        let settings = this.folder.path().join("0/postgresql.conf");
        let quorum = if standbys > 0 { QUORUM } else { "" };
        write!(File::options().append(true).open(settings)?, "{SETTINGS}{quorum}")?;

        let ports = [port].into_iter().chain((0..standbys).map(|_| Port::reserve()));
        for (place, port) in ports.enumerate() {
            if place > 0 {
                let mut copy = in_folder(this.access.client("pg_basebackup")?, place);
                output(copy.args(["-N", "-R", "-c", "fast"])).await?;
            }
            let mut postgres = in_folder(command("postgres")?, place);
            postgres.args(["-p", &port.addr().port().to_string()]);
            // SIGKILL would leave its shared memory behind.
            let mut server =
                Daemon::start(&bench.lab, &format!("postgres-{place}"), postgres, Signal::SIGQUIT)?;
            let following = "select count(*) from pg_stat_replication where sync_state = 'quorum'";
            let is_up =
                async || this.access.sql(following).await.is_ok_and(|n| n == place.to_string());
            server.until("PostgreSQL is up", is_up).await?;
            this.servers.push((server, port));
        }
        this.access.sql(TABLE).await?;
        // The folders were made without fsync, and writing them back must not fall into a run.
        machine::sync(this.folder.path()).await?;
        Ok(this)
    }

    /// Inserts single links or batches of 100, flat out or at `rate` transactions a second.
    pub async fn load(
        &self,
        in_batches: bool,
        connections: usize,
        seconds: u64,
        rate: Option<u32>,
    ) -> Result<Summary> {
        let (logs, script) = (TempDir::new_in(&self.folder)?, self.folder.path().join("load.sql"));
        let (create, batch) = (include_str!("create.sql"), include_str!("batch.sql"));
        fs::write(&script, if in_batches { batch } else { create })?;
        let mut pgbench = self.access.client("pgbench")?;
        pgbench.args(["-n", "-M", "prepared", "-l", "-f"]).arg(script).current_dir(&logs);
        pgbench.args([format!("-c{connections}"), format!("-j{}", connections.min(2))]);
        pgbench.arg(format!("-T{seconds}")).args(rate.map(|rate| format!("-R{rate}")));

        let before = self.rows().await?;
        let report = output(&mut pgbench).await?;
        let mut log = String::new();
        for file in fs::read_dir(&logs)? {
            log += &fs::read_to_string(file?.path())?;
        }
        summarize(&report, &log, self.rows().await? - before)
    }

    async fn rows(&self) -> Result<u64> {
        Ok(self.access.sql("select count(*) from links").await?.parse()?)
    }

    /// Loads a file of links, and returns the space that each takes with its index.
    pub async fn bytes_for_each(&self, links: &Path) -> Result<f64> {
        let mut copy = self.access.psql("copy links (code, url) from stdin (delimiter ' ')")?;
        output(copy.stdin(File::open(links)?)).await?;
        let bytes: f64 =
            self.access.sql("select pg_total_relation_size('links')").await?.parse()?;
        Ok(bytes / self.rows().await? as f64)
    }
}

impl System for Postgres {
    fn name(&self) -> &'static str {
        POSTGRESQL
    }

    fn pids(&self) -> Vec<u32> {
        self.servers.iter().map(|(server, _)| server.process.pid()).collect()
    }
}

/// Sums up a run of pgbench from its report and its log of transactions. The rate is that of the
/// `rows` that were stored, and leaves out the time spent on connecting.
fn summarize(report: &str, log: &str, rows: u64) -> Result<Summary> {
    let tps = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
    let tps: f64 = tps.with_context(|| format!("pgbench gave no rate: {report}"))?.parse()?;
    let finished: Vec<(u64, u64)> = log.lines().filter_map(transaction).collect();
    let first = finished.iter().map(|&(ended, _)| ended).min();
    let warm_from =
        first.context("pgbench finished no transaction; raise --seconds")? + COLD_MICROS;
    let warm = finished.iter().filter(|&&(ended, _)| ended >= warm_from);
    let latencies = warm.map(|&(_, latency)| Duration::from_micros(latency)).collect();
    let failed = (log.lines().count() - finished.len()) as u64;
    let elapsed = Duration::try_from_secs_f64(finished.len() as f64 / tps)?;
    Ok(Summary::new(rows, failed, elapsed, latencies))
}

/// When a transaction in pgbench's log ended, and how long after it was due, in microseconds. One
/// that failed has a word in place of its latency.
fn transaction(line: &str) -> Option<(u64, u64)> {
    let number = |place| line.split(' ').nth(place)?.parse::<u64>().ok();
    Some((number(4)? * 1_000_000 + number(5)?, number(2)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const REPORT: &str = "number of transactions actually processed: 3\n\
        latency average = 2.000 ms\ninitial connection time = 3.100 ms\n\
        tps = 1.500000 (without initial connection time)\n";
    const LOG: &str = "0 1 90000 0 1799000000 4000 12\n0 2 4000 0 1799000000 600000 9\n\
        1 1 failed 0 1799000000 700000 7\n1 2 1000 0 1799000001 5000 3\n";

    #[test]
    fn pgbench_is_credited_with_the_rows_that_it_stored_and_not_charged_for_its_start() {
        let Summary { done, failed, rate, p50, max, .. } = summarize(REPORT, LOG, 290).unwrap();
        assert_eq!((done, failed, rate, p50, max), (290, 1, 145.0, Some(1.0), Some(4.0)));
    }

    #[test]
    fn a_run_without_a_rate_or_a_transaction_is_an_error() {
        assert!(summarize("pgbench (15.8)", LOG, 3).is_err());
        assert!(summarize(REPORT, "", 0).is_err());
    }
}
