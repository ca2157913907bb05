//! How the names of columns and fields are written and found.

use super::lexer::is_in_word;

/// Whether a column of this name can be written without double quotes.
pub(super) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(is_in_word)
        && !["not", "null", "true", "false", "case", "interval"].contains(&name.to_lowercase().as_str())
}

/// The places of the names that `wanted` may stand for: the exact one, or else those in another letter case.
pub(super) fn matching<'a>(names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Vec<usize> {
    if let Some(exact) = names.clone().position(|name| name == wanted) {
        return vec![exact];
    }
    let wanted = wanted.to_lowercase();
    names.enumerate().filter(|(_, name)| name.to_lowercase() == wanted).map(|(place, _)| place).collect()
}

/// A name as an expression has to spell it.
pub(crate) fn as_written(name: &str) -> String {
    if is_plain_name(name) { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}
