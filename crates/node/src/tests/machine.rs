//! What single commands do.

use linkraft_schema::command::{Change, Dedupe, Retry, UrlHash};
use linkraft_schema::link::{Actor, Edit};
use linkraft_schema::rejection::Rejection;

use super::*;
use crate::store::{Read, keys};

const DAY: u64 = 24 * 60 * 60;

/// A create of a URL whose hash code is `h`.
fn hashed(url: &str, spare: Option<&str>) -> Create {
    let digest = xxhash_rust::xxh3::xxh3_128(url.as_bytes());
    let dedupe = Some(Dedupe {
        url: UrlHash { point: 0, digest },
        labelled: None,
        ruled_out: Vec::new(),
        keyed: false,
    });
    Create { dedupe, ..create("h", Naming::Hashed { spare: spare.map(Into::into) }, url) }
}

fn set_url(code: &str, url: &str) -> Op {
    let change = Change::Edit(Edit { url: Some(url.into()), force: true, ..Edit::default() });
    Op::Change { key: key(code), change, by: Actor::Writer, retry: None }
}

fn code_of(outcome: Outcome) -> String {
    match outcome {
        Outcome::Link(link) | Outcome::Replayed(link) => link.code.into(),
        other => panic!("{other:?}"),
    }
}

fn keyed(id: u128, fingerprint: u32, code: &str) -> Op {
    Op::Create(Create {
        retry: Some(Retry { key: id, fingerprint, point: 0 }),
        ..create(code, Naming::Drawn, "https://a.example/")
    })
}

#[test]
fn a_collision_claims_a_second_code_that_is_just_as_stable() {
    let mut bench = Bench::new(EngineKind::default());
    let mut shorten = |url, spare| bench.apply(Op::Create(hashed(url, spare)));
    assert_eq!(shorten("first", None), Outcome::Created);
    assert_eq!(shorten("second", None), Outcome::Taken);
    assert_eq!(shorten("second", Some("h")), Outcome::Taken);
    assert_eq!(shorten("second", Some("s")), Outcome::CreatedSpare);
    assert_eq!(code_of(shorten("second", Some("t"))), "s");
    assert_eq!(code_of(shorten("first", None)), "h");
    assert_eq!((bench.link("s").unwrap().shared, bench.link("t")), (true, None));
}

#[test]
fn create_then_edit_can_repeat_and_a_matching_claim_wins() {
    let mut bench = Bench::new(EngineKind::default());
    bench.apply(Op::Create(hashed("url", None)));
    for (edited, spare) in [("h", "s1"), ("s1", "s2"), ("s2", "s3")] {
        bench.apply(set_url(edited, "elsewhere"));
        assert_eq!(bench.apply(Op::Create(hashed("url", Some(spare)))), Outcome::CreatedSpare);
    }
    bench.apply(set_url("h", "url"));
    assert_eq!(code_of(bench.apply(Op::Create(hashed("url", None)))), "s3");
}

#[test]
fn a_resent_command_gets_its_first_answer_and_an_overtaken_one_does_nothing() {
    let mut bench = Bench::new(EngineKind::default());
    let mut send = |number, code| {
        bench.command(
            Some(RequestId { session: 9, number }),
            vec![Op::Create(create(code, Naming::Drawn, "url"))],
        )
    };
    assert_eq!(
        [send(1, "a"), send(1, "a"), send(3, "c")],
        [[Outcome::Created], [Outcome::Created], [Outcome::Created]]
    );
    assert_eq!(send(2, "b"), []);
    assert_eq!(bench.link("b"), None);
}

#[test]
fn an_idempotency_key_holds_for_a_day_and_is_then_removed() {
    let mut bench = Bench::new(EngineKind::Fjall);
    bench.apply(Op::Tick { secs: DAY - 1 });
    bench.command(None, (0..5000).map(|id| keyed(id, 1, &format!("code{id}"))).collect());
    bench.state.store().checkpoint(Duration::ZERO).unwrap();
    assert_eq!(bench.apply(Op::Tick { secs: DAY }), Outcome::Done);
    assert_eq!(code_of(bench.apply(keyed(7, 1, "other"))), "code7");
    assert_eq!(bench.apply(keyed(7, 2, "other")), Rejection::KeyReused.into());

    let sweeps = [1, 0, 0].map(|secs| bench.apply(Op::Tick { secs }));
    assert_eq!(sweeps, [Outcome::More, Outcome::More, Outcome::Done]);
    let mut left = |key: &[u8], _: &[u8]| panic!("{key:?} is left");
    bench
        .state
        .read(|machine| machine.table().scan(&[keys::EXPIRING], &[keys::EXPIRING + 1], &mut left))
        .unwrap();
    assert_eq!(bench.apply(keyed(7, 1, "other")), Outcome::Created);
}

#[test]
fn routers_hear_of_changes_and_not_of_creates() {
    let mut bench = Bench::new(EngineKind::default());
    for op in [
        Op::Create(hashed("url", None)),
        Op::Create(hashed("url", None)),
        set_url("h", "new"),
        set_url("h", "new"),
    ] {
        bench.apply(op);
    }
    let since = |bench: &Bench, seen| bench.state.summary(|summary| summary.changed_since(seen));
    assert_eq!([since(&bench, 0), since(&bench, 1)], [Some(vec![key("h")]), Some(vec![])]);
    bench.state.store().checkpoint(Duration::ZERO).unwrap();
    let bench = bench.restart();
    assert_eq!([since(&bench, 0), since(&bench, 1)], [None, Some(vec![])]);
}

#[test]
fn a_hash_code_that_is_to_be_avoided_stays_with_a_link_that_has_it() {
    let avoiding = |url, spare| Op::Create(Create { avoids_code: true, ..hashed(url, spare) });
    let mut bench = Bench::new(EngineKind::default());
    assert_eq!(bench.apply(avoiding("new", None)), Outcome::Taken);
    assert_eq!(bench.apply(avoiding("new", Some("s"))), Outcome::CreatedSpare);
    assert_eq!(code_of(bench.apply(avoiding("new", None))), "s");
    assert_eq!(bench.apply(Op::Create(hashed("old", None))), Outcome::Created);
    assert_eq!(code_of(bench.apply(avoiding("old", None))), "h");
}
