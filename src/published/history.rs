//! Tells a dataset's history from one that was abandoned.
//!
//! A dataset that is restored from a backup gives its version numbers out again, to other commits. So each version also
//! has a mark, which is drawn at random, and a state remembers the marks of the latest versions.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, Result};
use shardmill_base::signature::signature;

use super::latest_state;
use crate::model::state::State;
use crate::store::read_earlier;

/// Every commit writes them all again, so their number is limited.
const MOST_MARKS: usize = 256;

/// By version.
pub(crate) type Marks = BTreeMap<u64, String>;

/// Whether a version that a reader holds is one of those that led to a state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Descent {
    Same,
    Other,
    /// The version is too old to be remembered, or one side was written by a release that had no marks.
    Unknown,
}

/// One version of one history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct MarkedVersion {
    pub version: u64,
    pub mark: Option<String>,
}

impl MarkedVersion {
    pub fn of(state: &State) -> Self {
        Self { version: state.version, mark: marks_of(state).remove(&state.version) }
    }

    /// `latest` and `marks` are those of the state.
    pub fn descent(&self, latest: u64, marks: &Marks) -> Descent {
        if self.version > latest {
            return Descent::Other;
        }
        match (&self.mark, marks.get(&self.version)) {
            (Some(own), Some(theirs)) if own == theirs => Descent::Same,
            (Some(_), Some(_)) => Descent::Other,
            _ => Descent::Unknown,
        }
    }

    /// The same for the dataset in a folder, where the version's own record may still be kept.
    pub fn descent_in(&self, dataset: &Path, latest: &State) -> Result<Descent> {
        let descent = self.descent(latest.version, &marks_of(latest));
        if descent != Descent::Unknown {
            return Ok(descent);
        }
        match read_earlier(dataset, self.version)? {
            Some(earlier) => Ok(self.descent(earlier.version, &marks_of(&earlier))),
            None => Ok(Descent::Unknown),
        }
    }

    /// Whether the dataset in a folder is now another than `identity`, or is known to have left this version's history.
    pub fn is_abandoned(&self, dataset: &Path, identity: &str) -> Result<bool> {
        let latest = latest_state(dataset)?;
        Ok(latest.identity != identity || self.descent_in(dataset, &latest)? == Descent::Other)
    }
}

/// A state of a release that drew no marks gets one from its files, which every reader and writer works out alike.
pub(crate) fn marks_of(state: &State) -> Marks {
    if !state.marks.is_empty() {
        return state.marks.clone();
    }
    let mut parts: Vec<String> = state.files.iter().map(|file| format!("{} {}", file.id.0, file.digest)).collect();
    parts.sort();
    parts.push(state.identity.clone());
    parts.extend(state.history.last().map(|note| note.time.to_string()));
    Marks::from([(state.version, signature(parts))])
}

/// The marks of the state that follows `before`, and has `version`.
pub(crate) fn next_marks(before: Option<&State>, version: u64) -> Result<Marks> {
    let mut marks = before.map(marks_of).unwrap_or_default();
    let drawn = getrandom::u64().map_err(Error::internal)?;
    marks.entry(version).or_insert(format!("{drawn:016x}"));
    while marks.len() > MOST_MARKS {
        marks.pop_first();
    }
    Ok(marks)
}
