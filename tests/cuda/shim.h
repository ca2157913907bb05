// Lets a C++ compiler take the kernels. Each of a launch's threads is a real one, and all its blocks run at once. The
// atomics are relaxed, as CUDA's are, so that only a barrier orders anything.
#pragma once
#include <barrier>
#include <cstring>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#define KERNEL static void
#define DEVICE static inline
#define SHARED(Type, name) Type& name = *reinterpret_cast<Type*>(shim::block->shared(sizeof(Type)))
#define PEEK(address) __atomic_load_n(address, __ATOMIC_RELAXED)

struct Dimensions {
    unsigned x;
};
inline thread_local Dimensions threadIdx, blockIdx, blockDim, gridDim;

namespace shim {

struct Block {
    explicit Block(unsigned threads) : barrier(threads) {}

    // Shared memory starts with any content.
    unsigned char* shared(size_t bytes) {
        std::call_once(made, [&] { memory.assign(bytes, 0xa5); });
        return memory.data();
    }

    std::barrier<> barrier;
    std::once_flag made;
    std::vector<unsigned char> memory;
};
inline thread_local Block* block;

template <typename Kernel>
void launch(unsigned block_count, unsigned thread_count, Kernel kernel) {
    std::vector<std::unique_ptr<Block>> blocks;
    while (blocks.size() < block_count) blocks.push_back(std::make_unique<Block>(thread_count));
    std::vector<std::jthread> threads;
    // Last first, so that a result which depends on the order of the rows shows.
    for (unsigned index = block_count * thread_count; index-- > 0;) {
        threads.emplace_back([&, index] {
            threadIdx = {index % thread_count}, blockIdx = {index / thread_count};
            blockDim = {thread_count}, gridDim = {block_count};
            block = blocks[blockIdx.x].get();
            kernel();
            block->barrier.arrive_and_drop();
        });
    }
}

}  // namespace shim

inline void __syncthreads() { shim::block->barrier.arrive_and_wait(); }

inline int __popc(unsigned word) { return __builtin_popcount(word); }

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }

template <typename T>
T atomicAdd(T* address, T value) {
    return __atomic_fetch_add(address, value, __ATOMIC_RELAXED);
}

template <typename T>
T atomicOr(T* address, T value) {
    return __atomic_fetch_or(address, value, __ATOMIC_RELAXED);
}

template <typename T>
T atomicCAS(T* address, T expected, T value) {
    __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}

template <typename T>
T atomicMin(T* address, T value) {
    T old = PEEK(address);
    while (value < old && !__atomic_compare_exchange_n(address, &old, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
    return old;
}
