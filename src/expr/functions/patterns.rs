//! `like`, and regular expressions.

use regex::{Regex, RegexBuilder};

use super::entry::{Function, Site, overload};
use super::text::{lower, push_within_limit};
use crate::expr::kernel::Fault;
use crate::expr::kind::Kind::{Bool, Int, Text};
use crate::expr::mistake::Checked;
use crate::expr::tree::Expr;

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        names: &["like"],
        usage: "text like pattern; text not like pattern; text like pattern escape '!'",
        about: "Whether the whole text fits the pattern, in which `_` is any character and `%` any run of them.",
        example: "'iPhone 15' like 'iPhone%'",
        build: |site| like(site, |character| character),
    },
    Function {
        names: &["ilike"],
        usage: "text ilike pattern",
        about: "The same in any letter case.",
        example: "'Googlebot' ilike '%BOT%'",
        build: |site| like(site, lower),
    },
    Function {
        names: &["regexp_matches"],
        usage: "regexp_matches(text, pattern); regexp_matches(text, pattern, options)",
        about: "Whether a [regular expression](expressions.md#text) is found anywhere in the text.",
        example: "regexp_matches('Bingbot/2.0', 'BOT|spider', 'i')",
        build: matches,
    },
    Function {
        names: &["regexp_extract"],
        usage: "regexp_extract(text, pattern); regexp_extract(text, pattern, group, options)",
        about: "The first match, or that group of it. It is empty if there is none.",
        example: r"regexp_extract('Toy Story (1995)', '\((\d+)\)', 1)",
        build: extract,
    },
    Function {
        names: &["regexp_replace"],
        usage: "regexp_replace(text, pattern, new); regexp_replace(text, pattern, new, options)",
        about: r"With the first match replaced, or with the option `g` all of them. In `new`, `\1` is the first group.",
        example: r"regexp_replace('/item/123/7', '\d+', 'N', 'g')",
        build: replace,
    },
];

const LONE_ESCAPE: &Fault =
    &Fault { problem: "the pattern ends with its escape character", remedy: "write that character twice" };

fn like(site: Site, fold: fn(char) -> char) -> Checked<Expr> {
    let mut escape = None;
    if site.args.len() > 2 {
        let (text, span) = site.constant(2, "the escape character")?;
        escape = text.chars().next();
        if text.chars().count() > 1 {
            return Err(span.mistake("this is more than one character", "give one"));
        }
    }
    let test = overload(&[Text, Text, Text], Bool, move |args| {
        let (texts, patterns) = (args.texts(0), args.texts(1));
        args.map_or(LONE_ESCAPE, |row| fits(texts.at(row), patterns.at(row), escape, fold))
    });
    site.choose(&[test.optional(1)])
}

/// After a mismatch only the latest `%` takes more, so the time is at most the product of the two lengths.
fn fits(text: &str, pattern: &str, escape: Option<char>, fold: fn(char) -> char) -> Option<bool> {
    let mut text = text.chars();
    let mut pattern = pattern.chars();
    let mut latest = None;
    loop {
        let is_matched = match pattern.next() {
            wanted @ Some(_) if wanted == escape => text.next().map(fold) == Some(fold(pattern.next()?)),
            Some('%') if pattern.as_str().is_empty() => return Some(true),
            Some('%') => {
                latest = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            Some(wanted) => text.next().is_some_and(|found| found == wanted || fold(found) == fold(wanted)),
            None if text.as_str().is_empty() => return Some(true),
            None => false,
        };
        if !is_matched {
            let Some((from, after)) = &mut latest else { return Some(false) };
            if from.next().is_none() {
                return Some(false);
            }
            text = from.clone();
            pattern = after.clone();
        }
    }
}

/// The second argument as a regular expression, and whether the options at `options_at` ask for all its matches.
fn compiled(site: &Site, options_at: usize) -> Checked<(Regex, bool)> {
    let (pattern, span) = site.constant(1, "the pattern")?;
    let mut builder = RegexBuilder::new(&as_in_re2(pattern));
    let mut is_global = false;
    if site.args.len() > options_at {
        let (options, span) = site.constant(options_at, "the options")?;
        for option in options.chars() {
            match option {
                'i' | 'c' => _ = builder.case_insensitive(option == 'i'),
                's' => _ = builder.dot_matches_new_line(true),
                'g' => is_global = true,
                _ => {
                    return Err(
                        span.mistake(format!("there is no option `{option}`"), "choose from `i`, `c`, `s`, `g`")
                    );
                }
            }
        }
    }
    let regex = builder.build().map_err(|error| {
        // Its last line has the cause. The others show the pattern, as the carets do.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ").trim_end_matches('.');
        span.mistake(format!("this regular expression cannot be used: {cause}"), "mend it")
    })?;
    Ok((regex, is_global))
}

/// DuckDB's engine, RE2, takes `\w`, `\d`, `\s` and `\b` for ASCII alone, and has no operators within a class.
fn as_in_re2(pattern: &str) -> String {
    let mut result = String::new();
    // Where the members of the open class start.
    let mut class = None;
    let mut rest = pattern;
    while let Some(character) = rest.chars().next() {
        let mut length = character.len_utf8();
        match character {
            '\\' => {
                length += rest[1..].chars().next().map_or(0, char::len_utf8);
                result += match &rest[1..length] {
                    "w" => "[0-9A-Za-z_]",
                    "W" => "[^0-9A-Za-z_]",
                    "d" => "[0-9]",
                    "D" => "[^0-9]",
                    "s" => r"[\t\n\f\r ]",
                    "S" => r"[^\t\n\f\r ]",
                    "b" => r"(?-u:\b)",
                    "B" => r"(?-u:\B)",
                    bracket @ ("<" | ">") => bracket,
                    _ => &rest[..length],
                };
            }
            '[' if class.is_none() => {
                length += usize::from(rest.starts_with("[^"));
                result += &rest[..length];
                class = Some(result.len());
            }
            '[' if rest.starts_with("[:") && rest.bytes().take(12).any(|byte| byte == b']') => {
                length = rest.find(']').map_or(1, |end| end + 1);
                result += &rest[..length];
            }
            '[' | '&' | '~' if class.is_some() => result.extend(['\\', character]),
            _ => {
                if character == ']' && class != Some(result.len()) {
                    class = None;
                }
                result.push(character);
            }
        }
        rest = &rest[length..];
    }
    result
}

fn matches(site: Site) -> Checked<Expr> {
    let (regex, _) = compiled(&site, 2)?;
    let test = overload(&[Text, Text, Text], Bool, move |args| {
        let texts = args.texts(0);
        args.map(|row| regex.is_match(texts.at(row)))
    });
    site.choose(&[test.optional(1)])
}

fn extract(site: Site) -> Checked<Expr> {
    let (regex, _) = compiled(&site, 3)?;
    let part = overload(&[Text, Text, Int, Text], Text, move |args| {
        let (texts, groups) = (args.texts(0), args.ints(2));
        let mut found = regex.capture_locations();
        args.write(|row, result| {
            let text = texts.at(row);
            let range = match usize::try_from(groups.at(row)) {
                Ok(0) => regex.find(text).map(|whole| (whole.start(), whole.end())),
                Ok(group) if group < found.len() => {
                    regex.captures_read(&mut found, text).and_then(|_| found.get(group))
                }
                _ => None,
            };
            result.push_str(range.map_or("", |(start, end)| &text[start..end]));
        })
    });
    site.choose(&[part.optional(2)])
}

fn replace(site: Site) -> Checked<Expr> {
    let (regex, is_global) = compiled(&site, 3)?;
    let replaced = overload(&[Text, Text, Text, Text], Text, move |args| {
        let (texts, news) = (args.texts(0), args.texts(2));
        args.try_write(|row, result| {
            let start = result.len();
            let text = texts.at(row);
            let mut done = 0;
            for groups in regex.captures_iter(text).take(if is_global { usize::MAX } else { 1 }) {
                let whole = groups.get_match();
                result.push_str(&text[done..whole.start()]);
                done = whole.end();
                let mut new = news.at(row);
                while let Some((before, after)) = new.split_once('\\') {
                    result.push_str(before);
                    let (piece, length) = match after.bytes().next() {
                        Some(digit @ b'0'..=b'9') => {
                            (groups.get((digit - b'0').into()).map_or("", |own| own.as_str()), 1)
                        }
                        next => ("\\", usize::from(next == Some(b'\\'))),
                    };
                    push_within_limit(result, start, piece)?;
                    new = &after[length..];
                }
                push_within_limit(result, start, new)?;
            }
            result.push_str(&text[done..]);
            Ok(Some(()))
        })
    });
    site.choose(&[replaced.optional(1)])
}
