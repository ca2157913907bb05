//! Builds an [`Encoding`] from stored entries, and from the one before it.

use std::sync::Arc;

use shardmill_kernels::Keys;

use super::encoding::Encoding;
use super::layers::Layers;
use super::recipe::{Origin, Recipe};
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::ledger::Extent;
use crate::pipeline::Plan;
use crate::published::entries::{Stored, from_frame};
use crate::published::{compile, tables};
use crate::source::parallel;

pub(super) fn first(origin: &Origin, version: Option<u64>) -> Result<Encoding> {
    build_latest(origin, origin.recipe(version)?, version, None)
}

/// `None` if `before` is the latest.
pub(super) fn next(origin: &Origin, before: &Encoding) -> Result<Option<Encoding>> {
    let recipe = origin.recipe(None)?;
    check_follows(origin, &recipe, &before.recipe)?;
    (recipe.version > before.recipe.version).then(|| build_latest(origin, recipe, None, Some(before))).transpose()
}

/// A writer may remove a version's files while they are read. Then there is a later one to load.
fn build_latest(
    origin: &Origin,
    mut recipe: Recipe,
    version: Option<u64>,
    before: Option<&Encoding>,
) -> Result<Encoding> {
    loop {
        let tried = recipe.version;
        let error = match build(origin, recipe, before) {
            Ok(encoding) => return Ok(encoding),
            Err(error) => error,
        };
        recipe = Some(origin.recipe(version)?).filter(|later| later.version > tried).ok_or(error)?;
        before.iter().try_for_each(|before| check_follows(origin, &recipe, &before.recipe))?;
    }
}

fn check_follows(origin: &Origin, new: &Recipe, old: &Recipe) -> Result<()> {
    let change = match (new.identity == old.identity, new.generation == old.generation) {
        (false, _) => "another dataset has taken this one's place".to_owned(),
        (_, false) => format!(
            "the ids are now those of generation {}, and this encoder's are of {}",
            new.generation, old.generation
        ),
        _ if new.version < old.version => format!("it has gone back from version {} to {}", old.version, new.version),
        _ => return Ok(()),
    };
    let problem = format!(
        "{change}; a model trained on the old ids would be misled, so open a new encoder along with a model for the new"
    );
    Err(Error::new(ErrorKind::Generation, problem).within(origin.folder.display()))
}

fn build(origin: &Origin, recipe: Recipe, before: Option<&Encoding>) -> Result<Encoding> {
    let is_alike = |old: &Recipe| {
        (&old.pipeline, &old.schema, &old.attached) == (&recipe.pipeline, &recipe.schema, &recipe.attached)
    };
    let plan = match before.filter(|before| is_alike(&before.recipe)) {
        Some(before) => before.plan.clone(),
        None => {
            let attached = recipe
                .attached
                .iter()
                .map(|(path, extent)| Ok((path.clone(), tables::from_frames(origin.frames(extent)?)?)));
            Arc::new(compile(&origin.folder, &recipe.pipeline, &recipe.schema, &attached.collect::<Result<_>>()?)?.1)
        }
    };
    // The log grows by commit, until a checkpoint replaces it. Ids outlast a checkpoint, but a refit makes one.
    let continued = before.filter(|before| recipe.log.starts_with(&before.recipe.log));
    let known_ids = plan.program.vocabularies.iter().map(|new| {
        let (old, ids) = before
            .iter()
            .flat_map(|before| before.plan.program.vocabularies.iter().zip(&before.ids))
            .find(|(old, _)| old.name == new.name)?;
        (old.signature == new.signature && old.key.type_names() == new.key.type_names()).then(|| ids.clone())
    });
    let known_groups = plan.program.tables.iter().map(|new| {
        let mut all = continued.iter().flat_map(|before| before.plan.program.tables.iter().zip(&before.groups));
        all.find(|(old, _)| old.signature == new.signature).map(|(_, groups)| groups.clone())
    });
    let (ids, groups): (Vec<_>, Vec<_>) = (known_ids.collect(), known_groups.collect());
    let skipped = continued
        .filter(|_| ids.iter().chain(&groups).all(Option::is_some))
        .map_or(0, |before| before.recipe.log.len());
    let [ids, groups] = [ids, groups].map(|known| known.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>());

    let (ids, groups) = extend(origin, &plan, &recipe, &recipe.log[skipped..], (ids, groups))?;
    Ok(Encoding::new(recipe, plan, ids, groups))
}

/// Those of the vocabularies, and those of the tables of groups.
type Learnt = (Vec<Layers>, Vec<Layers>);

fn extend(origin: &Origin, plan: &Plan, recipe: &Recipe, log: &[Extent], (ids, groups): Learnt) -> Result<Learnt> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let new_ids = |vocabulary: usize| {
        let first = plan.program.vocabularies[vocabulary].first_id();
        first + ids[vocabulary].len() as u32..first + recipe.sizes[vocabulary]
    };
    let read = |extent: &Extent| -> Result<Vec<Stored>> {
        let stored = origin
            .frames(extent)?
            .filter_map(|frame| frame.and_then(|frame| from_frame(frame, &plan.program, None)).transpose());
        let trimmed = |stored| match stored {
            Stored::Values(entries) => {
                let wanted = new_ids(entries.vocabulary as usize);
                Stored::Values(crate::published::entries::with_ids(entries, |id| wanted.contains(&id)))
            }
            groups => groups,
        };
        stored.map(|stored| stored.map(trimmed)).collect()
    };
    let (mut values, mut summaries) = (vec![Vec::new(); ids.len()], vec![Vec::new(); groups.len()]);
    for stored in parallel::map(threads.min(log.len()), log.iter(), read) {
        for stored in stored? {
            match stored {
                Stored::Values(entries) => values[entries.vocabulary as usize].push((entries.keys, entries.ids)),
                Stored::Groups(entries) => summaries[entries.table as usize].push((entries.keys, entries.in_use)),
            }
        }
    }

    let grown = parallel::map(threads.min(log.len()), values.into_iter().enumerate(), |(vocabulary, mut parts)| {
        let wanted = new_ids(vocabulary);
        parts.iter_mut().flat_map(|(_, ids)| ids).for_each(|id| *id -= wanted.start);
        let in_order = Keys::scatter(wanted.len(), parts.iter().map(|(keys, places)| (keys, &places[..])));
        drop(parts);
        let is_whole = !(0..in_order.len()).any(|place| in_order.is_null(place));
        let layers = ids[vocabulary].clone().with(&[(in_order, Vec::new())]);
        (is_whole && layers.len() == recipe.sizes[vocabulary] as usize).then_some(layers).ok_or_else(|| {
            let name = &plan.program.vocabularies[vocabulary].name;
            Error::internal(format!("the stored ids of `{name}` are not those that its commit counts"))
        })
    });
    let groups = groups.into_iter().zip(summaries).map(|(known, parts)| known.with(&parts)).collect();
    Ok((grown.into_iter().collect::<Result<_>>()?, groups))
}
