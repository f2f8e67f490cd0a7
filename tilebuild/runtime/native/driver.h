/* The driver's functions, as pointers that driver_connect fills in. */
#include "native.h"

/* These follow cuda.h, which the build then does not need. */
typedef struct {
    int id, padding, value, rest[15];
} LaunchAttribute;

typedef struct {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    LaunchAttribute *attributes;
    unsigned attribute_count;
} LaunchConfig;

#define FUNCTIONS(X)                                                       \
    X(cuCtxGetCurrent, void **)                                            \
    X(cuCtxGetDevice, int *)                                               \
    X(cuCtxGetId, void *, uint64_t *)                                      \
    X(cuCtxPopCurrent, void **)                                            \
    X(cuCtxPushCurrent, void *)                                            \
    X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned,      \
      unsigned, unsigned, unsigned, void *, void **, void **)              \
    X(cuLaunchKernelEx, const LaunchConfig *, void *, void **, void **)    \
    X(cuMemAllocFromPoolAsync, uint64_t *, size_t, void *, void *)         \
    X(cuMemFreeAsync, uint64_t, void *)                                    \
    X(cuMemcpyHtoDAsync, uint64_t, const void *, size_t, void *)           \
    X(cuPointerGetAttributes, unsigned, int *, void **, uint64_t)          \
    X(cuStreamGetCtx, void *, void **)                                     \
    X(cuStreamIsCapturing, void *, int *)                                  \
    X(cuThreadExchangeStreamCaptureMode, int *)
#define DECLARE_FUNCTION(name, ...) extern int (*name)(__VA_ARGS__);
FUNCTIONS(DECLARE_FUNCTION)

RARE int driver_failed(const char *function, int status);

static inline int check(const char *function, int status) {
    return status ? driver_failed(function, status) : 0;
}

#define CALL(function, ...) check(#function, function(__VA_ARGS__))

/* Steals `number`. */
static inline int to_pointer(PyObject *number, void **pointer) {
    if (!number) return -1;
    *pointer = (void *)PyLong_AsSize_t(number);
    Py_DECREF(number);
    return *pointer == (void *)-1 && PyErr_Occurred() ? -1 : 0;
}
