//! The part of an epoch's values that an owner works on at a time.

use serde::{Deserialize, Serialize};
use shardmill_kernels::{Keys, Packed, PackedCounts};

use crate::Held;
use crate::keyed::spills::Origins;
use crate::runs::{Count, Records};

/// Some of an owner's values, in order, with what the epoch and the runs say of them.
pub(super) struct Chunk {
    pub changes: Records<Count>,
    /// What is stored for each value. It is empty if there is no run.
    pub before: Vec<Count>,
    pub origins: Origins,
    /// The indices of the values that have been put forward, in rank order.
    pub nominated: Vec<u32>,
}

/// The same while it waits for its ids. That is when a commit holds most, so its numbers are packed.
#[derive(Serialize, Deserialize)]
pub(super) struct PackedChunk {
    keys: Keys,
    changes: (PackedCounts, Packed),
    before: (PackedCounts, Packed),
    origins: Origins,
    nominated: Packed,
}

fn pack(records: &[Count]) -> (PackedCounts, Packed) {
    let ids: Vec<u32> = records.iter().map(|record| record.id).collect();
    (PackedCounts::new(records.iter().map(|record| record.count)), Packed::new(&ids))
}

fn unpack((counts, ids): (PackedCounts, Packed)) -> Vec<Count> {
    counts.unpack().zip(ids.unpack()).map(|(count, id)| Count { count, id }).collect()
}

impl Chunk {
    #[inline]
    pub fn before(&self, index: usize) -> Count {
        self.before.get(index).copied().unwrap_or_default()
    }

    pub fn hold(self) -> Held<PackedChunk> {
        let Self { changes: Records { keys, records }, before, origins, nominated } = self;
        let own = PackedChunk {
            keys,
            changes: pack(&records),
            before: pack(&before),
            origins,
            nominated: Packed::new(&nominated),
        };
        let records: usize = [&own.changes, &own.before].iter().map(|(counts, ids)| counts.bytes() + ids.bytes()).sum();
        let bytes = own.keys.bytes() + records + own.origins.bytes() + own.nominated.bytes();
        Held::new(own, bytes)
    }
}

impl PackedChunk {
    pub fn unpack(self) -> Chunk {
        let Self { keys, changes, before, origins, nominated } = self;
        let changes = Records { keys, records: unpack(changes) };
        Chunk { changes, before: unpack(before), origins, nominated: nominated.unpack() }
    }
}
