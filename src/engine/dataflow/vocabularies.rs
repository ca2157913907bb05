//! A stage's vocabularies: counts and encodes its keys, and stores and publishes what changed.

use std::sync::Arc;

use arrow_array::Int64Array;
use shardmill_operators::{
    Categorify, Distinct, Encoded, Entries, Epochs, HashKeys, KeyBatch, Listing, Page, Part, VocabularySpec,
};
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use super::frame::file_of;
use super::packs::{Packed, write_pack};
use super::scan::Stored;
use super::write::{RowGroup, format_of};
use super::{Context, Flow, Wiring, remap};
use crate::engine::entries::to_frame;
use crate::engine::job::{Load, Report, Target};
use crate::model::error::Result;
use crate::model::ledger::{Cells, Notes};
use crate::pipeline::Plan;

/// A vocabulary's index among those of its stage.
pub(super) fn local_index(plan: &Plan, vocabulary: usize) -> u32 {
    let all = &plan.program.vocabularies;
    all[..vocabulary].iter().filter(|other| other.stage == all[vocabulary].stage).count() as u32
}

/// Returns the keys' ids, and the stored entries that are for later stages.
pub(super) fn encode<'scope>(
    wiring: &mut Wiring<'scope>,
    stage: usize,
    keys: Flow<'scope, KeyBatch>,
    stored: Flow<'scope, Stored>,
) -> (Flow<'scope, Encoded>, Flow<'scope, Stored>) {
    let context = wiring.context.clone();
    let all = &context.plan().program.vocabularies;
    let members: Arc<[usize]> = (0..all.len()).filter(|&index| all[index].stage == stage).collect();
    let specs = members.iter().map(|&index| spec(&context, index)).collect();

    let own = members.clone();
    let (stored, later) = stored.fork("OwnEntries", move |(purpose, entries): Stored, stored, later| {
        match own.binary_search(&(entries.vocabulary as usize)) {
            Ok(local) => stored.push((purpose, Entries { vocabulary: local as u32, ..entries })),
            Err(_) => later.push((purpose, entries)),
        }
    });
    let (updates, old) = stored.fork("OldEntries", |(purpose, entries), updates, old| match purpose {
        Load::Remap => old.push(entries),
        _ => updates.push(entries),
    });
    let (old_keys, old_ids) = remap::ask(old);

    let distinct = tally(wiring, stage, keys.concat(old_keys).hash_keys(), members.clone());
    let (encoded, vocabularies) = distinct.categorify(specs, Some(updates));
    let listings = vocabularies.list(wiring.jobs.clone().flat_map(|job| job.listing));
    publish(wiring, stage, listings, members.clone());
    (remap::write(wiring, encoded, old_ids, members), later)
}

fn spec(context: &Context, vocabulary: usize) -> VocabularySpec {
    let (plan, mut spec) = (&context.plan().program.vocabularies[vocabulary], VocabularySpec::default());
    (spec.freq_threshold, spec.capacity) = (plan.freq_threshold, plan.capacity().unwrap_or(u32::MAX));
    (spec.buckets, spec.encoding) = (plan.buckets, plan.key_type.encoding());
    if let Some(stored) = &context.setup.stored[vocabulary] {
        (spec.assigned, spec.expected) = (stored.size, stored.held());
    }
    spec
}

/// Notes and stores what each batch adds, so that it can be taken back when its file has gone.
fn tally<'scope>(
    wiring: &mut Wiring<'scope>,
    stage: usize,
    batches: Flow<'scope, Distinct>,
    members: Arc<[usize]>,
) -> Flow<'scope, Distinct> {
    let noted = wiring.step(batches, "Tally", move |context, batch: Distinct, noted, reports| {
        let (job, vocabulary) = (context.job(), members[batch.vocabulary as usize]);
        let Some(file) = file_of(&job, batch.tag.batch).filter(|&file| job.files[file].counted) else {
            return noted.push((batch, None));
        };
        let missing = batch.nulls();
        let mut notes = Notes::default();
        *notes.cells_at(vocabulary) = Cells { present: batch.codes.len() as u64 - missing, missing };
        reports.push(Report::Notes { file, notes });
        let packed = (batch.counted && !batch.codes.is_empty()).then(|| tally_frame(context, vocabulary, &batch, file));
        noted.push((batch, packed));
    });
    let (batches, frames) = noted.fork("Tallied", |(batch, packed), batches, frames| {
        batches.push(batch);
        frames.extend(packed);
    });
    write_pack(wiring, format!("tallies{stage}"), frames);
    batches
}

fn tally_frame(context: &Context, vocabulary: usize, batch: &Distinct, file: usize) -> Result<Packed> {
    let name = &context.plan().program.vocabularies[vocabulary].name;
    let counts: Vec<i64> = batch.counts.iter().filter(|&&count| count > 0).map(|&count| count.into()).collect();
    let bytes = if counts.len() == batch.keys.len() {
        to_frame(name, &batch.keys, &counts, &[])?
    } else {
        let used: Vec<u32> = (0..).zip(&batch.counts).filter(|&(_, &count)| count > 0).map(|(code, _)| code).collect();
        to_frame(name, &batch.keys.take(&used), &counts, &[])?
    };
    Ok(Packed { file: Some(file), entries: counts.len() as u64, bytes })
}

fn publish<'scope>(wiring: &mut Wiring<'scope>, stage: usize, listings: Flow<'scope, Listing>, members: Arc<[usize]>) {
    let made = wiring.step(listings, "Publish", move |context, listing, made, reports| match listing {
        Listing::Usage(local, usage) => reports.push(Report::Usage { vocabulary: members[local as usize], usage }),
        Listing::Changes(entries) | Listing::Everything(entries) if !entries.keys.is_empty() => {
            let name = &context.plan().program.vocabularies[members[entries.vocabulary as usize]].name;
            let frame = to_frame(name, &entries.keys, &entries.counts, &entries.ids);
            made.push((
                Some(frame.map(|bytes| Packed { file: None, entries: entries.keys.len() as u64, bytes })),
                None,
            ));
        }
        Listing::Page(page) => match unique_row_group(context.plan(), members[page.whole as usize], page) {
            Ok(row_group) => made.push((None, Some(row_group))),
            Err(error) => reports.push(error.into()),
        },
        _ => {}
    });
    let (frames, row_groups) = made.fork("Published", |(frame, row_group), frames, row_groups| {
        frames.extend(frame);
        row_groups.extend(row_group);
    });
    write_pack(wiring, format!("ids{stage}"), frames);
    wiring.row_groups.push(row_groups);
}

fn unique_row_group(
    plan: &Plan,
    vocabulary: usize,
    Part { index, of, data: page, .. }: Part<u32, Page>,
) -> Result<RowGroup> {
    let whole = Target::Unique { vocabulary, size: page.size };
    let values = plan.program.vocabularies[vocabulary].key_type.to_array(&page.keys);
    let columns = [values, Ok(Arc::new(Int64Array::from(page.counts)) as _)];
    Ok(Part { whole, index, of, data: format_of(plan, whole).encode(columns.into_iter())?.into() })
}
