//! Stages the files of an earlier version that a rollback publishes again.

use shardmill_base::error::{Error, Result};

use super::draft::Draft;
use super::next_state::Settled;
use crate::store::{Store, open_published, open_segment};

/// Those that are still in place stay there. On a disk the others are linked, and not copied.
pub(crate) fn stage_retired(store: &Store, draft: &Draft, settled: &mut Settled) -> Result<()> {
    let mut copies = Vec::new();
    for (number, (_, shard)) in settled.state.shard_files().enumerate() {
        if store.published().contains(&shard.path) {
            continue;
        }
        let file = open_published(draft.root, &shard.path)?;
        if file.size != shard.bytes {
            let error = Error::output("this shard has been changed since it was written").in_file(file.path.display());
            return Err(error.with_remedy("restore it from a backup, or roll back to another version"));
        }
        let name = format!("restored-{number}");
        settled.staged.insert(shard.path.clone(), name.clone());
        copies.push((file.path, name));
    }
    let is_new = |segment: &str| segment.starts_with(&draft.segment_name(""));
    for segment in settled.state.segments().into_keys().filter(|own| !store.has_segment(own) && !is_new(own)) {
        copies.push((open_segment(draft.root, &segment)?.path, segment));
    }
    copies.into_iter().try_for_each(|(from, name)| draft.staging.join(&[from], &name))
}
