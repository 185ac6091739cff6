//! What other shorteners call each part of a link, and a row once its columns are known.

use std::borrow::Cow;
use std::collections::BTreeSet;

/// How many unused columns are named to the user.
const UNUSED_NAMED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    Disabled,
    Password,
    Banned,
    Status,
    Shared,
    Purged,
}

const FIELDS: usize = Field::Purged as usize + 1;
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
        "visits" | "visitscount" => (Clicks, 1),
        "visitsused" => (VisitsUsed, 0),
        "maxvisits" => (MaxVisits, 0),
        "version" => (Version, 0),
        "redirectstatus" => (RedirectStatus, 0),
        "createdat" | "datecreated" | "created" | "creationdate" => (CreatedAt, 0),
        "timestamp" | "date" => (CreatedAt, 1),
        "updatedat" => (UpdatedAt, 0),
        "startsat" | "validsince" => (StartsAt, 0),
        "expiresat" | "expirein" | "expirytime" | "validuntil" => (ExpiresAt, 0),
        "expires" | "expiry" | "expirydate" | "expiration" | "expirationdate" => (ExpiresAt, 1),
        "deletedat" => (DeletedAt, 0),
        "forwardquery" => (ForwardQuery, 0),
        "disabled" => (Disabled, 0),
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
    places: [Option<usize>; FIELDS],
    /// Shlink's newer exports put `|` between tags, which may then hold commas.
    pub tags_by_bar: bool,
}

impl Layout {
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        use Field::*;
        let names: Vec<String> = names.into_iter().map(plain_name).collect();
        let mut best = [None; FIELDS];
        for (place, name) in names.iter().enumerate() {
            if let Some((field, rank)) = meaning(name) {
                let slot: &mut Option<(u8, usize)> = &mut best[field as usize];
                *slot = Some(slot.map_or((rank, place), |earlier| earlier.min((rank, place))));
            }
        }
        let place_of = |wanted: &str| names.iter().position(|name| name == wanted);
        let mut places = best.map(|slot| slot.map(|(_, place)| place));
        // "Link" is the short URL beside a destination, and the destination beside none.
        if places[Url as usize].is_none() {
            places[Url as usize] = place_of("link").or(place_of("links"));
            places[Short as usize].take_if(|place| names[*place].starts_with("link"));
        }
        // "Source" is a short path beside "target", and elsewhere mostly a campaign's source.
        if place_of("target").is_none() {
            places[Short as usize].take_if(|place| names[*place] == "source");
        }
        // Linkraft's JSON has both, and there "visits" counts towards max_visits.
        if place_of("clicks").is_some() && place_of("version").is_some() {
            places[VisitsUsed as usize] = places[VisitsUsed as usize].or(place_of("visits"));
        }
        Self { places, tags_by_bar: place_of("shortcode").is_some() }
    }

    pub fn has(&self, field: Field) -> bool {
        self.places[field as usize].is_some()
    }

    /// How many columns it understands.
    pub fn known(&self) -> usize {
        self.places.iter().flatten().count()
    }

    /// Adds the names of the columns that it does not use to `unused`.
    pub fn note_unused<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
        unused: &mut BTreeSet<String>,
    ) {
        for (place, name) in names.into_iter().enumerate() {
            if unused.len() < UNUSED_NAMED
                && !name.is_empty()
                && !self.places.contains(&Some(place))
            {
                unused.insert(name.chars().take(40).collect());
            }
        }
    }

    /// A row whose cells `cell` gives by their place.
    pub fn row<'a>(
        &self,
        mut cell: impl FnMut(usize) -> Result<Cell<'a>, String>,
    ) -> Result<Row<'a>, String> {
        let mut row = Row { cells: Default::default(), tags_by_bar: self.tags_by_bar };
        for (slot, place) in row.cells.iter_mut().zip(self.places) {
            if let Some(place) = place {
                *slot = cell(place)?;
            }
        }
        Ok(row)
    }
}

#[derive(Clone, Debug, Default)]
pub enum Cell<'a> {
    #[default]
    Empty,
    /// Trimmed, and not empty.
    Text(Cow<'a, str>),
    List(Vec<String>),
}

impl<'a> Cell<'a> {
    pub fn text(text: &'a str) -> Self {
        Some(text.trim())
            .filter(|text| !text.is_empty())
            .map_or(Self::Empty, |text| Self::Text(text.into()))
    }
}

/// One link of a file, with its cells not yet interpreted.
pub struct Row<'a> {
    cells: [Cell<'a>; FIELDS],
    pub tags_by_bar: bool,
}

impl Row<'_> {
    pub fn cell(&self, field: Field) -> &Cell<'_> {
        &self.cells[field as usize]
    }

    pub fn text(&self, field: Field) -> Option<&str> {
        match self.cell(field) {
            Cell::Text(text) => Some(text),
            Cell::Empty | Cell::List(_) => None,
        }
    }
}

/// Takes each row of a file, or why it could not be read, with its line.
pub trait Visit: FnMut(u64, Result<Row<'_>, String>) -> anyhow::Result<()> {}

impl<F: FnMut(u64, Result<Row<'_>, String>) -> anyhow::Result<()>> Visit for F {}
