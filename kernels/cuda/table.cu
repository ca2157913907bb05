// A table from keys to slots, by open addressing. The twin is intern.rs.
//
// A bucket holds 32 bits of hash over an entry: 0 if it is empty, a slot plus 1, or while a batch is being added CLAIMED
// and the first row with that key. A batch passes through the four `intern_` kernels in turn, so that slots follow the
// order of first appearance however the threads are scheduled.
#include "cell.cuh"

#define CLAIMED 0x80000000u
#define ABSENT 0xffffffffu

// On the device, so that the next batch can start without a word from the host.
struct Totals {
    u64 slots, arena_bytes;
};

DEVICE u64 home_of(u32 hash, u64 bucket_count) { return hash * bucket_count >> 32; }

// Finds each row's bucket, and claims it if the key is new.
KERNEL intern_claim(u64 rows, const Cell* cells, const u8* arena, u64* buckets, u64 bucket_count, const Cell* known,
                    const u8* known_arena, u32* places) {
    FOR_EACH(row, rows) {
        Cell cell = cells[row];
        u32 hash = hash_of(cell);
        u64 claim = (u64)hash << 32 | CLAIMED | row, at = home_of(hash, bucket_count);
        for (;; at = (at + 1) & (bucket_count - 1)) {
            u64 bucket = PEEK(buckets + at);
            if (bucket == 0) bucket = atomicCAS(buckets + at, 0ull, claim);
            if (bucket == 0) break;
            if (bucket >> 32 != hash) continue;
            u32 entry = (u32)bucket;
            if (!(entry & CLAIMED)) {
                if (are_equal(cell, arena, known[entry - 1], known_arena)) break;
            } else if (are_equal(cell, arena, cells[entry ^ CLAIMED], arena)) {
                if (claim < bucket) atomicMin(buckets + at, claim);
                break;
            }
        }
        places[row] = (u32)at;
    }
}

// Notes each row's entry, and sets the bits of the rows that won their claims.
KERNEL intern_mark(u64 rows, const u64* buckets, const u32* places, u32* entries, u32* firsts) {
    FOR_EACH(row, rows) {
        entries[row] = (u32)buckets[places[row]];
        if (entries[row] == (CLAIMED | row)) atomicOr(firsts + row / 32, 1u << row % 32);
    }
}

struct Partial {
    u32 sums[MOST_THREADS];
};

// Gives each word of `firsts` the slot of its first set bit. It runs as one block.
KERNEL intern_number(u64 words, const u32* firsts, u32* first_slots, Totals* totals) {
    SHARED(Partial, partial);
    u64 share = (words + blockDim.x - 1) / blockDim.x, start = threadIdx.x * share;
    u64 end = start + share < words ? start + share : words;
    u32 own = 0, slot = (u32)totals->slots;
    for (u64 word = start; word < end; word++) own += __popc(firsts[word]);
    partial.sums[threadIdx.x] = own;
    __syncthreads();
    for (u32 thread = 0; thread < threadIdx.x; thread++) slot += partial.sums[thread];
    for (u64 word = start; word < end; word++) {
        first_slots[word] = slot;
        slot += __popc(firsts[word]);
    }
    if (threadIdx.x == blockDim.x - 1) totals->slots = slot;
}

// Turns entries into slots, and stores the new keys.
KERNEL intern_admit(u64 rows, const Cell* cells, const u8* arena, u64* buckets, Cell* known, u8* known_arena,
                    const u32* places, const u32* firsts, const u32* first_slots, Totals* totals, u32* entries) {
    FOR_EACH(row, rows) {
        u32 entry = entries[row], first = entry ^ CLAIMED;
        if (!(entry & CLAIMED)) {
            entries[row] = entry - 1;
            continue;
        }
        u32 slot = first_slots[first / 32] + __popc(firsts[first / 32] & ((1u << first % 32) - 1));
        entries[row] = slot;
        if (first != row) continue;
        Cell cell = cells[row];
        if (tag_of(cell) == LONG_TAG) {
            const u8* value = arena + place_of(cell);
            u64 bytes = LENGTH_BYTES + length_at(value), place = atomicAdd(&totals->arena_bytes, bytes);
            for (u64 byte = 0; byte < bytes; byte++) known_arena[place + byte] = value[byte];
            cell.high = (u64)LONG_TAG << 56 | place;
        }
        known[slot] = cell;
        buckets[places[row]] = (u64)hash_of(cell) << 32 | (slot + 1);
    }
}

KERNEL find_keys(u64 rows, const Cell* cells, const u8* arena, const u64* buckets, u64 bucket_count, const Cell* known,
                 const u8* known_arena, u32* slots) {
    FOR_EACH(row, rows) {
        Cell cell = cells[row];
        u32 hash = hash_of(cell), slot = ABSENT;
        for (u64 at = home_of(hash, bucket_count); buckets[at] != 0; at = (at + 1) & (bucket_count - 1)) {
            u32 candidate = (u32)buckets[at] - 1;
            if (buckets[at] >> 32 == hash && are_equal(cell, arena, known[candidate], known_arena)) {
                slot = candidate;
                break;
            }
        }
        slots[row] = slot;
    }
}

KERNEL move_buckets(u64 old_count, const u64* old_buckets, u64* buckets, u64 bucket_count) {
    FOR_EACH(index, old_count) {
        u64 bucket = old_buckets[index];
        if (bucket == 0) continue;
        u64 at = home_of((u32)(bucket >> 32), bucket_count);
        while (atomicCAS(buckets + at, 0ull, bucket) != 0) at = (at + 1) & (bucket_count - 1);
    }
}
