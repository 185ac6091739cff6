//! What other shorteners call each part of a link, and which column of a file holds it.

use super::campaign;
use super::dialect::Dialect;

/// The columns that `--output` adds. A file that has them can be mended and imported again.
pub const SHORT_URL: &str = "short_url";
/// Stands for [`SHORT_URL`] where the input has a column of that name.
pub const NEW_SHORT_URL: &str = "new_short_url";
pub const MORE_SHORT_URLS: &str = "more_short_urls";
pub const IMPORT_ERROR: &str = "import_error";

/// How many lines of titles and notes may stand above the header.
pub const HEADER_WITHIN: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    Url,
    Code,
    /// A short URL, with or without its scheme and host.
    Short,
    /// More short URLs that lead to the same place.
    Custom,
    Domain,
    Title,
    Tags,
    Clicks,
    VisitsUsed,
    MaxVisits,
    Version,
    RedirectStatus,
    CreatedAt,
    UpdatedAt,
    StartsAt,
    ExpiresAt,
    DeletedAt,
    ForwardQuery,
    Confirm,
    Disabled,
    DisabledAt,
    Enabled,
    Password,
    Banned,
    Status,
    /// A `utm_` parameter. A row can have several.
    Campaign,
    /// Other destinations for some visitors, which a link here cannot have. A row can have several.
    Targeting,
    Shared,
    Purged,
}

pub const FIELDS: usize = Field::Purged as usize + 1;
pub const TIMES: [Field; 5] =
    [Field::CreatedAt, Field::UpdatedAt, Field::StartsAt, Field::ExpiresAt, Field::DeletedAt];

/// A column's name without case, spaces or punctuation.
pub fn plain_name(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase()).collect()
}

/// The field for a plain name. Of two columns for one field, the lower rank wins.
fn meaning(name: &str) -> Option<(Field, u8)> {
    use Field::*;
    Some(match name {
        "longurl" | "longlink" | "destinationurl" | "originalurl" | "targeturl" => (Url, 0),
        "destination" | "target" => (Url, 1),
        "url" | "urls" => (Url, 2),
        "code" | "shortcode" | "keyword" | "slug" => (Code, 0),
        "address" | "alias" | "backhalf" | "key" => (Code, 1),
        "shorturl" | "shortlink" | "bitlink" => (Short, 0),
        "link" | "links" => (Short, 1),
        "source" => (Short, 2),
        "customlink" | "customlinks" | "custombitlink" | "custombitlinks" => (Custom, 0),
        "domain" => (Domain, 0),
        "title" => (Title, 0),
        "description" | "notes" => (Title, 1),
        "tags" | "tag" => (Tags, 0),
        "clicks" | "totalclicks" | "engagements" | "hits" | "visitcount" => (Clicks, 0),
        "visits" | "visitscount" | "visitssummarytotal" => (Clicks, 1),
        "visitsused" => (VisitsUsed, 0),
        "maxvisits" | "metamaxvisits" => (MaxVisits, 0),
        "version" => (Version, 0),
        "redirectstatus" => (RedirectStatus, 0),
        "createdat" | "datecreated" | "created" | "creationdate" => (CreatedAt, 0),
        "timestamp" | "date" => (CreatedAt, 1),
        "updatedat" => (UpdatedAt, 0),
        "startsat" | "validsince" | "metavalidsince" => (StartsAt, 0),
        "expiresat" | "expirein" | "expirytime" | "validuntil" => (ExpiresAt, 0),
        "expirationat" | "metavaliduntil" => (ExpiresAt, 0),
        "expires" | "expiry" | "expirydate" | "expiration" | "expirationdate" => (ExpiresAt, 1),
        "deletedat" => (DeletedAt, 0),
        "forwardquery" => (ForwardQuery, 0),
        "confirm" => (Confirm, 0),
        "disabled" => (Disabled, 0),
        "isdeleted" => (Disabled, 1),
        "disabledat" => (DisabledAt, 0),
        "enabled" | "active" | "isactive" => (Enabled, 0),
        "password" => (Password, 0),
        "banned" => (Banned, 0),
        "status" => (Status, 0),
        "shared" => (Shared, 0),
        "purged" => (Purged, 0),
        _ => return None,
    })
}

/// Which column holds each field.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub names: Vec<String>,
    places: [Option<(Field, usize)>; FIELDS],
    /// The columns of `utm_` parameters, each with its parameter.
    pub campaign: Vec<(usize, &'static str)>,
    pub targeting: Vec<usize>,
    /// The columns that say nothing about the link.
    pub unused: Vec<usize>,
    pub dialect: Dialect,
    /// Shlink's newer exports put `|` between tags, which may then hold commas.
    pub tags_by_bar: bool,
    /// Whether `--output` wrote the file.
    pub is_written_back: bool,
}

impl Layout {
    pub fn of(given: impl IntoIterator<Item = impl Into<String>>) -> Self {
        use Field::*;
        let given: Vec<String> = given.into_iter().map(Into::into).collect();
        let names: Vec<String> = given.iter().map(|name| plain_name(name)).collect();
        let (mut places, mut ranks) = ([None; FIELDS], [u8::MAX; FIELDS]);
        for (place, name) in names.iter().enumerate() {
            if let Some((field, rank)) = meaning(name)
                && rank < ranks[field as usize]
            {
                (places[field as usize], ranks[field as usize]) = (Some((field, place)), rank);
            }
        }
        let place_of = |wanted: &str| names.iter().position(|name| name == wanted);
        // "Link" is the short URL beside a destination, and the destination beside none.
        if places[Url as usize].is_none() {
            places[Url as usize] = place_of("link").or(place_of("links")).map(|place| (Url, place));
            places[Short as usize].take_if(|(_, place)| names[*place].starts_with("link"));
        }
        // "Source" is a short path beside "target", and elsewhere mostly a campaign's source.
        if place_of("target").is_none() {
            places[Short as usize].take_if(|(_, place)| names[*place] == "source");
        }
        // Linkraft's JSON has both, and there "visits" counts towards max_visits.
        if place_of("clicks").is_some() && place_of("version").is_some() {
            let visits = place_of("visits").map(|place| (VisitsUsed, place));
            places[VisitsUsed as usize] = places[VisitsUsed as usize].or(visits);
        }
        let dialect = Dialect::of(|name| place_of(name).is_some());
        let mut layout = Self {
            places,
            dialect,
            tags_by_bar: dialect == Dialect::ShlinkTable && place_of("shortcode").is_some(),
            is_written_back: given.iter().any(|name| name == IMPORT_ERROR),
            ..Self::default()
        };
        for (place, name) in names.iter().enumerate() {
            let is_added = [NEW_SHORT_URL, MORE_SHORT_URLS, IMPORT_ERROR].contains(&&*given[place]);
            if let Some(parameter) = campaign::parameter(name) {
                layout.campaign.push((place, parameter));
            } else if dialect.is_targeting(name) {
                layout.targeting.push(place);
            } else if !is_added && layout.fields().all(|(_, used)| used != place) {
                layout.unused.push(place);
            }
        }
        Self { names: given, ..layout }
    }

    pub fn place(&self, field: Field) -> Option<usize> {
        self.places[field as usize].map(|(_, place)| place)
    }

    /// Each field that has a column of its own, with that column.
    pub fn fields(&self) -> impl Iterator<Item = (Field, usize)> {
        self.places.iter().flatten().copied()
    }

    /// How good a header these names are, if they are one: the more that it understands, the better.
    pub fn merit(&self) -> Option<(usize, usize)> {
        // A row whose title is "URL" is no header.
        let is_row = self.names.iter().any(|name| name.contains("://"));
        let known = self.fields().count() + self.campaign.len();
        (self.place(Field::Url).is_some() && !is_row).then_some((known, self.names.len()))
    }

    /// Whether a row under this header holds no link: it is blank, or the header again, as in
    /// exports that were joined end to end, or the sum that a spreadsheet's user put under the links.
    pub fn is_filler<'a>(&self, cells: impl Iterator<Item = &'a [u8]> + Clone) -> bool {
        let mut filled = cells.map(<[u8]>::trim_ascii).filter(|cell| !cell.is_empty());
        let names = self.names.iter().map(String::as_bytes).filter(|name| !name.is_empty());
        let is_label = |cell: &[u8]| cell.eq_ignore_ascii_case(b"total");
        let is_number = |cell: &[u8]| !cell.iter().any(u8::is_ascii_alphabetic);
        filled.clone().next().is_none()
            || filled.clone().eq(names)
            || filled.clone().any(is_label) && filled.all(|cell| is_label(cell) || is_number(cell))
    }
}
