/* The driver calls of a launch. Python finds their addresses and words their errors. */
#include "driver.h"

enum { MEMORY_TYPE = 2, IS_MANAGED = 8, DEVICE_ORDINAL = 9, MEMORY_ON_DEVICE = 2 };
enum { PROGRAMMATIC_STREAM_SERIALIZATION = 6, CAPTURE_MODE_RELAXED = 2 };

#define DEFINE(name, ...) int (*name)(__VA_ARGS__);
FUNCTIONS(DEFINE)

int driver_failed(const char *function, int status) {
    Py_XDECREF(CALL_HOOK("fail", "(si)", function, status));
    return -1;
}

int driver_connect(void) {
    static bool connected;
    if (connected) return 0;
#define FIND(name, ...)                                                    \
    if (to_pointer(CALL_HOOK("address_of", "(s)", #name), (void **)&name)) \
        return -1;
    FUNCTIONS(FIND)
    connected = true;
    return 0;
}

int device_of_address(const Call *call, uint64_t address, int *device) {
    int type = 0, managed = 0, attributes[] = {MEMORY_TYPE, IS_MANAGED, DEVICE_ORDINAL};
    *device = ANY_DEVICE;
    if (!address) return 0; /* an empty array */
    if (CALL(cuPointerGetAttributes, 3, attributes, (void *[]){&type, &managed, device}, address))
        return -1;
    if (managed) *device = ANY_DEVICE;
    else if (type != MEMORY_ON_DEVICE)
        return refuse(call, PyExc_ValueError, "is not in CUDA memory; copy it to the GPU");
    return 0;
}

/* GPU memory for a call's lists, from a pool or, on a GPU without pools, from runtime/arguments/buffers.py. */
typedef struct {
    uint64_t address;
    void *pool;
} ListMemory;

static int upload_lists(const Target *target, Call *call, ListMemory *memory) {
    int capturing;
    size_t bytes = call->lists.size * sizeof(Word);
    if (CALL(cuStreamIsCapturing, target->stream, &capturing)) return -1;
    if (capturing) {
        PyErr_Format(PyExc_RuntimeError, "%S takes a list of arrays, which a CUDA graph cannot "
                     "capture; pass a tuple", call->table->label);
        return -1;
    }
    if (to_pointer(CALL_HOOK("memory_pool", "(i)", target->device), &memory->pool))
        return -1;
    if (memory->pool) {
        if (CALL(cuMemAllocFromPoolAsync, &memory->address, bytes, memory->pool, target->stream))
            return -1;
    } else {
        void *address;
        unsigned long long context = target->context_id;
        if (to_pointer(CALL_HOOK("lend", "(Kn)", context, bytes), &address))
            return -1;
        memory->address = (uintptr_t)address;
    }
    for (size_t i = 0; i < call->list_slots.size; i++)
        call->values.data[call->list_slots.data[i]] += memory->address;
    /* From pageable memory, so the driver has taken the bytes by the time that this returns. */
    return CALL(cuMemcpyHtoDAsync, memory->address, call->lists.data, bytes, target->stream);
}

/* In stream order. It keeps the exception of a launch that failed. */
static int release_lists(const Target *target, const ListMemory *memory, int failed) {
    if (!memory->address) return failed;
    if (memory->pool) {
        int status = cuMemFreeAsync(memory->address, target->stream);
        return failed ? -1 : check("cuMemFreeAsync", status);
    }
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *done = CALL_HOOK("take_back", "(KK)", (unsigned long long)memory->address,
                               (unsigned long long)(uintptr_t)target->stream);
    Py_XDECREF(done);
    if (failed) PyErr_Restore(type, value, traceback);
    return failed || !done ? -1 : 0;
}

/* The block is 1 x 1 x 1: the driver takes the real block and cluster sizes from the cubin. */
static int queue(void *function, const Word grid[3], void *stream, void **params, bool dependent) {
    if (!dependent)
        return CALL(cuLaunchKernel, function, grid[0], grid[1], grid[2], 1, 1, 1, 0, stream, params,
                    NULL);
    LaunchAttribute attribute = {.id = PROGRAMMATIC_STREAM_SERIALIZATION, .value = 1};
    LaunchConfig config = {{grid[0], grid[1], grid[2]}, {1, 1, 1}, 0, stream, &attribute, 1};
    return CALL(cuLaunchKernelEx, &config, function, params, NULL);
}

RARE static int queue_with_lists(void *function, const Word grid[3], const Target *target,
                                 void **params, Call *call, bool dependent) {
    /* While another stream captures, the driver would else refuse to allocate, and spoil it. */
    int mode = CAPTURE_MODE_RELAXED;
    bool relaxed = !cuThreadExchangeStreamCaptureMode(&mode);
    ListMemory memory = {0};
    bool failed = upload_lists(target, call, &memory) ||
                  queue(function, grid, target->stream, params, dependent);
    int result = release_lists(target, &memory, failed ? -1 : 0);
    if (relaxed) cuThreadExchangeStreamCaptureMode(&mode);
    return result;
}

int driver_launch(const Target *target, const Word grid[3], const Entry *entry, Call *call,
                  bool dependent) {
    Words pointers;
    words_init(&pointers);
    void **params = (void **)words_add(&pointers, entry->param_count), *function = entry->function;
    if (!params) return -1;
    for (size_t i = 0; i < entry->param_count; i++)
        params[i] = call->values.data + entry->words[2 * entry->key_size + i];
    refit_free_strides(call, entry);

    /* `entry` is not used from here on: the upload runs Python code, which may empty the table.
     * The launch keeps the GIL, as ct.launch does. */
    int result = call->lists.size ? queue_with_lists(function, grid, target, params, call, dependent)
                                  : queue(function, grid, target->stream, params, dependent);
    words_free(&pointers);
    return result;
}
