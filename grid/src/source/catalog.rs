//! What each file of an archive holds. The store remembers it, so that an append opens only the files that have changed.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, Result};
use shardmill_base::stop::Stop;

use super::dataset::Wanted;
use super::file::{FileFormat, has_data_ending};
use super::listing::Member;
use super::{archive, grib};
use crate::digest::digest;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Entry {
    Dataset(Arc<archive::Contents>),
    Grib(Arc<grib::Index>),
    /// Such as a README.
    NoData,
}

/// By a digest of the file's version and of what is wanted of it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Entries(BTreeMap<u64, Entry>);

#[derive(Default)]
pub(crate) struct Catalog {
    known: Entries,
    used: Mutex<Entries>,
}

impl Catalog {
    /// Starts another look at the sources, which knows what the last one has found.
    pub fn begin(&mut self) {
        let used = std::mem::take(&mut *self.lock());
        self.known = used;
    }

    pub fn learn(&mut self, entries: Entries) {
        self.known.0.extend(entries.0);
    }

    /// Those of the files that this look has found.
    pub fn used(&self) -> Entries {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Entries> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn entry(&self, member: &Member, wanted: &Wanted, stop: &Stop) -> Result<Entry> {
        stop.check()?;
        let of_dataset = || Ok(Entry::Dataset(Arc::new(archive::Contents::of(&member.open(stop, false)?, wanted)?)));
        // No one file of a Zarr store says whether it has changed.
        let Member::File(file) = member else { return of_dataset() };
        let key = digest(&(file.version(), wanted));
        let entry = match self.known.0.get(&key) {
            Some(entry) => entry.clone(),
            None => match file.format()? {
                FileFormat::NetCdf => of_dataset()?,
                FileFormat::Grib => Entry::Grib(Arc::new(grib::Index::of(file, wanted)?)),
                FileFormat::Other => {
                    let name = file.place.to_lowercase();
                    let (inner, ending) = name.rsplit_once('.').unwrap_or_default();
                    let refused = |problem, remedy| Err(Error::input(problem).with_remedy(remedy).in_file(&file.place));
                    if ["gz", "bz2", "xz", "zst", "zip"].contains(&ending) && has_data_ending(inner) {
                        return refused("a compressed file cannot be read", "unpack it");
                    }
                    if has_data_ending(&name) {
                        return refused("it is neither NetCDF nor GRIB", "fetch it again, or remove it");
                    }
                    Entry::NoData
                }
            },
        };
        self.lock().0.insert(key, entry.clone());
        Ok(entry)
    }
}
