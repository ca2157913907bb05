//! A place in an expression, and a message that points to it.

use std::fmt::Display;

use shardmill_base::error::Error;
use unicode_width::UnicodeWidthStr;

/// So many characters are shown before a place, and at most so many from its start on.
const SHOWN_BEFORE: usize = 60;
const SHOWN_AFTER: usize = 100;

/// A range of bytes in an expression's text.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Span {
    pub start: usize,
    pub end: usize,
}

/// An error that does not show its expression yet.
pub(super) struct Mistake {
    pub span: Span,
    pub error: Error,
}

pub(super) type Checked<T> = Result<T, Mistake>;

impl Span {
    pub fn to(self, last: Self) -> Self {
        Self { start: self.start, end: last.end }
    }

    pub fn mistake(self, problem: impl Display, remedy: impl Display) -> Mistake {
        self.blame(Error::usage(problem).with_remedy(remedy))
    }

    pub fn blame(self, error: Error) -> Mistake {
        Mistake { span: self, error }
    }
}

impl Mistake {
    /// The error, followed by a line of the expression and a line of carets under the place.
    pub fn shown_in(self, text: &str) -> Error {
        let Span { start, end } = self.span;
        let from = text[..start].char_indices().nth_back(SHOWN_BEFORE).map_or(0, |(at, _)| at);
        let to = text[start..].char_indices().nth(SHOWN_AFTER).map_or(text.len(), |(at, _)| start + at);
        let dots = |is_cut: bool| if is_cut { "..." } else { "" };
        let before = dots(from > 0).to_owned() + &on_one_line(&text[from..start]);
        let place = on_one_line(&text[start..end.min(to)]);
        let after = on_one_line(&text[end.min(to)..to]) + dots(to < text.len());
        let carets = " ".repeat(before.width()) + &"^".repeat(place.width().max(1));
        self.error.with_note(format!("{before}{place}{after}").trim_end()).with_note(carets)
    }
}

fn on_one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// The start of a text that may be long, for a message.
pub(super) fn shortened(text: &str) -> String {
    match text.char_indices().nth(SHOWN_AFTER) {
        Some((end, _)) => on_one_line(&text[..end]) + "...",
        None => on_one_line(text),
    }
}
