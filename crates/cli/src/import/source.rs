//! The file being imported, which is read more than once.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use anyhow::{Result, bail};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;

use super::columns::Visit;
use super::window::Window;
use super::{json, table};
use crate::progress;

pub struct Source {
    file: File,
    length: u64,
    encoding: Option<&'static Encoding>,
}

impl Source {
    /// Opens a file, or standard input for `-`.
    pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        if path == Path::new("-") {
            return Self::copy_of(io::stdin(), encoding);
        }
        let file = File::open(path)?;
        let facts = file.metadata()?;
        if facts.is_file() {
            Ok(Self { file, length: facts.len(), encoding })
        } else {
            Self::copy_of(file, encoding)
        }
    }

    /// For what can be read only once.
    pub fn copy_of(mut stream: impl Read, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        let length = io::copy(&mut stream, &mut file)?;
        Ok(Self { file, length, encoding })
    }

    pub fn bar(&self, doing: &'static str) -> ProgressBar {
        progress::bytes(doing, self.length)
    }

    /// Visits each row, and gives the names of the columns that were not used.
    pub fn read(&self, bar: &ProgressBar, mut visit: impl Visit) -> Result<BTreeSet<String>> {
        (&self.file).rewind()?;
        // Rows that are added meanwhile would have missed the earlier passes' checks.
        let bytes = bar.wrap_read((&self.file).take(self.length));
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder
            .encoding(self.encoding)
            .bom_override(true)
            .utf8_passthru(self.encoding.is_none())
            .strip_bom(true);
        let mut window = Window::new(decoder.build(bytes));
        let view = window.view()?;
        if view.trim_ascii().is_empty() {
            bail!("it is empty");
        }
        if view.starts_with(linkraft_core::backup::MAGIC) {
            bail!("it is a backup, which linkraft restore loads");
        }
        if json::starts(view) {
            json::read(&mut window, &mut visit)
        } else {
            table::read(&mut window, &mut visit)
        }
    }
}
