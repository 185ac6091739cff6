//! Downloading and restoring backups.

use std::fs;

use linkraft_client::{BackupError, BackupProgress};
use linkraft_core::backup::{Encoder, Frame, Kind};
use serde_json::json;

use crate::mock::{Mock, Reply};

const TIME: &str = "2026-01-01T00:00:00Z";

fn file() -> Vec<u8> {
    let manifest = json!({"id": "b", "taken_at": TIME, "links": 4}).to_string();
    let frames = [
        (Kind::Start, 0, manifest),
        (Kind::Records, 2, "records".into()),
        (Kind::Records, 3, "records".into()),
        (Kind::Directory, 0, "directory".into()),
        (Kind::End, 0, String::new()),
    ];
    let mut encoder = Encoder::default();
    frames
        .map(|(kind, links, payload)| {
            encoder.encode(&Frame { kind, links, payload: payload.into() })
        })
        .concat()
}

#[tokio::test]
async fn a_download_is_checked_as_it_arrives() {
    let mock =
        Mock::start(|cut, _| Reply::Body(200, file()[..file().len() - cut].to_vec().into())).await;
    let (client, saved) = (mock.client(), tempfile::NamedTempFile::new().unwrap());
    assert_eq!(client.backup(saved.reopen().unwrap(), drop).await.unwrap().links, 5);
    assert_eq!(fs::read(&saved).unwrap(), file());
    let cut_short = client.backup(saved.reopen().unwrap(), drop).await;
    assert!(matches!(cut_short, Err(BackupError::Damaged(_))), "{cut_short:?}");
}

#[tokio::test]
async fn a_restore_sends_nothing_of_a_damaged_file_and_all_of_a_sound_one_once() {
    let started = |finished| json!({"backup": "b", "taken_at": TIME, "finished": finished, "revived_keys": []});
    let mock = Mock::start(move |number, _| Reply::ok(started(number > 0))).await;
    let (client, saved) = (mock.client(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&saved, &file()[..file().len() - 1]).unwrap();
    assert!(matches!(client.restore(saved.path(), drop).await, Err(BackupError::Damaged(_))));

    fs::write(&saved, file()).unwrap();
    let mut last = None;
    client.restore(saved.path(), |progress| last = Some(progress)).await.unwrap();
    assert_eq!(last, Some(BackupProgress::Copying { links: 5, of: 5 }));
    let again = tokio::spawn(async move { client.restore(saved.path(), drop).await });
    assert!(again.await.unwrap().unwrap().started.finished);
    let calls =
        mock.seen().into_iter().map(|seen| format!("{} {}", seen.call, seen.body.escape_ascii()));
    let expected = [
        "begin directory",
        "records?backup=b records",
        "records?backup=b records",
        "finish?backup=b ",
        "begin directory",
    ];
    assert_eq!(
        calls.collect::<Vec<_>>(),
        expected.map(|step| format!("POST /api/v1/restore/{step}"))
    );
}
