//! Which requests give which settings.

use serde_json::{Value, json};

use super::*;

fn now() -> Time {
    "2027-01-01T00:00:00Z".parse().unwrap()
}

fn add(request: Value) -> Result<Domain, Problem> {
    let default = Domain::default_one(Preset::Hash, "https://s.example");
    default.sibling(&serde_json::from_value(request).unwrap(), now())
}

/// An edit of a domain that has links.
fn edit(domain: &Domain, patch: Value) -> Result<Domain, Problem> {
    let next = domain.patched(&serde_json::from_value(patch).unwrap(), now())?;
    domain.check_keeps_links(&next).map(|()| next)
}

#[test]
fn a_preset_is_only_a_set_of_defaults() {
    let domain =
        add(json!({"host": "Bücher.example.", "preset": "private", "length": 12, "miss_limit": 0}))
            .unwrap();
    assert_eq!(domain.short_url("é/a"), "https://xn--bcher-kva.example/%C3%A9/a");
    assert_eq!((domain.length(), domain.miss_limit, domain.serve_stale_secs), (12, 0, 0));
    let folded =
        add(json!({"host": "a.example", "preset": "snowflake", "ignore_case": true})).unwrap();
    assert_eq!((folded.length(), folded.alphabet), (13, Alphabet::base36()));
}

#[test]
fn settings_that_cannot_work_name_their_field() {
    for (field, value, preset) in [
        ("host", json!("https://a.example"), "hash"),
        ("host", json!("default"), "hash"),
        ("length", json!(0), "hash"),
        ("length", json!(21), "counter"),
        ("length", json!(10), "snowflake"),
        ("alphabet", json!("base62"), "print"),
        ("scatter", json!(true), "hash"),
        ("epoch", json!("2099-01-01T00:00:00Z"), "snowflake"),
        ("schemes", json!(["JavaScript"]), "hash"),
        ("base_url", json!("https://other.example"), "hash"),
        ("base_url", json!("https://a.example/api"), "hash"),
        ("catch_all", json!(true), "hash"),
        ("root_url", json!("javascript:alert(1)"), "hash"),
        ("length", json!(7), "private"),
        ("alphabet", json!("abcdef"), "private"),
        ("strategy", json!("counter"), "private"),
        ("strategy", json!("snowflake"), "private"),
    ] {
        let mut request = json!({"host": "a.example", "preset": preset});
        request[field] = value;
        assert_eq!(add(request).unwrap_err().field.as_deref(), Some(field));
    }
    let no_hash_code = json!({"host": "a.example", "length": 0, "drawn_length": 7});
    assert_eq!(add(no_hash_code).unwrap_err().field.as_deref(), Some("length"));
}

#[test]
fn edits_that_would_strand_links_are_refused() {
    let hash =
        add(json!({"host": "a.example", "preset": "hash", "aliases": ["b.example"]})).unwrap();
    for patch in [
        json!({"length": 8}),
        json!({"preset": "print"}),
        json!({"host": "c.example"}),
        json!({"alphabet": "print"}),
        json!({"strategy": "counter"}),
        json!({"ignore_case": true}),
        json!({"aliases": []}),
        json!({"drawn_length": 6}),
    ] {
        assert!(edit(&hash, patch.clone()).unwrap_err().is(Cause::Conflict), "{patch}");
    }
    assert_eq!(edit(&hash, json!({"length": 7, "alphabet": "base62"})).unwrap(), hash);
}

#[test]
fn another_preset_gives_what_adding_it_would_and_keeps_what_was_chosen() {
    for (from, to) in Preset::ALL.iter().flat_map(|a| Preset::ALL.iter().map(move |b| (a, b))) {
        let with = |preset| add(json!({"host": "a.example", "preset": preset, "miss_limit": 9}));
        let patch = DomainPatch { preset: Some(*to), ..DomainPatch::default() };
        assert_eq!(with(from).unwrap().patched(&patch, now()), with(to), "{from} to {to}");
    }
}

#[test]
fn a_new_domain_takes_the_default_domains_scheme_and_port() {
    for (default, expected) in [
        ("http://127.0.0.1:8080", "http://a.example:8080"),
        ("https://[::1]:8443/s", "https://a.example:8443"),
        ("https://s.example", "https://a.example"),
    ] {
        let request = NewDomain::new("A.example", Preset::Hash);
        let added = Domain::default_one(Preset::Hash, default).sibling(&request, now());
        assert_eq!(added.unwrap().base_url, expected);
    }
}

#[test]
fn only_drawn_codes_grow() {
    let print = add(json!({"host": "a.example", "preset": "print"})).unwrap();
    assert_eq!(edit(&print, json!({"length": 6})).unwrap().length(), 6);
    assert!(edit(&print, json!({"length": 4})).is_err());
}

#[test]
fn the_default_domain_keeps_its_old_host() {
    let mut domain = Domain::default_one(Preset::Hash, "http://[::1]:8080");
    domain.move_to("https://S.example/").unwrap();
    assert_eq!(domain.hosts().collect::<Vec<_>>(), ["s.example", "[::1]"]);
}
