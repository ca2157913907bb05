//! A stage's vocabularies: counts and encodes its keys, and stores and publishes what changed.

use std::sync::Arc;

use shardmill_base::error::Result;
use shardmill_operators::runs::Table;
use shardmill_operators::stored::{Settled, count};
use shardmill_operators::{Distinct, Encoded, Entries, Epochs, HashKeys, KeyBatch, VocabularySpec};
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use super::context::Context;
use super::frame::part_of;
use super::load::Loaded;
use super::runs::StageRuns;
use super::segments::{Packed, write_segment};
use super::{Flow, Wiring, remap, unique};
use crate::exec::job::messages::{Job, Load, Owner, Report, RunKind, Tally};
use crate::model::ledger::Cells;
use crate::published::entries::{Stored, to_frame};

/// Returns the keys' ids, and the stored entries that are for later stages.
pub(super) fn encode<'scope>(
    wiring: &mut Wiring<'scope>,
    stage: usize,
    keys: Flow<'scope, KeyBatch>,
    loaded: Flow<'scope, Loaded>,
) -> (Flow<'scope, Encoded>, Flow<'scope, Loaded>) {
    let context = wiring.context.clone();
    let all = &context.plan().program.vocabularies;
    let members: Arc<[usize]> = (0..all.len()).filter(|&index| all[index].stage == stage).collect();
    let specs: Vec<_> = members.iter().map(|&index| spec(&context, index)).collect();

    let own = members.clone();
    let (stored, later) = loaded.fork("OwnEntries", move |loaded, stored, later| match loaded {
        (purpose, Stored::Values(entries)) if own.contains(&(entries.vocabulary as usize)) => {
            let local = own.partition_point(|&index| index < entries.vocabulary as usize);
            stored.push((purpose, Entries { vocabulary: local as u32, restored: purpose == Load::Restore, ..entries }));
        }
        other => later.push(other),
    });
    let (updates, old) = stored.fork("OldEntries", |(purpose, entries), updates, old| match purpose {
        Load::Remap => old.push(entries),
        _ => updates.push(entries),
    });
    let (old_keys, old_ids) = remap::ask(old);

    let distinct = tally(wiring, stage, keys.concat(old_keys).hash_keys(), members.clone());
    let mut seeds = seeds(&context, &members);
    let own = members.clone();
    let seeds = wiring.jobs.clone().flat_map(move |job| {
        // Every owner has to carry its earlier ids over, even if it gets no value. Empty entries see to that.
        let recounted = (0..).zip(own.iter()).filter(|(_, index)| job.earlier_ids.contains_key(index));
        let empty = recounted.map(|(vocabulary, _)| Entries { vocabulary, ..Entries::default() });
        empty.chain(std::mem::take(&mut seeds)).collect::<Vec<_>>()
    });
    let counted = count(distinct, &specs, Some(updates.concat(seeds)), StageRuns::new(&context, &members));
    let sized = note_sizes(wiring, counted.growth.clone(), members.clone());
    report(wiring, counted.settled.clone(), sized.clone(), members.clone());
    let own = members.clone();
    wiring
        .reports
        .push(counted.reused.clone().map(move |(local, ids)| Report::Reused { vocabulary: own[local as usize], ids }));
    unique::write(wiring, &counted, sized.clone(), &members);
    // Whoever waits for the ids then waits for their offsets too.
    let encoded = counted.encoded.concat(sized.flat_map(|_| None));
    (remap::write(wiring, encoded, old_ids, members), later)
}

fn spec(context: &Context, vocabulary: usize) -> VocabularySpec {
    let plan = &context.plan().program.vocabularies[vocabulary];
    let stored = context.setup.stored[vocabulary].as_ref();
    let mut spec = VocabularySpec::default();
    spec.name.clone_from(&plan.name);
    spec.freq_threshold = plan.freq_threshold;
    spec.buckets = plan.buckets;
    spec.encoding = plan.key.encoding();
    spec.capacity = plan.capacity(stored.map(|stored| stored.size)).unwrap_or(u32::MAX);
    spec.assigned = context.learnt.borrow().sizes[vocabulary];
    spec
}

/// The given values of vocabularies that are new, for the first worker to put in.
fn seeds(context: &Context, members: &[usize]) -> Vec<Entries> {
    let new = (0..).zip(members).filter(|&(_, &index)| context.worker == 0 && context.setup.stored[index].is_none());
    let seed = |(vocabulary, &index): (u32, &usize)| {
        let plan = &context.plan().program.vocabularies[index];
        let ids = (plan.first_id()..).take(plan.given.len()).collect();
        Entries { vocabulary, keys: (*plan.given).clone(), counts: vec![0; plan.given.len()], ids, restored: false }
    };
    new.map(seed).filter(|entries| !entries.keys.is_empty()).collect()
}

/// Passes each job on once this worker knows how large the vocabularies have become in it.
fn note_sizes<'scope>(
    wiring: &Wiring<'scope>,
    growth: Flow<'scope, (u32, u32)>,
    members: Arc<[usize]>,
) -> Flow<'scope, Arc<Job>> {
    let context = wiring.context.clone();
    wiring.jobs.clone().join_epochs(growth, "NoteSizes", move |_, jobs, growth| {
        let program = &context.plan().program;
        let learnt = &mut *context.learnt.borrow_mut();
        for (index, end) in growth.into_iter().map(|(local, end)| (members[local as usize], end)) {
            learnt.sizes[index] = end - program.vocabularies[index].first_id();
        }
        learnt.offsets = program.id_ranges(&learnt.sizes).into_iter().map(|(offset, _)| offset).collect();
        jobs.into_iter()
    })
}

/// Notes and stores what each batch adds, so that it can be taken back when its file has gone.
fn tally<'scope>(
    wiring: &mut Wiring<'scope>,
    stage: usize,
    batches: Flow<'scope, Distinct>,
    members: Arc<[usize]>,
) -> Flow<'scope, Distinct> {
    let noted = wiring.step(batches, "Tally", move |context, batch: Distinct, noted, reports| {
        let job = context.job();
        let vocabulary = members[batch.vocabulary as usize];
        let Some(part) = part_of(&job, batch.tag.batch).filter(|&part| job.is_counted(part, stage)) else {
            return noted.push((batch, None));
        };
        let missing = batch.nulls();
        let cells = Cells { present: batch.codes.len() as u64 - missing, missing };
        let tally = Tally { part, stage, cells: Some((vocabulary, cells)) };
        let packed =
            (batch.counted && !batch.codes.is_empty()).then(|| counts_frame(context, vocabulary, &batch, tally));
        reports.extend(packed.is_none().then_some(Report::Tallied(tally)));
        noted.push((batch, packed));
    });
    let (batches, frames) = noted.fork("Tallied", |(batch, packed), batches, frames| {
        batches.push(batch);
        frames.extend(packed);
    });
    write_segment(wiring, format!("tallies{stage}"), frames);
    batches
}

fn counts_frame(context: &Context, vocabulary: usize, batch: &Distinct, tally: Tally) -> Result<Packed> {
    let name = &context.plan().program.vocabularies[vocabulary].name;
    let counts: Vec<i64> = batch.counts.iter().filter(|&&count| count > 0).map(|&count| count.into()).collect();
    let bytes = if counts.len() == batch.keys.len() {
        to_frame(name, &batch.keys, &counts)?
    } else {
        let used: Vec<u32> = (0..).zip(&batch.counts).filter(|&(_, &count)| count > 0).map(|(code, _)| code).collect();
        to_frame(name, &batch.keys.take(&used), &counts)?
    };
    Ok(Packed { owner: Owner::Batch(tally), bytes })
}

fn report<'scope>(
    wiring: &mut Wiring<'scope>,
    settled: Flow<'scope, Settled>,
    sized: Flow<'scope, Arc<Job>>,
    members: Arc<[usize]>,
) {
    let own = members.clone();
    let pieces = wiring.step(settled, "ReportCounts", move |_, settled: Settled, pieces, reports| {
        let vocabulary = own[settled.vocabulary as usize];
        let kind = if settled.is_restored { RunKind::Restored } else { RunKind::Changes };
        reports.push(Report::Usage { vocabulary, usage: settled.usage });
        pieces.extend(Report::pieces(Table::Vocabulary(vocabulary as u32), kind, settled.added.pieces));
    });
    wiring.pieces.push(pieces);
    wiring.step::<_, ()>(sized, "ReportSizes", move |context, _, _, reports| {
        if context.worker == 0 {
            let sizes = &context.learnt.borrow().sizes;
            reports.extend(members.iter().map(|&vocabulary| Report::Size { vocabulary, size: sizes[vocabulary] }));
        }
    });
}
