//! The shapes of operator that the others are built from.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use differential_dataflow::lattice::Lattice;
use timely::dataflow::Stream;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::OutputBuilder;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::generic::operator::empty;
use timely::dataflow::operators::{Capability, InputCapability, Operator};
use timely::order::TotalOrder;
use timely::progress::Timestamp;
use timely::scheduling::Activator;

use crate::memory::pace;
use crate::phases::Phase;

/// How long an operator works before it lets those downstream consume, and free, what it has made.
const TURN: Duration = Duration::from_millis(2);

/// A timestamp with one order, since ids are appended one epoch after another.
pub trait Epoch: Timestamp + Lattice + TotalOrder {}

impl<T: Timestamp + Lattice + TotalOrder> Epoch for T {}

/// A stream whose items are whole batches.
pub type Batches<'scope, T, D> = Stream<'scope, T, Vec<D>>;

/// Local operators over batches. None moves data between workers.
pub trait Epochs<'scope, T: Epoch, D: 'static>: Sized {
    /// Waits until an epoch is complete in both streams, then sends what `logic` yields for it, a little at a time.
    /// Epochs are taken in order; one that brought this worker nothing is skipped.
    fn join_epochs<E: 'static, I: Iterator + 'static>(
        self,
        other: Batches<'scope, T, E>,
        name: &str,
        logic: impl FnMut(&T, Vec<D>, Vec<E>) -> I + 'static,
    ) -> Batches<'scope, T, I::Item>;

    /// [`join_epochs`](Self::join_epochs) for one stream.
    fn per_epoch<I: Iterator + 'static>(
        self,
        name: &str,
        logic: impl FnMut(&T, Vec<D>) -> I + 'static,
    ) -> Batches<'scope, T, I::Item>;

    /// Hands each item, as it arrives, to `logic` with its epoch.
    fn with_epoch<R: 'static>(
        self,
        name: &str,
        logic: impl FnMut(&T, D, &mut Vec<R>) + 'static,
    ) -> Batches<'scope, T, R>;

    /// Hands each item, as it arrives, to `logic`, which fills two outputs.
    fn fork<A: 'static, B: 'static>(
        self,
        name: &str,
        logic: impl FnMut(D, &mut Vec<A>, &mut Vec<B>) + 'static,
    ) -> (Batches<'scope, T, A>, Batches<'scope, T, B>);
}

struct Waiting<T: Epoch, D, E> {
    capability: Capability<T>,
    items: Vec<D>,
    others: Vec<E>,
}

fn waiting_at<'a, T: Epoch, D, E>(
    epochs: &'a mut BTreeMap<T, Waiting<T, D, E>>,
    time: &InputCapability<T>,
) -> &'a mut Waiting<T, D, E> {
    let capability = capability_of(time);
    epochs.entry(capability.time().clone()).or_insert(Waiting { capability, items: Vec::new(), others: Vec::new() })
}

fn capability_of<T: Epoch>(time: &InputCapability<T>) -> Capability<T> {
    time.retain_least(0).expect("a message with data has a time")
}

/// Keeps an operator from its next epoch until a later operator on the same worker has finished the last one.
#[derive(Default)]
pub(crate) struct Gate {
    is_closed: Cell<bool>,
    stopped: Cell<Option<Rc<Activator>>>,
}

impl Gate {
    pub fn close(&self) {
        self.is_closed.set(true);
    }

    pub fn open(&self) {
        self.is_closed.set(false);
        if let Some(operator) = self.stopped.take() {
            operator.activate();
        }
    }

    fn stops(&self, operator: &Rc<Activator>) -> bool {
        if self.is_closed.get() {
            self.stopped.set(Some(operator.clone()));
        }
        self.is_closed.get()
    }
}

/// [`Epochs::join_epochs`], which starts no epoch while the gate is closed.
pub(crate) fn join_behind<'scope, T: Epoch, D: 'static, E: 'static, I: Iterator + 'static>(
    gate: Rc<Gate>,
    items: Batches<'scope, T, D>,
    other: Batches<'scope, T, E>,
    name: &str,
    mut logic: impl FnMut(&T, Vec<D>, Vec<E>) -> I + 'static,
) -> Batches<'scope, T, I::Item> {
    let scope = items.scope();
    let phase = Phase::being_built();
    items.binary_frontier(other, Pipeline, Pipeline, name, |_, info| {
        let activator = Rc::new(scope.activator_for(info.address));
        let mut epochs = BTreeMap::new();
        let mut current: Option<(Capability<T>, I)> = None;
        move |(items, items_frontier), (others, others_frontier), output| {
            phase.enter();
            items.for_each(|time, data| waiting_at(&mut epochs, &time).items.append(data));
            others.for_each(|time, data| waiting_at(&mut epochs, &time).others.append(data));
            let started = Instant::now();
            while !pace::has_turn_ended() && started.elapsed() < TURN {
                if let Some((capability, results)) = &mut current {
                    if pace::pauses(&activator) {
                        return;
                    }
                    match results.next() {
                        Some(result) => output.session(capability).give_container(&mut vec![result]),
                        None => current = None,
                    }
                    continue;
                }
                if gate.stops(&activator) {
                    return;
                }
                let complete = |time: &T| !items_frontier.less_equal(time) && !others_frontier.less_equal(time);
                let Some(first) = epochs.first_entry().filter(|first| complete(first.key())) else { return };
                let Waiting { capability, items, others } = first.remove();
                let results = logic(capability.time(), items, others);
                current = Some((capability, results));
            }
            activator.activate();
        }
    })
}

/// Sends what `logic` yields for each item, and lets the operators downstream work after each result.
pub fn one_at_a_time<'scope, T: Epoch, D: 'static, I: Iterator + 'static>(
    items: Batches<'scope, T, D>,
    name: &str,
    mut logic: impl FnMut(D) -> I + 'static,
) -> Batches<'scope, T, I::Item> {
    let scope = items.scope();
    let phase = Phase::being_built();
    items.unary(Pipeline, name, |_, info| {
        let activator = Rc::new(scope.activator_for(info.address));
        let mut waiting = VecDeque::new();
        let mut current: Option<(Capability<T>, I)> = None;
        move |input, output| {
            phase.enter();
            input.for_each(|time, data| waiting.extend(data.drain(..).map(|item| (capability_of(&time), item))));
            if current.is_none() {
                current = waiting.pop_front().map(|(capability, item)| (capability, logic(item)));
            }
            let Some((capability, results)) = &mut current else { return };
            if pace::pauses(&activator) {
                return;
            }
            match results.next() {
                Some(result) => output.session(capability).give_container(&mut vec![result]),
                None => current = None,
            }
            activator.activate();
        }
    })
}

impl<'scope, T: Epoch, D: 'static> Epochs<'scope, T, D> for Batches<'scope, T, D> {
    fn join_epochs<E: 'static, I: Iterator + 'static>(
        self,
        other: Batches<'scope, T, E>,
        name: &str,
        logic: impl FnMut(&T, Vec<D>, Vec<E>) -> I + 'static,
    ) -> Batches<'scope, T, I::Item> {
        join_behind(Rc::default(), self, other, name, logic)
    }

    fn per_epoch<I: Iterator + 'static>(
        self,
        name: &str,
        mut logic: impl FnMut(&T, Vec<D>) -> I + 'static,
    ) -> Batches<'scope, T, I::Item> {
        let nothing: Batches<'scope, T, ()> = empty(self.scope());
        self.join_epochs(nothing, name, move |time, items, _| logic(time, items))
    }

    fn with_epoch<R: 'static>(
        self,
        name: &str,
        mut logic: impl FnMut(&T, D, &mut Vec<R>) + 'static,
    ) -> Batches<'scope, T, R> {
        let phase = Phase::being_built();
        self.unary(Pipeline, name, |_, _| {
            move |input, output| {
                phase.enter();
                input.for_each(|time, data| {
                    let capability = capability_of(&time);
                    let mut results = Vec::new();
                    data.drain(..).for_each(|item| logic(capability.time(), item, &mut results));
                    output.session(&capability).give_container(&mut results);
                });
            }
        })
    }

    fn fork<A: 'static, B: 'static>(
        self,
        name: &str,
        mut logic: impl FnMut(D, &mut Vec<A>, &mut Vec<B>) + 'static,
    ) -> (Batches<'scope, T, A>, Batches<'scope, T, B>) {
        let mut builder = OperatorBuilder::new(name.to_owned(), self.scope());
        let mut input = builder.new_input(self, Pipeline);
        let (first, first_stream) = builder.new_output();
        let (second, second_stream) = builder.new_output();
        let mut first = OutputBuilder::from(first);
        let mut second = OutputBuilder::from(second);
        let phase = Phase::being_built();
        builder.build(|_| {
            move |_| {
                phase.enter();
                let mut first = first.activate();
                let mut second = second.activate();
                input.for_each(|time, data| {
                    let mut firsts = Vec::new();
                    let mut seconds = Vec::new();
                    data.drain(..).for_each(|item| logic(item, &mut firsts, &mut seconds));
                    first.session(&time).give_container(&mut firsts);
                    second.session(&time).give_container(&mut seconds);
                });
            }
        });
        (first_stream, second_stream)
    }
}
