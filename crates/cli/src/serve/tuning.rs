//! What a server asks of its allocator and of the kernel's scheduler.

/// By default mimalloc keeps freed memory for four seconds, and full pages with the thread that
/// filled them, however long it idles. Under load that is a few hundred MiB.
pub fn return_memory_promptly() {
    use mimalloc::{option_set, sys};
    option_set(sys::mi_option_purge_delay, 200);
    option_set(sys::mi_option_arena_purge_mult, 1);
    option_set(sys::mi_option_generic_collect, 1000);
    option_set(sys::mi_option_page_reclaim_on_free, -1);
    option_set(sys::mi_option_page_full_retain, 0);
}

/// Has a thread that is woken wait for a free core, where it would take its waker's. The waker then
/// goes on to gather more work for it: on busy cores that is a fifth more creates, and a quiet node
/// is no slower. Threads inherit this. A process that was given a priority of its own keeps it.
#[cfg(target_os = "linux")]
pub fn schedule_for_throughput() -> anyhow::Result<()> {
    use thread_priority::NormalThreadSchedulePolicy::{Batch, Other};
    use thread_priority::ThreadSchedulePolicy::Normal;
    use thread_priority::{ThreadPriority, set_thread_priority_and_policy, thread_native_id};

    let niceness = rustix::process::getpriority_process(None)?;
    if niceness == 0 && thread_priority::thread_schedule_policy()? == Normal(Other) {
        let same_niceness = ThreadPriority::Os(Default::default());
        set_thread_priority_and_policy(thread_native_id(), same_niceness, Normal(Batch))?;
    }
    Ok(())
}
