//! Features of a key's earlier events, as they were at each row's time.
//!
//! The owner of a key sorts each epoch's events into runs that know their range of time. When the epoch is complete it
//! sweeps each key's rows along its events, and reads only the runs that a window reaches. A feature with no earliest
//! time starts from the key's *tail*: its totals as of the key's latest event.

pub(crate) mod answers;
pub(crate) mod batch;
pub(crate) mod event;
pub(crate) mod event_run;
mod gather;
mod lists;
pub(crate) mod look_up;
mod merge;
pub(crate) mod operator;
mod pass;
mod queue;
mod rewrite;
mod sorter;
pub(crate) mod store;

use std::rc::Rc;
use std::sync::Arc;

use shardmill_kernels::history::Spec;
use timely::dataflow::operators::vec::{Broadcast, Map};

use self::answers::Features;
use self::batch::{EventBatch, RowBatch};
use self::store::OwnStore;
use crate::epochs::one_at_a_time;
use crate::{Batches, Epoch};

/// Features of earlier events.
///
/// ```
/// use arrow_array::cast::AsArray;
/// use arrow_array::types::Int64Type;
/// use shardmill_operators::kernels::Keys;
/// use shardmill_operators::kernels::history::{Feature, Spec, Stat, Window};
/// use shardmill_operators::{EventBatch, History, RowBatch};
/// use timely::dataflow::operators::generic::operator::empty;
/// use timely::dataflow::operators::{Inspect, ToStream};
///
/// timely::example(|scope| {
///     let mut spec = Spec::default();
///     spec.features.push(Feature::new(Stat::Count, None, Window::Whole { delay: 0, reach: Some(10) }));
///     let users: Keys = [Some("ann"); 4].into_iter().collect();
///     let times = vec![1, 5, 5, 12];
///     let events = [EventBatch::new(users.clone(), times.clone().into(), Vec::new(), 0, 0)].to_stream(scope);
///     let rows = [RowBatch::new(0, users, times.into())].to_stream(scope).container::<Vec<_>>();
///     rows.history(events, empty(scope), spec).inspect(|features| {
///         assert_eq!(features.columns[0].as_primitive::<Int64Type>().values(), &[0, 1, 1, 2]);
///     });
/// });
/// ```
pub trait History<'scope, T: Epoch> {
    /// Gives each batch of rows its features, on the worker that held it.
    ///
    /// A row sees the events of its own epoch and of all earlier ones, less those of the sources that any worker has
    /// `removed` by then. A source is removed in a later epoch than its events, and its number is not used again. Events
    /// that tie go by the numbers of their sources.
    fn history(
        self,
        events: Batches<'scope, T, EventBatch>,
        removed: Batches<'scope, T, u64>,
        spec: Spec,
    ) -> Batches<'scope, T, Features>;
}

impl<'scope, T: Epoch> History<'scope, T> for Batches<'scope, T, RowBatch> {
    fn history(
        self,
        events: Batches<'scope, T, EventBatch>,
        removed: Batches<'scope, T, u64>,
        spec: Spec,
    ) -> Batches<'scope, T, Features> {
        let removed = removed.broadcast().map(Some);
        let (answers, _) = operator::with_store(self, events, removed, Arc::new(spec), Rc::<OwnStore>::default());
        one_at_a_time(answers, "TakeFeatures", |answers| answers)
    }
}
