//! The named starting points for a domain's code policy.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Declares an enum whose variants are written by name: in JSON, on the command line and on disk.
/// Variants can therefore be added and reordered without changing what is stored.
macro_rules! named_enum {
    ($(#[$outer:meta])* $name:ident { $($(#[$inner:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$outer])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(rename_all = "lowercase"))]
        pub enum $name { $($(#[$inner])* $variant,)* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = String::deserialize(deserializer)?;
                text.parse().map_err(|_| de::Error::unknown_variant(&text, &[$($text),*]))
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let known = Self::ALL.iter().copied().find(|one| one.name() == text);
                known.ok_or_else(|| format!("expected one of {}", [$($text),*].join(", ")))
            }
        }
    };
}
pub(crate) use named_enum;

named_enum! {
    /// How a domain makes codes.
    Strategy {
        /// A keyed hash of the URL.
        Hash = "hash",
        /// The next number of a range leased from the cluster.
        Counter = "counter",
        /// Drawn from a cryptographic generator.
        Random = "random",
        /// Time, machine and sequence.
        Snowflake = "snowflake",
    }
}

named_enum! {
    /// A named set of defaults for a domain.
    #[derive(Default)]
    Preset {
        /// The same URL gives the same link.
        #[default]
        Hash = "hash",
        /// Short, and guessable.
        Counter = "counter",
        /// Hard to guess.
        Private = "private",
        /// Easy to type.
        Print = "print",
        /// Sorts by time.
        Snowflake = "snowflake",
    }
}

impl Preset {
    pub fn strategy(self) -> Strategy {
        match self {
            Self::Hash => Strategy::Hash,
            Self::Counter | Self::Print => Strategy::Counter,
            Self::Private => Strategy::Random,
            Self::Snowflake => Strategy::Snowflake,
        }
    }

    pub fn length(self) -> u8 {
        match self {
            Self::Print => 5,
            Self::Hash | Self::Counter => 7,
            Self::Private => 10,
            Self::Snowflake => 11,
        }
    }
}
