//! Cuts CSV into records and fields.
//!
//! A quote counts only at the start of a field. A record ends at `\n`, `\r\n` or `\r`.

use serde::{Deserialize, Serialize};
use shardmill_base::error::Error;
use shardmill_kernels::Marks;

use crate::source::formats::text::blocks::Broken;

/// Where a field starts and ends.
pub(super) type Cell = (u32, u32);

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Dialect {
    pub delimiter: u8,
    /// Spaces around a field are no part of it.
    pub padded: bool,
    /// Otherwise a quote is a character like any other.
    pub quoted: bool,
    pub escape: Escape,
}

/// How a quote is written inside a quoted field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Escape {
    Doubled,
    /// As Spark does by default, which also writes a backslash as two.
    Backslash,
}

impl Dialect {
    /// Where the last whole record of `text` ends.
    pub fn last_end(self, text: &[u8]) -> Option<usize> {
        let mut at = 0;
        let mut end = None;
        loop {
            let quote = match memchr::memchr(b'"', &text[at..]) {
                Some(found) if self.quoted => at + found,
                _ => text.len(),
            };
            end = memchr::memrchr2(b'\n', b'\r', &text[at..quote]).map(|found| at + found + 1).or(end);
            if quote == text.len() {
                return end;
            }
            let before = text[..quote].iter().rfind(|&&byte| !(self.padded && byte == b' '));
            at = if before.is_none_or(|&byte| byte == self.delimiter || byte == b'\n' || byte == b'\r') {
                match self.escape.closing_quote(text, quote) {
                    Some((closing, _)) => closing + 1,
                    None => return end,
                }
            } else {
                quote + 1
            };
        }
    }
}

impl Escape {
    /// Also says whether the field has escapes.
    fn closing_quote(self, text: &[u8], opening: usize) -> Option<(usize, bool)> {
        let mut at = opening + 1;
        loop {
            let mark = at + memchr::memchr2(b'"', self.mark(), &text[at..])?;
            if text[mark] == b'"' && !self.starts(&text[mark..]) {
                return Some((mark, at > opening + 1));
            }
            at = mark + 1 + usize::from(self.starts(&text[mark..]));
        }
    }

    fn mark(self) -> u8 {
        if self == Self::Doubled { b'"' } else { b'\\' }
    }

    /// Whether the text starts with a pair of which only the second is meant.
    fn starts(self, text: &[u8]) -> bool {
        matches!(text, [first, second, ..] if *first == self.mark() && (*second == b'"' || second == first))
    }

    /// Takes the escapes out of a field, and returns its new length.
    fn undo(self, content: &mut [u8]) -> usize {
        let mut read = 0;
        let mut written = 0;
        while read < content.len() {
            read += usize::from(self.starts(&content[read..]));
            content[written] = content[read];
            read += 1;
            written += 1;
        }
        content[written..].fill(b' ');
        written
    }
}

/// It takes escapes out of the text as it goes, and leaves every line where it is.
pub(super) struct Tokens<'a> {
    pub text: &'a mut [u8],
    pub at: usize,
    /// Between tabs, which are often never quoted, a quoted field has held what looks like rows.
    pub has_quoted_rows: bool,
    pub has_escapes: bool,
    dialect: Dialect,
    marks: Marks,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a mut [u8], dialect: Dialect) -> Self {
        Self {
            marks: Marks::new(text, dialect.delimiter),
            text,
            at: 0,
            has_quoted_rows: false,
            has_escapes: false,
            dialect,
        }
    }

    pub fn cell(&self, (start, end): Cell) -> &[u8] {
        &self.text[start as usize..end as usize]
    }

    /// Appends the next record's fields, or returns false at the end. Past `most` fields it gives up.
    #[inline(always)]
    pub fn record(&mut self, cells: &mut Vec<Cell>, most: usize) -> Result<bool, Broken> {
        let start = self.at;
        let limit = cells.len() + most;
        let Dialect { delimiter, padded, .. } = self.dialect;
        if start >= self.text.len() {
            return Ok(false);
        }
        let mut at = start;
        loop {
            let end = if padded || self.text.get(at) == Some(&b'"') {
                self.awkward_field(at, cells)?
            } else {
                self.marks.plain_fields(self.text, at, cells, limit)
            };
            at = end + 1;
            if self.text.get(end) != Some(&delimiter) {
                self.at = at + usize::from(self.text[end..].starts_with(b"\r\n"));
                return Ok(true);
            }
            if cells.len() >= limit {
                return Err(Broken {
                    at: start,
                    problem: Error::input(format!("it has more than {most} fields"))
                        .with_remedy("check `csv.delimiter`"),
                });
            }
        }
    }

    /// Appends a field that may be quoted or padded, and returns where its delimiter stands.
    fn awkward_field(&mut self, mut start: usize, cells: &mut Vec<Cell>) -> Result<usize, Broken> {
        let spaces = |text: &[u8], from: usize| text[from..].iter().take_while(|&&byte| byte == b' ').count();
        start += if self.dialect.padded { spaces(self.text, start) } else { 0 };
        if self.text.get(start) != Some(&b'"') || !self.dialect.quoted {
            let end = self.marks.next(self.text, start);
            let padding = self.text[start..end].iter().rev().take_while(|&&byte| byte == b' ').count();
            cells.push((start as u32, (end - padding) as u32));
            return Ok(end);
        }
        let open = || Broken {
            at: start,
            problem: Error::input("a quote opens here and is never closed")
                .with_remedy("close it, or double it, or set `csv.quotes: false`"),
        };
        let (closing, has_escapes) = self.dialect.escape.closing_quote(self.text, start).ok_or_else(open)?;
        let end = self.marks.next(self.text, closing + 1);
        if closing + 1 + spaces(&self.text[..end], closing + 1) < end {
            let problem = Error::input("a quoted field goes on after its closing quote")
                .with_remedy("write a quote inside a field as two, or set `csv.quotes: false`");
            return Err(Broken { at: start, problem });
        }
        let content = &mut self.text[start + 1..closing];
        self.has_quoted_rows |= self.dialect.delimiter == b'\t' && content.contains(&b'\t') && content.contains(&b'\n');
        self.has_escapes |= has_escapes;
        let length = if has_escapes { self.dialect.escape.undo(content) } else { content.len() };
        cells.push((start as u32 + 1, (start + 1 + length) as u32));
        Ok(end)
    }
}
