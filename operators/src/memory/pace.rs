//! Back-pressure, which timely does not have. Receivers acknowledge what arrives, and a worker that has too much on its way
//! pauses the operators that produce of their own accord. Those that consume never pause, so nothing can wait in a circle.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use timely::ExchangeData;
use timely::dataflow::operators::Exchange;
use timely::scheduling::Activator;

use super::with_memory;
use crate::{Batches, Epoch, Epochs};

thread_local! {
    static IN_FLIGHT: Cell<usize> = const { Cell::new(0) };
    static PAUSED: RefCell<Vec<Rc<Activator>>> = const { RefCell::new(Vec::new()) };
    static TURN_ENDED: Cell<bool> = const { Cell::new(false) };
}

fn is_ahead() -> bool {
    IN_FLIGHT.get() > with_memory(|memory| memory.limits.in_flight)
}

/// Whether a producer has to pause. If so, it is activated when it may go on.
pub(crate) fn pauses(producer: &Rc<Activator>) -> bool {
    let is_ahead = is_ahead();
    if is_ahead {
        PAUSED.with_borrow_mut(|paused| {
            paused.extend((!paused.iter().any(|other| Rc::ptr_eq(other, producer))).then(|| producer.clone()))
        });
    }
    is_ahead
}

/// For a producer whose item was quick to make, but will take much room once it is worked on.
pub(crate) fn end_turn() {
    TURN_ENDED.set(true);
}

pub(crate) fn has_turn_ended() -> bool {
    TURN_ENDED.take()
}

/// Sending large batches.
pub trait Deliver<'scope, T: Epoch, D> {
    /// An exchange that holds its senders back while the receivers are behind. `about` gives an item's worker, modulo
    /// their number, and its bytes.
    fn deliver(self, about: impl Fn(&D) -> (u64, usize) + 'static) -> Batches<'scope, T, D>;
}

impl<'scope, T: Epoch, D: ExchangeData> Deliver<'scope, T, D> for Batches<'scope, T, D> {
    fn deliver(self, about: impl Fn(&D) -> (u64, usize) + 'static) -> Self {
        let (sender, peers) = (self.scope().index() as u64, self.scope().peers() as u64);
        let (own, sent) = self.fork("Send", move |item, own, sent| match about(&item) {
            (receiver, _) if receiver % peers == sender => own.push(item),
            (receiver, bytes) => {
                IN_FLIGHT.set(IN_FLIGHT.get() + bytes);
                sent.push((receiver, (sender, bytes), item));
            }
        });
        let (items, receipts) =
            sent.exchange(|(receiver, ..)| *receiver).fork("Receive", |(_, receipt, item), items, receipts| {
                items.push(item);
                receipts.push(receipt);
            });
        receipts.exchange(|(sender, _)| *sender).with_epoch::<()>("Acknowledge", |_, (_, bytes), _| {
            IN_FLIGHT.set(IN_FLIGHT.get() - bytes);
            if !is_ahead() {
                PAUSED.take().iter().for_each(|producer| producer.activate());
            }
        });
        timely::dataflow::operators::Concat::concat(own, items)
    }
}
