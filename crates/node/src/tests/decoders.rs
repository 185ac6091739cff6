//! Every decoder on arbitrary bytes, and on real records with bytes changed.

use bytes::Bytes;
use linkraft_rpc::Addressee;
use linkraft_rpc::calls::{Lookup, Position, Request, Response};
use linkraft_schema::backup::{Records, Saved, SavedDirectory};
use linkraft_schema::clicks::{Agent, ClickBatch, Row, Tally};
use linkraft_schema::directory::Directory;
use linkraft_schema::state::{RetryClaim, Totals};
use openraft::raft::AppendEntriesRequest;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::raft::Message;
use crate::raft_types::Vote;
use crate::store::{Header, Pairs};

/// serde reserves up to 1 MiB for each level of sequence, and bincode as much for a string.
const MOST_BYTES: u64 = 6 << 20;

fn decode_as_everything(bytes: &[u8]) {
    macro_rules! each {
        ($decode:ident: $($record:ty),*) => { $(
            let used = allocation_counter::measure(|| drop(codec::$decode::<$record>(bytes)));
            assert!(used.bytes_max <= MOST_BYTES, "{} took {} bytes", stringify!($record), used.bytes_max);
        )* };
    }
    each!(from_bytes: (u64, Addressee, Request), (u64, Response), Message, Entry, Pairs);
    each!(decode: Command, Applied, Position, Header, Record, Tally, RetryClaim, Totals);
    each!(decode: Directory, Records, SavedDirectory);
    if let Ok(batch) = codec::decode::<ClickBatch>(bytes) {
        batch.rows_from(0).fold(Tally::default(), |mut tally, row| {
            tally.add(batch.day, &row);
            tally
        });
    }
}

fn real_records() -> Vec<Bytes> {
    let create = create("é", Naming::Custom, "https://a.example/");
    let saved = vec![Saved::Link {
        key: key("a"),
        record: Box::new(create.record.clone()),
        tally: Some(Box::default()),
    }];
    let row = Row {
        point: 1,
        domain: 0,
        code: "é",
        referrer: "a.example",
        agent: Agent::Mobile,
        count: 1,
    };
    let clicks = ClickBatch::new(1, [row, row].into_iter());
    let ops = vec![Op::Create(create), Op::Clicks(clicks.clone()), Op::Restore(saved.clone())];
    let command = encode_command(None, Time::from_millis(1), ops);
    let entries = vec![entry(1, EntryPayload::Normal(Payload(command.clone())))];
    let append = AppendEntriesRequest {
        vote: Vote::new(1, 1),
        prev_log_id: None,
        entries,
        leader_commit: None,
    };
    let lookup = Request::Lookup(Lookup {
        shard: 1,
        keys: vec![key("a")],
        linearizable: true,
        with_clicks: true,
    });
    let (pairs, frame) =
        (vec![(command.clone(), command.clone())], (7_u64, Addressee::None, lookup));
    vec![
        codec::encode(&Records(saved)),
        codec::encode(&clicks),
        codec::to_bytes(&Message::Append(append, None, 0)),
        codec::to_bytes(&pairs),
        codec::to_bytes(&frame),
        command,
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn arbitrary_bytes_cause_no_panic_and_no_large_allocation(
        // Small values choose variants and lengths, and the top ones announce long integers.
        body in prop::collection::vec(prop_oneof![0..16_u8, 250..=255_u8, any::<u8>()], 0..200),
    ) {
        for version in [&[][..], &[1], &[2]] {
            decode_as_everything(&[version, &body[..]].concat());
        }
    }

    #[test]
    fn damaged_records_cause_no_panic_and_no_large_allocation(
        record in prop::sample::select(real_records()),
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![251..=254_u8, any::<u8>()]), 1..4),
    ) {
        let mut bytes = record.to_vec();
        for (at, value) in changes {
            *at.get_mut(&mut bytes) = value;
        }
        decode_as_everything(&bytes);
    }
}
