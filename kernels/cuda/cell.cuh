// A key, laid out as in keys.rs.
#pragma once
#include "common.cuh"

#define NULL_TAG 0x40
#define LONG_TAG 0x80
#define LENGTH_BYTES 8

struct alignas(16) Cell {
    u64 low, high;
};

DEVICE u32 tag_of(Cell cell) { return (u32)(cell.high >> 56); }

// Where a long value's length is in its arena. Its bytes follow.
DEVICE u64 place_of(Cell cell) { return cell.high << 8 >> 8; }

// Byte by byte, since the arena is not aligned.
DEVICE u64 length_at(const u8* entry) {
    u64 length = 0;
    for (int byte = 0; byte < LENGTH_BYTES; byte++) length |= (u64)entry[byte] << 8 * byte;
    return length;
}

DEVICE bool are_equal(Cell a, const u8* a_arena, Cell b, const u8* b_arena) {
    if (a.low != b.low) return false;
    if (tag_of(a) != LONG_TAG || tag_of(b) != LONG_TAG) return a.high == b.high;
    const u8 *left = a_arena + place_of(a), *right = b_arena + place_of(b);
    // The lengths come first, so the loop ends before the shorter value does.
    for (u64 byte = 0, end = LENGTH_BYTES + length_at(left); byte < end; byte++) {
        if (left[byte] != right[byte]) return false;
    }
    return true;
}

DEVICE u64 fold(u64 a, u64 b) { return a * b ^ __umul64hi(a, b); }

DEVICE u32 hash_of(Cell cell) {
    if (tag_of(cell) == LONG_TAG) return (u32)(cell.low >> 32);
    return (u32)(fold(fold(cell.low ^ 0x243f6a8885a308d3ull, cell.high ^ 0x13198a2e03707345ull), 0x9e3779b97f4a7c15ull) >> 32);
}
