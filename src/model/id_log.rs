//! What has become of a vocabulary's ids after they were given out. The ids are without the offset of a shared table.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

/// By the name of a vocabulary, the ids that one input file has in its rows.
pub(crate) type HeldIds = BTreeMap<String, RoaringBitmap>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct IdLog {
    /// The ids whose values have been erased or dropped.
    pub vacant: RoaringBitmap,
    /// Under `recycle_after`, the ids that no shard holds, by the first version in which none did.
    pub unheld: BTreeMap<u64, RoaringBitmap>,
    pub changes: Vec<Change>,
}

/// Ids that have another meaning from one version on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Change {
    pub version: u64,
    /// For a rollback, the version that it has restored. To a reader of that one, the ids mean what they did.
    pub restored: u64,
    /// `None` if they could not be found out.
    pub ids: Option<RoaringBitmap>,
}

impl IdLog {
    /// Notes that these ids lose their value in `version`, or get one.
    pub fn note_change(&mut self, version: u64, ids: &RoaringBitmap) {
        if ids.is_empty() {
            return;
        }
        // Only an id's latest change decides whether it has changed since some version, so the log is no larger than the table.
        self.changes.iter_mut().filter_map(|change| change.ids.as_mut()).for_each(|earlier| *earlier -= ids);
        self.changes.retain(|change| change.ids.as_ref().is_none_or(|ids| !ids.is_empty()));
        self.changes.push(Change { version, restored: 0, ids: Some(ids.clone()) });
    }

    /// The ids that may stand for something else than they did in a version. `None` if that is not known.
    pub fn reassigned(&self, since: u64) -> Option<RoaringBitmap> {
        let mut later = self.changes.iter().filter(|change| change.restored < since && since < change.version);
        later.try_fold(RoaringBitmap::new(), |all, change| Some(all | change.ids.as_ref()?))
    }

    /// The ids that no shard has held in so many versions before `version`.
    pub fn unheld_for(&self, commits: u64, version: u64) -> RoaringBitmap {
        let due = self.unheld.iter().filter(|(since, _)| version.saturating_sub(**since) >= commits);
        due.fold(RoaringBitmap::new(), |all, (_, ids)| all | ids)
    }

    /// Takes in which ids no shard of `version` holds.
    pub fn set_unheld(&mut self, version: u64, mut ids: RoaringBitmap) {
        for earlier in self.unheld.values_mut() {
            *earlier &= &ids;
            ids -= &*earlier;
        }
        self.unheld.insert(version, ids);
        self.unheld.retain(|_, ids| !ids.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_reassigned_since_any_version_before_its_latest_change() {
        let mut log = IdLog::default();
        log.note_change(3, &[5, 6].into());
        log.note_change(7, &[6].into());
        log.changes.push(Change { version: 10, restored: 8, ids: Some([9].into()) });
        let since = |version| Vec::from_iter(log.reassigned(version).unwrap());
        assert_eq!([2, 3, 7, 8, 9, 10].map(since), [vec![5, 6], vec![6], vec![], vec![], vec![9], vec![]]);
    }

    #[test]
    fn an_id_that_is_held_again_starts_its_wait_anew() {
        let mut log = IdLog::default();
        log.set_unheld(2, [5, 6].into());
        log.set_unheld(3, [5].into());
        log.set_unheld(4, [5, 6].into());
        assert_eq!([3, 4, 5, 6].map(|version| log.unheld_for(2, version).len()), [0, 1, 1, 2]);
    }
}
