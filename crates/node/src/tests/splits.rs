//! What a split keeps, beyond the links that the model test follows.

use std::sync::atomic::{AtomicBool, Ordering};

use linkraft_core::shard::Point;
use linkraft_rpc::calls::{Filter, Position};
use linkraft_schema::rejection::Rejection;

use super::*;

const MIDDLE: Cut = Cut { id: 1, at: 1 << 63 };

fn creates(codes: impl Iterator<Item = u32>) -> Vec<Op> {
    codes.map(|code| Op::Create(create(&code.to_string(), Naming::Drawn, "url"))).collect()
}

fn positions(state: &State) -> Vec<(Position, Point)> {
    let listed = state.read(|machine| machine.list(&Filter::default(), None, usize::MAX));
    let links = listed.unwrap().unwrap().links.into_iter();
    links.map(|(position, link)| (position, key(&link.code).point())).collect()
}

#[test]
fn every_link_keeps_its_place_in_lists() {
    let mut bench = Bench::new(EngineKind::default());
    bench.command(None, creates(0..300));
    let before = positions(&bench.state);
    let upper = bench.split(MIDDLE);
    let second = bench.split(Cut { id: 2, at: 1 << 62 });
    let mut after = [&bench.state, &upper, &second].map(|state| positions(state)).concat();
    after.sort();
    assert_eq!(after, before);
}

#[test]
fn a_command_that_is_resent_after_a_split_gets_its_first_answer() {
    let mut bench = Bench::new(EngineKind::default());
    let request = |number| Some(RequestId { session: 7, number });
    let first = bench.command(request(1), creates(0..20));
    bench.split(MIDDLE);
    assert_eq!(bench.command(request(1), creates(0..20)), first);
    for (code, outcome) in (0..).zip(bench.command(request(2), creates(0..20))) {
        let has_moved = key(&u32::to_string(&code)).point() >= MIDDLE.at;
        assert_eq!(
            outcome,
            if has_moved { Rejection::Split(MIDDLE).into() } else { Outcome::Taken }
        );
    }
}

#[test]
fn a_split_that_was_carried_out_can_be_neither_repeated_nor_cancelled() {
    let mut bench = Bench::new(EngineKind::default());
    bench.split(MIDDLE);
    for op in [Op::Split(plan_of(MIDDLE)), Op::CancelSplit(MIDDLE.id)] {
        assert_eq!(bench.apply(op), Outcome::Divided(true));
    }
    assert!(bench.state.take_children().is_empty());
}

#[test]
fn a_crash_before_the_first_checkpoint_makes_the_same_child_again() {
    for engine in ENGINES {
        let mut bench = Bench::new(engine);
        bench.command(None, creates(0..100));
        bench.state.store().checkpoint(Duration::ZERO).unwrap();
        while bench.state.copy_step(MIDDLE).unwrap() {}
        bench.command(None, creates(100..200));
        let digests = [digest_of(&bench.split(MIDDLE)), bench.digest()];
        // Sweeping must leave the table that a restart goes back to.
        while bench.state.store().sweep().unwrap() {}
        let bench = bench.restart();
        assert_eq!([digest_of(&bench.state.take_children()[0]), bench.digest()], digests);
    }
}

#[test]
fn links_are_counted_once_while_checkpoints_run_beside_splits() {
    let mut bench = Bench::new(EngineKind::default());
    let (store, is_done) = (bench.state.store().clone(), AtomicBool::new(false));
    let (mut made, mut children) = (0, Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                store.checkpoint(Duration::ZERO).unwrap();
            }
        });
        for round in 1..=12 {
            let cut = Cut { id: round.into(), at: u64::from(16 - round) << 60 };
            for step in 0..6 {
                bench.state.copy_step(cut).unwrap();
                let first = (round * 6 + step) * 10;
                let outcomes = bench.command(None, creates(first..first + 10));
                made += outcomes.iter().filter(|&outcome| *outcome == Outcome::Created).count();
            }
            children.push(bench.split(cut));
        }
        is_done.store(true, Ordering::Relaxed);
    });
    children.push(bench.state.clone());
    let counts = children.iter().map(|state| state.summary(|summary| summary.links as usize));
    let listed: Vec<usize> = children.iter().map(|state| positions(state).len()).collect();
    assert_eq!(listed.iter().sum::<usize>(), made);
    assert_eq!(counts.collect::<Vec<_>>(), listed);
}
