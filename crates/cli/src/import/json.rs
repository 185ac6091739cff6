//! Reading JSON a link at a time: JSON Lines, an array, or an API's pages that hold one.

use std::borrow::Cow;

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::columns::{self, Field, Layout};
use super::row::{Cell, Cells, Findings, Place, Record, Visit};
use super::window::{ROW_BYTES, Window, ends_line, first_line, is_remark};
use crate::spreadsheet;

/// The members under which APIs put their links.
const HOLDERS: [&str; 6] = ["links", "data", "urls", "items", "results", "shorturls"];
/// The objects in which Shlink keeps parts of a link. Their members are read as `meta.maxVisits`.
const NESTED: [&str; 3] = ["meta", "visitssummary", "devicelongurls"];
/// How many objects may stand around the links.
const DEPTH: usize = 4;

/// Whether a file that starts so is JSON, and not a table under a title such as `[Export]`.
pub fn starts(text: &[u8]) -> bool {
    let lines = text.split(|&byte| ends_line(byte)).filter(|line| !is_remark(line));
    let mut marks = lines.flatten().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), _) | (Some(b'['), None | Some(b'{' | b'"' | b']'))
    )
}

/// Visits each link.
pub fn read(window: &mut Window, visit: &mut impl Visit) -> Result<Findings> {
    let (layout, findings) = Default::default();
    let mut reader = Reader { window, visit, layout, findings, has_next_page: false };
    while let Some(mark) = reader.next_mark()? {
        if mark == b'[' {
            reader.array(0)?;
            continue;
        }
        let line = reader.window.line();
        if let Some(link) = reader.object(0)? {
            reader.link(line, link.into())?;
            if reader.window.line() == line {
                reader.lines()?;
            }
        }
    }
    if reader.has_next_page {
        let note = "The file's last page is not the last that the old shortener has. Fetch the others, and import them too.";
        reader.findings.notes.push(note.into());
    }
    Ok(reader.findings)
}

struct Reader<'a, 'w, V> {
    window: &'a mut Window<'w>,
    visit: &'a mut V,
    /// What the previous link's members meant. Most links have the same.
    layout: Layout,
    findings: Findings,
    has_next_page: bool,
}

fn is_holder(name: &str) -> bool {
    HOLDERS.contains(&&*columns::plain_name(name))
}

/// Whether a value is one of an API's pages, and not a link.
fn is_page(value: &Value) -> bool {
    let Value::Object(members) = value else { return false };
    let holds = |(name, value): (&String, &Value)| {
        (value.is_array() || value.is_object()) && is_holder(name)
    };
    let texts = members.iter().filter(|(_, value)| value.is_string()).map(|(name, _)| name);
    members.iter().any(holds) && Layout::of(texts).place(Field::Url).is_none()
}

/// Whether what stands beside a page's links says that another page follows, if it says either.
fn has_next_page(page: &Value) -> Option<bool> {
    let number = |pointer: &str| page.pointer(pointer)?.as_f64();
    let shlink = || Some(number("/pagination/currentPage")? < number("/pagination/pagesCount")?);
    let bitly = || Some(!page.pointer("/pagination/next")?.as_str()?.is_empty());
    let kutt = || Some(number("/skip")? + number("/limit")? < number("/total")?);
    shlink().or_else(bitly).or_else(kutt)
}

/// The first value in `text`, and its length.
fn first_value<T: DeserializeOwned>(text: &[u8]) -> Result<(T, usize), (usize, String)> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter();
    match values.next() {
        Some(Ok(value)) => Ok((value, values.byte_offset())),
        Some(Err(error)) if error.is_eof() && text.len() == ROW_BYTES => Err((
            0,
            format!(
                "a value is too long for a link; links belong in an array named {:?}",
                HOLDERS[0]
            ),
        )),
        Some(Err(error)) => {
            // serde_json counts lines from the value, not from the start of the file.
            let cause = error.to_string();
            let cause = cause.split(" at line ").next().unwrap_or_default();
            Err((error.line().saturating_sub(1), format!("the JSON is not valid: {cause}")))
        }
        None => Err((0, "the JSON ends too soon; the file may be cut off".into())),
    }
}

impl<V: Visit> Reader<'_, '_, V> {
    /// The next byte that is not white space, a comma or part of a remark.
    fn next_mark(&mut self) -> Result<Option<u8>> {
        loop {
            let mark = self.window.skip_while(|byte| byte.is_ascii_whitespace() || byte == b',')?;
            if !is_remark(self.window.view()?) {
                return Ok(mark);
            }
            self.window.skip_line()?;
        }
    }

    /// Moves past `mark` if it comes next.
    fn take(&mut self, mark: u8) -> Result<bool> {
        let found = self.next_mark()? == Some(mark);
        self.window.advance(found.into());
        Ok(found)
    }

    fn expect(&mut self, mark: u8) -> Result<()> {
        if !self.take(mark)? {
            bail!(
                "line {}: the JSON is not valid: expected {}",
                self.window.line(),
                char::from(mark)
            );
        }
        Ok(())
    }

    /// A fault here ends the reading, since nothing tells where the next link starts.
    fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        match first_value(self.window.view()?) {
            Ok((value, length)) => {
                self.window.advance(length);
                Ok(value)
            }
            Err((further, cause)) => bail!("line {}: {cause}", self.window.line() + further as u64),
        }
    }

    fn array(&mut self, depth: usize) -> Result<()> {
        self.expect(b'[')?;
        while !self.take(b']')? {
            let line = self.window.line();
            let view = self.window.view()?;
            let may_be_page = depth == 0 && view.starts_with(b"{");
            match first_value(view) {
                Ok((link, length)) if !(may_be_page && is_page(&link)) => {
                    self.window.advance(length);
                    self.link(line, link)?;
                }
                Err((further, cause)) if !may_be_page || view.len() < ROW_BYTES => {
                    bail!("line {}: {cause}", line + further as u64)
                }
                // A page can be larger than the window, so it is read a member at a time.
                _ => {
                    if let Some(link) = self.object(depth + 1)? {
                        self.link(line, link.into())?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Visits the links that an object holds. One that holds none is returned.
    fn object(&mut self, depth: usize) -> Result<Option<Map<String, Value>>> {
        self.expect(b'{')?;
        let (mut members, mut holds_links) = (Map::new(), false);
        while !self.take(b'}')? {
            let name: String = self.value()?;
            self.expect(b':')?;
            let (mark, line) = (self.next_mark()?, self.window.line());
            let may_hold = depth < DEPTH && is_holder(&name);
            let value = match mark {
                Some(b'[') if may_hold => self.array(depth + 1).map(|()| None)?,
                Some(b'{') if may_hold => self.object(depth + 1)?.map(Value::from),
                // YOURLS has `link_1`, `link_2` and so on in place of an array.
                Some(b'{') if depth > 0 && name.starts_with("link_") => {
                    let link = self.value()?;
                    self.link(line, link).map(|()| None)?
                }
                _ => Some(self.value()?),
            };
            holds_links |= value.is_none();
            members.extend(value.map(|value| (name, value)));
            if members.len() > 1000 {
                bail!(
                    "line {line}: an object has too many members for a link; links belong in an array"
                );
            }
        }
        if !holds_links {
            return Ok(Some(members));
        }
        self.has_next_page = has_next_page(&members.into()).unwrap_or(self.has_next_page);
        Ok(None)
    }

    /// JSON Lines, where a broken line costs only itself.
    fn lines(&mut self) -> Result<()> {
        while self.next_mark()?.is_some() {
            let line = self.window.line();
            match first_value(first_line(self.window.view()?)) {
                Ok((link, length)) => {
                    self.window.advance(length);
                    self.link(line, link)?;
                }
                Err((_, cause)) => {
                    self.window.skip_line()?;
                    self.refuse(line, cause)?;
                }
            }
        }
        Ok(())
    }

    fn refuse(&mut self, line: u64, cause: String) -> Result<()> {
        (self.visit)(Record { place: Place::Line(line), layout: &self.layout, cells: Err(cause) })
    }

    fn link(&mut self, line: u64, link: Value) -> Result<()> {
        let members = match link {
            Value::Object(members) => flattened(members),
            Value::String(_) => Members(vec![("url".into(), link)]),
            _ => return self.refuse(line, "expected an object that describes a link".into()),
        };
        let names = || members.0.iter().map(|(name, _)| name);
        if !names().eq(&self.layout.names) {
            self.layout = Layout::of(names());
            self.findings.see(&self.layout);
        }
        (self.visit)(Record { place: Place::Line(line), layout: &self.layout, cells: Ok(&members) })
    }
}

struct Members(Vec<(String, Value)>);

fn flattened(members: Map<String, Value>) -> Members {
    let mut flat = Vec::with_capacity(members.len());
    for (name, value) in members {
        match value {
            Value::Object(inner) if NESTED.contains(&&*columns::plain_name(&name)) => {
                flat.extend(inner.into_iter().map(|(own, value)| (format!("{name}.{own}"), value)));
            }
            value => flat.push((name, value)),
        }
    }
    Members(flat)
}

impl Cells for Members {
    fn cell(&self, column: usize, field: Field) -> Result<Cell<'_>, String> {
        let (name, value) = &self.0[column];
        let is_list = matches!(field, Field::Tags | Field::Custom | Field::Targeting);
        Ok(match value {
            Value::Null => Cell::Empty,
            Value::String(text) => Cell::text(text),
            Value::Array(items) if items.is_empty() => Cell::Empty,
            Value::Object(members) if members.is_empty() => Cell::Empty,
            // Dub's tags are objects with a name.
            Value::Array(items) if is_list => {
                let names = items.iter().map(|item| item.get("name").unwrap_or(item));
                let text =
                    |name: &Value| name.as_str().map_or_else(|| name.to_string(), String::from);
                Cell::List(names.filter(|name| !name.is_null()).map(text).collect())
            }
            Value::Array(_) | Value::Object(_) if field != Field::Targeting => {
                return Err(format!("{name:?} holds a list or an object, and not one value"));
            }
            // `1e5` and `1.10` have lost their spelling once they are read.
            Value::Number(number) if field == Field::Code && number.is_f64() => {
                return Err(format!("the code {number} is not a whole number; put it in quotes"));
            }
            _ => Cell::Text(value.to_string().into()),
        })
    }

    fn spelled(&self, column: usize) -> Cow<'_, [u8]> {
        match &self.0[column].1 {
            Value::Null => Cow::default(),
            Value::String(text) => spreadsheet::guarded(text).into_owned().into_bytes().into(),
            value => value.to_string().into_bytes().into(),
        }
    }
}
