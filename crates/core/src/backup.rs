//! The framing of a backup file, without I/O.
//!
//! A file is [`MAGIC`], a format version, and frames: one [`Kind::Start`], any number of
//! [`Kind::Records`], one [`Kind::Directory`] and one [`Kind::End`]. A frame is its kind (1 byte),
//! its number of links and its payload's length (4 bytes each, big-endian), the payload, and a
//! BLAKE3 hash of the previous frame's hash and all of that. So a frame cannot be altered,
//! dropped or moved unnoticed. Only servers look inside the payloads of records and directory.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use serde::{Deserialize, Serialize};

use crate::limits;
use crate::time::Time;

pub const MAGIC: &[u8; 15] = b"linkraft backup";
pub const FORMAT_VERSION: u8 = 1;
const HEAD_BYTES: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A [`Manifest`] as JSON.
    Start = 1,
    /// Links, tombstones, statistics and claims.
    Records = 2,
    /// Domains, keys, counters and the hash key.
    Directory = 3,
    End = 4,
}

/// What a backup says about itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// Tells this backup from every other.
    pub id: String,
    /// Every write acknowledged before this time is in the file.
    pub taken_at: Time,
    /// The number of links and tombstones at that time. The file may hold a few more.
    pub links: u64,
}

impl Manifest {
    /// For a backup that begins now.
    pub fn new(links: u64) -> Self {
        Self { id: format!("{:032x}", rand::random::<u128>()), taken_at: Time::now(), links }
    }

    pub fn frame(&self) -> Frame {
        Frame { kind: Kind::Start, links: 0, payload: serde_json::json!(self).to_string().into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub kind: Kind,
    /// How many links and tombstones the payload holds.
    pub links: u32,
    pub payload: Bytes,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("this is not a Linkraft backup")]
    NotABackup,
    #[error(
        "the backup has format version {0}, and this release reads version {FORMAT_VERSION}; use a newer linkraft"
    )]
    Version(u8),
    #[error("the backup is damaged in the frame at byte {0}")]
    Damaged(u64),
    #[error("the backup is truncated: it ends after {0} bytes, before its closing frame")]
    Truncated(u64),
}

fn chained(previous: &[u8; 32], head_and_payload: &[u8]) -> [u8; 32] {
    blake3::Hasher::new().update(previous).update(head_and_payload).finalize().into()
}

/// Turns frames into the bytes of a file.
#[derive(Debug, Default)]
pub struct Encoder {
    chain: [u8; 32],
}

impl Encoder {
    pub fn encode(&mut self, frame: &Frame) -> Bytes {
        let mut out = BytesMut::with_capacity(frame.payload.len() + 64);
        if frame.kind == Kind::Start {
            out.put_slice(MAGIC);
            out.put_u8(FORMAT_VERSION);
        }
        let start = out.len();
        out.put_u8(frame.kind as u8);
        out.put_u32(frame.links);
        out.put_u32(frame.payload.len() as u32);
        out.put_slice(&frame.payload);
        self.chain = chained(&self.chain, &out[start..]);
        out.put_slice(&self.chain);
        out.freeze()
    }
}

/// Turns the bytes of a file, in pieces of any size, into checked frames.
#[derive(Debug, Default)]
pub struct Decoder {
    buffer: BytesMut,
    /// Where `buffer` starts in the file.
    offset: u64,
    chain: [u8; 32],
    last: Option<Kind>,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    /// The next frame, or `None` until more bytes are pushed.
    pub fn next_frame(&mut self) -> Result<Option<Frame>, Error> {
        if self.offset == 0 {
            if !self.buffer.iter().zip(MAGIC).all(|(found, expected)| found == expected) {
                return Err(Error::NotABackup);
            }
            match self.buffer.get(MAGIC.len()) {
                None => return Ok(None),
                Some(&FORMAT_VERSION) => self.take(MAGIC.len() + 1),
                Some(&other) => return Err(Error::Version(other)),
            };
        }
        let Some(mut head) = self.buffer.get(..HEAD_BYTES) else { return Ok(None) };
        let (kind, links, length) = (head.get_u8(), head.get_u32(), head.get_u32() as usize);
        let allowed: &[Kind] = match self.last {
            None => &[Kind::Start],
            Some(Kind::Start | Kind::Records) => &[Kind::Records, Kind::Directory],
            Some(Kind::Directory) => &[Kind::End],
            Some(Kind::End) => &[],
        };
        let kind = allowed
            .iter()
            .copied()
            .find(|&one| one as u8 == kind && length <= limits::BACKUP_FRAME_BYTES);
        let kind = kind.ok_or(Error::Damaged(self.offset))?;
        let end = HEAD_BYTES + length;
        let Some(stored) = self.buffer.get(end..end + 32) else { return Ok(None) };
        self.chain = chained(&self.chain, &self.buffer[..end]);
        if stored != self.chain {
            return Err(Error::Damaged(self.offset));
        }
        self.last = Some(kind);
        Ok(Some(Frame { kind, links, payload: self.take(end + 32).slice(HEAD_BYTES..end) }))
    }

    /// Checks that the file was whole, once every frame is taken.
    pub fn finish(&self) -> Result<(), Error> {
        match self.last {
            Some(Kind::End) if self.buffer.is_empty() => Ok(()),
            Some(Kind::End) => Err(Error::Damaged(self.offset)),
            _ => Err(Error::Truncated(self.offset + self.buffer.len() as u64)),
        }
    }

    fn take(&mut self, count: usize) -> Bytes {
        self.offset += count as u64;
        self.buffer.split_to(count).freeze()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames() -> Vec<Frame> {
        let kinds = [Kind::Start, Kind::Records, Kind::Records, Kind::Directory, Kind::End];
        kinds
            .into_iter()
            .zip(0..)
            .map(|(kind, n)| Frame { kind, links: n, payload: vec![7; n as usize].into() })
            .collect()
    }

    fn pieces() -> Vec<Bytes> {
        let mut encoder = Encoder::default();
        frames().iter().map(|frame| encoder.encode(frame)).collect()
    }

    fn read(file: &[u8]) -> Result<Vec<Frame>, Error> {
        let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
        for piece in file.chunks(7) {
            decoder.push(piece);
            while let Some(frame) = decoder.next_frame()? {
                frames.push(frame);
            }
        }
        decoder.finish().map(|()| frames)
    }

    #[test]
    fn frames_come_back_as_written() {
        assert_eq!(read(&pieces().concat()).unwrap(), frames());
    }

    #[test]
    fn every_truncation_and_every_flipped_bit_is_refused() {
        let file = pieces().concat();
        for at in 0..file.len() {
            assert_eq!(read(&file[..at]), Err(Error::Truncated(at as u64)));
            for bit in 0..8 {
                let mut flipped = file.clone();
                flipped[at] ^= 1 << bit;
                assert!(read(&flipped).is_err(), "byte {at}, bit {bit}");
            }
        }
    }

    #[test]
    fn a_dropped_frame_or_trailing_bytes_are_refused() {
        let mut dropped = pieces();
        dropped.remove(1);
        assert!(matches!(read(&dropped.concat()), Err(Error::Damaged(_))));
        assert!(matches!(read(&[pieces().concat(), vec![0]].concat()), Err(Error::Damaged(_))));
    }
}
