//! Telling what sled's errors and panics mean.

use std::cell::Cell;
use std::io;
use std::panic::PanicHookInfo;

use linkraft_supervisor::Fatal;

use crate::files::classify_read;

thread_local! {
    static IS_OPENING: Cell<bool> = const { Cell::new(false) };
}

/// sled puts the path of its own source file, and an arrow, before the cause of an error.
fn cause_in(message: &str) -> &str {
    message.rsplit_once(" -> ").map_or(message, |(_, cause)| cause)
}

pub fn classify(error: io::Error) -> Fatal {
    classify_read(io::Error::new(error.kind(), cause_in(&error.to_string())))
}

/// Marks the call that opens a database, for [`classify_panic`].
pub fn opening<T>(open: impl FnOnce() -> T) -> T {
    IS_OPENING.set(true);
    let opened = open();
    IS_OPENING.set(false);
    opened
}

/// While sled opens a database, it panics over a failed read and over files that do not fit
/// together, and then waits for ever as it unwinds. So only a panic hook can report those. Any other
/// panic is a bug.
pub fn classify_panic(panic: &PanicHookInfo<'_>) -> Option<Fatal> {
    IS_OPENING.get().then(|| classify_failed_open(panic.payload_as_str().unwrap_or_default()))
}

fn classify_failed_open(message: &str) -> Fatal {
    // An unwrapped error is shown with its cause in quotes.
    let cause = cause_in(message).trim_end_matches("\" }");
    if cause.contains("(os error ") {
        Fatal::disk(cause)
    } else {
        Fatal::damage(format!("sled cannot open a volume: {cause}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_read_is_the_disks_and_shows_no_source_path() {
        let annotated = |kind, cause: &dyn std::fmt::Display| {
            io::Error::new(
                kind,
                format!("sled:/build/heap.rs:1 -> sled:/build/heap.rs:2 -> {cause}"),
            )
        };
        let failed = io::Error::from_raw_os_error(5);
        let (failed, expected) = (annotated(failed.kind(), &failed), Fatal::disk(failed));
        assert_eq!(classify_failed_open(&format!("on an `Err` value: {failed:?}")), expected);
        assert_eq!(classify(failed), expected);

        let garbled = annotated(io::ErrorKind::InvalidData, &"crc mismatch");
        assert!(matches!(classify_failed_open(&format!("{garbled:?}")), Fatal::Damage(_)));
        assert_eq!(classify(garbled), Fatal::damage("crc mismatch"));
    }
}
