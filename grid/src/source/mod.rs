//! A gridded source: a Zarr store, a NetCDF file, or an archive of many such or of GRIB files.

mod archive;
mod catalog;
mod coordinate;
mod dataset;
mod file;
mod grib;
mod listing;
mod netcdf;
mod storage;
mod variable;
mod zarr;

use shardmill_base::error::{Error, Result};
use shardmill_base::remote::REQUESTS_AT_ONCE;
use shardmill_base::secrets::bare_url;
use shardmill_base::wording::counted;
use shardmill_base::{parallel, remote};

use self::catalog::Entry;
pub(crate) use self::catalog::{Catalog, Entries};
pub(crate) use self::coordinate::{Coordinate, Values};
pub(crate) use self::dataset::{Attributes, Source, Wanted, text_of};
use self::file::FileFormat;
use self::listing::Member;
pub(crate) use self::listing::may_match;
pub(crate) use self::variable::{Slices, Variable};
pub(crate) use self::zarr::{open as open_store, parse_json};
use crate::options::Options;

/// What the sources of one build or append are opened with.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub options: &'a Options,
    pub catalog: &'a Catalog,
    /// The sources may gain steps later, and may have lost their first ones.
    pub may_grow: bool,
    /// A file of an archive that cannot be read is passed over, since it may still be being written.
    pub skips_bad_files: bool,
}

/// `paths` are those of one input.
pub(crate) fn open(paths: &[String], wanted: &Wanted, context: Context) -> Result<Source> {
    let stop = &context.options.stop;
    let listed = listing::list(paths, stop)?;
    match &listed.members[..] {
        [only @ Member::Store(_)] if listed.is_one => return only.open(stop, true),
        [only @ Member::File(file)] if listed.is_one && file.format()? != FileFormat::Grib => {
            return only.open(stop, true);
        }
        _ => {}
    }
    let shown = |path: &String| if remote::is_url(path) { bare_url(path) } else { path.clone() };
    let mut place = shown(&paths[0]);
    if paths.len() > 1 {
        place += &format!(" and {}", counted(paths.len() as u64 - 1, "other path"));
    }
    let is_remote = paths.iter().any(|path| remote::is_url(path));
    let threads = if is_remote { REQUESTS_AT_ONCE } else { context.options.workers };
    let entries = parallel::map(threads, listed.members.iter(), |member| context.catalog.entry(member, wanted, stop));
    stop.check()?;
    let mut datasets = Vec::new();
    let mut gribs = Vec::new();
    for (member, entry) in listed.members.into_iter().zip(entries) {
        match (entry, member) {
            (Err(error), _) if context.skips_bad_files => context.options.warn(format!("passed over for now: {error}")),
            (Err(error), _) => return Err(error),
            (Ok(Entry::Dataset(contents)), member) => datasets.push((member, contents)),
            (Ok(Entry::Grib(index)), Member::File(file)) => gribs.push((file, index)),
            (Ok(_), _) => {}
        }
    }
    match (datasets.first(), gribs.first()) {
        (Some(_), None) => archive::join(place, datasets, wanted, stop),
        (None, Some(_)) => grib::join(place, gribs, wanted),
        (Some((dataset, _)), Some((grib, _))) => {
            let problem = format!("{} is GRIB and {} is not", grib.place, dataset.place());
            Err(Error::input(problem).with_remedy("give a glob that matches one kind").in_file(place))
        }
        (None, None) => Err(Error::input("it is no Zarr store, and holds no store, NetCDF file or GRIB file")
            .with_remedy("name a store's own folder, or a folder of such files")
            .in_file(place)),
    }
}
