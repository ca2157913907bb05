//! The names of a split's shards, which TFDS works out from a template and their number.

use std::collections::{BTreeMap, BTreeSet};

use shardmill_base::error::{Error, Result};

use super::container::Container;
use crate::model::shard_set::{Naming, ShardFile, ShardSet};
use crate::sink::Renaming;

impl Naming {
    pub(super) fn template(&self) -> String {
        match self.version {
            None => "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}".to_owned(),
            Some(version) => format!("{{DATASET}}-{{SPLIT}}.{{FILEFORMAT}}-v{version}-{{SHARD_INDEX}}"),
        }
    }

    fn path(&self, dataset: &str, split: &str, format: &str, index: usize, shards: usize) -> String {
        let digits = shards.to_string().len().max(5);
        match self.version {
            None => format!("{dataset}-{split}.{format}-{index:0digits$}-of-{shards:0digits$}"),
            Some(version) => format!("{dataset}-{split}.{format}-v{version}-{index:0digits$}"),
        }
    }
}

pub(crate) fn suits_dataset(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
        && name.len() <= 64
}

pub(super) fn check_split(name: &str) -> Result<()> {
    if name != "all" && !name.contains('.') {
        return Ok(());
    }
    Err(Error::usage(format!("TFDS cannot open a split called `{name}`"))
        .with_remedy("give it another name than `all`, of letters, digits, `_` and `-`"))
}

pub(super) fn is_tfds(file: &ShardFile) -> bool {
    Container::named(&file.kind.format).is_some()
}

/// TFDS numbers a split's shards with no gap. New ones go on with the series if they can; otherwise all are named anew.
pub(super) fn rename(dataset: &str, shards: &mut Renaming) {
    let before = paths_by_split(shards.before);
    let now = paths_by_split(shards.now);
    let mut changed = BTreeMap::new();
    for split in before.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
        let before = before.get(split).map_or(&[][..], Vec::as_slice);
        let now = now.get(split).map_or(&[][..], Vec::as_slice);
        if before == now {
            continue;
        }
        let goes_on = !before.is_empty() && now.starts_with(before);
        let naming = match shards.namings.get(split) {
            None => Naming::default(),
            Some(&naming) if naming.version.is_some() && goes_on && !naming.is_closed => naming,
            Some(_) => Naming { version: Some(shards.version), is_closed: false },
        };
        shards.namings.insert(split.clone(), naming);
        changed.insert(split.clone(), (naming, 0..now.len()));
    }
    for shard_set in shards.now.iter_mut().filter(|shard_set| !shard_set.is_copy) {
        let Some((naming, indices)) = changed.get_mut(&shard_set.split) else { continue };
        let count = indices.end;
        for (shard, index) in shard_set.shards.iter_mut().zip(indices) {
            for file in shard.files.iter_mut().filter(|file| is_tfds(file)) {
                let new = naming.path(dataset, &shard_set.split, &file.kind.format, index, count);
                if new != file.path {
                    let old = std::mem::replace(&mut file.path, new.clone());
                    shards.moves.push((old, new));
                }
            }
        }
    }
}

/// One path for each shard.
fn paths_by_split(shard_sets: &[ShardSet]) -> BTreeMap<String, Vec<String>> {
    let mut paths = BTreeMap::<String, Vec<String>>::new();
    for shard_set in shard_sets {
        for file in shard_set.shards.iter().filter_map(|shard| shard.files.iter().find(|file| is_tfds(file))) {
            paths.entry(shard_set.split.clone()).or_default().push(file.path.clone());
        }
    }
    paths
}
