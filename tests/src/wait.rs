//! Waiting for a condition instead of for a time.

use std::time::{Duration, Instant};

/// Long enough for anything on a busy machine. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Asks `probe` until it gives a value, or `limit` has passed.
pub async fn within<T>(limit: Duration, mut probe: impl AsyncFnMut() -> Option<T>) -> Option<T> {
    let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        let value = probe().await;
        if value.is_some() || start.elapsed() > limit {
            return value;
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Asks `probe` until it gives a value. `what` names it in the panic if it never does.
pub async fn value<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    within(PATIENCE, probe).await.unwrap_or_else(|| panic!("gave up waiting for: {what}"))
}

/// Asks `holds` until it is true. `what` names the condition in the panic if it never is.
pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    value(what, async || holds().await.then_some(())).await;
}
