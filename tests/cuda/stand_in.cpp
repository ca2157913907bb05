// A stand-in for libcuda.so, for tests only. It runs the real kernels over shim.h. Work on a stream happens only when the
// stream is waited for, so a missing wait gives a wrong result. A misuse of the interface aborts.
//
//   STAND_IN_GPUS      how many there are; 1 by default
//   STAND_IN_THREADS   the threads of a block; 4 by default
//   STAND_IN_LARGEST   allocations of more bytes fail, once the self-test is over
//   STAND_IN_LAUNCHES  the device fails after so many launches, once the self-test is over
//   STAND_IN_EAGER     a wait for one stream runs the others first
//   STAND_IN_WITHOUT   a function that does nothing, as if its calls had been removed
//   STAND_IN_LOG       a file that gets a line for each launch: the thread's name, the GPU and the kernel
#include <pthread.h>

#include <bit>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>

#include "shim.h"
// After the shim, which gives it its macros.
#include "all.cu"

namespace {

enum Status { SUCCESS = 0, OUT_OF_MEMORY = 2, NO_DEVICE = 100, NOT_FOUND = 500, LAUNCH_FAILED = 719 };
enum Attribute { THREADS_PER_BLOCK = 1, MULTIPROCESSORS = 16, THREADS_PER_MULTIPROCESSOR = 39 };

size_t setting(const char* name, size_t usual) { return getenv(name) ? strtoull(getenv(name), nullptr, 10) : usual; }

bool is_removed(const std::string& function) { return getenv("STAND_IN_WITHOUT") && function == getenv("STAND_IN_WITHOUT"); }

void require(bool holds, const char* rule) {
    if (holds) return;
    fprintf(stderr, "the CUDA stand-in was misused: %s\n", rule);
    abort();
}

// The self-test runs on the main thread, which has the program's name.
std::string thread_name() {
    char name[16];
    pthread_getname_np(pthread_self(), name, sizeof name);
    return name;
}

bool is_worker() { return thread_name().starts_with("timely"); }

// One time that an event was recorded.
struct Mark {
    struct Stream* stream;
    bool is_reached = false;
    std::chrono::steady_clock::time_point when{};
};
using Event = std::shared_ptr<Mark>;

struct Stream {
    int gpu;
    std::deque<std::function<void()>> queue{};
    std::thread::id owner = std::this_thread::get_id();

    void step() {
        auto work = std::move(queue.front());
        queue.pop_front();
        work();
    }
    void drain() {
        while (!queue.empty()) step();
    }
};

struct Region {
    size_t bytes;
    int gpu;
};
using Regions = std::map<uintptr_t, Region>;

std::mutex lock;
Regions device_memory, pinned_memory;
std::set<Stream*> streams;
size_t worker_launches;
thread_local int current = -1;

bool has_failed() { return worker_launches > setting("STAND_IN_LAUNCHES", -1); }

void require_within(const Regions& regions, const void* start, size_t bytes) {
    auto after = regions.upper_bound((uintptr_t)start);
    require(after != regions.begin(), "an address lies in memory of the right kind");
    auto [base, region] = *--after;
    require((uintptr_t)start + bytes <= base + region.bytes, "an address lies in memory of the right kind");
    require(region.gpu == current, "memory belongs to the current context");
}

int allocate(Regions& regions, void** address, size_t bytes) {
    require(bytes > 0 && current >= 0, "an allocation has a size and a context");
    *address = memset(malloc(bytes), 0xa5, bytes);
    regions[(uintptr_t)*address] = {bytes, current};
    return SUCCESS;
}

int release(Regions& regions, void* address) {
    for (Stream* stream : streams) {
        bool is_idle = stream->owner != std::this_thread::get_id() || stream->queue.empty();
        require(is_idle || is_removed("cuStreamSynchronize"), "memory is freed only after a wait");
    }
    require(regions.erase((uintptr_t)address), "only an allocation is freed");
    free(address);
    return SUCCESS;
}

int enqueue(Stream* stream, std::function<void()> work) {
    require(streams.contains(stream) && stream->gpu == current, "a stream belongs to the current context");
    stream->queue.push_back(std::move(work));
    return SUCCESS;
}

int copy(const Regions& to_kind, void* to, const Regions& from_kind, const void* from, size_t bytes, Stream* stream) {
    require_within(to_kind, to, bytes);
    require_within(from_kind, from, bytes);
    return enqueue(stream, [=] { memcpy(to, from, bytes); });
}

template <typename Parameter>
Parameter read_parameter(void* word) {
    require(word, "a kernel gets all its parameters");
    Parameter parameter = std::bit_cast<Parameter>(*(u64*)word);
    if constexpr (std::is_pointer_v<Parameter>) {
        if (parameter) require_within(device_memory, parameter, 0);
    }
    return parameter;
}

// Binds a kernel to its parameters as they are at the launch.
using Binder = std::function<std::function<void()>(void**)>;

template <typename... Parameters>
Binder binder(void (*kernel)(Parameters...)) {
    return [kernel](void** words) {
        auto next = [&] { return *words++; };
        std::tuple<Parameters...> parameters{read_parameter<Parameters>(next())...};
        require(!*words, "a kernel gets no more than its parameters");
        return [=] { std::apply(kernel, parameters); };
    };
}

#define NAMED(kernel) {#kernel, binder(kernel)}
using Kernels = std::map<std::string, Binder>;
const Kernels kernels = {
    NAMED(count_slots),  NAMED(find_keys),    NAMED(gather_ids),        NAMED(hash_keys),
    NAMED(intern_admit), NAMED(intern_claim), NAMED(intern_mark),       NAMED(intern_number),
    NAMED(map_numbers),  NAMED(move_buckets), NAMED(shuffle_positions), NAMED(take_changes),
};

struct Function {
    int gpu;
    Kernels::const_iterator kernel;
};
std::deque<Function> functions;

}  // namespace

#define ENTRY(name, parameters, ...)             \
    extern "C" int name parameters {             \
        std::lock_guard guard(lock);             \
        if (is_removed(#name)) return SUCCESS;   \
        __VA_ARGS__;                             \
        return SUCCESS;                          \
    }

ENTRY(cuInit, (unsigned), if (setting("STAND_IN_GPUS", 1) == 0) return NO_DEVICE)
ENTRY(cuGetErrorString, (int, const char** text), *text = "unspecified launch failure")
ENTRY(cuDeviceGetCount, (int* count), *count = setting("STAND_IN_GPUS", 1))
ENTRY(cuDeviceGet, (int* device, int ordinal), *device = ordinal)
ENTRY(cuDeviceGetName, (char* name, int bytes, int), snprintf(name, bytes, "stand-in"))
ENTRY(cuDeviceGetAttribute, (int* value, int attribute, int), {
    int threads = setting("STAND_IN_THREADS", 4);
    *value = std::map<int, int>{{THREADS_PER_BLOCK, threads}, {THREADS_PER_MULTIPROCESSOR, threads}, {MULTIPROCESSORS, 2}}.at(attribute);
})
ENTRY(cuDevicePrimaryCtxRetain, (uintptr_t* context, int device), *context = device + 1)
ENTRY(cuCtxSetCurrent, (uintptr_t context), current = context - 1)

ENTRY(cuModuleLoadData, (const char** module, const char* ptx), *module = ptx)
ENTRY(cuModuleGetFunction, (Function** function, const char* ptx, const char* name), {
    if (!kernels.contains(name) || !strstr(ptx, (std::string(".entry ") + name + "(").c_str())) return NOT_FOUND;
    *function = &functions.emplace_back(Function{current, kernels.find(name)});
})
ENTRY(cuLaunchKernel,
      (Function* function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned, unsigned, Stream* stream,
       void** words, void**), {
    require(function->gpu == current && blocks > 0 && threads <= setting("STAND_IN_THREADS", 4), "a launch suits its GPU");
    if (FILE* log = getenv("STAND_IN_LOG") ? fopen(getenv("STAND_IN_LOG"), "a") : nullptr) {
        fprintf(log, "%s %d %s\n", thread_name().c_str(), current, function->kernel->first.c_str());
        fclose(log);
    }
    worker_launches += is_worker();
    return enqueue(stream, [=, bound = function->kernel->second(words)] { shim::launch(blocks, threads, bound); });
})

ENTRY(cuMemAlloc_v2, (void** address, size_t bytes), {
    // A worker's first three are its lanes and its scratch.
    thread_local int made;
    if (is_worker() && ++made > 3 && bytes > setting("STAND_IN_LARGEST", -1)) return OUT_OF_MEMORY;
    return allocate(device_memory, address, bytes);
})
ENTRY(cuMemFree_v2, (void* address), return release(device_memory, address))
ENTRY(cuMemHostAlloc, (void** address, size_t bytes, unsigned), return allocate(pinned_memory, address, bytes))
ENTRY(cuMemFreeHost, (void* address), return release(pinned_memory, address))
ENTRY(cuMemcpyHtoDAsync_v2, (void* to, void* from, size_t bytes, Stream* on), return copy(device_memory, to, pinned_memory, from, bytes, on))
ENTRY(cuMemcpyDtoHAsync_v2, (void* to, void* from, size_t bytes, Stream* on), return copy(pinned_memory, to, device_memory, from, bytes, on))
ENTRY(cuMemcpyDtoDAsync_v2, (void* to, void* from, size_t bytes, Stream* on), return copy(device_memory, to, device_memory, from, bytes, on))
ENTRY(cuMemsetD8Async, (void* to, unsigned char value, size_t bytes, Stream* stream), {
    require_within(device_memory, to, bytes);
    return enqueue(stream, [=] { memset(to, value, bytes); });
})

ENTRY(cuStreamCreate, (Stream** stream, unsigned), streams.insert(*stream = new Stream{current}))
ENTRY(cuStreamDestroy_v2, (Stream* stream), streams.erase(stream), delete stream)
ENTRY(cuStreamSynchronize, (Stream* stream), {
    for (Stream* other : streams) {
        if (other != stream && getenv("STAND_IN_EAGER") && other->owner == stream->owner) other->drain();
    }
    stream->drain();
    if (has_failed()) return LAUNCH_FAILED;
})
ENTRY(cuStreamWaitEvent, (Stream* stream, Event* event, unsigned), return enqueue(stream, [mark = *event] {
    while (mark && !mark->is_reached) mark->stream->step();
}))

ENTRY(cuEventCreate, (Event** event, unsigned), *event = new Event)
ENTRY(cuEventDestroy_v2, (Event* event), delete event)
ENTRY(cuEventRecord, (Event* event, Stream* stream), return enqueue(stream, [mark = *event = std::make_shared<Mark>(stream)] {
    mark->is_reached = true;
    mark->when = std::chrono::steady_clock::now();
}))
ENTRY(cuEventElapsedTime, (float* milliseconds, Event* start, Event* end), {
    require((*start)->is_reached && (*end)->is_reached, "only events that have happened are timed");
    *milliseconds = std::chrono::duration<float, std::milli>((*end)->when - (*start)->when).count();
})
