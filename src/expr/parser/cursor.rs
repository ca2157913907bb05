//! The tokens that are still to be read.

use crate::expr::lexer::Token;
use crate::expr::mistake::{Checked, Mistake, Span};

pub(super) struct Cursor {
    /// The last is [`Token::End`], which is never passed.
    tokens: Vec<(Token, Span)>,
    next: usize,
}

impl Cursor {
    pub fn new(tokens: Vec<(Token, Span)>) -> Self {
        Self { tokens, next: 0 }
    }

    pub fn peek(&self, ahead: usize) -> &Token {
        &self.tokens[(self.next + ahead).min(self.tokens.len() - 1)].0
    }

    /// Of the next token.
    pub fn span(&self) -> Span {
        self.tokens[self.next].1
    }

    /// From `start` to the end of the last token that was taken.
    pub fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.next.saturating_sub(1)].1)
    }

    pub fn take(&mut self) -> Token {
        let token = self.peek(0).clone();
        self.next = (self.next + 1).min(self.tokens.len() - 1);
        token
    }

    /// Whether the text goes on with these symbols and keywords, which are set apart by spaces.
    pub fn is_at(&self, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(ahead, wanted)| match self.peek(ahead) {
            Token::Word(word) => word.eq_ignore_ascii_case(wanted),
            Token::Symbol(symbol) => *symbol == wanted,
            _ => false,
        })
    }

    pub fn skip(&mut self, phrase: &str) -> bool {
        let is_there = self.is_at(phrase);
        if is_there {
            self.next += phrase.split(' ').count();
        }
        is_there
    }

    pub fn expect(&mut self, phrase: &str) -> Checked<()> {
        if self.skip(phrase) { Ok(()) } else { Err(self.expected(&format!("`{phrase}`"))) }
    }

    pub fn expected(&self, wanted: &str) -> Mistake {
        match self.peek(0) {
            Token::End => {
                self.span().mistake(format!("the expression ends where {wanted} should follow"), "complete it")
            }
            _ => self.span().mistake(
                format!("{wanted} should stand here"),
                "mend the expression, and put a name that has spaces or signs in double quotes",
            ),
        }
    }
}
