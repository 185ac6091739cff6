//! The one place that knows bincode. Every stored record and every message is a format version
//! byte followed by bincode's standard encoding.

use std::io;

use bincode::config::standard;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const FORMAT_VERSION: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a record is empty")]
    Empty,
    #[error("a record has format version {0}, and this release reads version {FORMAT_VERSION}")]
    Version(u8),
    #[error("a record does not decode: {0}")]
    Malformed(#[from] bincode::error::DecodeError),
    #[error("a record has {0} bytes after its end")]
    Trailing(usize),
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(io::ErrorKind::InvalidData, error)
    }
}

/// Appends the encoding of `value` to `out`.
pub fn encode_into<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) {
    out.push(FORMAT_VERSION);
    bincode::serde::encode_into_std_write(value, out, standard())
        .expect("writing to memory cannot fail, and every sequence here knows its length");
}

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Bytes {
    let mut out = Vec::with_capacity(256);
    encode_into(value, &mut out);
    out.into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let (&version, body) = bytes.split_first().ok_or(Error::Empty)?;
    if version != FORMAT_VERSION {
        return Err(Error::Version(version));
    }
    // bincode allocates a claimed length before reading it, up to a limit that is fixed at
    // compile time and counts each integer at its full width.
    let (value, used) = if body.len() <= 64 << 10 {
        bincode::serde::borrow_decode_from_slice(body, standard().with_limit::<{ 1 << 20 }>())?
    } else {
        bincode::serde::borrow_decode_from_slice(body, standard().with_limit::<{ 64 << 20 }>())?
    };
    match body.len() - used {
        0 => Ok(value),
        extra => Err(Error::Trailing(extra)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_and_length_are_checked() {
        assert_eq!(encode("ab"), [1, 2, b'a', b'b'][..]);
        assert_eq!(decode::<String>(&[1, 2, b'a', b'b']).unwrap(), "ab");
        assert!(matches!(decode::<String>(&[2, 0]), Err(Error::Version(2))));
        assert!(matches!(decode::<String>(&[1, 0, 0]), Err(Error::Trailing(1))));
    }

    #[test]
    fn a_claimed_length_is_not_allocated() {
        let two_mebibytes = [1, 252, 0, 0, 32, 0];
        let error = decode::<String>(&two_mebibytes).unwrap_err();
        assert!(matches!(error, Error::Malformed(bincode::error::DecodeError::LimitExceeded)));
    }
}
