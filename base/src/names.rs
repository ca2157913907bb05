//! The names of files and folders that hold no data, whatever the input is.

/// How the names of backups and unfinished downloads end, in lower case.
const LEFTOVER_ENDS: [&str; 23] = [
    "~",
    ".bak",
    ".backup",
    ".old",
    ".orig",
    ".rej",
    ".save",
    ".swp",
    ".swo",
    ".tmp",
    ".temp",
    "._copying_",
    ".inprogress",
    ".gstmp",
    ".part",
    ".partial",
    ".filepart",
    ".crdownload",
    ".download",
    ".opdownload",
    ".aria2",
    ".!qb",
    ":zone.identifier",
];

/// `_source=web` is a hive folder, and not a hidden one.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

/// Whether it is named as a backup or an unfinished download is.
pub fn has_leftover_end(name: &str) -> bool {
    let name = name.to_lowercase();
    LEFTOVER_ENDS.iter().any(|end| name.ends_with(end))
}
