//! Cuts an expression's text into tokens.

use super::mistake::{Checked, Span, shortened};

/// Each stands before any shorter one that it starts with.
const SYMBOLS: [&str; 26] = [
    "->>", "->", "::", "||", "//", "**", "<=", ">=", "<>", "!=", "==", "=", "<", ">", "+", "-", "*", "/", "%", "^",
    "(", ")", "[", "]", ",", ".",
];

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    /// A name or a keyword. Which of the two depends on where it stands.
    Word(String),
    /// A name in double quotes.
    Quoted(String),
    Text(String),
    /// Wide enough for the digits of the least `int64`, whose sign is a token of its own.
    Int(u64),
    Float(f64),
    Symbol(&'static str),
    End,
}

/// The last one is [`Token::End`].
pub(super) fn tokens(text: &str) -> Checked<Vec<(Token, Span)>> {
    let mut all = Vec::new();
    let mut start = 0;
    loop {
        start = past_blanks(text, start)?;
        let rest = &text[start..];
        let Some(first) = rest.chars().next() else {
            let end = all.last().map_or(0, |(_, last): &(Token, Span)| last.end);
            all.push((Token::End, Span { start: end, end }));
            return Ok(all);
        };
        let is_fraction = first == '.' && rest[1..].starts_with(|next: char| next.is_ascii_digit());
        let (token, length) = if first == '\'' || first == '"' {
            quoted(rest, first, start)?
        } else if first.is_ascii_digit() || is_fraction {
            number(rest, start)?
        } else if is_in_word(first) {
            let length = word_length(rest);
            (Token::Word(rest[..length].to_owned()), length)
        } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            (Token::Symbol(symbol), symbol.len())
        } else {
            let span = Span { start, end: start + first.len_utf8() };
            return Err(span.mistake(format!("`{}` has no meaning here", first.escape_debug()), remedy_for(first)));
        };
        all.push((token, Span { start, end: start + length }));
        start += length;
    }
}

pub(super) fn is_in_word(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_alphanumeric() || character == '_';
    }
    // Accents and vowel signs are no letters to Unicode, yet belong to names.
    !character.is_whitespace() && !"‘’“”".contains(character)
}

fn word_length(text: &str) -> usize {
    text.find(|character| !is_in_word(character)).unwrap_or(text.len())
}

fn remedy_for(character: char) -> &'static str {
    match character {
        '&' => "write `and`, or use `%` and `//` for the bits of an integer",
        '|' => "write `or`, or `||` to join texts",
        '!' | '~' => "write `not`, or `regexp_matches` for a pattern",
        ':' => "a cast is written `::`, `substring` cuts text, and the step `list_slice` cuts lists",
        ';' => "give one expression, with nothing after it",
        _ => "put text in straight single quotes, and an unusual column name in double quotes",
    }
}

/// Where the next token starts, after spaces and comments.
fn past_blanks(text: &str, mut start: usize) -> Checked<usize> {
    loop {
        let rest = text[start..].trim_start();
        start = text.len() - rest.len();
        if rest.starts_with("--") {
            start += rest.find('\n').unwrap_or(rest.len());
        } else if let Some(comment) = rest.strip_prefix("/*") {
            let unclosed = || Span { start, end: start + 2 }.mistake("this comment never ends", "close it with `*/`");
            start += comment.find("*/").ok_or_else(unclosed)? + "/**/".len();
        } else {
            return Ok(start);
        }
    }
}

/// Within quotes, the quote itself is written twice.
fn quoted(text: &str, quote: char, start: usize) -> Checked<(Token, usize)> {
    let mut value = String::new();
    let mut at = 1;
    loop {
        let Some(length) = text[at..].find(quote) else {
            let remedy = format!("close it, and write a {quote} inside it twice");
            return Err(Span { start, end: start + 1 }.mistake("this quote is never closed", remedy));
        };
        value += &text[at..at + length];
        at += length + 1;
        if !text[at..].starts_with(quote) {
            return Ok((if quote == '"' { Token::Quoted(value) } else { Token::Text(value) }, at));
        }
        value.push(quote);
        at += 1;
    }
}

fn number(text: &str, start: usize) -> Checked<(Token, usize)> {
    let mut length = word_length(text);
    if text[length..].starts_with('.') {
        length += 1 + word_length(&text[length + 1..]);
    }
    if text[..length].ends_with(['e', 'E']) && text[length..].starts_with(['+', '-']) {
        length += 1 + word_length(&text[length + 1..]);
    }
    let span = Span { start, end: start + length };
    let digits = text[..length].replace('_', "");
    if digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok((Token::Int(digits.parse().unwrap_or(u64::MAX)), length));
    }
    match digits.parse() {
        Ok(real) => Ok((Token::Float(real), length)),
        Err(_) => Err(span.mistake(
            format!("`{}` is no number", shortened(&text[..length])),
            "put a column's name in double quotes if it starts with a digit",
        )),
    }
}
