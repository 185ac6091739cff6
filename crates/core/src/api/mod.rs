//! The JSON of the HTTP API, shared by the server and the client.
//!
//! Requests refuse unknown fields, so that a typo cannot pass for a default. Answers accept them,
//! so that a client keeps working against a newer server.

mod cluster;
mod domains;
mod keys;
mod links;
mod restore;

pub use cluster::*;
pub use domains::*;
pub use keys::*;
pub use links::*;
pub use restore::*;
use serde::{Deserialize, Deserializer, de};

use crate::limits;

/// What stands before every API path.
pub const PREFIX: &str = "/api/v1";
pub const IDEMPOTENCY_KEY_HEADER: &str = "idempotency-key";

/// Reads `5.0` as 5, as JSON Schema does and as programs with one type of number write it.
fn whole<'de, T: TryFrom<u64>, D: Deserializer<'de>>(field: D) -> Result<Option<T>, D::Error> {
    let convert = |number: serde_json::Number| {
        let exact =
            |float: &f64| float.fract() == 0.0 && (0.0..=limits::COUNT as f64).contains(float);
        let whole =
            number.as_u64().or_else(|| number.as_f64().filter(exact).map(|float| float as u64));
        let refuse = || {
            de::Error::custom(format_args!("{number} is not a whole number in this field's range"))
        };
        whole.and_then(|whole| whole.try_into().ok()).ok_or_else(refuse)
    };
    Option::deserialize(field)?.map(convert).transpose()
}

/// [`whole`] for a field that tells `null` from being left out.
fn present_whole<'de, T: TryFrom<u64>, D: Deserializer<'de>>(
    field: D,
) -> Result<Option<Option<T>>, D::Error> {
    whole(field).map(Some)
}

fn is_false(flag: &bool) -> bool {
    !flag
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_number_may_be_written_as_a_decimal() {
        let patch = |text: &str| {
            serde_json::from_str::<LinkPatch>(&format!(r#"{{"max_visits": {text}}}"#)).ok()
        };
        for (text, expected) in
            [("5", Some(5)), ("5.0", Some(5)), ("1e3", Some(1000)), ("null", None)]
        {
            assert_eq!(patch(text).unwrap().max_visits, Some(expected));
        }
        assert_eq!(["5.5", "-1", "1e30", r#""5""#].map(patch), [None, None, None, None]);
    }
}
