//! Recognising the shorteners whose links behave in ways that their exports do not spell out.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dialect {
    #[default]
    Other,
    ShlinkTable,
    ShlinkApi,
    DubTable,
    DubApi,
}

/// The key under which Dub keeps the link of a domain's own address.
pub const DUB_ROOT: &str = "_root";

impl Dialect {
    /// `has` says whether the file has a column of this plain name.
    pub fn of(has: impl Fn(&str) -> bool) -> Self {
        let all = |names: &[&str]| names.iter().all(|name| has(name));
        let any = |names: &[&str]| names.iter().any(|name| has(name));
        if all(&["createdat", "shorturl", "longurl", "tags", "visits"]) {
            Self::ShlinkTable
        } else if all(&["datecreated", "shortcode", "shorturl", "longurl"]) {
            Self::ShlinkApi
        } else if all(&["shortlink", "destinationurl"]) && any(&["clicks", "createdat", "linkid"]) {
            // Dub's user chooses which columns to export.
            Self::DubTable
        } else if all(&["domain", "key", "url", "shortlink"]) {
            Self::DubApi
        } else {
            Self::Other
        }
    }

    /// Dub finds a code in any case, and has links for a domain's own address.
    pub fn is_dub(self) -> bool {
        matches!(self, Self::DubTable | Self::DubApi)
    }

    /// Whether a link passes the visitor's query on, where its row does not say.
    pub fn forwards_query(self) -> bool {
        self != Self::Other
    }

    /// Whether the column of this plain name sends some visitors to another destination.
    pub fn is_targeting(self, name: &str) -> bool {
        match self {
            Self::ShlinkApi => name == "hasredirectrules" || name.starts_with("devicelongurls"),
            Self::DubApi => matches!(name, "ios" | "android" | "geo" | "testvariants"),
            // Bitly's.
            _ => name == "deeplinks",
        }
    }

    /// What the user should know about an export that leaves settings out.
    pub fn caveat(self) -> Option<&'static str> {
        match self {
            Self::ShlinkTable => Some(
                "Shlink's CSV holds no expiry dates, visit limits, passwords or redirect rules, so these links have none. The JSON of its API has expiry dates and limits.",
            ),
            Self::DubTable => Some(
                "Dub's CSV holds no expiry dates, visit limits, passwords or targeting, so these links have none. The JSON of its API says which links expire or had a password.",
            ),
            Self::Other | Self::ShlinkApi | Self::DubApi => None,
        }
    }
}

/// A key as visitors spell it. Dub stores each part between dots in Punycode, unless it is ASCII.
pub fn dub_key(stored: &str) -> String {
    let part = |part: &str| {
        let decoded = part.strip_prefix("xn--").and_then(idna::punycode::decode_to_string);
        decoded.unwrap_or_else(|| part.into())
    };
    stored.split('.').map(part).collect::<Vec<_>>().join(".")
}
