//! Reads the log of format 1 into runs in memory, since a reader may not write.

use std::rc::Rc;

use shardmill_base::error::{Error, Result};
use shardmill_kernels::{Interner, Keys};
use shardmill_operators::NULL_ID;
use shardmill_operators::runs::{Count, Difference, Group, InMemory, Order, Run, RunWriter};

use super::mapped::MappedRuns;
use super::recipe::{Origin, Recipe};
use crate::pipeline::Plan;
use crate::published::entries::{Stored, from_frame, with_ids};
use crate::source::parallel;
use crate::store::from_failure;

/// The latest record of each key.
#[derive(Default)]
struct Latest<R> {
    interner: Interner,
    records: Vec<R>,
}

impl<R: Difference> Latest<R> {
    fn extend(&mut self, keys: &Keys, records: impl Iterator<Item = R>) {
        let slots = self.interner.intern(keys);
        self.records.resize(self.interner.keys().len(), R::default());
        slots.into_iter().zip(records).for_each(|(slot, record)| self.records[slot as usize] = record);
    }

    fn into_runs(self) -> Result<MappedRuns> {
        let keys = self.interner.into_keys();
        let mut writer = RunWriter::new(Rc::new(InMemory), Order::Hash);
        for slot in Order::Hash.sort(&keys) {
            writer.push(&keys, slot as usize, &self.records[slot as usize]).map_err(from_failure)?;
        }
        Ok(MappedRuns::in_memory(Run { commit: 0, pieces: writer.finish().map_err(from_failure)? }))
    }
}

/// The runs of the vocabularies, and those of the tables of groups.
pub(super) fn read(origin: &Origin, plan: &Plan, recipe: &Recipe) -> Result<(Vec<MappedRuns>, Vec<MappedRuns>)> {
    let program = &plan.program;
    let mut ids: Vec<Latest<Count>> = program.vocabularies.iter().map(|_| Latest::default()).collect();
    let mut groups: Vec<Latest<Group>> = program.tables.iter().map(|_| Latest::default()).collect();
    for extent in &recipe.log {
        for frame in origin.frames(extent)? {
            match from_frame(frame?, program, None)? {
                Some(Stored::Values(entries)) => {
                    let entries = with_ids(entries, |id| id > NULL_ID);
                    let records = entries.ids.iter().map(|&id| Count { count: 0, id });
                    ids[entries.vocabulary as usize].extend(&entries.keys, records);
                }
                Some(Stored::Groups(entries)) => {
                    let summaries = entries.in_use.chunks(program.tables[entries.table as usize].shape.width());
                    let records = summaries.map(|words| Group { terms: Vec::new(), in_use: words.to_vec() });
                    groups[entries.table as usize].extend(&entries.keys, records);
                }
                None => {}
            }
        }
    }
    for ((own, &size), about) in ids.iter().zip(&recipe.sizes).zip(&program.vocabularies) {
        if own.records.len() != size as usize {
            return Err(Error::internal(format!(
                "the stored ids of `{}` are not those that its commit counts",
                about.name
            )));
        }
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(recipe.log.len());
    let ids = parallel::map(threads, ids.into_iter(), Latest::into_runs).into_iter().collect::<Result<_>>()?;
    Ok((ids, groups.into_iter().map(Latest::into_runs).collect::<Result<_>>()?))
}
