//! The state machine against a map, with checkpoints, restarts, snapshots and splits at random points.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use linkraft_core::shard::Point;
use linkraft_rpc::calls::Filter;
use linkraft_schema::backup::Saved;
use linkraft_schema::clicks::{Agent, ClickBatch, DIRECT, Row};
use linkraft_schema::command::{Change, Retry};
use linkraft_schema::link::{Actor, Edit};
use linkraft_schema::rejection::Rejection;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::state_machine::View;

const CODES: u8 = 48;

#[derive(Clone, Debug, PartialEq)]
struct Modelled {
    url: u8,
    tag: u8,
    creator: u8,
    is_deleted: bool,
    clicks: u64,
    made_at: usize,
}

#[derive(Clone, Debug)]
enum Action {
    /// Code, URL, tag, creator, and an idempotency key.
    Create(Vec<(u8, u8, u8, u8, Option<u8>)>),
    Edit(u8, u8, u8),
    Delete(u8),
    Undelete(u8),
    /// How many rows each of these links gets.
    Click(Vec<u8>, usize),
    Fold,
    Checkpoint,
    Restart,
    OpenView,
    /// Installs the open view on a replica with the other engine, and goes on there.
    MoveBySnapshot,
    /// So many steps of the copy for the next split.
    Copy(usize),
    CancelSplit,
    /// Goes on in the parent, or else in the child.
    Split(bool),
}

fn action() -> impl Strategy<Value = Action> {
    let (code, few) = (0..CODES, || 0..3_u8);
    prop_oneof![
        5 => prop::collection::vec((code.clone(), few(), few(), few(), prop::option::of(0..20_u8)), 1..4).prop_map(Action::Create),
        3 => (code.clone(), few(), few()).prop_map(|(code, url, tag)| Action::Edit(code, url, tag)),
        2 => code.clone().prop_map(Action::Delete),
        1 => code.clone().prop_map(Action::Undelete),
        3 => (prop::collection::vec(code, 1..8), prop_oneof![Just(1), Just(700)]).prop_map(|(codes, rows)| Action::Click(codes, rows)),
        2 => Just(Action::Fold),
        2 => Just(Action::Checkpoint),
        1 => Just(Action::Restart),
        1 => Just(Action::OpenView),
        1 => Just(Action::MoveBySnapshot),
        4 => (1..4_usize).prop_map(Action::Copy),
        1 => prop_oneof![1 => Just(Action::CancelSplit), 4 => any::<bool>().prop_map(Action::Split)],
    ]
}

#[derive(Clone)]
struct Model {
    points: RangeInclusive<Point>,
    /// How many splits have been decided.
    splits: u64,
    links: BTreeMap<u8, Modelled>,
    keys: BTreeMap<u8, u8>,
    creates: usize,
}

fn point_of(code: u8) -> Point {
    key(&code.to_string()).point()
}

fn claim_point(idempotency_key: u8) -> Point {
    point_of(idempotency_key + 100)
}

fn is_split(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Refused(Rejection::Split(_)))
}

impl Model {
    fn new() -> Self {
        let (links, keys) = Default::default();
        Self { points: 0..=Point::MAX, splits: 0, links, keys, creates: 0 }
    }

    /// Cuts a fifth off the top or the bottom in turn, so that most links stay for several splits.
    fn next_cut(&self) -> Cut {
        let (first, last) = self.points.clone().into_inner();
        let at = first + (last - first) / 5 * if self.splits.is_multiple_of(2) { 4 } else { 1 };
        Cut { id: self.splits + 1, at: at >> 32 << 32 }
    }

    fn within(&self, points: RangeInclusive<Point>) -> Self {
        let mut half = Self { points: points.clone(), splits: self.splits + 1, ..self.clone() };
        half.links.retain(|&code, _| points.contains(&point_of(code)));
        half.keys.retain(|&key, _| points.contains(&claim_point(key)));
        half
    }

    /// A replica that has copied nothing beforehand must end with the same two halves.
    fn split(&mut self, mut bench: Bench, stays_in_parent: bool) -> Bench {
        let (cut, view) = (self.next_cut(), bench.state.view().unwrap().unwrap());
        let mut unprepared = move_by_snapshot(&bench, view, bench.digest());
        let child = bench.split(cut);
        assert_eq!(digest_of(&unprepared.split(cut)), digest_of(&child));
        assert_eq!(unprepared.digest(), bench.digest());

        let lower = self.within(*self.points.start()..=cut.at - 1);
        let upper = self.within(cut.at..=*self.points.end());
        lower.check(&bench.state);
        upper.check(&child);
        if stays_in_parent {
            *self = lower;
            return bench;
        }
        // The child's log is filled up, so that time goes on from the parent's.
        child.store().checkpoint(Duration::ZERO).unwrap();
        let log: Vec<Entry> = (0..bench.log.len().max(2) as u64)
            .map(|index| entry(index, EntryPayload::Blank))
            .collect();
        child.apply(&log[2..]).unwrap();
        *self = upper;
        Bench { state: child, log, ..bench }
    }

    fn create(&mut self, bench: &mut Bench, items: &[(u8, u8, u8, u8, Option<u8>)]) {
        let points = |&(code, .., retry): &(u8, u8, u8, u8, Option<u8>)| {
            [point_of(code), retry.map_or(point_of(code), claim_point)]
        };
        let op = |&(code, url, tag, creator, retry): &(u8, u8, u8, u8, Option<u8>)| {
            let mut create = create(&code.to_string(), Naming::Drawn, &url.to_string());
            (create.record.tags, create.record.created_by) =
                (vec![tag.to_string()], KeyId(creator.into()));
            create.retry =
                retry.map(|key| Retry { key: key.into(), fingerprint: 0, point: claim_point(key) });
            Op::Create(create)
        };
        self.creates += 1;
        for (item @ &(code, url, tag, creator, retry), outcome) in
            items.iter().zip(bench.command(None, items.iter().map(op).collect()))
        {
            let first = retry.and_then(|key| self.keys.get(&key));
            if !points(item).iter().all(|point| self.points.contains(point)) {
                assert!(is_split(&outcome), "{outcome:?}");
            } else if let Some(moved) = first.filter(|code| !self.links.contains_key(code)) {
                assert_eq!(outcome, Outcome::MadeElsewhere(moved.to_string().into()));
            } else if let Some(first) = first {
                assert!(
                    matches!(&outcome, Outcome::Replayed(link) if link.code == first.to_string()),
                    "{outcome:?}"
                );
            } else if self.links.contains_key(&code) {
                assert_eq!(outcome, Outcome::Taken);
            } else {
                assert_eq!(outcome, Outcome::Created);
                self.links.insert(
                    code,
                    Modelled {
                        url,
                        tag,
                        creator,
                        is_deleted: false,
                        clicks: 0,
                        made_at: self.creates,
                    },
                );
                self.keys.extend(retry.map(|key| (key, code)));
            }
        }
    }

    fn change(
        &mut self,
        bench: &mut Bench,
        code: u8,
        change: Change,
        expected: impl FnOnce(&mut Modelled) -> bool,
    ) {
        let outcome = bench.apply(Op::Change {
            key: key(&code.to_string()),
            change,
            by: Actor::Writer,
            retry: None,
        });
        assert_eq!(is_split(&outcome), !self.points.contains(&point_of(code)));
        assert_eq!(
            self.links.get_mut(&code).is_some_and(expected),
            !matches!(outcome, Outcome::Refused(_))
        );
    }

    fn click(&mut self, bench: &mut Bench, codes: &[u8], rows_each: usize) {
        let keys: Vec<LinkKey> = codes
            .iter()
            .filter_map(|code| {
                self.links.get_mut(code)?.clicks += rows_each as u64;
                Some(key(&code.to_string()))
            })
            .collect();
        let row = |key| Row {
            point: LinkKey::point(key),
            domain: 0,
            code: &key.code,
            referrer: DIRECT,
            agent: Agent::Other,
            count: 1,
        };
        let mut rows: Vec<Row<'_>> =
            keys.iter().flat_map(|key| vec![row(key); rows_each]).collect();
        rows.sort_by_key(|row| row.point);
        bench.apply(Op::Clicks(ClickBatch::new(0, rows.into_iter())));
    }

    /// Every filter, paged in threes, must give the model's links, newest first.
    fn check(&self, state: &State) {
        assert_eq!(state.summary(|summary| summary.links), self.links.len() as u64);
        for (tag, creator, with_deleted) in [
            (None, None, true),
            (Some(1), None, false),
            (None, Some(1), false),
            (Some(0), Some(2), true),
        ] {
            let filter = Filter {
                tag: tag.map(|tag: u8| tag.to_string()),
                creator: creator.map(|id: u8| KeyId(id.into())),
                with_deleted,
                ..Filter::default()
            };
            let (mut listed, mut after) = (Vec::new(), None);
            loop {
                let page = state
                    .read(|machine| machine.list(&filter, after.as_ref(), 3))
                    .unwrap()
                    .unwrap();
                listed.extend(
                    page.links
                        .into_iter()
                        .map(|(_, link)| (link.code.parse::<u8>().unwrap(), link)),
                );
                after = page.reached;
                if after.is_none() {
                    break;
                }
            }
            assert!(
                listed.is_sorted_by_key(|(code, _)| std::cmp::Reverse(self.links[code].made_at))
            );
            let mut found: Vec<_> = listed
                .into_iter()
                .map(|(code, link)| {
                    (code, link.record.url, link.record.deleted.is_some(), link.clicks)
                })
                .collect();
            found.sort();
            let passes = |link: &Modelled| {
                tag.is_none_or(|tag| tag == link.tag)
                    && creator.is_none_or(|id| id == link.creator)
                    && (with_deleted || !link.is_deleted)
            };
            let expected =
                self.links.iter().filter(|(_, link)| passes(link)).map(|(&code, link)| {
                    (code, link.url.to_string(), link.is_deleted, link.clicks)
                });
            assert_eq!(found, expected.collect::<Vec<_>>());
        }
    }
}

fn move_by_snapshot(from: &Bench, view: View, digest_at_opening: [u8; 32]) -> Bench {
    let to = Bench::new(ENGINES.into_iter().find(|&other| other != from.engine).unwrap());
    let header = view.header.clone();
    to.state
        .install(view.copy_into(to.state.store()).unwrap(), header.applied, header.membership)
        .unwrap();
    assert_eq!(to.digest(), digest_at_opening);
    let to = Bench { log: from.log.clone(), ..to }.restart();
    assert_eq!(to.digest(), from.digest());
    to
}

fn restored_from(from: &Bench) -> Bench {
    let (mut to, mut view) = (Bench::new(from.engine), from.state.view().unwrap().unwrap());
    while let Some(chunk) = view.next_chunk().unwrap() {
        let saved: Vec<Saved> = chunk.items().unwrap();
        to.command(None, vec![Op::Restore(saved.clone()), Op::Restore(saved)]);
    }
    to
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), max_shrink_iters: 50, ..Default::default() })]

    #[test]
    fn the_machine_behaves_as_a_map_wherever_it_is_restarted_or_copied(actions in prop::collection::vec(action(), 60..100)) {
        let (mut bench, mut model) = (Bench::new(EngineKind::default()), Model::new());
        let mut open_view = None;
        for action in actions {
            match action {
                Action::Create(items) => model.create(&mut bench, &items),
                Action::Edit(code, url, tag) => {
                    let edit = Edit { url: Some(url.to_string()), tags: Some(vec![tag.to_string()]), ..Edit::default() };
                    model.change(&mut bench, code, Change::Edit(edit), |link| {
                        if !link.is_deleted {
                            (link.url, link.tag) = (url, tag);
                        }
                        !link.is_deleted
                    });
                }
                Action::Delete(code) => model.change(&mut bench, code, Change::Delete { purge: false, if_version: None }, |link| { link.is_deleted = true; true }),
                Action::Undelete(code) => model.change(&mut bench, code, Change::Undelete { if_version: None }, |link| { link.is_deleted = false; true }),
                Action::Click(codes, rows) => model.click(&mut bench, &codes, rows),
                Action::Fold => drop(bench.apply(Op::FoldClicks)),
                Action::Checkpoint => bench.state.store().checkpoint(Duration::ZERO).unwrap(),
                Action::Restart => {
                    open_view = None;
                    let before = bench.digest();
                    bench = bench.restart();
                    prop_assert_eq!(bench.digest(), before);
                }
                Action::Copy(steps) => (0..steps).for_each(|_| _ = bench.state.copy_step(model.next_cut()).unwrap()),
                Action::CancelSplit => {
                    let cut = model.next_cut();
                    let outcomes = [Op::CancelSplit(cut.id), Op::Split(plan_of(cut))].map(|op| bench.apply(op));
                    prop_assert_eq!(outcomes, [Outcome::Divided(false), Outcome::Divided(false)]);
                    prop_assert_eq!(bench.state.copied(), None);
                    model.splits += 1;
                }
                Action::Split(stays_in_parent) => {
                    open_view.take_if(|_| !stays_in_parent);
                    bench = model.split(bench, stays_in_parent);
                }
                Action::OpenView => open_view = Some((bench.state.view().unwrap().unwrap(), bench.digest())),
                Action::MoveBySnapshot => {
                    if let Some((view, digest)) = open_view.take() {
                        bench = move_by_snapshot(&bench, view, digest);
                    }
                }
            }
            model.check(&bench.state);
        }
        model.check(&restored_from(&bench).state);
    }
}
