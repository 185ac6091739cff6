//! How much memory this process may use, and budgets that fit in it.
//!
//! The limit is the least of the machine's memory and of the limits on the process's cgroup and on
//! every cgroup above it. It is read once. Where none can be read, as on systems other than Linux,
//! there is taken to be enough.

use std::path::Path;
use std::sync::LazyLock;

/// With this much memory, every budget has its full size.
const AMPLE_BYTES: u64 = 1 << 30;
/// However little memory there is, a budget keeps this part of its full size.
const LEAST_PART: u64 = 8;

static LIMIT_BYTES: LazyLock<Option<u64>> = LazyLock::new(|| read_limit(Path::new("/")));

pub fn limit_bytes() -> Option<u64> {
    *LIMIT_BYTES
}

/// A bound on a queue or a buffer: `full` with a GiB of memory or more, and less in proportion below.
pub fn scaled(full: usize) -> usize {
    scale(full, limit_bytes())
}

fn scale(full: usize, limit_bytes: Option<u64>) -> usize {
    let bytes = limit_bytes.unwrap_or(AMPLE_BYTES).clamp(AMPLE_BYTES / LEAST_PART, AMPLE_BYTES);
    (full as u64 * bytes).div_ceil(AMPLE_BYTES) as usize
}

/// A file that is missing, or that holds `max`, sets no limit.
fn read_limit(root: &Path) -> Option<u64> {
    let read = |path: &Path| std::fs::read_to_string(root.join(path)).unwrap_or_default();
    let meminfo = read(Path::new("proc/meminfo"));
    let machine_kib = meminfo.lines().find_map(|line| {
        line.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<u64>().ok()
    });
    let mut limits = Vec::from_iter(machine_kib.map(|kib| kib.saturating_mul(1024)));
    for line in read(Path::new("proc/self/cgroup")).lines() {
        let [_, controllers, own] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let (mount, files): (_, &[_]) = if controllers.is_empty() {
            ("sys/fs/cgroup", &["memory.max", "memory.high"])
        } else if controllers.split(',').any(|controller| controller == "memory") {
            ("sys/fs/cgroup/memory", &["memory.limit_in_bytes"])
        } else {
            continue;
        };
        // A container may see its own cgroup at the top of the mount, which is the last ancestor.
        for cgroup in Path::new(own.trim_start_matches('/')).ancestors() {
            let texts = files.iter().map(|file| read(&Path::new(mount).join(cgroup).join(file)));
            limits.extend(texts.filter_map(|text| text.trim().parse::<u64>().ok()));
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit on a machine of 4,096,000 bytes, with these files under `/sys/fs/cgroup`.
    fn limit(cgroups: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        };
        write("proc/meminfo", "MemTotal:    4000 kB\nMemFree:    1 kB");
        write("proc/self/cgroup", cgroups);
        files.iter().for_each(|(path, text)| write(&format!("sys/fs/cgroup/{path}"), text));
        read_limit(root.path())
    }

    #[test]
    fn the_least_limit_counts_in_either_version_of_cgroups() {
        assert_eq!(limit("0::/a/b", &[("a/b/memory.max", "max")]), Some(4_096_000));
        assert_eq!(limit("0::/a/b", &[("a/b/memory.max", "9"), ("a/memory.max", "7")]), Some(7));
        assert_eq!(limit("0::/", &[("memory.max", "9"), ("memory.high", "8")]), Some(8));
        assert_eq!(limit("0::/a", &[("other/memory.max", "9")]), Some(4_096_000));

        let (v1, unlimited) = ("5:cpu:/c\n4:memory:/docker/x\n0::/", "9223372036854771712");
        assert_eq!(limit(v1, &[("memory/docker/x/memory.limit_in_bytes", "6")]), Some(6));
        assert_eq!(limit(v1, &[("memory/memory.limit_in_bytes", "5")]), Some(5));
        assert_eq!(limit(v1, &[("memory/memory.limit_in_bytes", unlimited)]), Some(4_096_000));
        assert_eq!(read_limit(tempfile::tempdir().unwrap().path()), None);
    }

    #[test]
    fn budgets_shrink_only_below_a_gib() {
        let limits = [None, Some(64 << 30), Some(1 << 30), Some(256 << 20), Some(0)];
        assert_eq!(limits.map(|limit| scale(16, limit)), [16, 16, 16, 4, 2]);
    }
}
