//! Writes a consolidated Zarr store, which then takes the place of the old one.

pub(crate) mod array;
mod background;
mod bucket;
mod disk;
mod metadata;
mod place;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use shardmill_base::error::{Error, Result};
use shardmill_base::remote::Object;
use shardmill_base::stored;
use zarrs::array::codec::bytes_to_bytes::blosc::{
    BloscCompressionLevel, BloscCompressor, BloscShuffleMode, blosc_compress_bytes,
};

pub(crate) use self::array::Array;
pub(crate) use self::metadata::attributes_in;
use self::place::Draft;
pub(crate) use self::place::{Place, refused};
use crate::boxes::{cut, lengths, offset, strides, walk};
use crate::options::Options;
use crate::source::Attributes;

pub(crate) struct Store {
    draft: Box<dyn Draft>,
    pub is_v3: bool,
    /// The store that it goes on from, in an append.
    old: Option<PathBuf>,
    /// Those of its arrays.
    names: Mutex<BTreeSet<String>>,
    has_changed: AtomicBool,
}

pub(crate) fn take_place(output: &Path, options: &Options) -> Result<Box<dyn Place>> {
    Ok(match Object::at(output)? {
        Some(object) => Box::new(bucket::Bucket::new(output, object, options.memory, options.stop.clone())),
        None => Box::new(disk::Disk::take(output)?),
    })
}

impl Store {
    pub fn begin(place: &dyn Place, is_v3: bool, appends: bool) -> Result<Self> {
        let old = appends.then(|| place.location().to_owned());
        Ok(Self { draft: place.begin()?, is_v3, old, names: Mutex::default(), has_changed: AtomicBool::new(false) })
    }

    pub fn add_folder(&self, array: &Array) -> Result<()> {
        let name = &array.name;
        if name.is_empty()
            || name.len() > 255
            || name.starts_with('.')
            || name == "zarr.json"
            || name.contains(['/', '\\', '\0'])
        {
            return Err(Error::usage(format!("`{name}` cannot name an array of a Zarr store"))
                .with_remedy("choose a short name with no slash and no leading dot"));
        }
        if !self.names.lock().unwrap_or_else(PoisonError::into_inner).insert(name.clone()) {
            return Err(Error::usage(format!("two arrays of the store would be named `{name}`"))
                .with_remedy("rename a target, a split or a dimension"));
        }
        self.draft.add_folder(name)
    }

    pub fn put(&self, path: &str, bytes: Vec<u8>) -> Result<()> {
        self.draft.put(path, bytes)
    }

    /// Whether some file of an array is not as the old store has it.
    pub fn has_changed(&self) -> bool {
        self.has_changed.load(Ordering::Relaxed)
    }

    /// Says whether it differs from the old store's. One that does not is left alone, so that a mirror need not copy it.
    fn put_if_changed(&self, path: &str, bytes: Vec<u8>) -> Result<bool> {
        if let Some(old) = &self.old
            && self.draft.old_size(path)? == Some(bytes.len() as u64)
            && stored::read(&old.join(path))?.is_some_and(|stored| stored == bytes)
        {
            return self.draft.keep(path).map(|()| false);
        }
        self.has_changed.store(true, Ordering::Relaxed);
        self.draft.put(path, bytes).map(|()| true)
    }

    /// The paths of the old store's chunks in a box of whole ones. It is an error if one is missing, since it would read as NaN.
    pub fn old_chunks(&self, array: &Array, ranges: &[Range<usize>]) -> Result<Vec<String>> {
        let checked = |path: String| match self.draft.old_size(&path)? {
            Some(_) => Ok(path),
            None => Err(Error::output("this chunk is missing")
                .with_remedy("restore it, or write it again from the sources with `--redo-from`")
                .in_file(self.old.clone().unwrap_or_default().join(path).display())),
        };
        cut(ranges, &array.chunks).map(|chunk| checked(array.chunk_path(self.is_v3, &chunk))).collect()
    }

    /// Takes those chunks as they are.
    pub fn keep_box(&self, array: &Array, ranges: &[Range<usize>]) -> Result<()> {
        self.old_chunks(array, ranges)?.iter().try_for_each(|path| self.draft.keep(path))
    }

    /// Writes a box of whole chunks, whose dimensions are in the order of `axes`. Returns how many of them have changed.
    pub fn write_box(&self, array: &Array, axes: &[String], ranges: &[Range<usize>], bytes: &[u8]) -> Result<u64> {
        let width = array.item.width();
        let given = strides(&lengths(ranges));
        let mut count = 0;
        let order = array.dims.iter().filter_map(|dim| axes.iter().position(|axis| axis == dim));
        let (ranges, from): (Vec<_>, Vec<_>) = order.map(|axis| (ranges[axis].clone(), given[axis])).unzip();
        let to = strides(&array.chunks);
        let level = BloscCompressionLevel::try_from(array::ZSTD_LEVEL).map_err(Error::internal)?;
        if !bytes.is_empty() {
            for chunk in cut(&ranges, &array.chunks) {
                let shape = lengths(&chunk);
                let first = offset(chunk.iter().zip(&ranges).map(|(own, all)| own.start - all.start), &from);
                // The last dimensions that lie alike on both sides are copied as one.
                let outer = (0..shape.len())
                    .rfind(|&dim| {
                        array.chunks[dim] > 1 && (from[dim] != to[dim] || shape[dim + 1..] != array.chunks[dim + 1..])
                    })
                    .map_or(0, |dim| dim + 1);
                let run = shape[outer..].iter().product::<usize>() * width;
                let mut raw = Cow::Borrowed(&bytes[first * width..][..run]);
                if outer > 0 || shape != array.chunks {
                    let mut whole = array.item.fill().repeat(array.chunks.iter().product());
                    walk(&shape[..outer], [&from, &to], [first, 0], &mut |[from, to]| {
                        whole[to * width..][..run].copy_from_slice(&bytes[from * width..][..run])
                    });
                    raw = whole.into();
                }
                let packed = blosc_compress_bytes(
                    &raw,
                    level,
                    BloscShuffleMode::BitShuffle,
                    array.item.unit(),
                    BloscCompressor::Zstd,
                    0,
                    1,
                )
                .map_err(Error::internal)?;
                count += u64::from(self.put_if_changed(&array.chunk_path(self.is_v3, &chunk), packed)?);
            }
        }
        Ok(count)
    }

    /// Writes the metadata, and puts the store in the old one's place. An append keeps what a user has added to that, which is
    /// all that `was_own` does not name.
    pub fn publish(
        &self,
        mut arrays: Vec<Array>,
        attributes: Attributes,
        was_own: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let names = self.names.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let is_added = |name: &str| {
            let is_metadata = [".zgroup", ".zattrs", ".zmetadata", "zarr.json"].contains(&name);
            self.old.is_some() && !names.contains(name) && !is_metadata && !was_own(name)
        };
        let mut of_arrays = Attributes::new();
        if let Some(old) = &self.old {
            arrays.iter_mut().try_for_each(|array| metadata::take_over(array, old, self.is_v3))?;
            for name in stored::names_in(old)?.into_iter().filter(|name| is_added(name)).collect::<BTreeSet<_>>() {
                of_arrays.extend(metadata::of_added(old, &name, &arrays, self.is_v3)?);
            }
        }
        for array in &arrays {
            for (file, document) in array.documents(self.is_v3) {
                let path = format!("{}/{file}", array.name);
                self.put_if_changed(&path, metadata::ascii_json(&document).into_bytes())?;
                of_arrays.insert(path, document);
            }
        }
        for (path, document) in metadata::of_group(of_arrays, attributes, self.is_v3) {
            self.put(path, metadata::ascii_json(&document).into_bytes())?;
        }
        self.draft.publish(&is_added)
    }
}
