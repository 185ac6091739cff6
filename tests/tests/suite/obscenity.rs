//! Generated codes hold no obscenity, slur or hate term.

use std::collections::BTreeSet;

use linkraft_client::Link;
use linkraft_tests::links::{codes, shorten_all, urls};
use serde_json::json;

use crate::single;

fn assert_clean(links: &[Link]) {
    let words = ["ass", "kkk", "piss", "fuck", "fag", "cum", "sex", "nazi", "tit", "rape", "wtf"];
    for code in codes(links) {
        assert!(!words.iter().any(|word| code.to_lowercase().contains(word)), "{code}");
    }
}

#[tokio::test]
async fn a_years_print_codes_are_clean() {
    let server = single().await;
    server.http.add_domain(json!({"host": "p.example", "preset": "print"})).await;
    assert_clean(&shorten_all(&server.client().in_domain("p.example"), urls("a", 73_000)).await);
}

#[tokio::test]
async fn every_strategy_but_snowflake_avoids_them_and_a_url_keeps_its_code() {
    let server = single().await;
    for preset in ["hash", "counter", "print"] {
        // Most codes of this alphabet hold one.
        let host = format!("{preset}.example");
        let domain = json!({"host": host, "preset": preset, "alphabet": "aks", "length": 14});
        server.http.add_domain(domain).await;
        let (client, pages) = (server.client().in_domain(&host), urls("a", 300));
        let links = shorten_all(&client, &pages).await;
        assert_clean(&links);
        assert_eq!(BTreeSet::from_iter(codes(&links)).len(), pages.len());
        if preset == "hash" {
            assert_eq!(codes(&shorten_all(&client, &pages).await), codes(&links));
        }
    }
}

#[tokio::test]
async fn a_counter_whose_padding_spells_a_word_still_gives_codes() {
    let server = single().await;
    for length in [8, 20] {
        let host = format!("l{length}.example");
        let alphabet = "klmnpqrstuvwxyz";
        let domain =
            json!({"host": host, "preset": "counter", "alphabet": alphabet, "length": length});
        server.http.add_domain(domain).await;
        let links = shorten_all(&server.client().in_domain(&host), urls("a", 50)).await;
        if length == 8 {
            assert_clean(&links);
        }
    }
}
