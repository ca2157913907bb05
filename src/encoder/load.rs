//! Builds an [`Encoding`] from stored runs, and from the one before it.

use std::sync::Arc;

use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_operators::runs::Run;

use super::encoding::Encoding;
use super::events::{EventFiles, Events};
use super::log;
use super::mapped::{MappedRuns, Mapper};
use super::recipe::{Origin, Recipe};
use crate::model::events::FileOrder;
use crate::published::history::Descent;
use crate::published::tables;
use crate::steps::NamedTable;
use crate::store::read_value;

pub(super) fn first(origin: &Origin, version: Option<u64>) -> Result<Encoding> {
    build_latest(origin, origin.recipe(version)?, version, None)
}

/// `None` if `before` is the latest.
pub(super) fn next(origin: &Origin, before: &Encoding) -> Result<Option<Encoding>> {
    let recipe = origin.recipe(None)?;
    let is_latest = match check_follows(origin, &recipe, &before.recipe)? {
        // `fit` takes in an edit that changes no count without a new version.
        Descent::Same => recipe.version == before.version() && recipe.pipeline == before.recipe.pipeline,
        _ => recipe.is_stored_as(&before.recipe),
    };
    if is_latest {
        return Ok(None);
    }
    build_latest(origin, recipe, None, Some(before)).map(Some)
}

/// A writer may remove a version's files while they are read. Then there are later ones to load.
fn build_latest(
    origin: &Origin,
    mut recipe: Recipe,
    version: Option<u64>,
    before: Option<&Encoding>,
) -> Result<Encoding> {
    loop {
        let built = match before {
            Some(before) => build_after(origin, recipe.clone(), before),
            None => build(origin, recipe.clone(), None),
        };
        let Err(error) = built else { return built };
        let later = origin.recipe(version)?;
        if later.is_stored_as(&recipe) {
            return Err(error);
        }
        recipe = later;
    }
}

fn build_after(origin: &Origin, recipe: Recipe, before: &Encoding) -> Result<Encoding> {
    if check_follows(origin, &recipe, &before.recipe)? == Descent::Same {
        return build(origin, recipe, Some(before));
    }
    // Nothing says that this is the same history, so nothing is taken over, and the ids themselves are compared.
    let next = build(origin, recipe, None)?;
    for (old, old_ids) in before.plan.program.vocabularies.iter().zip(&before.ids) {
        let mut all = next.plan.program.vocabularies.iter().zip(&next.ids);
        let same = all.find(|(new, _)| new.name == old.name && new.key.type_names() == old.key.type_names());
        if let Some((_, new_ids)) = same
            && !new_ids.has_ids_of(old_ids)?
        {
            return Err(refusal(origin, format!("the ids of `{}` are no longer this encoder's", old.name)));
        }
    }
    Ok(next)
}

/// An error if `new` is known not to go on from `old`.
fn check_follows(origin: &Origin, new: &Recipe, old: &Recipe) -> Result<Descent> {
    let descent = old.marked_version().descent(new.version, &new.marks);
    let change = if new.identity != old.identity {
        "another dataset has taken this one's place".to_owned()
    } else if new.generation != old.generation {
        format!("the ids are now those of generation {}, and this encoder's are of {}", new.generation, old.generation)
    } else if new.version < old.version {
        format!("it has gone back from version {} to {}", old.version, new.version)
    } else if descent == Descent::Other {
        format!("its version {} is no longer this encoder's, as after a backup has been restored", old.version)
    } else {
        return Ok(descent);
    };
    Err(refusal(origin, change))
}

fn refusal(origin: &Origin, change: String) -> Error {
    Error::new(ErrorKind::Generation, change)
        .with_remedy(
            "a model trained on the old ids would be misled, so open a new encoder along with a model for the new",
        )
        .in_file(origin.folder.display())
}

fn build(origin: &Origin, recipe: Recipe, before: Option<&Encoding>) -> Result<Encoding> {
    let is_alike = |old: &Recipe| {
        old.pipeline == recipe.pipeline
            && old.step_versions == recipe.step_versions
            && old.schema == recipe.schema
            && old.attached == recipe.attached
    };
    let plan = match before.filter(|before| is_alike(&before.recipe)) {
        Some(before) => before.plan.clone(),
        None => {
            let attached = recipe.attached.iter().map(|(path, extent)| {
                let rows = tables::first_batch(origin.frames(extent)?)?;
                Ok((path.clone(), NamedTable::new(rows, recipe.indexes.contains_key(path))))
            });
            let (_, plan) =
                recipe.stored_in(&origin.folder).compile(&attached.collect::<Result<_>>()?, &origin.registry)?;
            Arc::new(plan)
        }
    };
    let known = before.iter().flat_map(|before| before.ids.iter().chain(&before.groups).chain(&before.joins));
    let mut mapper = Mapper::new(origin, known);
    let joins = tables::runs_of(&plan.program.joins, |path| recipe.indexes.get(path))?;
    let joins = joins.into_iter().map(|run| mapper.map(&[run])).collect::<Result<_>>()?;
    let mut map = |tables: &[Vec<Run>], count: usize| -> Result<Vec<MappedRuns>> {
        (0..count).map(|index| mapper.map(tables.get(index).map_or(&[], Vec::as_slice))).collect()
    };
    let (ids, groups) = if recipe.log.is_empty() {
        (map(&recipe.ids, plan.program.vocabularies.len())?, map(&recipe.groups, plan.program.tables.len())?)
    } else {
        log::read(origin, &plan, &recipe)?
    };
    let events = Events {
        files: EventFiles::map(recipe.pieces_of_events(), before.map(|before| &before.events.files), |name| {
            mapper.file(name).cloned()
        })?,
        order: FileOrder::new(&recipe.file_order),
        newer: vec![Vec::new(); recipe.histories.len()],
    };
    mapper.finish()?;
    let logs = recipe.id_logs.iter().map(|(&index, extent)| Ok((index, read_value(origin.frames(extent)?)?)));
    let logs = logs.collect::<Result<_>>()?;
    Ok(Encoding::new(recipe, plan, (ids, logs), groups, joins, events))
}
