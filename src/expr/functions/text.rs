//! Functions of text. Places and lengths count code points, from 1.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder};
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::entry::{Function, Overload, Site, overload};
use super::nested;
use crate::expr::kernel::{Args, Cell, LONGEST_TEXT, Outcome, RowFault, TOO_LARGE, Texts};
use crate::expr::kind::Kind::{Bool, Int, List, Text};
use crate::expr::mistake::Checked;
use crate::expr::tree::{Call, Expr};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        names: &["||"],
        usage: "a || b",
        about: "The values as text, one after the other.",
        example: "'item-' || 7",
        build: |site| joined(site, Call::strict(Arc::new(|args| join(args, 0)))),
    },
    Function {
        names: &["concat"],
        usage: "concat(a, b, ...)",
        about: "The same, with nulls left out.",
        example: "concat('a', null, 1.5)",
        build: |site| joined(site, Call::seeing_nulls(Arc::new(|args| join(args, 0)))),
    },
    Function {
        names: &["concat_ws"],
        usage: "concat_ws(separator, a, b, ...)",
        about: "The values that are not null, with the separator between them.",
        example: "concat_ws('/', 'NO', null, 'ios')",
        build: |site| joined(site, Call::seeing_nulls(Arc::new(|args| join(args, 1)))),
    },
    Function {
        names: &["lower", "lcase"],
        usage: "lower(text)",
        about: "In small letters.",
        example: "lower('TROMSØ')",
        build: |site| site.choose(&[recased(str::make_ascii_lowercase, lower)]),
    },
    Function {
        names: &["upper", "ucase"],
        usage: "upper(text)",
        about: "In capitals.",
        example: "upper('é')",
        build: |site| site.choose(&[recased(str::make_ascii_uppercase, upper)]),
    },
    Function {
        names: &["nfc_normalize"],
        usage: "nfc_normalize(text)",
        about: "With each letter and its accents composed, so that both ways of typing `é` get one id.",
        example: "length(nfc_normalize('e\u{301}'))",
        build: |site| {
            site.choose(&[overload(&[Text], Text, |args| {
                let texts = args.texts(0);
                args.write(|row, result| match texts.at(row) {
                    text if text.is_ascii() || is_nfc_quick(text.chars()) == IsNormalized::Yes => result.push_str(text),
                    text => result.extend(text.nfc()),
                })
            })])
        },
    },
    Function {
        names: &["trim"],
        usage: "trim(text); trim(text, characters); trim(both characters from text)",
        about: "Without spaces, or without these characters, at both ends.",
        example: "trim('  a b ')",
        build: |site| site.choose(&[trimmed(true, true)]),
    },
    Function {
        names: &["ltrim"],
        usage: "ltrim(text); ltrim(text, characters)",
        about: "The same at the start.",
        example: "ltrim('007', '0')",
        build: |site| site.choose(&[trimmed(true, false)]),
    },
    Function {
        names: &["rtrim"],
        usage: "rtrim(text); rtrim(text, characters)",
        about: "The same at the end.",
        example: "rtrim('/shop/', '/')",
        build: |site| site.choose(&[trimmed(false, true)]),
    },
    Function {
        names: &["length", "len", "array_length"],
        usage: "length(text); len(list)",
        about: "The number of code points, or of elements.",
        example: "length('Tromsø')",
        build: |site| {
            let of_text = overload(&[Text], Int, |args| {
                let texts = args.texts(0);
                args.map(|row| length(texts.at(row)))
            });
            site.choose(&[of_text, nested::length()])
        },
    },
    Function {
        names: &["substring", "substr"],
        usage: "substring(text, start); substring(text, start, count)",
        about: "The characters from `start` on, which counts from 1, or from -1 at the end.",
        example: "substring('shardmill', 6, 3)",
        build: |site| {
            let cut = overload(&[Text, Int, Int], Text, |args| {
                let (texts, starts, counts) = (args.texts(0), args.ints(1), args.ints(2));
                let count = |row: usize| if args.values.len() > 2 { counts.at(row) } else { i64::MAX };
                args.write(|row, result| result.push_str(substring(texts.at(row), starts.at(row), count(row))))
            });
            site.choose(&[cut.optional(1)])
        },
    },
    Function {
        names: &["left"],
        usage: "left(text, count)",
        about: "The first characters. A negative count leaves out so many at the end.",
        example: "left('0150 Oslo', 2)",
        build: |site| {
            site.choose(&[cut(|text, count| slice(text, 0, if count < 0 { length(text) + count } else { count }))])
        },
    },
    Function {
        names: &["right"],
        usage: "right(text, count)",
        about: "The last characters. A negative count leaves out so many at the start.",
        example: "right('0150 Oslo', 4)",
        build: |site| {
            let start = |text: &str, count: i64| if count < 0 { count.saturating_neg() } else { length(text) - count };
            site.choose(&[cut(move |text, count| slice(text, start(text, count), i64::MAX))])
        },
    },
    Function {
        names: &["lpad"],
        usage: "lpad(text, count, filling)",
        about: "Filled at the start, or cut at the end, to so many characters.",
        example: "lpad('150', 4, '0')",
        build: |site| site.choose(&[overload(&[Text, Int, Text], Text, pad)]),
    },
    Function {
        names: &["replace"],
        usage: "replace(text, old, new)",
        about: "With every `old` replaced.",
        example: "replace('1,5', ',', '.')",
        build: |site| site.choose(&[overload(&[Text, Text, Text], Text, replace)]),
    },
    Function {
        names: &["split_part"],
        usage: "split_part(text, separator, place)",
        about: "The part at this place, from 1 or from -1 at the end. It is empty if there is none.",
        example: "split_part('shoes/boots', '/', 1)",
        build: |site| site.choose(&[overload(&[Text, Text, Int], Text, split_part)]),
    },
    Function {
        names: &["string_split", "str_split", "string_to_array", "split"],
        usage: "string_split(text, separator)",
        about: "The list of all parts.",
        example: "string_split('Action|Comedy', '|')",
        build: |site| site.choose(&[overload(&[Text, Text], List, string_split).seeing_nulls()]),
    },
    Function {
        names: &["starts_with", "prefix"],
        usage: "starts_with(text, start)",
        about: "Whether it starts so.",
        example: "starts_with('/shop/shoes', '/shop')",
        build: |site| site.choose(&[test(|text, start| text.starts_with(start))]),
    },
    Function {
        names: &["ends_with", "suffix"],
        usage: "ends_with(text, end)",
        about: "Whether it ends so.",
        example: "ends_with('a.png', '.jpg')",
        build: |site| site.choose(&[test(|text, end| text.ends_with(end))]),
    },
    Function {
        names: &["contains"],
        usage: "contains(text, part)",
        about: "Whether the part is in it. For a list it is `list_contains`.",
        example: "contains('Mobile Safari', 'Mobile')",
        build: |site| match site.is_of(0, List) || !(site.is_of(1, Text) || site.is_of(0, Text)) {
            true => nested::contains(site),
            false => site.choose(&[test(|text, part| text.contains(part))]),
        },
    },
    Function {
        names: &["strpos", "instr"],
        usage: "strpos(text, part)",
        about: "Where the part first stands, or 0.",
        example: "strpos('blåbær', 'bær')",
        build: |site| {
            site.choose(&[overload(&[Text, Text], Int, |args| {
                let (texts, parts) = (args.texts(0), args.texts(1));
                args.map(|row| texts.at(row).find(parts.at(row)).map_or(0, |at| length(&texts.at(row)[..at]) + 1))
            })])
        },
    },
];

/// Appends a piece to a row's result, which starts at `start`.
pub(super) fn push_within_limit(result: &mut String, start: usize, piece: &str) -> Cell<()> {
    if result.len() - start + piece.len() > LONGEST_TEXT {
        return Err(TOO_LARGE);
    }
    result.push_str(piece);
    Ok(Some(()))
}

fn joined(mut site: Site, call: Call) -> Checked<Expr> {
    let mut texts = Vec::new();
    for arg in site.at_least(1)? {
        let span = arg.span;
        texts.push(site.forms.spell(arg, &DataType::Utf8, false, span)?);
    }
    Ok(Expr::call(call, texts, DataType::Utf8, site.span))
}

/// The values from `first` on. The argument before that, if there is one, goes between them.
fn join(args: &Args, first: usize) -> Outcome {
    let texts: Vec<Texts> = (0..args.values.len()).map(|index| args.texts(index)).collect();
    args.try_write(|row, result| {
        if first > 0 && args.values[0].is_null(row) {
            return Ok(None);
        }
        let start = result.len();
        let present = (first..texts.len()).filter(|&index| args.is_strict || !args.values[index].is_null(row));
        for (count, index) in present.enumerate() {
            if first > 0 && count > 0 {
                result.push_str(texts[0].at(row));
            }
            push_within_limit(result, start, texts[index].at(row))?;
        }
        Ok(Some(()))
    })
}

/// One character for one, where Rust's own mapping may give several.
pub(super) fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

fn upper(character: char) -> char {
    let mut capitals = character.to_uppercase();
    let code = u32::from(character);
    match character {
        _ if capitals.len() == 1 => capitals.next(),
        'ß' => Some('ẞ'),
        // Greek letters with an iota below them have capitals with an iota beside them.
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => char::from_u32(code + 8),
        'ᾳ' | 'ῃ' | 'ῳ' => char::from_u32(code + 9),
        _ => None,
    }
    .unwrap_or(character)
}

fn recased(of_ascii: fn(&mut str), of_any: fn(char) -> char) -> Overload {
    overload(&[Text], Text, move |args| {
        let texts = args.texts(0);
        args.write(|row, result| match texts.at(row) {
            text if text.is_ascii() => {
                let start = result.len();
                result.push_str(text);
                of_ascii(&mut result[start..]);
            }
            text => result.extend(text.chars().map(of_any)),
        })
    })
}

/// Unicode's space separators, which leave out tabs and line ends.
fn is_space(character: char) -> bool {
    character.is_whitespace() && !character.is_control() && !matches!(character, '\u{2028}' | '\u{2029}')
}

fn trimmed(at_start: bool, at_end: bool) -> Overload {
    let trim = overload(&[Text, Text], Text, move |args| {
        let (texts, unwanted) = (args.texts(0), args.texts(1));
        args.write(|row, result| {
            let goes = |own: char| if args.values.len() > 1 { unwanted.at(row).contains(own) } else { is_space(own) };
            let text = if at_start { texts.at(row).trim_start_matches(goes) } else { texts.at(row) };
            result.push_str(if at_end { text.trim_end_matches(goes) } else { text });
        })
    });
    trim.optional(1)
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// The characters from `start` up to `end`, which count from 0 and may lie outside the text.
fn slice(text: &str, start: i64, end: i64) -> &str {
    let offset = |place: i64| match place.clamp(0, text.len() as i64) as usize {
        place if text.as_bytes()[..place].is_ascii() => place,
        place => text.char_indices().nth(place).map_or(text.len(), |(at, _)| at),
    };
    if start < end { &text[offset(start)..offset(end)] } else { "" }
}

/// A negative count takes the characters before the start.
fn substring(text: &str, start: i64, count: i64) -> &str {
    let first = if start < 0 { length(text) + start } else { start - 1 };
    let other = first.saturating_add(count);
    slice(text, first.min(other), first.max(other))
}

fn cut(part: impl Fn(&str, i64) -> &str + Send + Sync + 'static) -> Overload {
    overload(&[Text, Int], Text, move |args| {
        let (texts, counts) = (args.texts(0), args.ints(1));
        args.write(|row, result| result.push_str(part(texts.at(row), counts.at(row))))
    })
}

fn test(passes: fn(&str, &str) -> bool) -> Overload {
    overload(&[Text, Text], Bool, move |args| {
        let (texts, parts) = (args.texts(0), args.texts(1));
        args.map(|row| passes(texts.at(row), parts.at(row)))
    })
}

fn pad(args: &Args) -> Outcome {
    let (texts, counts, fillings) = (args.texts(0), args.ints(1), args.texts(2));
    args.try_write(|row, result| {
        let text = slice(texts.at(row), 0, counts.at(row));
        let missing = (counts.at(row).max(0) - length(text)) as usize;
        if missing > LONGEST_TEXT {
            return Err(TOO_LARGE);
        }
        let start = result.len();
        result.extend(fillings.at(row).chars().cycle().take(missing));
        push_within_limit(result, start, text)
    })
}

fn replace(args: &Args) -> Outcome {
    let (texts, olds, news) = (args.texts(0), args.texts(1), args.texts(2));
    args.try_write(|row, result| {
        let start = result.len();
        let mut rest = texts.at(row);
        while let Some((before, after)) = split_once(rest, olds.at(row)).filter(|_| !olds.at(row).is_empty()) {
            result.push_str(before);
            push_within_limit(result, start, news.at(row))?;
            rest = after;
        }
        result.push_str(rest);
        Ok(Some(()))
    })
}

/// Rust's search for a string first studies it, which takes longer than finding one byte in a short text.
fn split_once<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    match separator.as_bytes() {
        &[byte] => memchr::memchr(byte, text.as_bytes()).map(|at| (&text[..at], &text[at + 1..])),
        _ => text.split_once(separator),
    }
}

/// An empty separator gives each character.
fn parts<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> + Clone {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest.take()?;
        let (part, after) = match separator {
            "" => text.split_at(text.chars().next()?.len_utf8()),
            _ => match split_once(text, separator) {
                Some(both) => both,
                None => return Some(text),
            },
        };
        rest = Some(after);
        Some(part)
    })
}

fn split_part(args: &Args) -> Outcome {
    let (texts, separators, places) = (args.texts(0), args.texts(1), args.ints(2));
    args.write(|row, result| {
        let mut parts = parts(texts.at(row), separators.at(row));
        let place = match places.at(row) {
            place @ 0.. => place - 1,
            from_end => parts.clone().count() as i64 + from_end,
        };
        result.push_str(usize::try_from(place).ok().and_then(|place| parts.nth(place)).unwrap_or(""));
    })
}

fn string_split(args: &Args) -> Outcome {
    let (texts, separators) = (args.texts(0), args.texts(1));
    let mut lists = ListBuilder::new(StringBuilder::new());
    for (row, is_active) in args.rows().unwrap_or_else(|| BooleanBuffer::new_set(1)).iter().enumerate() {
        if !is_active || args.values[0].is_null(row) {
            lists.append_null();
        } else if lists.values().values_slice().len() + texts.at(row).len() > i32::MAX as usize {
            return Err(RowFault { row, fault: TOO_LARGE });
        } else if args.values[1].is_null(row) {
            lists.append_value([Some(texts.at(row))]);
        } else {
            lists.append_value(parts(texts.at(row), separators.at(row)).map(Some));
        }
    }
    args.give(Arc::new(lists.finish()))
}
