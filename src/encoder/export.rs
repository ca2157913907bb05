//! Writes an encoding to a folder of its own: `encoder.json`, and one segment that it points into.

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use shardmill_base::error::{Error, Result};
use shardmill_base::paths::{absolute, is_remote, lies_in};
use shardmill_base::signature::signature;
use shardmill_base::stored;
use shardmill_operators::runs::{Count, Difference, Group, Order, Run, RunFiles, RunWriter, Tail, scan};
use shardmill_operators::sequence::CoreValues;
use shardmill_operators::stored::copy_events;

use super::encoding::Encoding;
use super::events::ServedHistory;
use super::excerpt::{Excerpt, excerpt};
use super::mapped::MappedRuns;
use super::recipe::{FILE, Recipe};
use crate::options::Options;
use crate::published::StoredPipeline;
use crate::published::tables::to_ipc;
use crate::steps::{Action, RowWriter, TableRow, batch_of};
use crate::store::{Delivery, RunFile, STATE, from_failure};

impl Encoding {
    /// Writes all that it takes to encode, and nothing about the inputs, to a folder that [`Encoder::open`](super::Encoder::open)
    /// loads. An earlier export there is replaced in one step, so servers may refresh from it.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        if lies_in_dataset(folder)? {
            return Err(Error::usage("it lies in a dataset, whose readers it would get in the way of")
                .with_remedy("export to another folder")
                .in_file(folder.display()));
        }
        let earlier = stored::size(&folder.join(FILE))?.map(|_| Recipe::from_file(&folder.join(FILE))).transpose()?;
        let mut delivery = Delivery::to(folder, &Options::default());
        let staging = delivery.stage()?;
        // A name of its own, since a reader may still be in the last export's segment.
        let name =
            format!("encoder-{}-{}.pack", self.version(), signature([staging.folder().as_os_str().as_encoded_bytes()]));
        let segment = RunFile::create(&staging, name.clone())?;
        let recipe = self.write_frames(&segment)?;
        staging.write(FILE, &recipe.to_file()?)?;
        let is_used = recipe.extents().next().is_some();
        drop(segment);
        let names = if is_used { vec![name, FILE.to_owned()] } else { vec![FILE.to_owned()] };
        for name in names {
            staging.sync(&name)?;
            delivery.deliver(&staging.path(&name), &name)?;
            delivery.sync()?;
        }
        let old_segment = earlier.and_then(|old| old.extents().next());
        if let Some(name) = old_segment.as_ref().and_then(|extent| Path::new(&extent.segment).file_name()) {
            _ = stored::remove(&folder.join(name));
        }
        Ok(())
    }

    fn write_frames(&self, segment: &Rc<RunFile>) -> Result<Recipe> {
        let stored = self.recipe.stored_in(Path::new("the export"));
        let Excerpt { pipeline, tables, needed } = excerpt(&stored.parse(&self.plan.registry)?, &self.plan)?;
        // The servers will compile this, so a fault shows here and leaves the last export in place.
        let (_, served) = StoredPipeline { text: &pipeline, ..stored }.compile(&tables, &self.plan.registry)?;
        if served.sinks.spec.schema != self.plan.sinks.spec.schema || served.program.tables.len() != self.groups.len() {
            return Err(Error::internal("the exported steps are not the dataset's"));
        }
        // Counts, sums and the values that have no id say something of the inputs, and serving needs none of them.
        let mut ids = Vec::new();
        for runs in &self.ids {
            ids.push(vec![copy(runs, segment, |records: &mut [Count]| {
                records.iter_mut().for_each(|record| record.count = 0);
                Ok(())
            })?]);
        }
        let mut groups = vec![Vec::new(); self.groups.len()];
        for node in served.program.applying(&[served.slots.clone(), served.program.event_slots()].concat(), true) {
            if let Action::Group { table } = served.program.nodes[node].action {
                groups[table] = vec![copy(&self.groups[table], segment, |records: &mut [Group]| {
                    records.iter_mut().for_each(|record| record.terms.clear());
                    Ok(())
                })?];
            }
        }
        let mut attached = BTreeMap::new();
        let mut indexes = BTreeMap::<String, BTreeMap<String, Run>>::new();
        for (path, table) in &tables {
            attached.insert(path.clone(), segment.append_frame(&to_ipc(&table.rows).map_err(Error::internal)?)?);
        }
        for ((own, runs), join) in self.plan.program.joins.iter().zip(&self.joins).zip(&served.program.joins) {
            let schema = self.plan.tables[&own.path].rows.schema();
            let strip = |rows: &mut [TableRow]| -> Result<()> {
                let writer = RowWriter::new(&needed[&join.path](&batch_of(&schema, rows)?)?)?;
                rows.iter_mut().enumerate().for_each(|(index, row)| row.bytes = writer.row(index));
                Ok(())
            };
            indexes.entry(join.path.clone()).or_default().insert(join.index_name(), copy(runs, segment, strip)?);
        }
        let histories =
            self.recipe.histories.iter().map(|own| self.copy_history(own, segment)).collect::<Result<_>>()?;
        let core_values = self.recipe.core_values.as_ref().map(|own| self.copy_core(own, segment)).transpose()?;
        let mut id_logs = BTreeMap::new();
        for (&index, log) in self.id_logs.iter() {
            id_logs.insert(index, segment.append_frame(&postcard::to_stdvec(log).map_err(Error::internal)?)?);
        }
        Ok(Recipe {
            id_logs,
            core_values,
            pipeline,
            attached,
            indexes,
            ids,
            groups,
            histories,
            log: Vec::new(),
            ..Recipe::clone(&self.recipe)
        })
    }

    fn copy_core(&self, values: &CoreValues, segment: &Rc<RunFile>) -> Result<CoreValues> {
        let files = Rc::new(self.events.files.clone());
        let copy = |run: &Run| copy_from::<Count>(files.clone(), std::slice::from_ref(run), segment, |_| Ok(()));
        values.0.iter().map(copy).collect::<Result<_>>().map(CoreValues)
    }

    /// Without what is left of removed files: their events, and the keys that had no others.
    fn copy_history(&self, served: &ServedHistory, segment: &Rc<RunFile>) -> Result<ServedHistory> {
        let runs = self.events.open(served);
        let events = runs.iter().map(|run| copy_events(run, segment.clone()).map(Arc::new).map_err(from_failure));
        let events = events.collect::<Result<_>>()?;
        let tails = copy_from(Rc::new(self.events.files.clone()), &served.tails, segment, |tails: &mut [Tail]| {
            tails.iter_mut().for_each(|Tail(saved)| _ = saved.take_if(|saved| saved.latest.is_none()));
            Ok(())
        })?;
        Ok(ServedHistory { events, tails: [tails].into() })
    }
}

fn lies_in_dataset(folder: &Path) -> Result<bool> {
    let whole = absolute(folder)?;
    let outer = whole.ancestors().filter(|outer| is_remote(outer) == is_remote(folder));
    // The credentials need not allow a look at the folders above it.
    let is_dataset = |outer: &Path| stored::is_folder(&outer.join(STATE)).unwrap_or(false);
    Ok(outer.filter(|outer| lies_in(folder, outer)).any(is_dataset))
}

/// Writes some runs as one, less what `strip` takes out of the records.
fn copy<R: Difference>(
    runs: &MappedRuns,
    segment: &Rc<RunFile>,
    strip: impl Fn(&mut [R]) -> Result<()>,
) -> Result<Run> {
    copy_from(segment.clone(), &runs.runs(), segment, strip)
}

/// The same, for runs that lie in `files`.
fn copy_from<R: Difference>(
    files: Rc<dyn RunFiles>,
    runs: &[Run],
    segment: &Rc<RunFile>,
    strip: impl Fn(&mut [R]) -> Result<()>,
) -> Result<Run> {
    let mut writer = RunWriter::new(segment.clone(), Order::Hash);
    for part in scan::<R>(files, runs, Order::Hash, 0..=u32::MAX) {
        let mut part = part.map_err(from_failure)?;
        strip(&mut part.records)?;
        writer.extend(&part).map_err(from_failure)?;
    }
    Ok(Run { commit: 0, pieces: writer.finish().map_err(from_failure)? })
}
