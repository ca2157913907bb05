// What the kernels share. They use no warp intrinsics, so that the tests can also run them on plain threads, and each
// parameter is eight bytes wide.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#ifdef __CUDACC__
#define KERNEL extern "C" __global__ void
#define DEVICE static __device__ __forceinline__
// A kernel has at most one.
#define SHARED(Type, name) __shared__ Type name
// For a word that other threads change with atomics.
#define PEEK(address) (*(volatile const u64*)(address))
#endif

// The host launches no larger block.
#define MOST_THREADS 256

#define FOR_EACH(index, count) \
    for (u64 index = (u64)blockIdx.x * blockDim.x + threadIdx.x; index < (count); index += (u64)gridDim.x * blockDim.x)

// An unsigned number of 1, 2, 4 or 8 bytes.
DEVICE u64 load_word(const u8* words, u64 width, u64 index) {
    switch (width) {
        case 1: return words[index];
        case 2: return ((const u16*)words)[index];
        case 4: return ((const u32*)words)[index];
        default: return ((const u64*)words)[index];
    }
}

// MurmurHash3's last step.
DEVICE u32 avalanche(u32 x) {
    x = (x ^ x >> 16) * 0x85ebca6bu;
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return x ^ x >> 16;
}
