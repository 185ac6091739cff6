//! The bounds in bytes on what a state machine answers and holds.

use linkraft_core::api::Role;
use linkraft_core::domain::Domain;
use linkraft_core::limits;
use linkraft_core::preset::Preset;
use linkraft_rpc::calls::Filter;
use linkraft_schema::backup::SavedDirectory;
use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::{ApiKey, KeyHash};
use linkraft_schema::link::Rules;
use linkraft_schema::rejection::Rejection;

use super::versions::{directory_of, meta};
use super::*;
use crate::state_machine::ANSWER_BYTES;

const LINK_BYTES: usize = 2 * limits::URL_BYTES;

fn large_link(code: &str) -> Op {
    let mut link = create(code, Naming::Custom, &"u".repeat(limits::URL_BYTES));
    link.record.title = Some("t".repeat(limits::TITLE_CHARS));
    link.record.rules = Rules { max_visits: Some(1000), ..Rules::default() };
    Op::Create(link)
}

#[test]
fn a_visit_that_does_not_fit_in_the_answer_is_not_used() {
    let mut bench = Bench::new(EngineKind::Fjall);
    bench.apply(large_link("a"));
    let outcomes = bench.command(None, vec![Op::Visit(key("a")); 512]);
    assert!(codec::encoded_len(&outcomes) < ANSWER_BYTES + LINK_BYTES);
    let granted = outcomes.iter().take_while(|outcome| outcome.has_used_visit()).count();
    assert_eq!(outcomes[granted..], vec![Rejection::AnswerTooLarge.into(); 512 - granted]);
    assert_eq!(bench.link("a").unwrap().visits, granted as u64);
}

#[test]
fn a_command_of_the_first_release_grants_what_it_did_there() {
    let bench = Bench::new(EngineKind::Fjall);
    let (cluster_version, now) = (ClusterVersion::FIRST, Time::default());
    let ops = [vec![large_link("a")], vec![Op::Visit(key("a")); 200]].concat();
    let command = Command { header: CommandHeader { cluster_version, request: None, now }, ops };
    bench.state.apply(&[entry(0, EntryPayload::Normal(Payload(codec::encode(&command))))]).unwrap();
    assert_eq!(bench.link("a").unwrap().visits, 200);
}

#[test]
fn a_list_of_large_links_stops_early_and_skips_none() {
    let mut bench = Bench::new(EngineKind::Fjall);
    bench.command(None, (0..200).map(|n| large_link(&n.to_string())).collect());
    let list = |after| {
        bench.state.read(|machine| machine.list(&Filter::default(), after, 256)).unwrap().unwrap()
    };
    let first = list(None);
    assert!(codec::encoded_len(&first) < ANSWER_BYTES + LINK_BYTES);
    let second = list(first.reached.as_ref());
    assert_eq!((first.links.len() + second.links.len(), second.reached), (200, None));
    assert_eq!(first.examined + second.examined, 200);
}

#[test]
fn the_largest_directory_fits_in_a_backups_frame_and_takes_no_more() {
    let longest_named = |id: u32| Domain {
        id,
        name: format!("{id:0>253}"),
        ..Domain::default_one(Preset::Hash, &"b".repeat(512))
    };
    let with_aliases = |domain: Domain| {
        let alias = |n| format!("{n}.{:0>250}", domain.id);
        Domain { aliases: (0..limits::DOMAIN_ALIASES).map(alias).collect(), ..domain }
    };
    let mut directory = directory_of([2, 2]);
    let catalog = &mut directory.catalog;
    catalog.domains.0 = (0..limits::DOMAINS as u32).map(longest_named).collect();
    let spare = limits::DOMAINS_BYTES - codec::encoded_len(&catalog.domains);
    let filled = spare / (limits::DOMAIN_ALIASES * 255);
    for domain in &mut catalog.domains[..filled] {
        *domain = with_aliases(domain.clone());
    }
    let key = ApiKey::admin(&"𝄞".repeat(limits::NAME_CHARS), KeyHash::of(""));
    for _ in 0..=limits::API_KEYS {
        catalog.add_key(ApiKey { role: Role::Write, domain: Some(9999), ..key.clone() });
    }
    let mut bench = Bench::new(EngineKind::Fjall);
    bench.apply(meta(MetaOp::Found(directory)));

    let refusal = (filled as u32..).take(4).find_map(|id| {
        let (old, new) = (longest_named(id), with_aliases(longest_named(id)));
        match bench.apply(meta(MetaOp::ReplaceDomain { old, new, base_url_chosen: None })) {
            Outcome::Refused(rejection) => Some(rejection),
            _ => None,
        }
    });
    assert_eq!(refusal, Some(Rejection::DomainsTooLarge));

    let directory = bench.state.summary(|summary| summary.directory.clone()).unwrap();
    let saved = SavedDirectory {
        cluster_version: directory.cluster_version,
        backup: "b".repeat(limits::NAME_CHARS),
        taken_at: Time::now(),
        catalog: directory.catalog.clone(),
        counters: (0..limits::DOMAINS as u32).map(|id| (id, u64::MAX)).collect(),
    };
    let frame = codec::encode(&saved);
    assert!(frame.len() <= limits::BACKUP_FRAME_BYTES, "{}", frame.len());
    assert!(codec::decode::<SavedDirectory>(&frame).unwrap() == saved);
}
