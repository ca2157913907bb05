//! The `inputs` of the pipeline file that `init` prints.

use std::collections::{BTreeMap, BTreeSet};

use shardmill_base::secrets::bare_url;

use super::folders::{self, Dates, MARKER};
use super::quoting::{column, quoted};
use crate::source::{Found, Lister};

const SPLITS: [&str; 6] = ["train", "valid", "validation", "val", "dev", "test"];

/// The files to use, and the pipeline's lines for them. A folder with `train` and `test` or the like gives one input for
/// each.
pub(super) fn inputs(input: &str, lister: &Lister, all: Vec<Found>) -> (Vec<Found>, String) {
    let is_folder = lister.names_folder(input, &all[0]);
    let mut splits = BTreeMap::<usize, BTreeSet<&str>>::new();
    for file in &all {
        if let Some(split) = split_of(file) {
            splits.entry(split).or_default().insert(entry_of(file));
        }
    }
    let root = &all[0].key.root;
    let is_divided =
        is_folder && splits.len() > 1 && splits.contains_key(&0) && splits.values().all(|entries| entries.len() == 1);
    let mut lines = String::new();
    if std::path::Path::new(input).is_relative() && !input.starts_with('~') && !input.contains("://") {
        lines += "  # A relative path starts at this file's folder.\n";
    }
    if bare_url(input) != input {
        lines += "  # The URL's user, password and query are not shown. Put them back before you run this.\n";
    }
    if is_divided {
        for (split, entry) in splits.iter().filter_map(|(&split, entries)| Some((split, entries.first()?))) {
            let own: Vec<&Found> = all.iter().filter(|file| split_of(file) == Some(split)).collect();
            lines += &line(SPLITS[split], &format!("{root}{entry}"), true, &own, lister);
        }
        let others: BTreeSet<&str> = all.iter().filter(|file| split_of(file).is_none()).map(entry_of).collect();
        for other in others.iter().take(20) {
            lines += &format!("  # Left out: {}\n", quoted(other));
        }
    } else {
        lines += &line("train", input, is_folder, &all.iter().collect::<Vec<_>>(), lister);
    }
    let used: Vec<Found> =
        all.iter().filter(|file| !file.is_document() && (!is_divided || split_of(file).is_some())).cloned().collect();
    (if used.is_empty() { all } else { used }, lines)
}

/// The file or the folder, right in the input, that it is or lies in.
fn entry_of(file: &Found) -> &str {
    file.key.name.split('/').next().unwrap_or_default()
}

fn split_of(file: &Found) -> Option<usize> {
    SPLITS.iter().position(|split| entry_of(file).split('.').next() == Some(split))
}

/// Documents are left out by a glob for each kind of data, or else by naming each file of data.
fn line(split: &str, path: &str, is_folder: bool, files: &[&Found], lister: &Lister) -> String {
    let (documents, data): (Vec<&Found>, Vec<&Found>) = files.iter().partition(|file| file.is_document());
    let is_telling = |extension: &&str| documents.iter().all(|document| extension_of(document) != Some(extension));
    let extensions: Option<BTreeSet<&str>> = data.iter().map(|file| extension_of(file).filter(is_telling)).collect();
    let paths: Vec<String> = match extensions {
        _ if documents.is_empty() || data.is_empty() => vec![path.to_owned()],
        Some(extensions) if is_folder => {
            let folder = bare_url(path);
            extensions.iter().map(|extension| format!("{}/**/*.{extension}", folder.trim_end_matches('/'))).collect()
        }
        _ => data.iter().map(|file| file.key.path()).collect(),
    };
    let paths: Vec<String> = paths.iter().map(|path| quoted(&bare_url(path))).collect();
    let path = if let [only] = &paths[..] { only.clone() } else { format!("[{}]", paths.join(", ")) };
    let mut options = String::new();
    if folders::are_marked(&data, lister) {
        options += &format!("    # A folder counts once its writer has marked it as complete.\n    ready: {MARKER}\n");
    }
    if let Some(Dates { keys, days }) = folders::dates(&data) {
        let keys: Vec<String> = keys.iter().map(|key| column(key)).collect();
        let keys = if let [only] = &keys[..] { only.clone() } else { format!("[{}]", keys.join(", ")) };
        // It would take rows out of the dataset later, so it is left to the user.
        options += &format!(
            "    # To keep only as many days as there are now:\n    # window: {{partition: {keys}, last: {days}d}}\n"
        );
    }
    if options.is_empty() { format!("  {split}: {path}\n") } else { format!("  {split}:\n    path: {path}\n{options}") }
}

fn extension_of(file: &Found) -> Option<&str> {
    let (_, extension) = file.key.name.rsplit_once('.')?;
    extension.chars().all(char::is_alphanumeric).then_some(extension)
}
