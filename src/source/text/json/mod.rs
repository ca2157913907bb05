//! JSON Lines: one object a line. Numbers are read from their own digits, so none is rounded on the way.

mod build;
mod raw;
mod shape;

use arrow_schema::Field;

pub(super) use self::build::parse;
use self::raw::lines;
use self::shape::Shape;
use super::blocks::{self, Broken, Surveyed, Surveyor};
use super::stream::{Sample, Stream};
use crate::model::error::Result;
use crate::source::Hints;

pub(super) fn starts_like(text: &[u8]) -> bool {
    let rest = text.trim_ascii_start().strip_prefix(b"[").unwrap_or(text).trim_ascii_start();
    rest.strip_prefix(b"{").is_some_and(|rest| matches!(rest.trim_ascii_start(), [b'"' | b'}', ..]))
}

struct Lines;

impl Surveyor for Lines {
    type Notes = Shape;

    fn last_end(&self, text: &[u8]) -> Option<usize> {
        memchr::memrchr2(b'\n', b'\r', text).map(|at| at + 1)
    }

    fn survey(&self, block: &mut [u8], _: u64) -> Result<(usize, Shape), Broken> {
        let (mut shape, mut rows) = (Shape::Unknown, 0);
        for (at, line) in lines(block) {
            shape.add_members(&line, 0).map_err(|problem| Broken { at, problem })?;
            rows += 1;
        }
        Ok((rows, shape))
    }

    fn merge(&self, all: &mut Shape, later: Shape) -> Result<(), String> {
        all.merge(later)
    }
}

pub(super) fn survey(stream: &mut Stream, sample: &Sample, hints: Hints) -> Result<(Surveyed, Vec<Field>)> {
    if sample.text.trim_ascii_start().starts_with(b"[") {
        return Err(stream
            .found
            .bad("this is a JSON array, not JSON Lines; write one object on each line, as `jq -c '.[]'` does"));
    }
    blocks::survey(stream, 1, &Lines, hints).map(|(surveyed, shape)| (surveyed, shape.fields()))
}
