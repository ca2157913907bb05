//! The text of a pipeline as a dataset keeps it, without the credentials that its URLs may have.

use shardmill_base::config::{Node, Value};
use shardmill_base::secrets::{bare_url, without_secrets};
use shardmill_base::yaml;

use crate::steps::NamedStep;

/// `document` is what `text` reads as, and `steps` are its steps.
pub(super) fn stored_text(text: &str, document: &Node, steps: &[NamedStep]) -> String {
    let mut safe = text.to_owned();
    document.each_text(&mut |value| {
        if value.contains("://") {
            safe = safe.replace(value, &bare_url(value));
        }
    });
    let safe = without_secrets(&safe);
    if safe == text {
        return safe;
    }
    // A URL in an expression or a condition is data. If it were cut, the server would compute other values.
    let mut exact = document.clone();
    let mut has_data_urls = false;
    visit(&mut exact, &mut Vec::new(), &mut |path, value| {
        let bare = without_secrets(&bare_url(value));
        if is_data(path, value, steps) {
            has_data_urls |= bare != *value;
        } else {
            *value = bare;
        }
    });
    if has_data_urls { yaml::to_text(&exact) } else { safe }
}

/// Calls `change` with each scalar value, and with the keys and the places in lists that lead to it.
fn visit(node: &mut Node, path: &mut Vec<String>, change: &mut dyn FnMut(&[String], &mut String)) {
    let children: Vec<(String, &mut Node)> = match &mut node.value {
        Value::Null => return,
        Value::Scalar { text, .. } => return change(path, text),
        Value::List(items) => items.iter_mut().enumerate().map(|(place, item)| (place.to_string(), item)).collect(),
        Value::Map(entries) => {
            entries.iter_mut().map(|(key, value)| (key.text().unwrap_or_default().to_owned(), value)).collect()
        }
    };
    for (key, child) in children {
        path.push(key);
        visit(child, path, change);
        path.pop();
    }
}

/// Whether a value is compared with rows or put into them. What a user's own step makes of a URL is not known.
fn is_data(path: &[String], value: &str, steps: &[NamedStep]) -> bool {
    match path {
        [top, ..] if top == "checks" => true,
        [top, _, option, ..] if top == "inputs" => option == "filters" || option == "split",
        [top, _, _, option, rest @ ..] if top == "steps" && option == "events" => {
            rest.first().is_some_and(|option| option == "filters")
        }
        [top, place, ..] if top == "steps" => {
            place.parse().ok().and_then(|place: usize| steps.get(place)).is_some_and(|step| {
                !step.version.is_custom && step.needs.tables.iter().all(|(table, _)| table.written() != value)
            })
        }
        _ => false,
    }
}
