//! One item that waits, in memory or on disk.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::{Rc, Weak};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Charge, Place, Scratch, is_full};

/// An item that moves to disk if its worker runs out of room before it is taken.
pub struct Held<D>(Rc<Slot<D>>);

struct Slot<D>(Cell<Option<Stored<D>>>);

enum Stored<D> {
    Memory(Box<D>, Charge),
    Disk(Rc<Scratch>, Place),
}

trait Evict {
    fn evict(&self);
}

impl<D: Serialize> Evict for Slot<D> {
    fn evict(&self) {
        self.0.set(self.0.take().map(|stored| match stored {
            Stored::Memory(item, charge) => {
                let scratch = Scratch::open();
                let place = scratch.put(&item, charge.bytes());
                Stored::Disk(scratch, place)
            }
            on_disk => on_disk,
        }));
    }
}

thread_local! {
    /// Oldest first.
    static IN_MEMORY: RefCell<Vec<Weak<dyn Evict>>> = const { RefCell::new(Vec::new()) };
}

/// The newest items go first, since the oldest are the next to be taken.
pub(crate) fn make_room() {
    while is_full()
        && let Some(newest) = IN_MEMORY.with_borrow_mut(Vec::pop)
    {
        newest.upgrade().inspect(|slot| slot.evict());
    }
}

impl<D: Serialize + DeserializeOwned + 'static> Held<D> {
    /// `bytes` is about what the item takes in memory.
    pub fn new(item: D, bytes: usize) -> Self {
        let mut charge = Charge::default();
        charge.add(bytes);
        let slot = Rc::new(Slot(Cell::new(Some(Stored::Memory(Box::new(item), charge)))));
        IN_MEMORY.with_borrow_mut(|slots| {
            if slots.len() == slots.capacity() {
                slots.retain(|slot| slot.strong_count() > 0);
                slots.reserve(slots.len());
            }
            slots.push(Rc::downgrade(&slot) as Weak<dyn Evict>);
        });
        make_room();
        Self(slot)
    }

    /// The item.
    pub fn take(self) -> D {
        match self.0.0.take().expect("only `take` empties a slot") {
            Stored::Memory(item, _) => *item,
            Stored::Disk(scratch, place) => scratch.take(place),
        }
    }
}

impl<D> fmt::Debug for Held<D> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Held")
    }
}
