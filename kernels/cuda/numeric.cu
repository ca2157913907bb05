// Fill, clip, log and scale in one pass. The twin is numeric.rs, operation for operation, so this must be compiled with
// no fused multiply-add.
#include "common.cuh"

enum Step { FILL = 1, CLIP = 2, LOG = 4, SCALE = 8, SCALE_WIDE = 16 };

struct Chain {
    u64 steps, fill, low, high;
    double offset, origin, unit;
};

template <typename T>
DEVICE T from_bits(u64 bits) {
    T value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

DEVICE u64 bits_of(double value) {
    u64 bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

DEVICE float natural_log(float x) {
    const u64 one = 0x3ff0000000000000ull, root_half = 0x3fe6a09e667f3bcdull, fraction = (1ull << 52) - 1;
    const float infinity = from_bits<float>(0x7f800000);
    if (!(x > 0 && x < infinity)) return x == 0 ? -infinity : x == infinity ? x : from_bits<float>(0x7fc00000);
    u64 bits = bits_of(x) + (one - root_half);
    double k = (int)(bits >> 52) - 1023, m = from_bits<double>((bits & fraction) + root_half);
    double s = (m - 1) / (m + 1), z = s * s;
    double series = 1 + z * (1. / 3 + z * (1. / 5 + z * (1. / 7 + z * (1. / 9 + z * (1. / 11 + z * (1. / 13))))));
    return (float)(k * 0.693147180559945309417 + 2 * s * series);
}

template <typename T>
DEVICE void scale_and_store(T value, Chain chain, u8* results, u64 row) {
    if (!(chain.steps & SCALE)) {
        ((T*)results)[row] = value;
        return;
    }
    double scaled = ((double)value - chain.origin) / chain.unit;
    if (chain.steps & SCALE_WIDE) {
        ((double*)results)[row] = scaled;
    } else {
        ((float*)results)[row] = (float)scaled;
    }
}

template <typename T>
DEVICE void run_chain(u64 rows, const u8* values, const u64* valid, Chain chain, u8* results) {
    T fill = from_bits<T>(chain.fill), low = from_bits<T>(chain.low), high = from_bits<T>(chain.high);
    FOR_EACH(row, rows) {
        T value = ((const T*)values)[row];
        if ((chain.steps & FILL) && (value != value || (valid && !(valid[row / 64] >> row % 64 & 1)))) value = fill;
        if (chain.steps & CLIP) {
            value = value < low ? low : value;
            value = value > high ? high : value;
        }
        if (chain.steps & LOG) {
            scale_and_store(natural_log((float)value + (float)chain.offset), chain, results, row);
        } else {
            scale_and_store(value, chain, results, row);
        }
    }
}

// `type` is `Number::CODE` of numeric.rs.
KERNEL map_numbers(u64 rows, const u8* values, u64 type, const u64* valid, u64 steps, u64 fill, u64 low, u64 high,
                   double offset, double origin, double unit, u8* results) {
    Chain chain = {steps, fill, low, high, offset, origin, unit};
    switch (type) {
        case 0: return run_chain<signed char>(rows, values, valid, chain, results);
        case 1: return run_chain<short>(rows, values, valid, chain, results);
        case 2: return run_chain<int>(rows, values, valid, chain, results);
        case 3: return run_chain<i64>(rows, values, valid, chain, results);
        case 4: return run_chain<u8>(rows, values, valid, chain, results);
        case 5: return run_chain<u16>(rows, values, valid, chain, results);
        case 6: return run_chain<u32>(rows, values, valid, chain, results);
        case 7: return run_chain<u64>(rows, values, valid, chain, results);
        case 8: return run_chain<float>(rows, values, valid, chain, results);
        case 9: return run_chain<double>(rows, values, valid, chain, results);
    }
}
