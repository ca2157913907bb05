//! A worker's spill file. It is written at its end, and gives back the room of whatever has been read.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::rc::{Rc, Weak};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Exhausted, with_memory};

/// Records of at least this size get whole pages, which can be given back.
const LARGE: u64 = 32 << 10;
const PAGE: u64 = 4 << 10;

thread_local! {
    static OPEN: RefCell<Weak<Scratch>> = const { RefCell::new(Weak::new()) };
}

pub(crate) struct Scratch {
    file: File,
    end: Cell<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Place {
    offset: u64,
    bytes: u64,
}

fn or_raise<T>(outcome: io::Result<T>) -> T {
    outcome.unwrap_or_else(|error| Exhausted::Scratch(error).raise())
}

impl Scratch {
    /// The file lasts while something is in it.
    pub fn open() -> Rc<Self> {
        OPEN.with_borrow_mut(|open| {
            open.upgrade().unwrap_or_else(|| {
                let file = or_raise(with_memory(|memory| tempfile::tempfile_in(&memory.limits.scratch)));
                let scratch = Rc::new(Self { file, end: Cell::new(0) });
                *open = Rc::downgrade(&scratch);
                scratch
            })
        })
    }

    /// `size` is about how many bytes it will take.
    pub fn put(&self, item: &impl Serialize, size: usize) -> Place {
        let (mut record, mut file) = (Vec::with_capacity(size + PAGE as usize), &self.file);
        or_raise(bincode::serialize_into(&mut record, item).map_err(io::Error::other));
        let bytes = record.len() as u64;
        let unit = if bytes >= LARGE { PAGE } else { 1 };
        let offset = self.end.get().next_multiple_of(unit);
        self.end.set((offset + bytes).next_multiple_of(unit));
        or_raise(file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(&record)));
        Place { offset, bytes }
    }

    /// A record can be taken once.
    pub fn take<D: DeserializeOwned>(&self, Place { offset, bytes }: Place) -> D {
        let (mut record, mut file) = (vec![0; bytes as usize], &self.file);
        or_raise(file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut record)));
        #[cfg(target_os = "linux")]
        if bytes >= LARGE {
            use rustix::fs::{FallocateFlags, fallocate};
            // Where the file system cannot, the room comes back when the file is closed.
            _ = fallocate(
                file,
                FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
                offset,
                bytes.next_multiple_of(PAGE),
            );
        }
        or_raise(bincode::deserialize(&record).map_err(io::Error::other))
    }
}
