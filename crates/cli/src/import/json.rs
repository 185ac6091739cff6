//! Reading JSON a link at a time: JSON Lines, an array, or an API's pages that hold one.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::columns::{self, Cell, Layout, Visit};
use super::window::{ROW_BYTES, Window, ends_line, first_line, is_remark};

/// The members under which APIs put their links.
const HOLDERS: [&str; 6] = ["links", "data", "urls", "items", "results", "shorturls"];

/// Whether a file that starts so is JSON, and not a table under a title such as `[Export]`.
pub fn starts(text: &[u8]) -> bool {
    let lines = text.split(|&byte| ends_line(byte)).filter(|line| !is_remark(line));
    let mut marks = lines.flatten().filter(|byte| !byte.is_ascii_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some(b'{'), _) | (Some(b'['), None | Some(b'{' | b'"' | b']'))
    )
}

/// Visits each link, and gives the names of the members that were not used.
pub fn read(window: &mut Window, visit: &mut impl Visit) -> Result<BTreeSet<String>> {
    let layout = Layout::default();
    let mut reader = Reader { window, visit, names: Vec::new(), layout, unused: BTreeSet::new() };
    while let Some(mark) = reader.next_mark()? {
        if mark == b'[' {
            reader.array()?;
            continue;
        }
        let line = reader.window.line();
        if let Some(link) = reader.object()? {
            reader.link(line, &link.into())?;
            if reader.window.line() == line {
                reader.lines()?;
            }
        }
    }
    Ok(reader.unused)
}

struct Reader<'a, 'w, V> {
    window: &'a mut Window<'w>,
    visit: &'a mut V,
    /// The previous link's members, and what they meant. Most links have the same.
    names: Vec<String>,
    layout: Layout,
    unused: BTreeSet<String>,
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

    fn array(&mut self) -> Result<()> {
        self.expect(b'[')?;
        while !self.take(b']')? {
            let line = self.window.line();
            let link = self.value()?;
            self.link(line, &link)?;
        }
        Ok(())
    }

    /// Visits the links that an object holds. One that holds none is a link itself, and is returned.
    fn object(&mut self) -> Result<Option<Map<String, Value>>> {
        self.expect(b'{')?;
        let (mut members, mut holds_links) = (Map::new(), false);
        while !self.take(b'}')? {
            let name: String = self.value()?;
            self.expect(b':')?;
            if self.next_mark()? == Some(b'[') && HOLDERS.contains(&&*columns::plain_name(&name)) {
                self.array()?;
                holds_links = true;
            } else if members.insert(name, self.value()?).is_none() && members.len() > 1000 {
                bail!(
                    "line {}: an object has too many members for a link; links belong in an array",
                    self.window.line()
                );
            }
        }
        Ok((!holds_links).then_some(members))
    }

    /// JSON Lines, where a broken line costs only itself.
    fn lines(&mut self) -> Result<()> {
        while self.next_mark()?.is_some() {
            let line = self.window.line();
            match first_value(first_line(self.window.view()?)) {
                Ok((link, length)) => {
                    self.window.advance(length);
                    self.link(line, &link)?;
                }
                Err((_, cause)) => {
                    self.window.skip_line()?;
                    (self.visit)(line, Err(cause))?;
                }
            }
        }
        Ok(())
    }

    fn link(&mut self, line: u64, link: &Value) -> Result<()> {
        let members = match link {
            Value::Object(members) => members,
            Value::String(_) => return (self.visit)(line, Layout::of(["url"]).row(|_| cell(link))),
            _ => return (self.visit)(line, Err("expected an object that describes a link".into())),
        };
        if !members.keys().eq(&self.names) {
            self.names = members.keys().cloned().collect();
            self.layout = Layout::of(members.keys().map(String::as_str));
            self.layout.note_unused(members.keys().map(String::as_str), &mut self.unused);
        }
        let values: Vec<&Value> = members.values().collect();
        (self.visit)(line, self.layout.row(|place| cell(values[place])))
    }
}

fn cell(value: &Value) -> Result<Cell<'_>, String> {
    Ok(match value {
        Value::Null => Cell::Empty,
        Value::String(text) => Cell::text(text),
        // Dub's tags are objects with a name.
        Value::Array(items) => {
            let names = items.iter().map(|item| item.get("name").unwrap_or(item));
            Cell::List(
                names
                    .map(|name| name.as_str().map_or_else(|| name.to_string(), String::from))
                    .collect(),
            )
        }
        Value::Bool(_) | Value::Number(_) | Value::Object(_) => {
            Cell::Text(value.to_string().into())
        }
    })
}
