//! The size of the cache budget, from `--cache-mb` and the memory that the process may use.

use linkraft_supervisor::memory;

pub const LEAST_MB: u32 = 8;
const LARGEST_DEFAULT_MB: u64 = 512;
/// The default leaves the other parts to queues, buffers, the store's index and the program itself.
const PARTS_OF_MEMORY: u64 = 4;

fn default_mb(limit_mb: Option<u64>) -> u64 {
    let share = limit_mb.map_or(LARGEST_DEFAULT_MB, |limit| limit / PARTS_OF_MEMORY);
    share.clamp(LEAST_MB.into(), LARGEST_DEFAULT_MB)
}

/// The budget in bytes. It logs a default that memory has lowered, and a setting that cannot fit.
pub fn choose(given_mb: Option<u32>) -> usize {
    let limit_mb = memory::limit_bytes().map(|bytes| bytes >> 20);
    let cache_mb = given_mb.map_or(default_mb(limit_mb), u64::from);
    match (given_mb, limit_mb) {
        (None, Some(limit)) if cache_mb < LARGEST_DEFAULT_MB => tracing::info!(
            "this process may use {limit} MiB of memory, so --cache-mb is {cache_mb}"
        ),
        (Some(_), Some(limit)) if cache_mb >= limit => tracing::warn!(
            "--cache-mb {cache_mb} does not fit in the {limit} MiB of memory that this process may use; without the flag it is {}",
            default_mb(limit_mb)
        ),
        _ => {}
    }
    (cache_mb as usize) << 20
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_is_a_quarter_of_a_small_memory() {
        let limits = [None, Some(64_000), Some(2048), Some(256), Some(16)];
        assert_eq!(limits.map(default_mb), [512, 512, 512, 64, 8]);
    }
}
