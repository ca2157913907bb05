//! The tables that steps name. A commit keeps a copy of each, so that the dataset can encode without them.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use shardmill_base::error::Result;
use shardmill_base::file::Stamp;
use shardmill_base::secrets::bare_url;
use shardmill_base::signature::signature;

use crate::engine::discover::exclusions::Exclusions;
use crate::model::lists::arrow_error;
use crate::model::state::{State, StoredTable};
use crate::model::value_hashes::ValueHashes;
use crate::options::Options;
use crate::pipeline::Pipeline;
use crate::published::tables;
use crate::source::{Found, Hints, Lister, ReadOptions, TableFiles};
use crate::steps::{NamedTable, TableBatches, TablePath, TableSource, TableUse, Tables, can_be_large};

/// A joined table that would take more than this share of the memory limit stays on disk.
const MEMORY_SHARE: u64 = 8;
/// What a row's key takes in a table in memory.
const KEY_BYTES: u64 = 48;

/// By their paths as written.
#[derive(Clone, Default)]
pub(crate) struct Attachments(BTreeMap<String, Attachment>);

#[derive(Clone)]
pub(crate) struct Attachment {
    pub table: NamedTable,
    pub digest: String,
    /// Of its files. There are none if it is the stored copy.
    stamps: Vec<Stamp>,
    /// What reading it passed over.
    warnings: Vec<String>,
    /// The digests of the exclusions whose rows it has lost.
    excluded: Vec<String>,
}

/// A column of a joined table, and the values whose rows are left out.
type Excluded = (String, Arc<ValueHashes>);

impl Attachments {
    /// A commit's own copies, whatever has become of their files.
    pub fn stored(pipeline: &Pipeline, state: &State) -> Result<Self> {
        let read = |(path, stored): (&String, &StoredTable)| {
            Ok((path.clone(), Attachment::stored(&pipeline.output.folder, stored, is_only_joined(pipeline, path))?))
        };
        state.attached.iter().map(read).collect::<Result<_>>().map(Self)
    }

    /// Reads those that are not as they were in `self`. The stored copy stands in for one that has gone.
    pub fn refreshed(
        &self,
        pipeline: &Pipeline,
        options: &Options,
        state: Option<&State>,
        reading: ReadOptions,
        exclusions: &Exclusions,
    ) -> Result<Self> {
        let lister = Lister::new(&pipeline.folder, [], &options.stop);
        let mut all = BTreeMap::new();
        let output = LazyCell::new(|| Lister::new(&pipeline.folder, [pipeline.output.folder.as_path()], &options.stop));
        let tables = pipeline.steps.iter().flat_map(|step| step.needs.tables.iter().map(|(path, _)| (step.name, path)));
        for (step, TablePath { node, .. }) in tables {
            let written = node.text().unwrap_or_default();
            if output.excludes(written) {
                return Err(node
                    .error(format!("`{written}` lies in the output folder, where each commit changes it"))
                    .with_step(step)
                    .with_remedy("copy it elsewhere, and name the copy"));
            }
            let path = &bare_url(written);
            let files = lister.list(written)?.unwrap_or_default();
            let warnings = lister.take_warnings(&files);
            let stamps: Vec<Stamp> = files.iter().map(|file| file.stamp.clone()).collect();
            let may_be_large = is_only_joined(pipeline, path);
            let (excluded, digests) = excluded_from(pipeline, path, exclusions);
            let attachment = match (
                self.0.get(path).filter(|known| known.stamps == stamps && known.excluded == digests),
                state.and_then(|state| state.attached.get(path)),
            ) {
                (Some(known), _) => known.clone(),
                (None, Some(stored)) if files.is_empty() => {
                    let copy = Attachment::stored(&pipeline.output.folder, stored, may_be_large)?;
                    if exclusions.erase() {
                        copy.without(excluded, digests)?
                    } else {
                        Attachment { excluded: digests, ..copy }
                    }
                }
                (None, None) if files.is_empty() => {
                    return Err(node
                        .error(format!("there is no file at `{path}`"))
                        .with_step(step)
                        .with_remedy("check the path"));
                }
                _ => {
                    warnings.into_iter().for_each(|warning| options.warn(warning));
                    let hints = Hints::new(options, &pipeline.mentioned);
                    let opened = TableFiles::open(&pipeline.registry.sources, &files, &reading, hints)?;
                    let warnings = opened.warnings();
                    // Once large, it stays so. Otherwise each run would read a part of it to find out.
                    let was_large = state.and_then(|state| state.attached.get(path)).is_some_and(|old| old.is_large);
                    let most = (!was_large).then(|| options.memory() / MEMORY_SHARE);
                    let table = Attachment::read(opened, may_be_large, most)?;
                    let digest = signature(files.iter().map(Found::digest).collect::<Result<Vec<_>>>()?);
                    files.iter().try_for_each(|file| file.check_unchanged())?;
                    Attachment { table, digest, stamps, warnings, excluded: Vec::new() }.without(excluded, digests)?
                }
            };
            // The dataset stores no query, so it could not tell its copies of the two apart.
            if all.get(path).is_some_and(|other: &Attachment| other.digest != attachment.digest) {
                return Err(node
                    .error(format!("two tables at `{path}` differ only in their query"))
                    .with_remedy("download them, and name the copies"));
            }
            all.insert(path.to_owned(), attachment);
        }
        Ok(Self(all))
    }

    pub fn tables(&self) -> Tables {
        self.0.iter().map(|(path, attachment)| (path.clone(), attachment.table.clone())).collect()
    }

    pub fn holds_the_same(&self, other: &Self) -> bool {
        self.0.values().map(|own| &own.digest).eq(other.0.values().map(|theirs| &theirs.digest))
    }

    pub fn have_changed_since(&self, state: &State) -> bool {
        self.0.iter().any(|(path, own)| state.attached.get(path).is_some_and(|old| old.digest != own.digest))
    }

    /// What reading a table passed over is said in the commit that first has it.
    pub fn warnings(&self, state: Option<&State>) -> Vec<String> {
        let mut warnings = Vec::new();
        for (path, own) in &self.0 {
            if own.stamps.is_empty() {
                warnings.push(format!("`{path}` has gone, so the dataset's own copy of it was used"));
            } else if state.and_then(|state| state.attached.get(path)).is_none_or(|old| old.digest != own.digest) {
                warnings.extend(own.warnings.iter().cloned());
            }
        }
        warnings
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &Attachment)> {
        self.0.iter()
    }
}

impl TableSource for TableFiles {
    fn batches(&self) -> Result<TableBatches<'_>> {
        Ok(Box::new(self.read()))
    }
}

impl Attachment {
    /// `most` is how many bytes make it large. With none, it is so whatever its size.
    fn read(files: TableFiles, may_be_large: bool, most: Option<u64>) -> Result<NamedTable> {
        let may_be_large = may_be_large && files.schema.fields().iter().all(|field| can_be_large(field.data_type()));
        let most = if may_be_large { most } else { Some(u64::MAX) };
        Ok(match most.map_or(Ok(None), |most| files.read_whole(most, KEY_BYTES))? {
            Some(rows) => NamedTable::new(rows, false),
            None => NamedTable {
                rows: RecordBatch::new_empty(files.schema.clone()),
                is_large: true,
                source: Some(Arc::new(files)),
            },
        })
    }

    fn stored(root: &Path, stored: &StoredTable, may_be_large: bool) -> Result<Self> {
        let mut table = tables::read(root, stored)?;
        if let Some(source) = table.source.as_ref().filter(|_| !may_be_large) {
            let batches = source.batches()?.collect::<Result<Vec<_>>>()?;
            table = NamedTable::new(concat_batches(table.rows.schema_ref(), &batches).map_err(arrow_error)?, false);
        }
        Ok(Self {
            table,
            digest: stored.digest.clone(),
            stamps: Vec::new(),
            warnings: Vec::new(),
            excluded: Vec::new(),
        })
    }

    /// The dataset keeps a copy of it, which must hold no erased value either.
    fn without(mut self, excluded: Vec<Excluded>, digests: Vec<String>) -> Result<Self> {
        if excluded.iter().any(|(column, _)| self.table.rows.column_by_name(column).is_some()) {
            self.table.rows = rows_without(&self.table.rows, &excluded)?;
            self.table.source = self.table.source.map(|source| Arc::new(Without(source, excluded)) as _);
            self.digest = signature([&self.digest].into_iter().chain(&digests));
        }
        Ok(Self { excluded: digests, ..self })
    }
}

struct Without(Arc<dyn TableSource>, Vec<Excluded>);

impl TableSource for Without {
    fn batches(&self) -> Result<TableBatches<'_>> {
        Ok(Box::new(self.0.batches()?.map(|rows| rows_without(&rows?, &self.1))))
    }
}

fn rows_without(rows: &RecordBatch, excluded: &[Excluded]) -> Result<RecordBatch> {
    let mut leave = BooleanBuffer::new_unset(rows.num_rows());
    for (column, values) in excluded {
        if let Some(column) = rows.column_by_name(column).filter(|column| !column.data_type().is_nested()) {
            leave |= &values.find(column)?;
        }
    }
    filter_record_batch(rows, &(!&leave).into()).map_err(arrow_error)
}

/// The keys by which a table is joined to an excluded column. Also returns the digests of those exclusions.
fn excluded_from(pipeline: &Pipeline, path: &str, exclusions: &Exclusions) -> (Vec<Excluded>, Vec<String>) {
    let mut found = (Vec::new(), Vec::new());
    for needs in pipeline.steps.iter().map(|step| &step.needs) {
        for (_, table_use) in needs.tables.iter().filter(|(own, _)| bare_url(own.written()) == path) {
            let TableUse::Join { keys, .. } = table_use else { continue };
            for (on, key) in needs.columns.iter().zip(keys) {
                let lists =
                    exclusions.lists.iter().filter(|own| [on, key].contains(&&own.column) && !own.all.is_empty());
                found.extend(lists.map(|own| ((key.clone(), own.all.clone()), own.digest.clone())));
            }
        }
    }
    found
}

/// Other steps than `join_external` take a table's columns whole.
fn is_only_joined(pipeline: &Pipeline, path: &str) -> bool {
    let uses = pipeline.steps.iter().flat_map(|step| &step.needs.tables);
    uses.filter(|(own, _)| bare_url(own.written()) == path).all(|(_, own)| matches!(own, TableUse::Join { .. }))
}
