//! Keeps a process within a memory limit. What waits for its epoch goes to disk once there is no room, and a worker stops
//! producing while its peers are behind.

mod held;
pub(crate) mod pace;
mod scratch;

use std::cell::{Cell, OnceCell};
use std::path::PathBuf;
use std::sync::Arc;

pub use self::held::Held;
pub(crate) use self::held::make_room;
pub(crate) use self::scratch::{Place, Scratch};

/// How the workers of one process share its memory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// How many they are.
    pub workers: usize,
    /// Bytes for tables and for what waits, together.
    pub room: usize,
    /// The most that tables may take of that. Past it they are sorted and spill too.
    pub tables: usize,
    /// How many bytes a worker may have sent that have not arrived.
    pub in_flight: usize,
    /// Where spill files go. They have no names, so the system removes them however the process ends.
    pub scratch: PathBuf,
}

impl Default for Limits {
    fn default() -> Self {
        Self { workers: 1, room: usize::MAX, tables: usize::MAX, in_flight: 256 << 20, scratch: std::env::temp_dir() }
    }
}

/// The memory of one process's workers. Operators on a worker that has [joined](Self::join) none have no limit.
#[derive(Debug)]
pub struct Memory {
    limits: Limits,
}

/// Why a worker cannot go on. No operator can return an error, so it unwinds with this as its payload.
#[derive(Debug)]
#[non_exhaustive]
pub enum Exhausted {
    /// A table that has outgrown the memory, by its name and its bytes. Tables spill, so no operator raises it.
    Tables(String, usize),
    /// A spill file could not be written or read.
    Scratch(std::io::Error),
    /// A stored run could not be written or read.
    #[doc(hidden)]
    Runs(Box<dyn std::error::Error + Send + Sync>),
}

impl Exhausted {
    pub(crate) fn raise(self) -> ! {
        std::panic::resume_unwind(Box::new(self))
    }
}

thread_local! {
    static JOINED: OnceCell<Arc<Memory>> = const { OnceCell::new() };
    /// What this worker's waiting data takes.
    static WAITING: Cell<usize> = const { Cell::new(0) };
}

fn with_memory<R>(work: impl FnOnce(&Memory) -> R) -> R {
    JOINED.with(|memory| work(memory.get_or_init(|| Memory::new(Limits::default()))))
}

impl Memory {
    /// To be shared by the workers.
    pub fn new(limits: Limits) -> Arc<Self> {
        Arc::new(Self { limits })
    }

    /// Call it on each worker's thread, before building its dataflow.
    pub fn join(self: &Arc<Self>) {
        JOINED.with(|memory| _ = memory.set(self.clone()));
    }
}

/// How much may wait on this worker.
fn room() -> usize {
    with_memory(|memory| memory.limits.room / memory.limits.workers)
}

/// How much may wait on all workers of this process together.
pub(crate) fn room_of_process() -> usize {
    with_memory(|memory| memory.limits.room)
}

/// How much of its room this worker's tables may take.
pub(crate) fn room_for_tables() -> usize {
    with_memory(|memory| memory.limits.tables / memory.limits.workers)
}

/// Where spill files go.
pub(crate) fn scratch_folder() -> PathBuf {
    with_memory(|memory| memory.limits.scratch.clone())
}

pub(crate) fn is_full() -> bool {
    WAITING.get() > room()
}

/// Bins go to disk together. With less than this in them, each would have too little there to read it back fast.
pub(crate) fn least_spill() -> usize {
    (room() / 2).max(with_memory(|memory| memory.limits.in_flight))
}

/// Counts bytes as waiting for as long as it lives.
#[derive(Debug, Default)]
pub(crate) struct Charge(usize);

impl Charge {
    pub fn add(&mut self, bytes: usize) {
        self.0 += bytes;
        WAITING.set(WAITING.get() + bytes);
    }

    pub fn set(&mut self, bytes: usize) {
        WAITING.set(WAITING.get() + bytes - self.0);
        self.0 = bytes;
    }

    pub fn bytes(&self) -> usize {
        self.0
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        WAITING.set(WAITING.get() - self.0);
    }
}
