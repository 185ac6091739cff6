//! What Linux knows of the machine and of the servers' use of it: cores, CPU time, memory and disk.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::programs::{command, output};

/// The unit of CPU time in /proc, whatever the kernel's own tick is.
const TICKS_A_SECOND: f64 = 100.0;

pub fn describe() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model = field(&processors, "model name").unwrap_or("an unnamed processor");
    Ok(format!("{} cores of {model}", std::thread::available_parallelism()?))
}

/// The value in the first line of the form `name: value`.
fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.find(|field| field.0.trim() == name).map(|field| field.1.trim())
}

fn status(pid: u32, name: &str) -> Result<String> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    Ok(field(&status, name).with_context(|| format!("process {pid} has stopped"))?.into())
}

/// The CPU time that these processes have used, with their children's, dead or alive. It fails if
/// one of them has stopped.
pub fn cpu_seconds(pids: &[u32]) -> Result<f64> {
    // A process that has ended has no memory, even before it is reaped.
    memory_mib(pids)?;
    // Some entries are not processes, and some processes end while the list is read.
    let stats = fs::read_dir("/proc")?.flatten().map(|entry| entry.path().join("stat"));
    let stats = stats.filter_map(|path| parse_stat(&fs::read_to_string(path).ok()?));
    let ours = stats.filter(|(pid, parent, _)| pids.contains(pid) || pids.contains(parent));
    Ok(ours.map(|(.., ticks)| ticks).sum::<u64>() as f64 / TICKS_A_SECOND)
}

/// A process's id, its parent's, and the ticks that it and its reaped children have used.
fn parse_stat(stat: &str) -> Option<(u32, u32, u64)> {
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let ticks = fields.get(11..15)?.iter().map(|ticks| ticks.parse::<u64>().ok());
    Some((
        stat.split_once(' ')?.0.parse().ok()?,
        fields[1].parse().ok()?,
        ticks.sum::<Option<_>>()?,
    ))
}

/// The resident memory of the largest of these processes.
pub fn memory_mib(pids: &[u32]) -> Result<f64> {
    largest_mib(pids, "VmRSS")
}

/// The most resident memory that any of these processes has had.
pub fn peak_memory_mib(pids: &[u32]) -> Result<f64> {
    largest_mib(pids, "VmHWM")
}

fn largest_mib(pids: &[u32], name: &str) -> Result<f64> {
    pids.iter().try_fold(0.0, |largest: f64, &pid| {
        let kib: f64 = status(pid, name)?.trim_end_matches(" kB").parse()?;
        Ok(largest.max(kib / 1024.0))
    })
}

/// The space that a folder takes. Files that its server deletes meanwhile count for nothing.
pub fn disk_bytes(path: &Path) -> io::Result<u64> {
    let bytes = fs::symlink_metadata(path).and_then(|metadata| {
        let entries = metadata.is_dir().then(|| fs::read_dir(path)).transpose()?;
        let within = entries.into_iter().flatten().map(|entry| disk_bytes(&entry?.path()));
        Ok(metadata.blocks() * 512 + within.sum::<io::Result<u64>>()?)
    });
    bytes.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(0) } else { Err(error) })
}

pub async fn must_be_on_disk(folder: &Path) -> Result<()> {
    let kind = output(command("stat")?.args(["-f", "-c", "%T"]).arg(folder)).await?;
    ensure!(kind != "tmpfs", "{} is in memory, where fsync is free; set TMPDIR", folder.display());
    Ok(())
}

/// Flushes the file system that holds `folder`.
pub async fn sync(folder: &Path) -> Result<()> {
    output(command("sync")?.arg("-f").arg(folder)).await.map(drop)
}

/// Runs `work` with the main thread, and whatever that starts, held to one core.
pub async fn on_core<T>(core: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let pid = std::process::id();
    let pin = async |cores: &str| {
        output(command("taskset")?.args(["-c", "-p", cores, &pid.to_string()])).await
    };
    let allowed = status(pid, "Cpus_allowed_list")?;
    pin(core).await?;
    let result = work.await;
    pin(&allowed).await?;
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_is_found_behind_any_process_name() {
        let stat = "71 (a) b (c) S 70 71 71 0 -1 4194560 9 8 0 0 1000 200 30 4 20 0 1 0 5 6\n";
        assert_eq!(parse_stat(stat), Some((71, 70, 1234)));
        assert_eq!(parse_stat("71 (a) S 70"), None);
    }
}
