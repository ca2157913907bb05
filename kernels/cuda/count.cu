// Sums by slot. The twins are codes.rs and sums.rs.
#include "common.cuh"

#define HOT_SLOTS 1024
#define NO_SLOT 0xffffffffu

struct HotSums {
    u64 sums[HOT_SLOTS];
    u32 slots[HOT_SLOTS];
};

// Adds each row's weight, or else 1, to its slot's sum. The first slot to ask for a place in shared memory keeps it, and
// that is most often a hot one, whose rows then cost global memory one atomic a block. Negative weights wrap around.
KERNEL count_slots(u64 rows, const u8* slots, u64 width, const u64* weights, u64* sums) {
    SHARED(HotSums, hot);
    for (u32 place = threadIdx.x; place < HOT_SLOTS; place += blockDim.x) {
        hot.slots[place] = NO_SLOT;
        hot.sums[place] = 0;
    }
    __syncthreads();
    FOR_EACH(row, rows) {
        u32 slot = (u32)load_word(slots, width, row), place = slot % HOT_SLOTS;
        u32 keeper = atomicCAS(hot.slots + place, NO_SLOT, slot);
        u64 weight = weights ? weights[row] : 1;
        if (keeper == NO_SLOT || keeper == slot) {
            atomicAdd(hot.sums + place, weight);
        } else {
            atomicAdd(sums + slot, weight);
        }
    }
    __syncthreads();
    for (u32 place = threadIdx.x; place < HOT_SLOTS; place += blockDim.x) {
        if (hot.sums[place] != 0) atomicAdd(sums + hot.slots[place], hot.sums[place]);
    }
}

// Moves out those of so many sums, from slot `first` on, that are not 0. They come in no order.
KERNEL take_changes(u64 count, u64 first, u64* sums, u64* taken, u32* slots, u64* changes) {
    FOR_EACH(index, count) {
        u64 slot = first + index;
        if (sums[slot] == 0) continue;
        u64 place = atomicAdd(taken, 1ull);
        slots[place] = (u32)slot;
        changes[place] = sums[slot];
        sums[slot] = 0;
    }
}
