//! Why a commit cannot go ahead.

use shardmill_base::error::Error;

use crate::source::Found;

/// Why a commit cannot go ahead as planned.
pub(crate) enum CommitError {
    /// These files, each with its input's index, are in the way.
    Files(Vec<(usize, Found, Error)>),
    /// Some of the pipeline's `checks` have failed: the files to blame, likewise, and all that there is to say.
    Checks(Vec<(usize, Found, Error)>, Error),
    Other(Error),
}

impl From<Error> for CommitError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}
