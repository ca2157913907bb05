//! Serving: a dataset's steps and fitted values, applied to records and tables in this process.

mod encoding;
mod events;
mod excerpt;
mod export;
mod from_arrow;
mod load;
mod log;
mod mapped;
mod newer;
mod recipe;
mod record;
mod scalars;
mod sequence;
mod table;
mod to_arrow;
mod value;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::paths::absolute;

pub use self::encoding::Encoding;
use self::recipe::Origin;
pub use self::value::{TimeKind, Value};
use crate::registry::Registry;

/// Follows a dataset or an export. Any number of threads may encode while one refreshes.
///
/// ```no_run
/// use shardmill::{Encoder, Value};
///
/// let encoder = Encoder::open("out", None)?;
/// let encoded = encoder.current().encode([("C1", Value::from("68fd1e64")), ("I1", Value::from(3))])?;
/// encoder.refresh()?;
/// # Ok::<(), shardmill::Error>(())
/// ```
#[derive(Debug)]
pub struct Encoder {
    origin: Origin,
    is_pinned: bool,
    current: RwLock<Arc<Encoding>>,
    refreshing: Mutex<()>,
}

impl Encoder {
    /// Opens a pipeline's output folder, or an [export](Encoding::export), on a disk or by its URL in a bucket. With a `version` it stays at that one, which
    /// must be the latest, be tagged, or still be within the output's `retain`.
    pub fn open(folder: impl AsRef<Path>, version: Option<u64>) -> Result<Self> {
        Self::open_with(folder, version, &Registry::default())
    }

    /// [`open`](Self::open), for a dataset whose pipeline has steps of your own.
    pub fn open_with(folder: impl AsRef<Path>, version: Option<u64>, registry: &Registry) -> Result<Self> {
        let folder = folder.as_ref();
        // The process may change its working folder between refreshes.
        let origin = Origin::at(absolute(folder)?, registry)?;
        let current = RwLock::new(Arc::new(load::first(&origin, version)?));
        Ok(Self { origin, is_pinned: version.is_some(), current, refreshing: Mutex::new(()) })
    }

    /// Lets an encoder that was opened at a version go on from there.
    pub fn unpinned(self) -> Self {
        Self { is_pinned: false, ..self }
    }

    /// The encoding as of the last refresh. It never changes.
    pub fn current(&self) -> Arc<Encoding> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Reads the commits that are new, and says whether there was any. After an error it is as it was.
    ///
    /// It refuses, with [`ErrorKind::Generation`](crate::ErrorKind::Generation), to take up ids that have been ranked
    /// afresh, or to go on in a dataset that was restored to before this version.
    pub fn refresh(&self) -> Result<bool> {
        self.refresh_if(|_, _| Ok(()))
    }

    /// [`refresh`](Self::refresh), but it also refuses a commit that has changed a step or a fitted value in use, which a
    /// trained model has not seen.
    pub fn refresh_ids_only(&self) -> Result<bool> {
        self.refresh_if(|before, next| {
            let Some(change) = next.change_since(before) else { return Ok(()) };
            let problem = format!(
                "{change} has changed between version {} and {}, and only ids may",
                before.version(),
                next.version()
            );
            Err(Error::new(ErrorKind::Generation, problem)
                .with_remedy("open a new encoder along with a model that was trained on that version")
                .in_file(self.origin.folder.display()))
        })
    }

    /// `check` gets the present encoding and the next.
    fn refresh_if(&self, check: impl Fn(&Encoding, &Encoding) -> Result<()>) -> Result<bool> {
        let _alone = self.refreshing.lock().unwrap_or_else(PoisonError::into_inner);
        let before = self.current();
        let next = if self.is_pinned { None } else { load::next(&self.origin, &before)? };
        let Some(next) = next else { return Ok(false) };
        check(&before, &next)?;
        let is_newer = next.version() > before.version();
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(next);
        Ok(is_newer)
    }
}

/// The copy shares the mapped files, and is refreshed on its own.
impl Clone for Encoder {
    fn clone(&self) -> Self {
        Self {
            origin: self.origin.clone(),
            is_pinned: self.is_pinned,
            current: RwLock::new(self.current()),
            refreshing: Mutex::new(()),
        }
    }
}
