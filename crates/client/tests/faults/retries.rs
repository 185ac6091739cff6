//! Retries, failover, and what an error lets the caller conclude.

use std::time::Duration;

use linkraft_client::{Cause, Client, EditOptions, Error, LinkPatch};

use crate::mock::{Mock, Reply, closed_port, gate, link};

#[tokio::test]
async fn a_write_keeps_its_key_across_retries_and_the_next_gets_another() {
    let mock = Mock::start(|number, _| match number {
        0 => Reply::Break,
        1 => Reply::problem(Cause::Unavailable),
        2 => Reply::Body(502, "<html>".into()),
        _ => Reply::Body(204, "".into()),
    })
    .await;
    mock.client().delete("a").await.unwrap();
    mock.client().delete("a").await.unwrap();
    let keys: Vec<_> =
        mock.seen().iter().map(|seen| seen.headers["idempotency-key"].clone()).collect();
    assert_eq!(keys[..4], vec![keys[0].clone(); 4]);
    assert_ne!(keys[4], keys[0]);
}

#[tokio::test]
async fn a_refusal_is_not_retried() {
    let mock = Mock::start(|_, _| Reply::problem(Cause::NotFound)).await;
    assert!(mock.client().delete("a").await.unwrap_err().is(Cause::NotFound));
    assert_eq!(mock.seen().len(), 1);
}

#[tokio::test]
async fn one_unknown_attempt_makes_any_failure_unknown() {
    let firsts: [fn() -> Reply; 3] = [
        || Reply::Break,
        || Reply::problem(Cause::OutcomeUnknown),
        || Reply::After(gate(), Reply::Break.into()),
    ];
    let cases = firsts
        .into_iter()
        .flat_map(|first| [Cause::Unavailable, Cause::Unauthorized].map(|later| (first, later)));
    let runs = cases.flat_map(|(first, later)| {
        [true, false].map(|batched| async move {
            let mock = Mock::start(
                move |number, _| if number == 0 { first() } else { Reply::problem(later) },
            )
            .await;
            let client = mock.hasty_client();
            let result = if batched {
                client.shorten("u").await.map(drop)
            } else {
                client.delete("a").await
            };
            assert!(matches!(result, Err(Error::Unknown(_))), "{result:?}");
        })
    });
    futures_util::future::join_all(runs).await;
}

#[tokio::test]
async fn what_cannot_have_taken_effect_is_not_applied() {
    let (_port, nobody) = closed_port();
    let absent = Client::builder([nobody], "key").fail_fast(true).build().unwrap();
    let broken = Mock::start(|_, _| Reply::Break).await.hasty_client();
    let busy = Mock::start(|_, _| Reply::problem(Cause::Overloaded)).await;
    let client = busy.hasty_client();
    let results = tokio::join!(absent.shorten("u"), broken.get("a"), client.shorten("u"));
    for result in <[_; 3]>::from(results) {
        assert!(matches!(result, Err(Error::NotApplied(_))), "{result:?}");
    }
    assert!(busy.seen().len() > 1);
}

#[tokio::test]
async fn calls_are_spread_over_the_routers_that_work() {
    let (first, second, (_port, dead)) =
        (Mock::healthy().await, Mock::healthy().await, closed_port());
    let client = Client::new([&first.url, &dead, &second.url], "key").unwrap();
    for _ in 0..30 {
        client.get("a").await.unwrap();
    }
    assert!(first.seen().len() >= 10 && second.seen().len() >= 10);
}

#[tokio::test]
async fn a_hung_router_is_left_long_before_the_deadline() {
    // It takes connections, as a paused process does, and never reads them.
    let hung = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let well = Mock::healthy().await;
    let urls = [format!("http://{}", hung.local_addr().unwrap()), well.url.clone()];
    let client = Client::builder(urls, "key").deadline(Duration::MAX).build().unwrap();
    for _ in 0..10 {
        client.shorten("u").await.unwrap();
    }
    assert_eq!(well.seen().len(), 10);
}

#[tokio::test]
async fn a_slow_call_on_a_living_router_is_not_sent_again() {
    let held = gate();
    let gate = held.clone();
    let mock =
        Mock::start(move |_, _| Reply::After(gate.clone(), Reply::ok(link("u")).into())).await;
    let client = Client::new([&mock.url, &mock.url], "key").unwrap();
    let release = async {
        // Longer than it takes to give up on a hung router.
        tokio::time::sleep(Duration::from_millis(3500)).await;
        held.close();
    };
    tokio::join!(client.get("a"), release).0.unwrap();
    assert_eq!(mock.seen().len(), 1);
}

#[tokio::test]
async fn codes_domains_and_conditions_reach_the_server_as_given() {
    let mock = Mock::start(|_, _| Reply::ok(link("u"))).await;
    let patch = LinkPatch { title: Some(None), ..LinkPatch::default() };
    let options = EditOptions { if_version: Some(3), force: true };
    mock.client().in_domain("a&b").edit_with("é/?", &patch, options).await.unwrap();
    let seen = &mock.seen()[0];
    assert_eq!(seen.call, "PATCH /api/v1/links/%C3%A9%2F%3F?domain=a%26b&force=true");
    assert_eq!(seen.headers["if-match"], "\"3\"");
    assert_eq!(seen.headers["authorization"], "Bearer key");
    assert_eq!(seen.body, r#"{"title":null}"#);
}

#[test]
fn no_secret_shows_in_an_error_or_a_debug_line() {
    let error = Client::new(["http://me:secret@127.0.0.1"], "key").unwrap_err();
    let client = Client::new(["http://127.0.0.1"], "secret").unwrap();
    assert!(!format!("{error} {client:?}").contains("secret"));
}
