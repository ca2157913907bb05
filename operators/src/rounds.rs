//! A loop in which the workers exchange messages in rounds, until one round has none.

use std::collections::BTreeMap;

use timely::ExchangeData;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Capability, Concat, ConnectLoop, Enter, Feedback, Leave, Operator};
use timely::order::Product;

use crate::{Batches, Epoch};

/// Each message comes with its worker. `logic` gets all that a round has brought this worker, if that is anything, and
/// gives those of the next. The result has no item, and an epoch is complete there once its rounds have ended.
pub(crate) fn in_rounds<'scope, T: Epoch, M: ExchangeData + Clone>(
    first: Batches<'scope, T, (usize, M)>,
    name: &str,
    mut logic: impl FnMut(&T, Vec<M>) -> Vec<(usize, M)> + 'static,
) -> Batches<'scope, T, ()> {
    let outer = first.scope();
    outer.iterative::<u64, _, _>(|inner| {
        let (handle, later) = inner.feedback(Product::new(T::Summary::default(), 1));
        let to_worker = Exchange::new(|(worker, _): &(usize, M)| *worker as u64);
        let sent = first.enter(inner).concat(later).unary_frontier(to_worker, name, |_, _| {
            let mut rounds = BTreeMap::<Product<T, u64>, (Capability<_>, Vec<M>)>::new();
            move |(input, frontier), output| {
                input.for_each(|time, messages| {
                    let capability = time.delayed(time.stamp().expect_singleton(), 0);
                    let (_, all) = rounds.entry(capability.time().clone()).or_insert((capability, Vec::new()));
                    all.extend(messages.drain(..).map(|(_, message)| message));
                });
                // A round that has not been worked on keeps the next of its epoch from being complete.
                for (time, (capability, messages)) in rounds.extract_if(.., |time, _| !frontier.less_equal(time)) {
                    let mut next = logic(&time.outer, messages);
                    output.session(&capability).give_container(&mut next);
                }
            }
        });
        sent.clone().connect_loop(handle);
        sent.flat_map(|_| None).leave(outer)
    })
}
