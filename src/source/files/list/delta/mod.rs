//! The files of a Delta table's latest version. `delta_kernel` replays the log, and shardmill reads the files itself.

mod columns;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_cast::display::array_value_to_string;
use delta_kernel::engine::arrow_data::ArrowEngineData;
use delta_kernel::object_store::local::LocalFileSystem;
use delta_kernel::scan::StatsOptions;
use delta_kernel::scan::state::{DvInfo, ScanFile};
use delta_kernel::{Engine, KernelError, KernelResult, Snapshot};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use roaring::RoaringTreemap;
use shardmill_base::error::{Error, ErrorKind, Result, catch_panic};
use shardmill_base::file::FileKey;
use shardmill_base::paths::absolute;
use shardmill_base::remote::{self, Object};
use shardmill_base::signature::signature;
use shardmill_base::stop::Stop;
use url::Url;

use crate::source::files::hive::{self, Partition, parse_folder};
use crate::source::files::table_file::{DeletedRows, TableColumns, TableFile};
use crate::source::{Found, Location};

/// What a key cannot have as it is in a URL's path.
const IN_URL: &AsciiSet = &CONTROLS.add(b'%').add(b'#').add(b'?').add(b'\\').add(b' ');

/// A table's folder, and the way to its log.
struct Table {
    folder: Location,
    url: Url,
    engine: Box<dyn Engine>,
}

/// `root` is the table's folder as the input spells it.
pub(super) fn list(root: &str, folder: Location, stop: &Stop) -> Result<Vec<Found>> {
    let table = Arc::new(Table::at(folder)?);
    let snapshot = table.calling(|| Snapshot::builder_for(&table.url).build(&*table.engine))?;
    let (columns, partitioned_by) = columns::of(&snapshot).map_err(|error| error.in_file(&table.folder))?;
    let scan =
        table.calling(|| snapshot.scan_builder().with_stats(StatsOptions::none()).without_row_transforms().build())?;
    let mut batches = table.calling(|| scan.scan_metadata(&*table.engine))?;
    let columns = Arc::new(columns);
    let mut files = Vec::new();
    while let Some(batch) = table.calling(|| batches.next().transpose())? {
        stop.check()?;
        let (listed, vectors) = table.calling(|| {
            let listed = batch.visit_scan_files(Vec::new(), |listed, file| listed.push(file))?;
            Ok((listed, vector_names(batch.scan_files.apply_selection_vector()?)?))
        })?;
        for (file, vector) in listed.into_iter().zip(vectors) {
            // The protocol takes an empty value for null.
            let value = |stored: &String| file.partition_values.get(stored).filter(|value| !value.is_empty()).cloned();
            let partition = partitioned_by.iter().map(|(name, stored)| (name.clone(), value(stored))).collect();
            files.push(table.file(root, file, &vector, partition, &columns, stop)?);
        }
    }
    Ok(files)
}

/// For each file, what tells its deletion vector from any other, or nothing.
fn vector_names(files: Box<dyn delta_kernel::EngineData>) -> KernelResult<Vec<String>> {
    let files = ArrowEngineData::try_from_engine_data(files)?;
    let vectors = files.record_batch().column_by_name("deletionVector").and_then(|column| column.as_struct_opt());
    let vectors = vectors.ok_or_else(|| KernelError::missing_column("deletionVector"))?;
    let parts = ["storageType", "pathOrInlineDv", "offset"].map(|name| vectors.column_by_name(name));
    let name = |row: usize| {
        let parts = parts.iter().flatten().filter(|_| vectors.is_valid(row));
        Ok(parts.map(|part| array_value_to_string(part, row)).collect::<Result<Vec<_>, _>>()?.join("@"))
    };
    (0..vectors.len()).map(name).collect()
}

impl Table {
    fn at(folder: Location) -> Result<Self> {
        let (url, store) = match &folder {
            Location::Local(path) => {
                let real = path.canonicalize().or_else(|_| absolute(path))?;
                (Url::from_directory_path(real).ok(), Arc::new(LocalFileSystem::new()) as _)
            }
            Location::Remote(object) => {
                let url = Url::parse(&format!("{}/", utf8_percent_encode(&object.to_string(), IN_URL)));
                (url.ok(), object.store()?)
            }
        };
        let url = url.ok_or_else(|| Error::usage("this path cannot be written as a URL").in_file(&folder))?;
        // The kernel decodes a table's URL twice, and would look in another folder.
        let path = percent_decode_str(url.path()).decode_utf8_lossy();
        if percent_decode_str(&path).decode_utf8_lossy() != path {
            return Err(Error::input(
                "a Delta table cannot be read at a path that has `%` before two hexadecimal digits",
            )
            .with_remedy("rename that folder")
            .in_file(&folder));
        }
        let executor = Arc::new(TokioMultiThreadExecutor::new(remote::runtime()?));
        let engine = Box::new(DefaultEngineBuilder::new(store).with_task_executor(executor).build());
        Ok(Self { folder, url, engine })
    }

    fn calling<T>(&self, call: impl FnOnce() -> KernelResult<T>) -> Result<T> {
        let error = match catch_panic(call) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => explain(error),
            Err(panic) => damaged(panic),
        };
        Err(error.in_file(&self.folder))
    }

    /// Its name starts with its partition values as hive folders, wherever it lies. `filters` and `window` go by those.
    fn file(
        self: &Arc<Self>,
        root: &str,
        listed: ScanFile,
        vector: &str,
        partition: Partition,
        columns: &Arc<TableColumns>,
        stop: &Stop,
    ) -> Result<Found> {
        let (location, path) = self.locate(&listed.path)?;
        let folders = partition.iter().map(|(name, value)| hive::folder_name(name, value.as_deref()));
        let (own_folders, own_name) = path.rsplit_once('/').unwrap_or(("", &path));
        let plain = own_folders.split('/').filter(|folder| !folder.is_empty() && parse_folder(folder).is_none());
        let name = folders.chain(plain.chain([own_name]).map(str::to_owned)).collect::<Vec<_>>().join("/");
        let deleted = listed.dv_info.has_vector().then(|| Box::new(Vector(self.clone(), listed.dv_info)) as _);
        let signature = signature([&name, &listed.size.to_string(), vector]);
        let table = TableFile { columns: columns.clone(), partition, signature, deleted };
        let stamp = (listed.size.max(0) as u64, listed.modification_time.saturating_mul(1_000_000));
        Ok(Found::of_table(FileKey::new(root, name), location, stamp, table, stop))
    }

    /// Where a file of the log is, and its path from the table, or from the root of the place that a clone's file is in.
    fn locate(&self, written: &str) -> Result<(Location, String)> {
        let refused = || {
            Error::input(format!(
                "its log names the file `{written}`, which is neither in its own store nor in a bucket"
            ))
            .with_remedy("make a deep copy of the table")
            .in_file(&self.folder)
        };
        let decoded = |path: &str| percent_decode_str(path).decode_utf8_lossy().into_owned();
        let url = self.url.join(written).map_err(|_| refused())?;
        if let Some(path) = url.as_str().strip_prefix(self.url.as_str()).map(decoded) {
            let location = match &self.folder {
                Location::Local(folder) => Location::Local(folder.join(&path)),
                Location::Remote(folder) => Location::Remote(folder.join(&path)),
            };
            return Ok((location, path));
        }
        let location = match (url.scheme(), &self.folder) {
            ("file", Location::Local(_)) => url.to_file_path().ok().map(Location::Local),
            _ => Object::at(Path::new(&decoded(url.as_str()))).ok().flatten().map(Location::Remote),
        };
        Ok((location.ok_or_else(refused)?, decoded(url.path().trim_start_matches('/'))))
    }
}

struct Vector(Arc<Table>, DvInfo);

impl DeletedRows for Vector {
    fn fetch(&self) -> Result<RoaringTreemap> {
        let Self(table, vector) = self;
        let rows = table.calling(|| vector.get_row_indexes(&*table.engine, &table.url))?;
        Ok(rows.into_iter().flatten().collect())
    }
}

impl fmt::Debug for Vector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.fmt(formatter)
    }
}

fn damaged(cause: impl fmt::Display) -> Error {
    Error::input(format!("the log or a deletion vector of this Delta table is damaged ({cause})"))
        .with_remedy("restore the table from a backup")
}

/// What may pass by itself is an I/O error, which a watch tries again.
fn explain(error: KernelError) -> Error {
    let for_now = |problem: String, remedy: &str| Error::new(ErrorKind::Io, problem).with_remedy(remedy);
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let from_store =
        causes.filter_map(|cause| cause.downcast_ref()).next().map(|cause| remote::describe(cause, "read"));
    match error {
        KernelError::Backtraced { source, .. } => explain(*source),
        KernelError::ObjectStore(cause) => remote::describe(&cause, "read"),
        KernelError::IOError(cause) => {
            for_now(format!("cannot read this Delta table's log: {cause}"), "check its permissions")
        }
        KernelError::EmptyLog => for_now("this Delta table's log has no commit".to_owned(), "wait for its writer"),
        KernelError::FileNotFound(file) => {
            for_now(format!("this Delta table needs `{file}`, which is missing"), "run again, or restore that file")
        }
        KernelError::Unsupported(_) | KernelError::InvalidProtocol(_) | KernelError::MaxCatalogVersion(_) => {
            let cause = match error {
                KernelError::MaxCatalogVersion(_) => "`catalogManaged`: its latest commits are in a catalog".to_owned(),
                other => other.to_string(),
            };
            Error::input(format!("this Delta table uses a feature that shardmill does not support ({cause})"))
                .with_remedy("drop the feature from the table, or write its rows to a plain folder of Parquet files")
        }
        other => from_store.unwrap_or_else(|| damaged(other)),
    }
}
