//! Hooks for scripts/faults. Without the `fault-injection` feature they compile to nothing.

/// Whether `LINKRAFT_BREAK` names this deliberate breakage, which the harness must notice.
#[inline]
pub fn is_broken(name: &str) -> bool {
    use std::sync::LazyLock;
    static BREAK: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("LINKRAFT_BREAK").ok());
    cfg!(feature = "fault-injection") && BREAK.as_deref() == Some(name)
}

/// Aborts at the Nth passage of the point that `LINKRAFT_CRASH_AT=POINT[:N]` names.
#[inline]
pub fn crash_point(name: &str) {
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicU64, Ordering};
    static CRASH_AT: LazyLock<String> =
        LazyLock::new(|| std::env::var("LINKRAFT_CRASH_AT").unwrap_or_default());
    static PASSAGES: AtomicU64 = AtomicU64::new(0);
    if cfg!(feature = "fault-injection") {
        let (point, nth) = CRASH_AT.split_once(':').unwrap_or((&CRASH_AT, "1"));
        if point == name && nth.parse() == Ok(PASSAGES.fetch_add(1, Ordering::Relaxed) + 1) {
            eprintln!("crashing at {name}");
            std::process::abort();
        }
    }
}
