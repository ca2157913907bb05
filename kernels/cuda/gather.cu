// From codes to ids. The twin is codes.rs.
#include "common.cuh"

// `table[code]` for the chosen rows, or without a choice for all.
KERNEL gather_ids(u64 rows, const u32* chosen, const u8* codes, u64 width, const u32* table, u32* ids) {
    FOR_EACH(row, rows) ids[row] = table[load_word(codes, width, chosen ? chosen[row] : row)];
}
