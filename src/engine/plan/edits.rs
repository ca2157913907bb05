//! Says what an edit has changed in the steps, for the message that refuses it.

use std::collections::BTreeMap;

use shardmill_base::config::{Node, Value};
use shardmill_base::secrets::without_secrets;
use shardmill_base::yaml::to_text;

use crate::pipeline::Pipeline;
use crate::steps::NamedStep;

const MOST_NAMED: usize = 3;
const LONGEST_VALUE: usize = 60;
/// These options of `categorify` move no id.
const HARMLESS: [&str; 3] = ["freq_threshold", "recycle_after", "dtype"];

/// The changes to the steps that name `column`, or if there are none, to any. `None` if the steps are the same.
pub(super) fn describe(before: &Pipeline, now: &Pipeline, column: &str) -> Option<String> {
    let mut old: Vec<&NamedStep> = before.steps.iter().collect();
    let mut new: Vec<&NamedStep> = now.steps.iter().collect();
    new.retain(|step| take(&mut old, |own| is_same(own, step)).is_none());
    let mut changes = Vec::new();
    for step in new {
        let name = step.name;
        let is_about = is_about(step, column);
        let twin = take(&mut old, |own| own.name == name && self::is_about(own, column) == is_about);
        match twin.or_else(|| take(&mut old, |own| own.name == name)) {
            Some(twin) => {
                let is_about = is_about || self::is_about(twin, column);
                changes.extend(changed_options(twin, step).into_iter().map(|change| (is_about, change)));
            }
            None => changes.push((is_about, format!("the step `{name}` is new"))),
        }
    }
    changes.extend(old.iter().map(|step| (is_about(step, column), format!("the step `{}` has gone", step.name))));
    if changes.iter().any(|(is_about, _)| *is_about) {
        changes.retain(|(is_about, _)| *is_about);
    }
    let named: Vec<String> = changes.into_iter().map(|(_, change)| change).take(MOST_NAMED).collect();
    (!named.is_empty()).then(|| without_secrets(&named.join(", and ")))
}

fn take<'a>(steps: &mut Vec<&'a NamedStep>, is_wanted: impl Fn(&NamedStep) -> bool) -> Option<&'a NamedStep> {
    steps.iter().position(|step| is_wanted(step)).map(|place| steps.remove(place))
}

fn is_same(old: &NamedStep, new: &NamedStep) -> bool {
    old.name == new.name && old.version == new.version && options_of(old) == options_of(new)
}

fn is_about(step: &NamedStep, column: &str) -> bool {
    let matches = |name: &String| name == column || glob::Pattern::new(name).is_ok_and(|glob| glob.matches(column));
    step.needs.columns.iter().any(matches) || options_of(step).contains_key(column)
}

fn options_of(step: &NamedStep) -> BTreeMap<&str, String> {
    match &step.options.value {
        Value::Map(entries) => {
            entries.iter().map(|(key, value)| (key.text().unwrap_or_default(), spelled(value))).collect()
        }
        _ => BTreeMap::from([("columns", spelled(&step.options))]),
    }
}

fn spelled(value: &Node) -> String {
    value.text().map_or_else(|| to_text(value), str::to_owned)
}

fn changed_options(old: &NamedStep, new: &NamedStep) -> Vec<String> {
    let step = new.name;
    let [before, now] = [old, new].map(options_of);
    let mut keys: Vec<&str> = now.keys().chain(before.keys().filter(|key| !now.contains_key(*key))).copied().collect();
    keys.retain(|key| before.get(key) != now.get(key) && !(step == "categorify" && HARMLESS.contains(key)));
    let shown = |value: Option<&String>| match value {
        Some(value) if value.len() <= LONGEST_VALUE => format!("`{value}`"),
        Some(value) => format!("`{}…`", &value[..value.floor_char_boundary(LONGEST_VALUE)]),
        None => "not given".to_owned(),
    };
    let describe =
        |key| format!("`{key}` of `{step}` was {} and is now {}", shown(before.get(key)), shown(now.get(key)));
    let version = (old.version != new.version).then(|| format!("the step `{step}` has another version"));
    keys.into_iter().map(describe).chain(version).collect()
}
