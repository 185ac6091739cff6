//! The faults that need neither root nor a special build. `scripts/faults` runs the rest.

use linkraft_tests::faults::{self, Engine, Plan, Turn};

const SHOWN_LOG_LINES: usize = 40;

async fn survives(engine: Engine, scenarios: &[&str]) {
    let rounds = scenarios.iter().map(|name| Turn::named(name).expect("a scenario")).collect();
    let plan = Plan { rounds, engine, seed: 1, ..Plan::default() };
    let report = faults::run(&crate::lab().await, &plan, |round| println!("{round}")).await;
    for (name, log) in &report.logs {
        let lines: Vec<&str> = log.lines().collect();
        println!(
            "---- {name} ----\n{}",
            lines[lines.len().saturating_sub(SHOWN_LOG_LINES)..].join("\n")
        );
    }
    assert!(report.passed(), "{report}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn kills_and_pauses_break_no_promise() {
    survives(Engine::Mixed, &["kill-leader", "kill-router", "kill-all", "pause-leader"]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn known_links_redirect_without_a_quorum() {
    survives(Engine::Fjall, &["quorum-loss", "lone-reboot", "lone-reboot-edit"]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_follower_catches_up_past_the_purged_log_across_engines() {
    survives(Engine::Mixed, &["far-behind"]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn splits_break_no_promise() {
    survives(Engine::Mixed, &["split", "kill-leader+split", "cancelled+split"]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn another_clusters_node_stays_out() {
    survives(Engine::Fjall, &["stranger"]).await;
}

/// Cutting wires and failing reads need `/proc`, and limiting descriptors `prlimit`.
#[cfg(target_os = "linux")]
mod on_linux {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn partitions_break_no_promise() {
        survives(Engine::Fjall, &["isolate-leader", "cut-link", "cut-direction"]).await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_survivor_that_lacks_edits_redirects_its_other_links() {
        survives(Engine::Fjall, &["lone-reboot-behind"]).await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn retried_and_cancelled_writes_take_effect_once() {
        survives(Engine::Fjall, &["lost-replies", "cancelled"]).await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn wiped_and_damaged_nodes_return_as_new_members() {
        survives(Engine::Mixed, &["wipe", "damage"]).await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn failed_reads_lose_nothing() {
        survives(Engine::Fjall, &["read-error"]).await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn replicas_move_there_and_back_through_kills() {
        survives(Engine::Mixed, &["move"]).await;
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn slow_endless_and_too_many_clients_keep_nobody_out() {
        survives(Engine::Sled, &["bad-clients", "no-descriptors"]).await;
    }
}
