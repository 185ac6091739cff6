//! Downloading a backup, and restoring one. Both hold a few frames in memory, whatever its size.

use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt, future, stream};
use http_body_util::BodyExt;
use hyper::Method;
use linkraft_core::api::RestoreStarted;
use linkraft_core::backup::{self, Decoder, Frame, Kind, Manifest};
use linkraft_core::limits;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt, BufWriter};
use tokio::time::{Instant, timeout};

use crate::admin::DIRECTORY_CHANGE;
use crate::client::Client;
use crate::error::Error;
use crate::request::{self, Request};
use crate::retry::Attempts;

const FRAMES_IN_FLIGHT: usize = 4;
const PIECE_BYTES: usize = 1 << 20;
/// How long a download may make no progress.
const STALL: Duration = limits::CLIENT_WAIT.saturating_mul(2);

/// Why a backup or a restore failed.
#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error(transparent)]
    Call(#[from] Error),
    /// The file could not be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The bytes are not a whole, undamaged backup.
    #[error(transparent)]
    Damaged(#[from] backup::Error),
}

/// How far a backup or a restore has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackupProgress {
    /// A restore is reading the file through, before it sends any of it.
    Checking { bytes: u64, of: u64 },
    /// Links and tombstones that are copied. A backup may end with a few more than it expected.
    Copying { links: u64, of: u64 },
}

/// A finished restore, or what one would do.
#[derive(Clone, Debug, PartialEq)]
pub struct Restored {
    /// The server's answer to the first step: what the restore undoes, revives and skips.
    pub started: RestoreStarted,
    /// The links and tombstones in the file.
    pub links: u64,
}

with_blocking_twin!(
    impl Client {
        /// Downloads a backup into `file`, checking it as it arrives. The manifest's `links` is the
        /// number written. Syncing the file, or removing it after an error, is left to the caller.
        pub async fn backup(
            &self,
            file: std::fs::File,
            progress: impl FnMut(BackupProgress),
        ) -> Result<Manifest, BackupError> {
            self.download(file.into(), progress).await
        }

        /// Loads a backup into an empty cluster. Nothing is sent unless the whole file is sound.
        /// After an interruption, call it again.
        pub async fn restore(
            &self,
            path: &Path,
            progress: impl FnMut(BackupProgress),
        ) -> Result<Restored, BackupError> {
            self.upload(File::open(path).await?, progress).await
        }

        /// Checks the file and the cluster as [`restore`](Self::restore) does, and says what that
        /// would do. It changes nothing.
        pub async fn plan_restore(
            &self,
            path: &Path,
            progress: impl FnMut(BackupProgress),
        ) -> Result<Restored, BackupError> {
            let (directory, links) = check(&mut File::open(path).await?, progress).await?;
            let request = Request { method: Method::POST, ..Request::read("/restore/plan") };
            Ok(Restored { started: self.shared.call(request.octets(directory)).await?, links })
        }
    }
);

impl Client {
    async fn download(
        &self,
        file: File,
        mut progress: impl FnMut(BackupProgress),
    ) -> Result<Manifest, BackupError> {
        let request = Request::read("/backup");
        let mut attempts = Attempts::new(&self.shared, Instant::now(), DIRECTORY_CHANGE);
        let (router, mut body) = loop {
            let router = attempts.next_router();
            match attempts.watch(router, router.open(&request)).await {
                Ok(body) => break (router, body),
                Err(error) if error.is_transient() && attempts.pause().await => {}
                Err(error) => return Err(error.of_read().into()),
            }
        };
        let mut file = BufWriter::with_capacity(PIECE_BYTES, file);
        let (mut decoder, mut manifest, mut links) = (Decoder::default(), None::<Manifest>, 0);
        let stalled = |_| router.silent(STALL).of_read();
        while let Some(piece) = timeout(STALL, body.frame()).await.map_err(stalled)? {
            let piece = piece.map_err(|error| router.broken(&error).of_read())?;
            let Some(piece) = piece.data_ref() else { continue };
            file.write_all(piece).await?;
            decoder.push(piece);
            while let Some(frame) = decoder.next_frame()? {
                match frame.kind {
                    Kind::Start => {
                        manifest = Some(request::from_json(&frame.payload).map_err(Error::of_read)?)
                    }
                    Kind::Records => links += u64::from(frame.links),
                    Kind::Directory | Kind::End => {}
                }
                let of = manifest.as_ref().map_or(0, |manifest| manifest.links);
                progress(BackupProgress::Copying { links, of });
            }
        }
        decoder.finish()?;
        file.flush().await?;
        Ok(Manifest { links, ..manifest.ok_or(backup::Error::NotABackup)? })
    }

    async fn upload(
        &self,
        mut file: File,
        mut progress: impl FnMut(BackupProgress),
    ) -> Result<Restored, BackupError> {
        let (directory, of) = check(&mut file, &mut progress).await?;
        // A pipe cannot be read again, and that must fail before the cluster stops serving.
        file.rewind().await?;
        let step = |name: &str| {
            Request::write(Method::POST, format!("/restore/{name}")).needing(DIRECTORY_CHANGE)
        };
        let started: RestoreStarted = self.shared.call(step("begin").octets(directory)).await?;
        if !started.finished {
            let step = |name: &str| step(name).query([("backup", &started.backup)]);
            let sent = frames(&mut file)
                .try_filter(|(frame, _)| future::ready(frame.kind == Kind::Records))
                .map_ok(|(Frame { payload, links, .. }, _)| async move {
                    self.shared.order(step("records").octets(payload)).await?;
                    Ok(u64::from(links))
                })
                .try_buffer_unordered(FRAMES_IN_FLIGHT);
            let (mut sent, mut links) = (pin!(sent), 0);
            progress(BackupProgress::Copying { links, of });
            while let Some(more) = sent.try_next().await? {
                links += more;
                progress(BackupProgress::Copying { links, of });
            }
            self.shared.order(step("finish")).await?;
        }
        Ok(Restored { started, links: of })
    }
}

/// Reads a file through, and gives its directory and its number of links.
async fn check(
    file: &mut File,
    mut progress: impl FnMut(BackupProgress),
) -> Result<(Bytes, u64), BackupError> {
    let of = file.metadata().await?.len();
    let (mut directory, mut links) = (Bytes::new(), 0);
    let mut frames = pin!(frames(file));
    while let Some((frame, bytes)) = frames.try_next().await? {
        match frame.kind {
            Kind::Directory => directory = frame.payload,
            Kind::Records => links += u64::from(frame.links),
            Kind::Start | Kind::End => {}
        }
        progress(BackupProgress::Checking { bytes, of });
    }
    Ok((directory, links))
}

/// A file's checked frames, each with the bytes read so far. It ends in an error unless the file
/// is whole.
fn frames(file: &mut File) -> impl Stream<Item = Result<(Frame, u64), BackupError>> {
    let start = (file, Decoder::default(), vec![0; PIECE_BYTES], 0);
    stream::try_unfold(start, |(file, mut decoder, mut piece, mut read)| async move {
        loop {
            if let Some(frame) = decoder.next_frame()? {
                return Ok(Some(((frame, read), (file, decoder, piece, read))));
            }
            let count = file.read(&mut piece).await?;
            if count == 0 {
                return Ok(decoder.finish().map(|()| None)?);
            }
            decoder.push(&piece[..count]);
            read += count as u64;
        }
    })
}
