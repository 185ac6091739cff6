//! Hooks for scripts/faults and scripts/upgrades. Without the `fault-injection` feature they compile to nothing.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

/// Whether `LINKRAFT_BREAK` names this deliberate breakage, which the harness must notice.
#[inline]
pub fn is_broken(name: &str) -> bool {
    static BREAK: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("LINKRAFT_BREAK").ok());
    cfg!(feature = "fault-injection") && BREAK.as_deref() == Some(name)
}

/// The Nth passage of one point, as a variable of the form `POINT[:N]` names it.
struct Trigger {
    setting: String,
    passages: AtomicU64,
}

impl Trigger {
    fn from_env(variable: &str) -> Self {
        Self { setting: std::env::var(variable).unwrap_or_default(), passages: AtomicU64::new(0) }
    }

    fn fires_at(&self, name: &str) -> bool {
        let (point, nth) = self.setting.split_once(':').unwrap_or((&self.setting, "1"));
        point == name && nth.parse() == Ok(self.passages.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

/// Aborts where `LINKRAFT_CRASH_AT` names this point, and panics where `LINKRAFT_PANIC_AT` does.
#[inline]
pub fn crash_point(name: &str) {
    static CRASH: LazyLock<Trigger> = LazyLock::new(|| Trigger::from_env("LINKRAFT_CRASH_AT"));
    static PANIC: LazyLock<Trigger> = LazyLock::new(|| Trigger::from_env("LINKRAFT_PANIC_AT"));
    if cfg!(feature = "fault-injection") {
        if CRASH.fires_at(name) {
            eprintln!("crashing at {name}");
            std::process::abort();
        }
        assert!(!PANIC.fires_at(name), "panicking at {name}");
    }
}
