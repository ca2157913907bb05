//! The config as the store's `creation_config`. It keeps the order of the inputs, and no credentials.

use std::collections::BTreeMap;

use shardmill_base::config::{Node, Value};
use shardmill_base::secrets::bare_url;
use shardmill_base::yaml;

use super::name_format::python_float;
use super::spelling::{self, truth};
use crate::calendar::{Calendar, parse_length};

/// These are text, whatever they look like.
const TEXT_FIELDS: [&str; 4] = ["dataset_version", "units", "long_name", "path"];

pub(super) fn to_yaml(document: &Node) -> String {
    spell(document, "", "") + "\n"
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(if text.contains("://") { bare_url(text) } else { text.to_owned() }).to_string()
}

fn spell(node: &Node, key: &str, indent: &str) -> String {
    match &node.value {
        Value::Null => "null".to_owned(),
        Value::Scalar { text, quoted: false } if !TEXT_FIELDS.contains(&key) => plain(text),
        Value::Scalar { text, .. } => quoted(text),
        Value::List(items) => {
            format!("[{}]", items.iter().map(|item| spell(item, "", indent)).collect::<Vec<_>>().join(", "))
        }
        Value::Map(entries) => {
            let inner = format!("{indent}  ");
            let entry = |(key, value): &(Node, Node)| {
                format!("\n{inner}{}: {}", spell(key, "", ""), spell(value, super::text(key), &inner))
            };
            format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(","))
        }
    }
}

fn plain(text: &str) -> String {
    // YAML 1.1 takes nothing for a float that has no point.
    let with_point = |real: String| if real.contains('.') { real } else { real.replace('e', ".0e") };
    let real = || {
        text.parse::<f64>().ok().filter(|real| real.is_finite() && text.contains('.')).map(python_float).map(with_point)
    };
    let whole = text.parse::<i128>().ok().map(|whole| whole.to_string());
    whole.or_else(real).or_else(|| truth(text).map(|flag| flag.to_string())).unwrap_or_else(|| quoted(text))
}

fn parse(recorded: &str) -> Option<Node> {
    let mut document = yaml::parse(recorded, "creation_config").ok()?;
    spelling::with_underscores(&mut document);
    Some(document)
}

fn entries(node: &Node) -> &[(Node, Node)] {
    if let Value::Map(entries) = &node.value { entries } else { &[] }
}

fn field<'a>(node: &'a Node, name: &str) -> Option<&'a Node> {
    entries(node).iter().find(|(key, _)| key.text() == Some(name)).map(|(_, value)| value)
}

/// The first input of one recorded config that has none of the paths that it had in an earlier one.
pub(crate) fn moved_input(before: &str, now: &str) -> Option<String> {
    let (before, now) = (parse(before)?, parse(now)?);
    let paths = |input: &Node| -> Vec<String> {
        let written = field(input, "path").into_iter().flat_map(|path| match &path.value {
            Value::List(items) => &items[..],
            _ => std::slice::from_ref(path),
        });
        written.map(|path| spelling::path(super::text(path)).trim_end_matches('/').to_owned()).collect()
    };
    let has_moved = |(name, input): &&(Node, Node)| {
        let earlier = field(&before, "inputs").and_then(|inputs| field(inputs, super::text(name)));
        earlier.is_some_and(|earlier| !paths(earlier).iter().any(|path| paths(input).contains(path)))
    };
    entries(field(&now, "inputs")?).iter().find(has_moved).map(|(name, _)| super::text(name).to_owned())
}

/// Whether two recorded configs say the same. mllam-data-prep records one with its defaults, and in spellings of its own.
pub(crate) fn mean_the_same(one: &str, other: &str) -> bool {
    parse(one).zip(parse(other)).is_some_and(|(one, other)| meaning(&one, "") == meaning(&other, ""))
}

/// `None` for a default.
fn meaning(node: &Node, key: &str) -> Option<String> {
    match &node.value {
        Value::Null => None,
        Value::Scalar { text, .. } if key == "include_interior_points" && truth(text) == Some(false) => None,
        Value::Scalar { text, .. } if TEXT_FIELDS.contains(&key) => Some(quoted(text)),
        Value::Scalar { text, .. } => {
            let number = text.parse::<f64>().ok().map(|number| number.to_string());
            let time = || Calendar::Gregorian.parse(text).map(|time| format!("at {}", time.start));
            let length = || parse_length(text).filter(|_| key == "step").map(|length| format!("for {length}"));
            Some(number.or_else(time).or_else(length).unwrap_or_else(|| plain(text)))
        }
        Value::List(items) => {
            let items: Vec<_> = items.iter().map(|item| meaning(item, "")).collect();
            (!items.is_empty()).then(|| format!("{items:?}"))
        }
        Value::Map(entries) => {
            let entry = |(name, value): &(Node, Node)| {
                // A variable that selects nothing is listed all the same.
                let own = meaning(value, super::text(name)).or((key == "variables").then(String::new));
                Some((super::text(name).to_owned(), own?))
            };
            let entries: BTreeMap<String, String> = entries.iter().filter_map(entry).collect();
            (!entries.is_empty()).then(|| format!("{entries:?}"))
        }
    }
}
