/* A stand-in for libcuda.so.1 that runs nothing and records each launch.
 *
 * Handles are small numbers. The context of GPU d is 0x100 + d, and its streams are
 * 0x1000 * (d + 1) + anything below 0x1000. An address's bits from 44 up say where it lives:
 * 1 + d is GPU d, 9 is managed memory, 10 is pinned host memory, and the rest is unknown to CUDA.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uintptr_t Handle;
enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, INVALID_HANDLE = 400, NOT_SUPPORTED = 801 };
enum { NOT_INITIALIZED = 3, CONTEXT_IS_DESTROYED = 709 };

/* Mirrored by State in __init__.py. */
struct {
    int version, devices, capability[4], capturing, fail_with;
    char fail_in[64];
    long calls, launches, loads, allocations, inits, opened; /* `opened` has a bit for each GPU */
    int param_count, param_sizes[512];
    const char *symbol;
    unsigned grid[3], block[3], shared;
    int device, dependent, param_bytes, upload_bytes;
    Handle stream;
    unsigned char params[4096], upload[65536];
} standin = {.version = 13000, .devices = 2, .capability = {90, 80}};

static __thread Handle stack[16];
static __thread int depth;

#define ENTER                                                    \
    standin.calls++;                                             \
    if (standin.fail_with && !strcmp(standin.fail_in, __func__)) \
    return standin.fail_with
#define RETURNS(out, value) \
    {                       \
        ENTER;              \
        *out = value;       \
        return 0;           \
    }
#define SUCCEEDS(name) \
    int name(void) {   \
        ENTER;         \
        return 0;      \
    }

static Handle current(void) { return depth ? stack[depth - 1] : 0; }

SUCCEEDS(cuLibraryUnload)
SUCCEEDS(cuMemPoolSetAttribute)
SUCCEEDS(cuMemFree)
SUCCEEDS(cuMemsetD8Async)
SUCCEEDS(cuMemcpyAsync)
SUCCEEDS(cuMemcpyHtoD)
SUCCEEDS(cuMemcpyDtoH)
SUCCEEDS(cuKernelSetAttribute)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamWaitEvent)
SUCCEEDS(cuEventRecord)
SUCCEEDS(cuEventQuery)
SUCCEEDS(cuEventSynchronize)
SUCCEEDS(cuEventDestroy)
SUCCEEDS(cuGraphDestroy)
SUCCEEDS(cuGraphAddEventRecordNode)
SUCCEEDS(cuGraphAddKernelNode)
SUCCEEDS(cuGraphAddMemsetNode)
SUCCEEDS(cuGraphAddMemAllocNode)
SUCCEEDS(cuGraphAddMemFreeNode)
SUCCEEDS(cuGraphInstantiateWithFlags)
SUCCEEDS(cuGraphExecDestroy)
SUCCEEDS(cuGraphLaunch)

int cuDriverGetVersion(int *out) RETURNS(out, standin.version)
int cuDeviceGetCount(int *out) RETURNS(out, standin.devices)
int cuInit(void) {
    ENTER;
    standin.inits++;
    return 0;
}
int cuDevicePrimaryCtxRetain(Handle *out, int device) {
    ENTER;
    standin.opened |= 1 << device;
    *out = 0x100 + device;
    return 0;
}
int cuCtxGetCurrent(Handle *out) {
    ENTER;
    *out = current();
    return standin.inits || *out ? 0 : NOT_INITIALIZED;
}
int cuStreamGetId(Handle stream, uint64_t *out) RETURNS(out, stream)
int cuStreamIsCapturing(Handle stream, int *out) RETURNS(out, standin.capturing == 1)
int cuMemPoolCreate(Handle *out) RETURNS(out, 1)
int cuEventCreate(Handle *out) RETURNS(out, 1)
int cuGraphCreate(Handle *out) RETURNS(out, 1)
int cuKernelGetAttribute(int *out) RETURNS(out, 0)
int cuDeviceTotalMem(size_t *out) RETURNS(out, (size_t)80 << 30)
int cuDeviceGetName(char *out) { return strcpy(out, "Stand-in"), 0; }
int cuMemAllocHost(void **out, size_t size) RETURNS(out, malloc(size))
/* A launch "takes" a microsecond for each block along x, so that searches have a winner. */
int cuEventElapsedTime(float *out) RETURNS(out, standin.grid[0] / 1000.0f)

int cuDeviceGet(int *out, int ordinal) {
    ENTER;
    *out = ordinal;
    return ordinal >= 0 && ordinal < standin.devices ? 0 : 101;
}

int cuDeviceGetAttribute(int *out, int attribute, int device) {
    ENTER;
    if (device < 0 || device >= standin.devices) return 101;
    switch (attribute) {
    case 5: *out = INT32_MAX; break;
    case 6: case 7: *out = 65535; break;
    case 75: *out = standin.capability[device] / 10; break;
    case 76: *out = standin.capability[device] % 10; break;
    default: *out = 1024;
    }
    return 0;
}

int cuCtxPushCurrent(Handle context) {
    ENTER;
    stack[depth++] = context;
    return 0;
}

int cuCtxPopCurrent(Handle *out) {
    ENTER;
    if (!depth) return INVALID_CONTEXT;
    depth--;
    if (out) *out = stack[depth];
    return 0;
}

int cuCtxSetCurrent(Handle context) {
    ENTER;
    if (depth) depth--;
    if (context) stack[depth++] = context;
    return 0;
}

int cuCtxGetId(Handle context, uint64_t *out) {
    ENTER;
    *out = context ? context : current();
    if (*out >= 0x100 + (Handle)standin.devices) return CONTEXT_IS_DESTROYED;
    return *out ? 0 : INVALID_CONTEXT;
}

int cuCtxGetDevice(int *out) {
    ENTER;
    *out = current() - 0x100;
    return current() ? 0 : INVALID_CONTEXT;
}

int cuStreamGetCtx(Handle stream, Handle *out) {
    ENTER;
    if (stream > 2 && (stream < 0x1000 || stream / 0x1000 > (Handle)standin.devices))
        return INVALID_HANDLE;
    *out = stream > 2 ? 0x100 + stream / 0x1000 - 1 : current();
    return *out ? 0 : INVALID_CONTEXT;
}

static void pointer_attribute(void *out, int attribute, uint64_t address) {
    int place = address >> 44, on_gpu = place >= 1 && place <= standin.devices;
    if (attribute == 1) *(Handle *)out = on_gpu ? 0x100 + place - 1 : 0;
    if (attribute == 2) *(int *)out = on_gpu || place == 9 ? 2 : place == 10;
    if (attribute == 8) *(int *)out = place == 9;
    if (attribute == 9) *(int *)out = on_gpu ? place - 1 : place == 9 || place == 10 ? 0 : -2;
}

int cuPointerGetAttribute(void *out, int attribute, uint64_t address) {
    ENTER;
    pointer_attribute(out, attribute, address);
    return 0;
}

int cuPointerGetAttributes(unsigned count, int *attributes, void **out, uint64_t address) {
    ENTER;
    for (unsigned i = 0; i < count; i++) pointer_attribute(out[i], attributes[i], address);
    return 0;
}

/* `capturing` is 1 for the launch's own stream, and 2 for another one. */
static __thread int capture_mode;
#define UNSAFE if (standin.capturing && capture_mode != 2) return 900

int cuThreadExchangeStreamCaptureMode(int *mode) {
    ENTER;
    int earlier = capture_mode;
    capture_mode = *mode;
    *mode = earlier;
    return 0;
}

int cuMemAlloc(void **out, size_t size) {
    ENTER;
    UNSAFE;
    *out = malloc(size);
    return 0;
}

/* These are for programs that look functions up by name. What they allocate has no bytes. */
SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuMemcpyHtoD_v2)
SUCCEEDS(cuMemcpyDtoH_v2)
int cuMemAlloc_v2(uint64_t *out) RETURNS(out, (current() - 0x100 + 1) << 44)

int cuMemAllocFromPoolAsync(void **out, size_t size) {
    ENTER;
    UNSAFE;
    standin.allocations++;
    *out = malloc(size);
    return 0;
}

int cuMemFreeAsync(void *memory) {
    ENTER;
    standin.allocations--;
    free(memory);
    return 0;
}

int cuMemcpyHtoDAsync(void *to, const void *from, size_t size) {
    ENTER;
    memcpy(to, from, size);
    standin.upload_bytes = size < sizeof standin.upload ? size : sizeof standin.upload;
    memcpy(standin.upload, from, standin.upload_bytes);
    return 0;
}

int cuLibraryLoadData(Handle *out, const uint32_t *image) {
    ENTER;
    if (*image != 0xBA55ED50 && memcmp(image, "\177ELF", 4)) return 200;
    *out = ++standin.loads;
    return 0;
}

/* A kernel or a function is its name, after a byte that has a function's context. */
static char *named(Handle context, const char *symbol) {
    char *handle = malloc(strlen(symbol) + 2);
    handle[0] = context ? context - 0x100 + 1 : 0;
    strcpy(handle + 1, symbol);
    return handle;
}

int cuLibraryGetKernel(char **out, Handle library, const char *symbol) RETURNS(out, named(0, symbol))

int cuFuncLoad(const char *function) { return current() ? 0 : INVALID_CONTEXT; }

int cuKernelGetFunction(char **out, const char *kernel) {
    ENTER;
    *out = named(current(), kernel + 1);
    return current() ? 0 : INVALID_CONTEXT;
}

typedef struct { int id, pad, value, rest[15]; } Attribute;
typedef struct {
    unsigned grid[3], block[3], shared;
    Handle stream;
    Attribute *attributes;
    unsigned attribute_count;
} Config;

static int record(const Config *config, const char *kernel, void **params) {
    if (!current()) return INVALID_CONTEXT;
    if (kernel[0] && kernel[0] != current() - 0x100 + 1) return INVALID_HANDLE;
    if (!config->grid[0] || !config->grid[1] || !config->grid[2] || config->grid[1] > 65535 ||
        config->grid[2] > 65535)
        return INVALID_VALUE;
    standin.launches++;
    standin.symbol = kernel + 1;
    memcpy(standin.grid, config->grid, sizeof standin.grid);
    memcpy(standin.block, config->block, sizeof standin.block);
    standin.shared = config->shared;
    standin.stream = config->stream;
    standin.device = current() - 0x100;
    standin.dependent = standin.param_bytes = 0;
    for (unsigned i = 0; i < config->attribute_count; i++)
        if (config->attributes[i].id == 6) standin.dependent = config->attributes[i].value;
    /* A real driver knows the parameters' sizes from the cubin; here the test states them. */
    for (int i = 0; i < standin.param_count; i++) {
        memcpy(standin.params + standin.param_bytes, params[i], standin.param_sizes[i]);
        standin.param_bytes += standin.param_sizes[i];
    }
    return 0;
}

int cuLaunchKernelEx(const Config *config, const char *kernel, void **params) {
    ENTER;
    return record(config, kernel, params);
}

int cuLaunchKernel(const char *kernel, unsigned x, unsigned y, unsigned z, unsigned bx,
                   unsigned by, unsigned bz, unsigned shared, Handle stream, void **params) {
    ENTER;
    return record(&(Config){{x, y, z}, {bx, by, bz}, shared, stream}, kernel, params);
}

int cuGetErrorString(int error, const char **out) RETURNS(out, "an error from the stand-in")

static int unsupported(void) { return NOT_SUPPORTED; }

int cuGetProcAddress_v2(const char *name, void **out, int version, uint64_t flags, int *status) {
    static void *self;
    Dl_info info;
    standin.calls++;
    if (!self && dladdr(&standin, &info)) self = dlopen(info.dli_fname, RTLD_NOW);
    *out = dlsym(self, strcmp(name, "cuGetProcAddress") ? name : "cuGetProcAddress_v2");
    if (!*out) *out = unsupported;
    if (status) *status = 0;
    return 0;
}
