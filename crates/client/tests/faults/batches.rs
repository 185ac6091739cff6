//! Merging concurrent creates, and sending many at once.

use linkraft_client::{Cause, Client, Error, NewLink};
use linkraft_core::limits;

use crate::mock::{Mock, Reply, closed_port, gate};

#[tokio::test]
async fn concurrent_creates_travel_together_and_each_gets_its_own_link() {
    let mock = Mock::healthy().await;
    let client = mock.client();
    let calls = (0..5000).map(|number| {
        let client = client.clone();
        tokio::spawn(async move { client.shorten(number.to_string()).await })
    });
    for (number, call) in calls.collect::<Vec<_>>().into_iter().enumerate() {
        assert_eq!(call.await.unwrap().unwrap().url, number.to_string());
    }
    assert!(mock.seen().len() < 100, "{}", mock.seen().len());
}

#[tokio::test]
async fn only_items_that_met_a_passing_fault_are_sent_again_with_their_keys() {
    let mock = Mock::start(|number, seen| {
        seen.results(|link| match link.url.as_str() {
            "bad" => Some(Cause::InvalidUrl),
            "busy" if number == 0 => Some(Cause::Unavailable),
            "lost" if number == 0 => Some(Cause::OutcomeUnknown),
            _ => None,
        })
    })
    .await;
    let results = mock.client().create_many(["new", "bad", "busy", "old", "lost"]).await;
    let outcomes = results
        .iter()
        .map(|result| result.as_ref().ok().map(|made| (made.link.url.as_str(), made.is_new)));
    let expected = [
        Some(("new", true)),
        None,
        Some(("busy", true)),
        Some(("old", false)),
        Some(("lost", true)),
    ];
    assert_eq!(outcomes.collect::<Vec<_>>(), expected);
    assert!(results[1].as_ref().unwrap_err().is(Cause::InvalidUrl));
    let (first, second) = (mock.seen()[0].links(), mock.seen()[1].links());
    assert_eq!(second, [first[2].clone(), first[4].clone()]);
    assert!(
        second[0].idempotency_key.is_some()
            && second[0].idempotency_key != second[1].idempotency_key
    );
}

#[tokio::test]
async fn a_cancelled_create_does_not_harm_those_that_travel_with_it() {
    let held = gate();
    let gate = held.clone();
    let mock =
        Mock::start(move |_, seen| Reply::After(gate.clone(), seen.results(|_| None).into())).await;
    let client = mock.client();
    let spawn = |url: &'static str| {
        let client = client.clone();
        tokio::spawn(async move { client.shorten(url).await })
    };
    let (starter, other) = (spawn("first"), spawn("second"));
    mock.has_seen(1).await;
    assert_eq!(mock.seen()[0].links().len(), 2);
    starter.abort();
    assert!(starter.await.unwrap_err().is_cancelled());
    held.close();
    assert_eq!(other.await.unwrap().unwrap().url, "second");
}

#[tokio::test]
async fn stuck_batches_do_not_hold_back_later_creates() {
    let mock = Mock::start(|_, seen| match seen.links()[0].url.as_str() {
        "stuck" => Reply::After(gate(), Reply::Break.into()),
        _ => seen.results(|_| None),
    })
    .await;
    let client =
        Client::builder([&mock.url], "key").deadline(std::time::Duration::MAX).build().unwrap();
    for count in 1..=8 {
        let client = client.clone();
        tokio::spawn(async move { client.shorten("stuck").await });
        mock.has_seen(count).await;
    }
    assert_eq!(client.shorten("free").await.unwrap().url, "free");
}

#[tokio::test]
async fn many_links_are_split_by_count_and_by_size_and_come_back_in_order() {
    let mock = Mock::healthy().await;
    let long = (0..100).map(|number| format!("{number:0>30000}"));
    let urls: Vec<String> =
        (0..=limits::BATCH_LINKS).map(|number| number.to_string()).chain(long).collect();
    let (client, sent) = (mock.client(), urls.clone());
    let links =
        tokio::spawn(async move { client.shorten_many(sent.iter().map(|url| url.as_str())).await });
    assert!(links.await.unwrap().into_iter().map(|link| link.unwrap().url).eq(urls));
    for seen in mock.seen() {
        assert!(seen.links().len() <= limits::BATCH_LINKS && seen.body.len() < 2 << 20);
    }
}

#[tokio::test]
async fn an_outage_ends_a_long_list_early() {
    let (_port, nobody) = closed_port();
    let client = Client::builder([nobody], "key").fail_fast(true).build().unwrap();
    let results = client.shorten_many(vec!["u"; 30_000]).await;
    assert!(results.iter().all(|result| matches!(result, Err(Error::NotApplied(_)))));
    assert!(
        results[29_999]
            .as_ref()
            .unwrap_err()
            .to_string()
            .starts_with("not sent, because cannot connect")
    );
}

#[tokio::test]
async fn imports_carry_a_key_only_where_nothing_else_makes_them_repeatable() {
    let mock = Mock::healthy().await;
    let coded = NewLink { code: Some("a".into()), ..NewLink::new("u") };
    let deduped = NewLink { dedupe: Some(true), ..NewLink::new("u") };
    mock.client().import_many([coded, deduped, NewLink::new("u")]).await;
    let keyed = mock.seen()[0].links().into_iter().map(|link| link.idempotency_key.is_some());
    assert_eq!(keyed.collect::<Vec<_>>(), [false, false, true]);
}

#[cfg(feature = "blocking")]
#[test]
fn the_blocking_client_works_from_plain_threads() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mock = runtime.block_on(Mock::healthy());
    let client = linkraft_client::blocking::Client::new([&mock.url], "key").unwrap();
    std::thread::scope(|scope| {
        for url in ["a", "b", "c"] {
            let client = client.clone();
            scope.spawn(move || assert_eq!(client.shorten(url).unwrap().url, url));
        }
    });
}
