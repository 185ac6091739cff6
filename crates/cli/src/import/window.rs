//! A moving view of a file's text, so that rows can be read from slices in flat memory.

use std::io::{self, Read};

/// No row is longer. The largest link takes about a quarter of it.
pub const ROW_BYTES: usize = 512 * 1024;

pub struct Window<'a> {
    source: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    start: usize,
    exhausted: bool,
    line: u64,
    after_return: bool,
}

impl<'a> Window<'a> {
    pub fn new(source: impl Read + 'a) -> Self {
        let source = Box::new(source);
        Self {
            source,
            buffer: Vec::new(),
            start: 0,
            exhausted: false,
            line: 1,
            after_return: false,
        }
    }

    /// The next [`ROW_BYTES`] bytes. It is shorter only at the end of the file.
    pub fn view(&mut self) -> io::Result<&[u8]> {
        if !self.exhausted && self.buffer.len() - self.start < ROW_BYTES {
            self.buffer.drain(..self.start);
            self.start = 0;
            let wanted = 4 * ROW_BYTES;
            let got = (&mut self.source).take(wanted as u64).read_to_end(&mut self.buffer)?;
            self.exhausted = got < wanted;
        }
        Ok(&self.buffer[self.start..self.buffer.len().min(self.start + ROW_BYTES)])
    }

    /// The line on which the view starts, as an editor counts them.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Moves past `count` bytes of the view.
    pub fn advance(&mut self, count: usize) {
        for &byte in &self.buffer[self.start..self.start + count] {
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_return));
            self.after_return = byte == b'\r';
        }
        self.start += count;
    }

    /// Moves past the bytes that `skipped` holds for, and gives the next one.
    pub fn skip_while(&mut self, skipped: impl Fn(u8) -> bool) -> io::Result<Option<u8>> {
        loop {
            let view = self.view()?;
            let count = view.iter().take_while(|&&byte| skipped(byte)).count();
            let next = view.get(count).copied();
            self.advance(count);
            if next.is_some() || count == 0 {
                return Ok(next);
            }
        }
    }

    pub fn skip_line(&mut self) -> io::Result<()> {
        self.skip_while(|byte| !ends_line(byte)).map(drop)
    }
}

pub fn ends_line(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// Whether a line is a comment, or the fence around what was copied out of Markdown.
pub fn is_remark(line: &[u8]) -> bool {
    line.starts_with(b"```") || line.starts_with(b"// ")
}

/// `text` up to its first line end.
pub fn first_line(text: &[u8]) -> &[u8] {
    text.split(|&byte| ends_line(byte)).next().unwrap_or_default()
}
