//! Structs that can gain fields.
//!
//! bincode writes a struct's fields in order and without names, so a plain struct can never change.
//! A struct with a [`layout!`](crate::layout!) is written as a bit mask, its required fields, and
//! then only those optional fields whose bit is set. An optional field is left out while it has its
//! default value. Adding one therefore changes no stored byte, and costs nothing where it is unused.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, SeqAccess, Visitor};
use serde::ser::SerializeTuple;
use serde::{Deserialize, Deserializer, Serializer};

use crate::codec;
use crate::version::ClusterVersion;

/// bincode does not write a tuple's length, so any bound on the number of fields will do.
const MOST_FIELDS: usize = 128;

/// Implement it with [`layout!`](crate::layout!).
pub trait Layout: Sized {
    fn write_fields<S: SerializeTuple>(&self, out: &mut S) -> Result<(), S::Error>;

    fn read_fields<'de, A: SeqAccess<'de>>(input: &mut A) -> Result<Self, A::Error>;

    /// The cluster version that its own optional fields need, of those that are set. It does not
    /// look inside nested structs.
    fn needs(&self) -> ClusterVersion;
}

/// Declares how a struct is encoded, and implements serde's traits for it.
///
/// ```
/// #[derive(Default)]
/// struct Parcel { weight: u32, label: Option<String>, fragile: bool }
///
/// linkraft_schema::layout!(Parcel { weight } optional { 0: label, 1: fragile since 2 });
///
/// let plain = Parcel { weight: 7, ..Parcel::default() };
/// assert_eq!(linkraft_schema::codec::to_bytes(&plain), [0, 7][..]);
/// ```
///
/// The required fields never change. A new optional field goes last, with the next bit (up to 63)
/// and, after `since`, the cluster version that introduces it. Leaving a field out of the layout
/// fails to compile. For a struct of another crate, start with `foreign`, and use
/// `#[serde(with = "linkraft_schema::layout")]` where it is a field.
#[macro_export]
macro_rules! layout {
    (foreign $type:ty { $($required:ident),* $(,)? } $(optional {
        $($(#[$gate:meta])* $bit:literal: $optional:ident $(since $since:literal)?),* $(,)?
    })?) => {
        impl $crate::layout::Layout for $type {
            fn write_fields<S: serde::ser::SerializeTuple>(&self, out: &mut S) -> Result<(), S::Error> {
                let mask = 0_u64;
                $($($(#[$gate])*
                let mask = mask | u64::from($crate::layout::is_set(&self.$optional)) << $bit;)*)?
                out.serialize_element(&mask)?;
                $(out.serialize_element(&self.$required)?;)*
                $($($(#[$gate])*
                if mask & 1 << $bit != 0 {
                    out.serialize_element(&self.$optional)?;
                })*)?
                Ok(())
            }

            fn read_fields<'de, A: serde::de::SeqAccess<'de>>(input: &mut A) -> Result<Self, A::Error> {
                let known = 0_u64;
                $($($(#[$gate])* let known = known | 1 << $bit;)*)?
                let _mask = $crate::layout::read_mask(input, known, stringify!($type))?;
                Ok(Self {
                    $($required: $crate::layout::read_field(input)?,)*
                    $($($(#[$gate])* $optional: match _mask & 1 << $bit {
                        0 => Default::default(),
                        _ => $crate::layout::read_field(input)?,
                    },)*)?
                })
            }

            fn needs(&self) -> $crate::version::ClusterVersion {
                let fields = [$($($(#[$gate])* (
                    $crate::layout::is_set(&self.$optional),
                    $crate::version::ClusterVersion::FIRST
                        $(.max(const { $crate::version::ClusterVersion::known($since) }))?,
                ),)*)?];
                $crate::layout::highest_set(&fields)
            }
        }
    };
    ($type:ty { $($required:tt)* } $($optional:tt)*) => {
        $crate::layout!(foreign $type { $($required)* } $($optional)*);

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                $crate::layout::serialize(self, serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::layout::deserialize(deserializer)
            }
        }
    };
}

pub fn serialize<T: Layout, S: Serializer>(value: &T, serializer: S) -> Result<S::Ok, S::Error> {
    let mut out = serializer.serialize_tuple(MOST_FIELDS)?;
    value.write_fields(&mut out)?;
    out.end()
}

pub fn deserialize<'de, T: Layout, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    struct Fields<T>(PhantomData<T>);

    impl<'de, T: Layout> Visitor<'de> for Fields<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a bit mask and fields")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<T, A::Error> {
            T::read_fields(&mut input)
        }
    }

    deserializer.deserialize_tuple(MOST_FIELDS, Fields(PhantomData))
}

#[doc(hidden)]
pub fn is_set<T: Default + PartialEq>(field: &T) -> bool {
    *field != T::default()
}

#[doc(hidden)]
#[inline]
pub fn highest_set(fields: &[(bool, ClusterVersion)]) -> ClusterVersion {
    fields.iter().filter(|(is_set, _)| *is_set).map(|&(_, since)| since).max().unwrap_or_default()
}

#[doc(hidden)]
pub fn read_field<'de, T: Deserialize<'de>, A: SeqAccess<'de>>(
    input: &mut A,
) -> Result<T, A::Error> {
    input.next_element()?.ok_or_else(|| de::Error::custom("a field is missing"))
}

/// A field that this release does not know is never skipped: it could be one that restricts a link.
#[doc(hidden)]
pub fn read_mask<'de, A: SeqAccess<'de>>(
    input: &mut A,
    known: u64,
    type_name: &str,
) -> Result<u64, A::Error> {
    let mask: u64 = read_field(input)?;
    if mask & !known != 0 {
        let bit = (mask & !known).trailing_zeros();
        let what =
            format!("{type_name} has a field, number {bit}, that this version does not know");
        return Err(de::Error::custom(codec::Error::Newer(what)));
    }
    Ok(mask)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::{from_bytes, to_bytes};

    #[derive(Debug, Default, PartialEq)]
    struct Before {
        id: u8,
        label: Option<String>,
    }

    #[derive(Debug, Default, PartialEq)]
    struct After {
        id: u8,
        label: Option<String>,
        count: u64,
    }

    crate::layout!(Before { id } optional { 0: label });
    crate::layout!(After { id } optional { 0: label, 1: count since 2 });

    #[test]
    fn a_new_field_changes_no_byte_until_it_is_set() {
        let before = vec![Before { id: 7, label: Some("a".into()) }, Before::default()];
        let after: Vec<After> = from_bytes(&to_bytes(&before)).unwrap();
        assert_eq!(after, [After { id: 7, label: Some("a".into()), count: 0 }, After::default()]);
        assert_eq!(to_bytes(&after), to_bytes(&before));
        assert_eq!(after[0].needs(), ClusterVersion::FIRST);
    }

    #[test]
    fn a_new_field_that_is_set_needs_its_version_and_is_not_taken_for_damage() {
        let after = After { id: 7, label: None, count: 9 };
        assert_eq!(to_bytes(&after), [0b10, 7, 9][..]);
        assert_eq!(from_bytes::<After>(&to_bytes(&after)).unwrap(), after);
        assert_eq!(after.needs().number(), 2);
        assert!(matches!(from_bytes::<Before>(&to_bytes(&after)), Err(codec::Error::Newer(_))));
    }
}
