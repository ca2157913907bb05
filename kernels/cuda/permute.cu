// The shuffle's Feistel network. The twin is permute.rs.
#include "common.cuh"

#define ROUNDS 6

KERNEL shuffle_positions(u64 rows, u64 first, u64 length, u64 column_bits, u64 grid_rows, const u32* keys, u64* positions) {
    u32 mask = (1u << column_bits) - 1;
    FOR_EACH(index, rows) {
        u64 point = first + index;
        do {
            u32 row = (u32)(point >> column_bits), column = (u32)point & mask;
            for (int round = 0; round < ROUNDS; round++) {
                row += (u32)(avalanche(column ^ keys[2 * round]) * grid_rows >> 32);
                if (row >= grid_rows) row -= (u32)grid_rows;
                column ^= avalanche(row ^ keys[2 * round + 1]) & mask;
            }
            point = (u64)row << column_bits | column;
        } while (point >= length);
        positions[index] = point;
    }
}
