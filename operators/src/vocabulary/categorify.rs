//! Stable ids for values: joins routing, counting, ranking and encoding.

use std::rc::Rc;

use timely::dataflow::operators::vec::Map;

use super::encode::{Encoded, encode};
use super::nominate::nominate;
use super::rank::{Appended, Ranking, rank};
use super::route::route;
use super::settle::{Outcome, Owner, Recounted, Settled, settle_epochs};
use super::table::{Entries, VocabularySpec};
use crate::runs::{OwnRuns, RunStore, share};
use crate::{Batches, Distinct, Epoch, Epochs, phases};

/// The vocabularies of one [`Categorify::categorify`], for reading out with [`list`](Self::list).
pub struct Vocabularies<'scope, T: Epoch> {
    pub(crate) specs: Vec<VocabularySpec>,
    pub(crate) settled: Batches<'scope, T, Settled>,
    pub(crate) growth: Batches<'scope, T, (u32, u32)>,
}

impl<'scope, T: Epoch> Vocabularies<'scope, T> {
    /// Tells every worker of each vocabulary that has grown: its index, and where its ids now end.
    pub fn growth(&self) -> Batches<'scope, T, (u32, u32)> {
        self.growth.clone()
    }
}

/// Counting and encoding.
pub trait Categorify<'scope, T: Epoch> {
    /// Counts the values of each epoch, appends ids for those that newly qualify, and encodes the epoch's batches.
    ///
    /// New ids are ranked by count descending, then by value ascending. An id never moves and is never reused, even if
    /// its value's count falls to 0. Each result appears on the worker that held its batch. `updates` restores stored
    /// entries and retracts counts, from any worker. The values stay in memory, at their own length and about 10 bytes.
    fn categorify(
        self,
        specs: Vec<VocabularySpec>,
        updates: Option<Batches<'scope, T, Entries>>,
    ) -> (Batches<'scope, T, Encoded>, Vocabularies<'scope, T>);
}

impl<'scope, T: Epoch> Categorify<'scope, T> for Batches<'scope, T, Distinct> {
    fn categorify(
        self,
        specs: Vec<VocabularySpec>,
        updates: Option<Batches<'scope, T, Entries>>,
    ) -> (Batches<'scope, T, Encoded>, Vocabularies<'scope, T>) {
        let Counted { encoded, settled, growth, .. } = count(self, &specs, updates, Rc::<OwnRuns>::default());
        (encoded, Vocabularies { specs, settled, growth })
    }
}

/// What [`count`] gives.
pub struct Counted<'scope, T: Epoch> {
    /// On the workers that held the batches.
    pub encoded: Batches<'scope, T, Encoded>,
    /// On each owner, for each vocabulary of which it has had values.
    pub settled: Batches<'scope, T, Settled>,
    /// On the owners too.
    pub recounted: Batches<'scope, T, Recounted>,
    /// On the worker that has ranked them.
    pub appended: Batches<'scope, T, Appended>,
    /// As [`Vocabularies::growth`].
    pub growth: Batches<'scope, T, (u32, u32)>,
    /// Likewise, how many of a vocabulary's [free ids](RunStore::free_ids) have been given out. They are not `appended`.
    pub reused: Batches<'scope, T, (u32, u32)>,
}

/// [`Categorify::categorify`], on the runs of a store.
pub fn count<'scope, T: Epoch>(
    batches: Batches<'scope, T, Distinct>,
    specs: &[VocabularySpec],
    updates: Option<Batches<'scope, T, Entries>>,
    store: Rc<dyn RunStore>,
) -> Counted<'scope, T> {
    let worker = batches.scope().index();
    let places = share(worker, batches.scope().peers());
    let owner = Rc::new(Owner { worker, places, specs: specs.into(), store, gate: Rc::default() });
    let (deliveries, kept) = route(batches, updates);
    let (nominees, pending) = nominate(deliveries, owner.clone());
    phases::begin("rank ids");
    let Ranking { grants, appended, grown } = rank(nominees, specs, owner.store.clone());
    phases::begin("store ids");
    let outcomes = settle_epochs(pending, grants, owner);
    let (answers, others) = outcomes.fork("SortAnswers", |outcome, answers, others| match outcome {
        Outcome::Answer(answer) => answers.push(answer),
        other => others.push(other),
    });
    let (settled, recounted) = others.fork("SortSettled", |outcome, settled, recounted| match outcome {
        Outcome::Settled(own) => settled.push(own),
        Outcome::Recounted(own) if !own.places.is_empty() => recounted.push(own),
        _ => {}
    });
    let growth = grown.clone().map(|own| (own.vocabulary, own.end));
    let reused = grown.map(|own| (own.vocabulary, own.reused));
    Counted { encoded: encode(kept, answers), settled, recounted, appended, growth, reused }
}
