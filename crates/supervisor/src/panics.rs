//! Turning panics into fatal errors.
//!
//! A replica that has panicked cannot be trusted, and a library can catch a panic in its own task
//! and carry on without it. So a hook hears of every panic as it starts, on any thread, and ends the
//! process. The exception is work that is [`isolated`] because it handles a visitor's input and
//! holds no replicated state: otherwise one bad request could stop every router.

use std::backtrace::Backtrace;
use std::panic::PanicHookInfo;
use std::path::{Path, PathBuf};

use crate::{Fatal, Supervisor};

tokio::task_local! {
    static ISOLATED: ();
}

/// Marks a task whose panic is logged and ends only that task.
pub fn isolated<F: Future>(work: F) -> impl Future<Output = F::Output> {
    ISOLATED.scope((), work)
}

/// [`isolated`] for blocking work.
pub fn isolated_blocking<T>(work: impl FnOnce() -> T) -> T {
    ISOLATED.sync_scope((), work)
}

/// The path of a source file from its crate's folder on, without the place where it was built.
fn within_crate(file: &str) -> PathBuf {
    let parts: Vec<_> = Path::new(file).iter().filter(|&part| part != "/").collect();
    let src = parts.iter().rposition(|&part| part == "src").unwrap_or(parts.len());
    parts[src.saturating_sub(1)..].iter().collect()
}

/// A panic's message and place.
pub fn describe(panic: &PanicHookInfo<'_>) -> String {
    let message = panic.payload_as_str().unwrap_or("no message");
    let place = panic
        .location()
        .map(|at| format!(" at {}:{}", within_crate(at.file()).display(), at.line()));
    format!("panicked{}: {message}", place.unwrap_or_default())
}

impl Supervisor {
    /// Installs the process's panic hook. A panic is a [`Fatal::Bug`], unless `classify` knows better.
    pub fn fail_on_panic(&self, classify: fn(&PanicHookInfo<'_>) -> Option<Fatal>) {
        let supervisor = self.clone();
        std::panic::set_hook(Box::new(move |panic| {
            let fatal = classify(panic).unwrap_or_else(|| Fatal::Bug(describe(panic)));
            tracing::error!("{fatal}");
            tracing::debug!("the panic's backtrace: {}", Backtrace::capture());
            if ISOLATED.try_with(|()| ()).is_err() {
                supervisor.fail(fatal);
            }
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_starts_at_its_crate() {
        for (file, shown) in [
            (
                "/home/a/.cargo/registry/src/index-1/openraft-0.10.2/src/core/tick.rs",
                "openraft-0.10.2/src/core/tick.rs",
            ),
            ("crates/node/src/lib.rs", "node/src/lib.rs"),
            ("/home/a/build/out/generated.rs", "generated.rs"),
        ] {
            assert_eq!(within_crate(file), Path::new(shown));
        }
    }

    #[tokio::test]
    async fn a_panic_is_fatal_unless_it_is_isolated() {
        let (supervisor, usual_hook) = (Supervisor::default(), std::panic::take_hook());
        supervisor.fail_on_panic(|_| None);
        tokio::spawn(isolated(async { panic!("in a request") })).await.unwrap_err();
        let after_isolated = supervisor.failure().cloned();
        std::thread::spawn(|| panic!("in a library's thread")).join().unwrap_err();
        std::panic::set_hook(usual_hook);

        assert_eq!(after_isolated, None);
        let Some(Fatal::Bug(what)) = supervisor.failure() else { panic!("not a bug") };
        assert!(what.starts_with("panicked at supervisor/src/panics.rs:"), "{what}");
        assert!(what.ends_with("in a library's thread"), "{what}");
    }
}
