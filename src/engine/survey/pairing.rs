//! Which file of today is which file of the ledger.

use std::collections::BTreeMap;

use crate::model::ledger::{FileKey, FileRecord};
use crate::source::{Found, natural_order};

/// What is there under one name, and what was.
pub(super) struct Pair {
    pub key: FileKey,
    pub path: String,
    pub found: Option<Found>,
    pub record: Option<FileRecord>,
    /// It stays as it was last committed.
    pub frozen: bool,
}

/// In natural order. A file is known by its path. If the pipeline no longer names the folder that it was in, the input
/// has moved, and the path within the folder is enough.
pub(super) fn pair_up(found: Vec<Found>, records: &[&FileRecord], roots: &[String]) -> Vec<Pair> {
    let pair = |key: FileKey, path, found, record: Option<&FileRecord>| Pair {
        key,
        path,
        found,
        record: record.cloned(),
        frozen: false,
    };
    let mut unmatched: BTreeMap<String, &FileRecord> =
        records.iter().map(|&record| (record.key.path(), record)).collect();
    let mut pairs: Vec<Pair> = found
        .into_iter()
        .map(|found| {
            let (key, path) = (found.key.clone(), found.key.path());
            let record = unmatched.remove(&path);
            pair(key, path, Some(found), record)
        })
        .collect();

    let mut moved = BTreeMap::<&str, Vec<&FileRecord>>::new();
    unmatched
        .values()
        .filter(|record| !roots.contains(&record.key.root))
        .for_each(|record| moved.entry(&record.key.name).or_default().push(record));
    for Pair { found, record, .. } in pairs.iter_mut().filter(|pair| pair.record.is_none()) {
        let Some((found, namesakes)) =
            found.as_ref().and_then(|found| Some((found, moved.get_mut(found.key.name.as_str())?)))
        else {
            continue;
        };
        // Several folders may each have had a file of this name.
        let is_same =
            |old: &&FileRecord| old.stamp.bytes == found.stamp.bytes && found.has_digest(&old.digest).unwrap_or(false);
        let place = if namesakes.len() > 1 { namesakes.iter().position(is_same) } else { namesakes.first().map(|_| 0) };
        *record = place.and_then(|place| unmatched.remove(&namesakes.remove(place).key.path())).cloned();
    }
    pairs.extend(unmatched.into_iter().map(|(path, record)| pair(record.key.clone(), path, None, Some(record))));
    pairs.sort_by(|a, b| natural_order(&a.path, &b.path));
    pairs
}
