//! Back-pressure, which timely does not have. Receivers acknowledge what arrives, and a worker that has too much on its way
//! pauses the operators that produce of their own accord. Those that consume never pause, so nothing can wait in a circle.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use timely::scheduling::Activator;

use super::with_memory;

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
pub fn end_turn() {
    TURN_ENDED.set(true);
}

pub(crate) fn has_turn_ended() -> bool {
    TURN_ENDED.take()
}

pub(crate) fn sent(bytes: usize) {
    IN_FLIGHT.set(IN_FLIGHT.get() + bytes);
}

pub(crate) fn acknowledged(bytes: usize) {
    IN_FLIGHT.set(IN_FLIGHT.get() - bytes);
    if !is_ahead() {
        PAUSED.take().iter().for_each(|producer| producer.activate());
    }
}
