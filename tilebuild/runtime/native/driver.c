/* The driver calls of a launch. Python finds their addresses and words their errors. */
#include "native.h"

/* These two and the numbers below follow cuda.h, which the build then does not need. */
typedef struct {
    int id, padding, value, rest[15];
} LaunchAttribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    LaunchAttribute *attributes;
    unsigned attribute_count;
} LaunchConfig;

enum { MEMORY_TYPE = 2, IS_MANAGED = 8, DEVICE_ORDINAL = 9, MEMORY_ON_DEVICE = 2 };
enum { PROGRAMMATIC_STREAM_SERIALIZATION = 6, LAST_DEFAULT_STREAM = 2 };

#define FUNCTIONS(X)                                                       \
    X(cuCtxGetCurrent, void **)                                            \
    X(cuCtxGetDevice, int *)                                               \
    X(cuCtxPopCurrent, void **)                                            \
    X(cuCtxPushCurrent, void *)                                            \
    X(cuLaunchKernelEx, const LaunchConfig *, void *, void **, void **)    \
    X(cuMemAllocFromPoolAsync, uint64_t *, size_t, void *, void *)         \
    X(cuMemFreeAsync, uint64_t, void *)                                    \
    X(cuMemcpyHtoDAsync, uint64_t, const void *, size_t, void *)           \
    X(cuPointerGetAttributes, unsigned, int *, void **, uint64_t)          \
    X(cuStreamGetCtx, void *, void **)                                     \
    X(cuStreamIsCapturing, void *, int *)
#define DEFINE(name, ...) static int (*name)(__VA_ARGS__);
FUNCTIONS(DEFINE)

static int fail(const char *function, int status) {
    Py_XDECREF(PyObject_CallMethod(g.hooks, "fail", "si", function, status));
    return -1;
}

static inline int check(const char *function, int status) {
    return status ? fail(function, status) : 0;
}

#define CALL(function, ...) check(#function, function(__VA_ARGS__))

/* Steals `number`. */
static int to_pointer(PyObject *number, void **pointer) {
    if (!number) return -1;
    *pointer = (void *)PyLong_AsSize_t(number);
    Py_DECREF(number);
    return *pointer == (void *)-1 && PyErr_Occurred() ? -1 : 0;
}

int driver_connect(void) {
    static bool connected;
    if (connected) return 0;
#define FIND(name, ...) \
    if (to_pointer(PyObject_CallMethod(g.hooks, "address_of", "s", #name), (void **)&name)) return -1;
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

static PyObject *protocol_handle(PyObject *stream) {
    PyObject *pair = PyObject_CallMethodObjArgs(stream, g.s___cuda_stream__, NULL), *handle = NULL;
    if (!pair) return NULL;
    if (PyTuple_Check(pair) && Py_SIZE(pair) == 2) handle = Py_NewRef(PyTuple_GetItem(pair, 1));
    else PyErr_Format(PyExc_TypeError, "__cuda_stream__ gave %R, not (version, handle)", pair);
    Py_DECREF(pair);
    return handle;
}

/* A default stream is one handle on every GPU, so `device` is set if the object says which. */
static int read_stream(const Call *call, PyObject *stream, void **handle, int *device) {
    if (PyLong_CheckExact(stream)) return to_pointer(Py_NewRef(stream), handle);
    Known known;
    PyObject *number;
    if (kind_of(&g.streams, stream, call, &known)) return -1;
    switch (known.kind) {
    case KIND_STREAM_PROTOCOL: number = protocol_handle(stream); break;
    case KIND_STREAM_CALL: number = PyObject_CallFunctionObjArgs(known.helper, stream, NULL); break;
    default: number = PyObject_GetAttr(stream, known.helper);
    }
    Py_DECREF(known.helper);
    int failed = to_pointer(number, handle);
    if (!failed && known.kind == KIND_STREAM_TORCH && (uintptr_t)*handle <= LAST_DEFAULT_STREAM) {
        void *index = NULL;
        failed = to_pointer(PyObject_GetAttr(stream, g.s_device_index), &index);
        *device = (int)(uintptr_t)index;
    }
    return failed;
}

/* Makes the stream's context current. The caller then calls target_leave, whatever this gave. */
int target_enter(Target *target, PyObject *stream, const Call *call) {
    void *current, *context;
    int wanted = ANY_DEVICE;
    target->pushed = false;
    if (read_stream(call, stream, &target->stream, &wanted)) return -1;
    if (CALL(cuCtxGetCurrent, &current)) return -1;
    if (current && CALL(cuCtxGetDevice, &target->device)) return -1;
    if ((uintptr_t)target->stream > LAST_DEFAULT_STREAM) {
        if (CALL(cuStreamGetCtx, target->stream, &context)) return -1;
    } else if (current && (wanted == ANY_DEVICE || wanted == target->device)) {
        context = current;
    } else {
        if (wanted == ANY_DEVICE) wanted = call->device == ANY_DEVICE ? 0 : call->device;
        if (to_pointer(PyObject_CallMethod(g.hooks, "primary_context", "i", wanted), &context))
            return -1;
    }
    if (context != current) {
        if (CALL(cuCtxPushCurrent, context)) return -1;
        target->pushed = true;
        if (CALL(cuCtxGetDevice, &target->device)) return -1;
    }
    if (call->device == ANY_DEVICE || call->device == target->device) return 0;
    PyErr_Format(PyExc_ValueError,
                 "argument '%S' of %S is on GPU %d, but the stream is on GPU %d; pass a stream "
                 "of the array's GPU", PyTuple_GetItem(call->table->names, call->device_position),
                 call->table->label, call->device, target->device);
    return -1;
}

void target_leave(Target *target) {
    void *popped;
    if (target->pushed) cuCtxPopCurrent(&popped);
    target->pushed = false;
}

/* Copies the lists to GPU memory, in stream order. `memory` is set once there is some to free. */
static int upload_lists(const Target *target, Call *call, uint64_t *memory) {
    void *pool;
    int capturing, status;
    size_t bytes = call->lists.size * sizeof(Word);
    if (CALL(cuStreamIsCapturing, target->stream, &capturing)) return -1;
    if (capturing) {
        PyErr_Format(PyExc_RuntimeError, "%S takes a list of arrays, which a CUDA graph cannot "
                     "capture; pass a tuple", call->table->label);
        return -1;
    }
    if (to_pointer(PyObject_CallMethod(g.hooks, "memory_pool", "i", target->device), &pool) ||
        CALL(cuMemAllocFromPoolAsync, memory, bytes, pool, target->stream))
        return -1;
    for (size_t i = 0; i < call->list_slots.size; i++)
        call->values.data[call->list_slots.data[i]] += *memory;
    /* From pageable memory, so the driver has taken the bytes by the time that this returns. */
    Py_BEGIN_ALLOW_THREADS
    status = cuMemcpyHtoDAsync(*memory, call->lists.data, bytes, target->stream);
    Py_END_ALLOW_THREADS
    return check("cuMemcpyHtoDAsync", status);
}

int driver_launch(const Target *target, const Word grid[3], const Entry *entry, Call *call,
                  bool dependent) {
    LaunchAttribute attribute = {.id = PROGRAMMATIC_STREAM_SERIALIZATION, .value = 1};
    /* The driver takes the real block and cluster sizes from the cubin. */
    LaunchConfig config = {
        {grid[0], grid[1], grid[2]}, {1, 1, 1}, 0, target->stream, &attribute, dependent};
    Words pointers;
    words_init(&pointers);
    void **params = (void **)words_add(&pointers, entry->param_count), *kernel = entry->kernel;
    if (!params) return -1;
    for (size_t i = 0; i < entry->param_count; i++)
        params[i] = call->values.data + entry->words[2 * entry->key_size + i];
    refit_free_strides(call, entry);

    /* `entry` is not used from here on: other threads run, and may empty the table. */
    uint64_t memory = 0;
    int status, failed = call->lists.size ? upload_lists(target, call, &memory) : 0;
    if (!failed) {
        Py_BEGIN_ALLOW_THREADS
        status = cuLaunchKernelEx(&config, kernel, params, NULL);
        Py_END_ALLOW_THREADS
        failed = check("cuLaunchKernelEx", status);
    }
    status = memory ? cuMemFreeAsync(memory, target->stream) : 0;
    words_free(&pointers);
    return failed ? -1 : check("cuMemFreeAsync", status);
}
