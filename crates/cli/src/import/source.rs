//! The file being imported, which is read more than once.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use anyhow::{Result, bail};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;

use super::row::{Findings, Visit};
use super::window::Window;
use super::workbook::{self, Workbook};
use super::{json, table};
use crate::{Usage, progress};

/// How to read a file, where its contents do not tell.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    pub encoding: Option<&'static Encoding>,
    /// The sheets to read. With none named, a workbook's own are chosen.
    pub sheets: &'a [String],
}

pub enum Source {
    Text(Text),
    Workbook(Workbook),
}

pub struct Text {
    file: File,
    length: u64,
    encoding: Option<&'static Encoding>,
    has_mark: bool,
}

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path) -> io::Result<File> {
    if path == Path::new("-") {
        return io::stdin().as_fd().try_clone_to_owned().map(File::from);
    }
    File::open(path)
}

/// Whether two names lead to one file, as through a link or a redirection.
pub fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

impl Source {
    pub fn new(mut file: File, options: Options) -> Result<Self> {
        // A pipe can be read only once, and a shell may have read the start of standard input.
        if !file.metadata()?.is_file() || file.stream_position()? > 0 {
            return Self::copy_of(file, options);
        }
        let mut start = [0; 8];
        let count = file.read_at(&mut start, 0)?;
        let start = &start[..count];
        if let Some(kind) = workbook::Kind::of(start) {
            return Workbook::unpack(file, kind, options.sheets).map(Self::Workbook);
        }
        if !options.sheets.is_empty() {
            bail!(Usage("--sheet is for workbooks, and this file is text".into()));
        }
        let (length, has_mark) = (file.metadata()?.len(), Encoding::for_bom(start).is_some());
        Ok(Self::Text(Text { file, length, encoding: options.encoding, has_mark }))
    }

    pub fn copy_of(mut stream: impl Read, options: Options) -> Result<Self> {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut stream, &mut file)?;
        file.rewind()?;
        Self::new(file, options)
    }

    pub fn bar(&self, doing: &'static str) -> ProgressBar {
        match self {
            Self::Text(text) => progress::bytes(doing, text.length),
            Self::Workbook(workbook) => progress::bytes(doing, workbook.bytes()),
        }
    }

    /// Visits each row.
    pub fn read(&self, bar: &ProgressBar, mut visit: impl Visit) -> Result<Findings> {
        match self {
            Self::Text(text) => text.read(bar, &mut visit),
            Self::Workbook(workbook) => workbook.read(bar, &mut visit),
        }
    }
}

impl Text {
    fn read(&self, bar: &ProgressBar, visit: &mut impl Visit) -> Result<Findings> {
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
        let findings = if json::starts(view) {
            json::read(&mut window, visit)?
        } else {
            table::read(&mut window, visit)?
        };
        Ok(Findings { needs_mark: self.has_mark || self.encoding.is_some(), ..findings })
    }
}
