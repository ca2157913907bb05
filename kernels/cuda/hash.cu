// 32-bit MurmurHash3 (x86) of keys. The twin is bucket.rs.
#include "cell.cuh"

enum Encoding { BYTES, SIGNED, UNSIGNED, FLOAT };

DEVICE u32 rotate(u32 x, int bits) { return x << bits | x >> (32 - bits); }

// `block(at, count)` gives up to four bytes of the value as a little-endian number.
template <typename Block>
DEVICE u32 murmur(u64 length, u32 hash, Block block) {
    for (u64 at = 0; at < length; at += 4) {
        u32 count = length - at < 4 ? (u32)(length - at) : 4;
        hash ^= rotate(block(at, count) * 0xcc9e2d51u, 15) * 0x1b873593u;
        if (count == 4) hash = rotate(hash, 13) * 5 + 0xe6546b64u;
    }
    return avalanche(hash ^ (u32)length);
}

DEVICE u64 number_bits(u64 big_endian, u64 encoding) {
    const u64 sign = 1ull << 63;
    u64 word = 0;
    for (int byte = 0; byte < 8; byte++) word = word << 8 | (big_endian >> 8 * byte & 0xff);
    if (encoding == UNSIGNED) return word;
    return encoding == FLOAT && !(word & sign) ? ~word : word ^ sign;
}

DEVICE u32 hash_cell(Cell cell, const u8* arena, u64 encoding, u32 seed) {
    u64 length = tag_of(cell);
    if (length == NULL_TAG) return 0;
    if (length == LONG_TAG) {
        const u8* entry = arena + place_of(cell);
        return murmur(length_at(entry), seed, [=](u64 at, u32 count) {
            u32 block = 0;
            for (u32 byte = 0; byte < count; byte++) block |= (u32)entry[LENGTH_BYTES + at + byte] << 8 * byte;
            return block;
        });
    }
    // Without its tag, a short value is padded with zeros.
    u64 low = encoding == BYTES ? cell.low : number_bits(cell.low, encoding), high = cell.high << 8 >> 8;
    return murmur(length, seed, [=](u64 at, u32) { return (u32)((at < 8 ? low : high) >> 8 * (at % 8)); });
}

KERNEL hash_keys(u64 rows, const Cell* cells, const u8* arena, u64 encoding, const u32* seeds, u32* hashes) {
    FOR_EACH(row, rows) hashes[row] = hash_cell(cells[row], arena, encoding, seeds[row]);
}
