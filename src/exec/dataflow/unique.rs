//! Writes each vocabulary's file in `categories/`, a page of ids to a row group.
//!
//! Where the last commit's file is current, the new one is made of it: its values are copied as they are encoded, and
//! only the counts and the new values are encoded. Otherwise the values are read out of the runs.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, Int64Array};
use serde::{Deserialize, Serialize};
use shardmill_base::error::{Error, Result};
use shardmill_kernels::Keys;
use shardmill_operators::runs::{RunStore, Table};
use shardmill_operators::stored::{Appended, Counted, PAGE, PageRequest, Recounted, pages};
use shardmill_operators::{Deliver, Epochs, Held, Page, Part};
use timely::dataflow::operators::Concat;
use timely::dataflow::operators::vec::Map;

use super::context::Context;
use super::runs::StageRuns;
use super::write::{RowGroup, format_of};
use super::{Flow, Wiring};
use crate::exec::job::messages::{Export, Job, Target};
use crate::model::lists::arrow_error;
use crate::sink::parquet::Earlier;

/// What an epoch has changed in one page. Vocabularies go by their place in the stage.
#[derive(Clone, Serialize, Deserialize)]
enum PageChange {
    Appended(Appended),
    Recounted(Recounted),
}

impl PageChange {
    /// Its vocabulary and its page.
    fn place(&self) -> (u32, u32) {
        match self {
            Self::Appended(own) => (own.vocabulary, own.start / PAGE),
            Self::Recounted(own) => (own.vocabulary, own.places[0] / PAGE),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Appended(own) => own.keys.bytes() + own.counts.bytes(),
            Self::Recounted(own) => 12 * own.places.len(),
        }
    }
}

/// `sized` has each job once the sizes of the stage's vocabularies are known.
pub(super) fn write<'scope>(
    wiring: &mut Wiring<'scope>,
    counted: &Counted<'scope, u64>,
    sized: Flow<'scope, Arc<Job>>,
    members: &Arc<[usize]>,
) {
    let listed = list(wiring, counted.settled.clone().map(drop), sized.clone(), members);
    let patched = patch(wiring, counted.appended.clone(), counted.recounted.clone(), sized, members);
    let row_groups = wiring.step(listed.concat(patched), "WriteUnique", |_, made, row_groups, reports| match made {
        Ok(row_group) => row_groups.push(row_group),
        Err(error) => reports.push(error.into()),
    });
    wiring.row_groups.push(row_groups);
}

fn list<'scope>(
    wiring: &Wiring<'scope>,
    settled: Flow<'scope, ()>,
    sized: Flow<'scope, Arc<Job>>,
    members: &Arc<[usize]>,
) -> Flow<'scope, Result<RowGroup>> {
    let context = wiring.context.clone();
    let store = StageRuns::new(&context, members);
    let own = members.clone();
    let requests = sized.join_epochs(settled, "AskForPages", move |_, _, _| {
        let mut requests = Vec::new();
        for (local, &vocabulary) in (0..).zip(own.iter()) {
            if let Some(Export::Listed) = context.job().exports.get(vocabulary) {
                requests.push(PageRequest {
                    vocabulary: local,
                    first_id: context.plan().program.vocabularies[vocabulary].first_id(),
                    size: context.learnt.borrow().sizes[vocabulary],
                    runs: store.runs(Table::Vocabulary(local)),
                });
            }
        }
        requests.into_iter()
    });
    let context = wiring.context.clone();
    let members = members.clone();
    pages(requests, context.clone()).map(move |Part { whole, places, data: Page { keys, counts, .. }, .. }| {
        let vocabulary = members[whole as usize];
        let values = context.plan().program.vocabularies[vocabulary].key.to_arrays(&keys)?;
        encode(&context, vocabulary, places.start as u32, values, counts)
    })
}

fn patch<'scope>(
    wiring: &Wiring<'scope>,
    appended: Flow<'scope, Appended>,
    recounted: Flow<'scope, Recounted>,
    sized: Flow<'scope, Arc<Job>>,
    members: &Arc<[usize]>,
) -> Flow<'scope, Result<RowGroup>> {
    let context = wiring.context.clone();
    let own = members.clone();
    let is_patched =
        move |local: u32| matches!(context.job().exports.get(own[local as usize]), Some(Export::Patched { .. }));
    let also_patched = is_patched.clone();
    let appended = appended.flat_map(move |own| is_patched(own.vocabulary).then_some(PageChange::Appended(own)));
    let recounted = recounted.flat_map(move |own| if also_patched(own.vocabulary) { by_page(own) } else { Vec::new() });
    let changes = appended.concat(recounted).deliver(|change| {
        let (vocabulary, page) = change.place();
        (u64::from(vocabulary + page), change.bytes())
    });
    let changes = changes.map(|change| {
        let bytes = change.bytes();
        (change.place(), Held::new(change, bytes))
    });
    let context = wiring.context.clone();
    let members = members.clone();
    let peers = sized.scope().peers() as u32;
    sized.join_epochs(changes, "PatchPages", move |_, _, changes| {
        let mut by_page = BTreeMap::<(u32, u32), Vec<Held<PageChange>>>::new();
        changes.into_iter().for_each(|(place, change)| by_page.entry(place).or_default().push(change));
        let mut files = Vec::new();
        for (local, &vocabulary) in (0..).zip(members.iter()) {
            let all = 0..context.learnt.borrow().sizes[vocabulary].div_ceil(PAGE).max(1);
            let own = all.filter(|page| (local + page) % peers == context.worker as u32);
            let pages: Vec<_> = own.map(|page| (page, by_page.remove(&(local, page)).unwrap_or_default())).collect();
            files.push((vocabulary, pages));
        }
        let context = context.clone();
        files.into_iter().flat_map(move |(vocabulary, pages)| patch_file(context.clone(), vocabulary, pages))
    })
}

fn by_page(Recounted { vocabulary, places, changes }: Recounted) -> Vec<PageChange> {
    let last = places.iter().max().map_or(0, |place| place / PAGE);
    let mut pages = vec![Recounted { vocabulary, ..Recounted::default() }; last as usize + 1];
    for (place, change) in places.into_iter().zip(changes) {
        let page = &mut pages[(place / PAGE) as usize];
        page.places.push(place);
        page.changes.push(change);
    }
    pages.into_iter().filter(|page| !page.places.is_empty()).map(PageChange::Recounted).collect()
}

/// This worker's row groups of one vocabulary, if the job has that patched.
fn patch_file(
    context: Rc<Context>,
    vocabulary: usize,
    pages: Vec<(u32, Vec<Held<PageChange>>)>,
) -> Box<dyn Iterator<Item = Result<RowGroup>>> {
    let earlier = match context.job().exports.get(vocabulary) {
        Some(Export::Patched { earlier }) if !pages.is_empty() => earlier.as_deref().map(Earlier::open).transpose(),
        _ => return Box::new(std::iter::empty()),
    };
    Box::new(pages.into_iter().map(move |(page, changes)| {
        let earlier = earlier.as_ref().map_err(Error::clone)?.as_ref();
        let earlier = earlier.filter(|earlier| (page as usize) < earlier.row_groups());
        patch_page(&context, vocabulary, page, earlier, changes.into_iter().map(Held::take))
    }))
}

/// `earlier` is the last commit's file, if that has the page.
fn patch_page(
    context: &Context,
    vocabulary: usize,
    page: u32,
    earlier: Option<&Earlier>,
    changes: impl Iterator<Item = PageChange>,
) -> Result<RowGroup> {
    let key = &context.plan().program.vocabularies[vocabulary].key;
    let mut counts = match earlier {
        Some(earlier) if context.job().earlier_ids.contains_key(&vocabulary) => vec![0; earlier.rows(page as usize)],
        Some(earlier) => earlier.column(page as usize, key.0.len())?.as_primitive::<Int64Type>().values().to_vec(),
        None => Vec::new(),
    };
    let mut appended = Vec::new();
    for change in changes {
        match change {
            PageChange::Appended(own) => appended.push(own),
            PageChange::Recounted(Recounted { places, changes, .. }) => {
                places.into_iter().zip(changes).for_each(|(place, change)| counts[(place % PAGE) as usize] += change);
            }
        }
    }
    appended.sort_by_key(|own| own.start);
    let mut keys = Keys::default();
    for own in appended {
        counts.extend(own.counts.unpack());
        if keys.is_empty() { keys = own.keys } else { keys.extend_from(&own.keys, 0..own.keys.len()) }
    }
    let mut values = key.to_arrays(&keys)?;
    let Some(earlier) = earlier else { return encode(context, vocabulary, page, values, counts) };
    if keys.is_empty() {
        let (target, pages) = target_of(context, vocabulary);
        let counts: ArrayRef = Arc::new(Int64Array::from(counts));
        let bytes = format_of(context.plan(), target).with_last_column(earlier, page as usize, &counts)?;
        return Ok(Part::new(target, page.into(), pages, bytes.into()));
    }
    for (column, new) in values.iter_mut().enumerate() {
        let old = arrow_cast::cast(&earlier.column(page as usize, column)?, new.data_type()).map_err(arrow_error)?;
        *new = arrow_select::concat::concat(&[&old, new]).map_err(arrow_error)?;
    }
    encode(context, vocabulary, page, values, counts)
}

/// A vocabulary's file, and how many pages it has.
fn target_of(context: &Context, vocabulary: usize) -> (Target, u64) {
    let learnt = context.learnt.borrow();
    let first_id = learnt.offsets[vocabulary] + u64::from(context.plan().program.vocabularies[vocabulary].first_id());
    let size = learnt.sizes[vocabulary];
    (Target::Unique { vocabulary, first_id, size }, size.div_ceil(PAGE).max(1).into())
}

fn encode(
    context: &Context,
    vocabulary: usize,
    page: u32,
    mut columns: Vec<ArrayRef>,
    counts: Vec<i64>,
) -> Result<RowGroup> {
    let (target, pages) = target_of(context, vocabulary);
    columns.push(Arc::new(Int64Array::from(counts)));
    let bytes = format_of(context.plan(), target).encode(columns.into_iter().map(Ok))?;
    Ok(Part::new(target, page.into(), pages, bytes.into()))
}
