//! What an input's folders say: which of them are dates, and whether their writer marks them as complete.

use std::collections::BTreeSet;

use crate::source::files::hive::partition_of;
use crate::source::{Found, Lister, time_in_folders};

pub(super) const MARKER: &str = "_SUCCESS";
/// So many folders are looked into for it.
const MOST_FOLDERS: usize = 64;

/// The hive keys that together make a date.
pub(super) struct Dates {
    pub keys: Vec<String>,
    /// From the oldest to the newest, both included.
    pub days: u64,
}

pub(super) fn dates(files: &[&Found]) -> Option<Dates> {
    let partitions: Vec<_> = files.iter().map(|file| partition_of(&file.key)).collect();
    let times = |keys: &[String]| -> Option<BTreeSet<i64>> {
        let mut times = BTreeSet::new();
        for partition in &partitions {
            let values = keys
                .iter()
                .map(|key| partition.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_deref()));
            // A null partition says nothing.
            if let Some(values) = values.collect::<Option<Vec<_>>>()?.into_iter().collect::<Option<Vec<&str>>>() {
                times.insert(time_in_folders(&values)?);
            }
        }
        Some(times)
    };
    let first = partitions.first()?;
    // `store=2001` is no year.
    let may_be_date = |(name, value): &(String, Option<String>)| {
        name.eq_ignore_ascii_case("year") || value.as_ref().is_none_or(|value| value.len() >= 8 || value.contains('-'))
    };
    let start = first.iter().position(|own| may_be_date(own) && times(std::slice::from_ref(&own.0)).is_some())?;
    let mut keys = vec![first[start].0.clone()];
    for (name, _) in &first[start + 1..] {
        let longer = [&keys[..], std::slice::from_ref(name)].concat();
        if ["month", "day", "hour", "hr", "minute"].contains(&name.to_lowercase().as_str()) && times(&longer).is_some()
        {
            keys = longer;
        }
    }
    let times = times(&keys)?;
    Some(Dates { keys, days: times.last()?.abs_diff(*times.first()?) / 86_400 + 1 })
}

/// Whether the input's own folder has the marker, or half of those that its files are in. The others may be under way.
pub(super) fn are_marked(files: &[&Found], lister: &Lister) -> bool {
    let Some(first) = files.first().filter(|first| !first.is_of_table()) else { return false };
    let folder_of =
        |file: &&Found| file.key.path().rsplit_once('/').map_or(String::new(), |(folder, _)| format!("{folder}/"));
    let folders: BTreeSet<String> = files.iter().map(folder_of).collect();
    let has_marker = |folder: &String| lister.find(&format!("{folder}{MARKER}")).unwrap_or(false);
    let is_partitioned = |folder: &String| {
        folder
            .strip_prefix(&first.key.root)
            .is_some_and(|below| below.split_terminator('/').all(|own| own.contains('=')))
    };
    let marked = folders.iter().take(MOST_FOLDERS).filter(|folder| has_marker(folder)).count();
    2 * marked >= folders.len().min(MOST_FOLDERS) || (folders.iter().all(is_partitioned) && has_marker(&first.key.root))
}
