//! Values out of JSON that is kept as text.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::entry::{Function, Site, overload};
use crate::expr::kernel::{Cell, Fault};
use crate::expr::kind::Kind::{Bool, Int, Text};
use crate::expr::mistake::Checked;
use crate::expr::spelling::shortest;
use crate::expr::tree::Expr;

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        names: &["json_extract_string", "->>"],
        usage: "json_extract_string(json, path)",
        about: "The value at a [path](expressions.md#json) as text, or null if there is none. Text that is no JSON makes its file bad.",
        example: r#"json_extract_string('{"device": {"os": "ios"}}', '$.device.os')"#,
        build: extract,
    },
    Function {
        names: &["json_valid"],
        usage: "json_valid(text)",
        about: "Whether the text is JSON.",
        example: "json_valid('{\"cut\": ')",
        build: |site| {
            site.choose(&[overload(&[Text], Bool, |args| {
                let texts = args.texts(0);
                args.map(|row| serde_json::from_str::<IgnoredAny>(texts.at(row)).is_ok())
            })])
        },
    },
];

/// Each step reads its part of the text once more.
const LONGEST_PATH: usize = 64;

const NO_JSON: &Fault = &Fault {
    problem: "the text is no JSON",
    remedy: "mend or `filter` the value, or test it with `json_valid` in a `case`",
};
const NO_PATH: &Fault = &Fault {
    problem: "this is no path to one value",
    remedy: "write it as `$.name`, `$.\"odd name\"` or `$.list[0]`, with no `*` and at most 64 steps",
};

/// A step of a path. That of a JSON pointer may be both a key and a place.
#[derive(Clone, Default)]
struct Step {
    key: Option<String>,
    /// From 0, or from -1 at the end.
    place: Option<i64>,
}

fn extract(site: Site) -> Checked<Expr> {
    let mut given = None;
    if let Ok((path, span)) = site.constant(1, "the path") {
        given = Some(steps_of(path).ok_or_else(|| span.mistake(NO_PATH.problem, NO_PATH.remedy))?);
    }
    site.choose(&[
        overload(&[Text, Text], Text, move |args| {
            let (texts, paths) = (args.texts(0), args.texts(1));
            args.try_write(|row, result| match &given {
                Some(steps) => write_at(texts.at(row), steps, result),
                None => write_at(texts.at(row), &steps_of(paths.at(row)).ok_or(NO_PATH)?, result),
            })
        }),
        overload(&[Text, Int], Text, |args| {
            let (texts, places) = (args.texts(0), args.ints(1));
            args.try_write(|row, result| {
                write_at(texts.at(row), &[Step { key: None, place: Some(places.at(row)) }], result)
            })
        }),
    ])
}

/// Reads `$.a[0]`, `/a/0` or a bare key.
fn steps_of(path: &str) -> Option<Vec<Step>> {
    let key = |name: &str| Step { key: Some(name.to_owned()), place: None };
    let mut steps = Vec::new();
    if let Some(pointer) = path.strip_prefix('/') {
        let place = |part: &str| part.parse::<u32>().ok().map(i64::from);
        steps.extend(
            pointer
                .split('/')
                .map(|part| Step { place: place(part), ..key(&part.replace("~1", "/").replace("~0", "~")) }),
        );
    } else if let Some(mut rest) = path.strip_prefix('$') {
        while !rest.is_empty() {
            let (step, after) = if let Some(quoted) = rest.strip_prefix(".\"") {
                quoted.split_once('"').map(|(name, after)| (key(name), after))?
            } else if let Some(bare) = rest.strip_prefix('.') {
                let (name, after) = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
                (!name.is_empty() && !name.starts_with('*')).then(|| (key(name), after))?
            } else {
                let (place, after) = rest.strip_prefix('[')?.split_once(']')?;
                let place = place.strip_prefix('#').filter(|own| own.starts_with('-')).unwrap_or(place);
                (Step { key: None, place: Some(place.parse().ok()?) }, after)
            };
            steps.push(step);
            rest = after;
        }
    } else if !path.is_empty() {
        steps.push(key(path));
    }
    Some(steps).filter(|steps| steps.len() <= LONGEST_PATH)
}

fn write_at(json: &str, steps: &[Step], result: &mut String) -> Cell<()> {
    let Some(value) = value_at(json, steps).map_err(|_| NO_JSON)? else { return Ok(None) };
    match value.as_bytes().first() {
        Some(b'n') => return Ok(None),
        Some(b'"') => result.push_str(&serde_json::from_str::<Key>(value).map_err(|_| NO_JSON)?.0),
        _ => write_compact(value, result).map_err(|_| NO_JSON)?,
    }
    Ok(Some(()))
}

/// The first step reads all of the text, and so finds any fault in it.
fn value_at<'a>(json: &'a str, steps: &[Step]) -> serde_json::Result<Option<&'a str>> {
    let mut value = json;
    for step in steps {
        let found = match (value.trim_ascii_start().as_bytes().first(), &step.key, step.place) {
            (Some(b'{'), Some(key), _) => {
                let mut reader = serde_json::Deserializer::from_str(value);
                let found = reader.deserialize_map(ValueOf(key))?;
                reader.end()?;
                found
            }
            (Some(b'['), _, Some(place)) => {
                let elements: Vec<&RawValue> = serde_json::from_str(value)?;
                let place = if place < 0 { elements.len() as i64 + place } else { place };
                usize::try_from(place).ok().and_then(|place| elements.get(place).copied())
            }
            _ => serde_json::from_str::<IgnoredAny>(value).map(|_| None)?,
        };
        let Some(found) = found else { return Ok(None) };
        value = found.get();
    }
    if steps.is_empty() {
        serde_json::from_str::<&RawValue>(json).map(|whole| Some(whole.get()))
    } else {
        Ok(Some(value))
    }
}

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// Finds the first value of this key in an object.
struct ValueOf<'a>(&'a str);

impl<'de> Visitor<'de> for ValueOf<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(Key(key)) = members.next_key()? {
            if found.is_none() && key == self.0 {
                found = Some(members.next_value()?);
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}

/// Writes JSON with no spaces, and with one spelling for each string and number.
fn write_compact(mut json: &str, result: &mut String) -> serde_json::Result<()> {
    while let Some(first) = json.chars().next() {
        let mut length = first.len_utf8();
        if first == '"' {
            let mut strings = serde_json::Deserializer::from_str(json).into_iter::<Key>();
            if let Some(Key(text)) = strings.next().transpose()? {
                result.push_str(&serde_json::to_string(&text)?);
                length = strings.byte_offset();
            }
        } else if first == '-' || first.is_ascii_digit() {
            length = json.find(|next: char| !next.is_ascii_digit() && !"+-.eE".contains(next)).unwrap_or(json.len());
            write_number(&json[..length], result);
        } else if !first.is_ascii_whitespace() {
            result.push(first);
        }
        json = &json[length..];
    }
    Ok(())
}

fn write_number(number: &str, result: &mut String) {
    match number.parse::<f64>() {
        _ if number == "-0" => result.push('0'),
        Ok(real) if real.is_finite() && number.contains(['.', 'e', 'E']) => {
            result.push_str(&shortest(real, real != 0.0 && !(1e-6..1e21).contains(&real.abs())));
        }
        _ => result.push_str(number),
    }
}
