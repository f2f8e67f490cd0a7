/* ---- The driver, its contexts, and the functions that are loaded into each. ---- */

static __thread char tb_error[512];

__attribute__((cold, format(printf, 2, 3)))
static tb_status tb_fail(tb_status status, const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    vsnprintf(tb_error, sizeof tb_error, format, rest);
    va_end(rest);
    return status;
}

#define TB_FUNCTIONS(X)                                                                       \
    X(cuInit, unsigned)                                                                       \
    X(cuGetErrorString, int, const char **)                                                   \
    X(cuDeviceGetAttribute, int *, int, int)                                                  \
    X(cuDeviceGetName, char *, int, int)                                                      \
    X(cuDeviceTotalMem, size_t *, int)                                                        \
    X(cuDevicePrimaryCtxRetain, void **, int)                                                 \
    X(cuCtxGetCurrent, void **)                                                               \
    X(cuCtxGetId, void *, uint64_t *)                                                         \
    X(cuCtxGetDevice, int *)                                                                  \
    X(cuCtxPushCurrent, void *)                                                               \
    X(cuCtxPopCurrent, void **)                                                               \
    X(cuStreamGetCtx, void *, void **)                                                        \
    X(cuPointerGetAttributes, unsigned, int *, void **, uint64_t)                             \
    X(cuLibraryLoadData, void **, const void *, void *, void *, unsigned, void *, void *, unsigned) \
    X(cuLibraryGetKernel, void **, void *, const char *)                                      \
    X(cuKernelGetFunction, void **, void *)                                                   \
    X(cuFuncLoad, void *)                                                                     \
    X(cuLaunchKernel, void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,     \
      unsigned, void *, void **, void **)
#define TB_DECLARE(name, ...) int (*name)(__VA_ARGS__);

static struct {
    TB_FUNCTIONS(TB_DECLARE)
    const char *trouble; /* why there is no driver to use */
} tb_cuda;

static const char *tb_find_driver(void) {
    int (*get_version)(int *), (*get_address)(const char *, void **, int, uint64_t, int *), version;
    void *library = dlopen("libcuda.so.1", RTLD_NOW), *address;
    const char *too_old = "the NVIDIA driver is too old for tile kernels; install 580 or later";
    if (!library) return "no NVIDIA driver was found: libcuda.so.1 does not load";
    if (!(address = dlsym(library, "cuDriverGetVersion"))) return too_old;
    memcpy(&get_version, &address, sizeof address);
    if (!(address = dlsym(library, "cuGetProcAddress_v2"))) return too_old;
    memcpy(&get_address, &address, sizeof address);
    if (get_version(&version) || version < 13000) return too_old;
#define TB_FIND(name, ...) /* as CUDA 12.4 declares it */                        \
    if (get_address(#name, &address, 12040, 0, NULL) || !address) return too_old; \
    memcpy(&tb_cuda.name, &address, sizeof address);
    TB_FUNCTIONS(TB_FIND)
    return tb_cuda.cuInit(0) ? "cuInit failed; check nvidia-smi and CUDA_VISIBLE_DEVICES" : NULL;
}

static void tb_open_driver(void) { tb_cuda.trouble = tb_find_driver(); }

static tb_status tb_connect(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, tb_open_driver);
    return tb_cuda.trouble ? tb_fail(TB_UNAVAILABLE, "%s", tb_cuda.trouble) : TB_OK;
}

static tb_status tb_driver_failed(const char *function, int code) {
    const char *text = NULL;
    tb_cuda.cuGetErrorString(code, &text);
    return tb_fail(TB_DRIVER_ERROR, "%s failed with %d: %s", function, code, text ? text : "?");
}

#define TB_TRY(step) do { tb_status failure = (step); if (failure) return failure; } while (0)
#define TB_CUDA(name, ...) \
    do { int code = tb_cuda.name(__VA_ARGS__); if (code) return tb_driver_failed(#name, code); } while (0)

typedef struct {
    int device, arch, multiprocessors, l2, memory; /* l2 in MiB, and memory in GiB */
    int grid_limit[3];
    char name[256];
} tb_gpu;

static tb_status tb_arch_of(int device, int *arch) {
    int major, minor;
    *arch = 0;
    TB_TRY(tb_connect());
    if (tb_cuda.cuDeviceGetAttribute(&major, 75, device) || tb_cuda.cuDeviceGetAttribute(&minor, 76, device))
        return tb_fail(TB_UNAVAILABLE, "there is no GPU %d", device);
    *arch = 10 * major + minor;
    for (int i = 0; i < TB_VARIANT_COUNT; i++)
        if (tb_variant_at(i)->arch == *arch) return TB_OK;
    return tb_fail(TB_UNAVAILABLE, "GPU %d is sm_%d, and these kernels were built for " TB_ARCHS, device, *arch);
}

static tb_status tb_describe(int device, tb_gpu *gpu) {
    size_t bytes;
    TB_TRY(tb_arch_of(gpu->device = device, &gpu->arch));
    for (int axis = 0; axis < 3; axis++)
        TB_CUDA(cuDeviceGetAttribute, &gpu->grid_limit[axis], 5 + axis, device);
    if (!TB_NEEDS_CARD) return TB_OK;
    TB_CUDA(cuDeviceGetAttribute, &gpu->multiprocessors, 16, device);
    TB_CUDA(cuDeviceGetAttribute, &gpu->l2, 38, device);
    TB_CUDA(cuDeviceGetName, gpu->name, sizeof gpu->name, device);
    TB_CUDA(cuDeviceTotalMem, &bytes, device);
    gpu->l2 >>= 20;
    gpu->memory = (int)((bytes + (1u << 29)) >> 30);
    return TB_OK;
}

/* These and the libraries are never freed, since a CUDA graph may hold their functions. A context's
 * handle may be used again after it is destroyed, but never its id. */
typedef struct tb_context {
    struct tb_context *next;
    void *handle;
    uint64_t id;
    tb_gpu gpu;
    uint64_t pages[256]; /* the numbers of some 2 MiB pages in which it has met valid arrays */
    void *functions[TB_VARIANT_COUNT];
} tb_context;

static pthread_mutex_t tb_lock = PTHREAD_MUTEX_INITIALIZER; /* for the next two, and for loading */
static tb_context *tb_contexts;
static void *tb_kernels[TB_VARIANT_COUNT];
static __thread tb_context *tb_last_context;

/* `handle` is current, and the lock is held. */
static tb_status tb_identify(void *handle, tb_context **out) {
    uint64_t id;
    int device;
    tb_gpu gpu;
    TB_CUDA(cuCtxGetId, handle, &id);
    for (*out = tb_contexts; *out; *out = (*out)->next)
        if ((*out)->id == id) return TB_OK;
    TB_CUDA(cuCtxGetDevice, &device);
    memset(&gpu, 0, sizeof gpu);
    TB_TRY(tb_describe(device, &gpu));
    if (!(*out = (tb_context *)calloc(1, sizeof **out))) return tb_fail(TB_DRIVER_ERROR, "out of memory");
    (*out)->next = tb_contexts, (*out)->handle = handle, (*out)->id = id, (*out)->gpu = gpu;
    tb_contexts = *out;
    return TB_OK;
}

/* The context is current, and the lock is held. */
static tb_status tb_load(tb_context *context, int index) {
    const tb_variant *variant = tb_variant_at(index);
    void *library, *kernel, *function;
    if (!tb_kernels[index]) {
        char *image = (char *)malloc(variant->stop ? variant->stop : variant->size);
        if (!image) return tb_fail(TB_DRIVER_ERROR, "out of memory");
        for (size_t at = 0, left; !variant->stop && at < variant->size; at += TB_PIECE) {
            left = variant->size - at;
            memcpy(image + at, variant->fatbin[at / TB_PIECE], left < TB_PIECE ? left : TB_PIECE);
        }
        if (variant->stop && !tb_unpack(variant->fatbin, variant->size, image, variant->stop))
            return free(image), tb_fail(TB_DRIVER_ERROR, "the code of %s is damaged; export it again", variant->symbol);
        int result = tb_cuda.cuLibraryLoadData(&library, image + variant->start, NULL, NULL, 0, NULL, NULL, 0);
        free(image); /* the driver has made a copy */
        if (result) return tb_driver_failed("cuLibraryLoadData", result);
        TB_CUDA(cuLibraryGetKernel, &kernel, library, variant->symbol);
        tb_kernels[index] = kernel;
    }
    TB_CUDA(cuKernelGetFunction, &function, tb_kernels[index]);
    TB_CUDA(cuFuncLoad, function);
    __atomic_store_n(&context->functions[index], function, __ATOMIC_RELEASE);
    return TB_OK;
}

/* What is known of one launch, or of a preload. */
typedef struct {
    const char *kernel;
    void *stream;
    tb_grid grid;
    tb_context *context;
    bool pushed;
    int passed, most_passed; /* checks, of the present variant and of the nearest */
    const char *why;         /* the nearest did not serve */
} tb_launch;

/* Makes a context current. NULL stands for the primary context of `device`. */
static tb_status tb_enter(tb_launch *launch, void *handle, int device) {
    void *current;
    if (!handle) TB_CUDA(cuDevicePrimaryCtxRetain, &handle, device);
    TB_CUDA(cuCtxGetCurrent, &current);
    if (handle != current) TB_CUDA(cuCtxPushCurrent, handle);
    launch->pushed = handle != current;
    pthread_mutex_lock(&tb_lock);
    tb_status status = tb_identify(handle, &launch->context);
    pthread_mutex_unlock(&tb_lock);
    if (!status) tb_last_context = launch->context;
    return status;
}

static tb_status tb_leave(tb_launch *launch, tb_status status) {
    void *popped;
    if (launch->pushed) tb_cuda.cuCtxPopCurrent(&popped);
    return status;
}

static tb_status tb_preload(int device) {
    tb_launch launch;
    void *handle = NULL;
    int arch, current = -1;
    launch.pushed = false;
    TB_TRY(tb_arch_of(device, &arch));
    if (!tb_cuda.cuCtxGetDevice(&current) && current == device) TB_CUDA(cuCtxGetCurrent, &handle);
    tb_status status = tb_enter(&launch, handle, device);
    for (int i = 0; !status && i < TB_VARIANT_COUNT; i++) {
        pthread_mutex_lock(&tb_lock);
        if (tb_variant_at(i)->arch == arch && !launch.context->functions[i]) status = tb_load(launch.context, i);
        pthread_mutex_unlock(&tb_lock);
    }
    return tb_leave(&launch, status);
}
