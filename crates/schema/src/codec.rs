//! The one place that knows bincode.
//!
//! A *stored* value is its type's version, one byte, followed by bincode's standard encoding:
//! [`encode`] and [`decode`]. A message between processes has no such byte, because the handshake
//! has settled what both sides understand: [`to_bytes`] and [`from_bytes`].

use bincode::config::standard;
use bincode::enc::write::SizeWriter;
use bincode::error::DecodeError;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Starts the text of [`Error::Newer`]. serde carries a decoder's own error only as text, and this
/// is how [`from_bytes`] knows it again.
const NEWER: &str = "a newer release wrote this: ";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bytes may be sound, but this release does not know their format.
    #[error("{NEWER}{0}")]
    Newer(String),
    #[error("a record does not decode: {0}")]
    Malformed(String),
}

/// A type that is stored on its own. Implement it with [`versioned!`](crate::versioned).
pub trait Versioned: DeserializeOwned {
    /// What messages call it, such as "a link".
    const NAME: &'static str;
    const VERSION: u8;

    /// Reads a value that was stored at a version below [`Self::VERSION`].
    fn migrate(version: u8, _body: &[u8]) -> Result<Self, Error> {
        Err(Error::Malformed(format!("{} never had format version {version}", Self::NAME)))
    }
}

/// Gives a stored type its version and, after `from`, the type of the version before it. That type
/// may name an earlier one in turn, and each converts into the next with [`From`].
#[macro_export]
macro_rules! versioned {
    ($type:ty, $name:literal, version $version:literal $(, from $previous:ty)?) => {
        impl $crate::codec::Versioned for $type {
            const NAME: &'static str = $name;
            const VERSION: u8 = $version;

            $(fn migrate(version: u8, body: &[u8]) -> Result<Self, $crate::codec::Error> {
                $crate::codec::decode_body::<$previous>(version, body).map(Into::into)
            })?
        }
    };
}

/// Appends the stored form of `value` to `out`.
pub fn encode_into<T: Versioned + Serialize>(value: &T, out: &mut Vec<u8>) {
    out.push(T::VERSION);
    write(value, out);
}

pub fn encode<T: Versioned + Serialize>(value: &T) -> Bytes {
    to_bytes(&(T::VERSION, value))
}

/// Reads a stored value of this version or of any earlier one.
pub fn decode<T: Versioned>(bytes: &[u8]) -> Result<T, Error> {
    let empty = || Error::Malformed(format!("{} is empty", T::NAME));
    let (&version, body) = bytes.split_first().ok_or_else(empty)?;
    decode_body(version, body)
}

/// [`decode`] for a value whose version byte has been taken off.
pub fn decode_body<T: Versioned>(version: u8, body: &[u8]) -> Result<T, Error> {
    match version.cmp(&T::VERSION) {
        std::cmp::Ordering::Equal => from_bytes(body),
        std::cmp::Ordering::Less => T::migrate(version, body),
        std::cmp::Ordering::Greater => Err(Error::Newer(format!(
            "{} has format version {version}, and this release reads up to version {}",
            T::NAME,
            T::VERSION
        ))),
    }
}

/// Appends the bare encoding of `value` to `out`.
pub fn write<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(value, out, standard())
        .expect("writing to memory cannot fail, and every sequence here knows its length");
}

pub fn to_bytes<T: Serialize + ?Sized>(value: &T) -> Bytes {
    let mut out = Vec::with_capacity(256);
    write(value, &mut out);
    out.into()
}

/// The length of the bare encoding of `value`, found without making it.
pub fn encoded_len<T: Serialize + ?Sized>(value: &T) -> usize {
    let mut counter = SizeWriter::default();
    bincode::serde::encode_into_writer(value, &mut counter, standard())
        .expect("counting cannot fail, and every sequence here knows its length");
    counter.bytes_written
}

/// The number that `bytes` start with, whatever follows it.
pub fn leading_number(bytes: &[u8]) -> Result<u64, Error> {
    let (number, _) = bincode::serde::decode_from_slice(bytes, standard()).map_err(classify)?;
    Ok(number)
}

pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    // bincode allocates a claimed length before reading it, up to a limit that is fixed at
    // compile time and counts each integer at its full width.
    let (value, used) = if bytes.len() <= 64 << 10 {
        bincode::serde::borrow_decode_from_slice(bytes, standard().with_limit::<{ 1 << 20 }>())
    } else {
        bincode::serde::borrow_decode_from_slice(bytes, standard().with_limit::<{ 64 << 20 }>())
    }
    .map_err(classify)?;
    match bytes.len() - used {
        0 => Ok(value),
        extra => Err(Error::Malformed(format!("it has {extra} bytes after its end"))),
    }
}

fn classify(error: DecodeError) -> Error {
    match error {
        DecodeError::OtherString(text) => match text.strip_prefix(NEWER) {
            Some(what) => Error::Newer(what.into()),
            None => Error::Malformed(text),
        },
        other => Error::Malformed(other.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Seconds(u8);
    #[derive(Serialize, Deserialize)]
    struct Millis(u32);
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Text(String);

    versioned!(Seconds, "a span", version 1);
    versioned!(Millis, "a span", version 2, from Seconds);
    versioned!(Text, "a span", version 3, from Millis);

    impl From<Seconds> for Millis {
        fn from(old: Seconds) -> Self {
            Self(u32::from(old.0) * 1000)
        }
    }

    impl From<Millis> for Text {
        fn from(old: Millis) -> Self {
            Self(format!("{} ms", old.0))
        }
    }

    #[test]
    fn every_earlier_version_is_migrated_through_the_chain() {
        assert_eq!(encode(&Text("ab".into())), [3, 2, b'a', b'b'][..]);
        for (stored, text) in [(&[1, 7][..], "7000 ms"), (&[2, 7], "7 ms"), (&[3, 1, b'x'], "x")] {
            assert_eq!(decode::<Text>(stored).unwrap(), Text(text.into()));
        }
    }

    #[test]
    fn a_newer_version_is_told_from_damage() {
        let error = decode::<Text>(&[4, 0]).unwrap_err();
        assert!(matches!(&error, Error::Newer(what) if what.contains("version 4")), "{error}");
        for damaged in [&[][..], &[0, 0], &[3, 0, 0], &[3, 5, b'x']] {
            assert!(matches!(decode::<Text>(damaged), Err(Error::Malformed(_))), "{damaged:?}");
        }
    }

    #[test]
    fn a_claimed_length_is_not_allocated() {
        let two_mebibytes = [252, 0, 0, 32, 0];
        let error = from_bytes::<String>(&two_mebibytes).unwrap_err();
        assert!(error.to_string().contains("LimitExceeded"), "{error}");
    }
}
