/* ---- The steps of a launch: find its context, read its arrays, and queue it. ---- */

#define TB_SHARED static __attribute__((unused, noinline))
#define TB_TOO_FAR (INT64_C(1) << 56)

/* Where an address is. `device` is -1 for managed memory, which every GPU can reach. */
static bool tb_is_on_a_gpu(const void *data, int *device) {
    int type = 0, managed = 0, attributes[] = {2, 8, 9};
    void *answers[] = {&type, &managed, device};
    if (tb_cuda.cuPointerGetAttributes(3, attributes, answers, (uintptr_t)data)) return false;
    if (managed) *device = -1;
    return managed || type == 2;
}

/* A default stream belongs to the current context. If there is none, `first` picks the GPU. */
TB_SHARED tb_status tb_begin(tb_launch *launch, const char *kernel, void *stream, tb_grid grid,
                             const tb_array *first) {
    tb_context *last = launch->context = tb_last_context;
    void *handle = NULL;
    uint64_t id;
    int device = 0;
    launch->kernel = kernel, launch->stream = stream, launch->grid = grid, launch->pushed = false;
    launch->passed = 0, launch->most_passed = -1;
    launch->why = "it was not built for this GPU's arch";
    if ((grid.x | grid.y | grid.z) >> 24)
        return tb_fail(TB_BAD_ARGUMENT, "%s: the grid passes cuTile's limit of 16777215 blocks on an axis", kernel);
    if (!last) TB_TRY(tb_connect());
    if ((uintptr_t)stream > 2) TB_CUDA(cuStreamGetCtx, stream, &handle);
    if (last && (!handle || handle == last->handle) && !tb_cuda.cuCtxGetId(NULL, &id) && id == last->id)
        return TB_OK;
    if (!handle) TB_CUDA(cuCtxGetCurrent, &handle);
    if (!handle && !(first && tb_is_on_a_gpu(first->data, &device) && device >= 0)) device = 0;
    return tb_enter(launch, handle, device);
}

/* What a variant may ask of an array. An argument of NULL has the dtype 0. */
typedef struct {
    int64_t address, shape[TB_MOST_AXES], strides[TB_MOST_AXES];
    int dtype, ndim;
    bool empty, distinct, fits_int32, is_read;
} tb_facts;

static tb_status tb_refuse(const tb_launch *launch, const char *name, const char *why) {
    return tb_fail(TB_BAD_ARGUMENT, "argument '%s' of %s %s", name, launch->kernel, why);
}

static tb_status tb_check_memory(tb_launch *launch, const char *name, const void *data) {
    uint64_t page = ((uintptr_t)data >> 21) + 1, *known = &launch->context->pages[page % 256];
    int device = -1;
    if (__atomic_load_n(known, __ATOMIC_RELAXED) == page) return TB_OK;
    if (!tb_is_on_a_gpu(data, &device)) return tb_refuse(launch, name, "is not in CUDA memory; copy it to the GPU");
    if (device >= 0 && device != launch->context->gpu.device)
        return tb_refuse(launch, name, "is on another GPU than the stream");
    if (device >= 0) __atomic_store_n(known, page, __ATOMIC_RELAXED);
    return TB_OK;
}

/* Whether each axis, from the smallest stride up, steps over all that the ones before it span. */
static bool tb_is_nested(const tb_facts *a) {
    for (int i = 0; i < a->ndim; i++) {
        int64_t below = 0;
        for (int j = 0; j < a->ndim; j++)
            if (j != i && a->shape[j] > 1 && a->strides[j] <= a->strides[i])
                below += (a->shape[j] - 1) * a->strides[j];
        if (a->shape[i] > 1 && a->strides[i] <= below) return false;
    }
    return true;
}

static int tb_item_size(int dtype) {
    switch (dtype) {
    case TB_INT64: case TB_UINT64: case TB_FLOAT64: return 8;
    case TB_INT32: case TB_UINT32: case TB_FLOAT32: return 4;
    case TB_INT16: case TB_UINT16: case TB_FLOAT16: case TB_BFLOAT16: return 2;
    default: return 1;
    }
}

/* Whether the stride addresses nothing, and the kernel does not read it as a number either. */
TB_HELPER bool tb_is_free(const tb_facts *a, int axis) { return !a->is_read && (a->empty || a->shape[axis] == 1); }

TB_SHARED tb_status tb_read(tb_launch *launch, const char *name, const tb_array *array,
                            bool may_be_null, bool reads_strides, tb_facts *a) {
    const char *too_large = "has extents or strides past any address space";
    int64_t compact = 1, all_bits = 0, reach, span = 0;
    memset(a, 0, sizeof *a);
    if (!array) return may_be_null ? TB_OK : tb_refuse(launch, name, "is NULL");
    a->address = (int64_t)(uintptr_t)array->data, a->dtype = (int)array->dtype, a->ndim = array->ndim;
    if (a->dtype < TB_BOOL || a->dtype >= TB_TFLOAT32) return tb_refuse(launch, name, "has a dtype that cuTile cannot take");
    if (a->ndim < 0 || (a->ndim && !array->shape)) return tb_refuse(launch, name, "has no shape");
    if (a->ndim > TB_MOST_AXES) return TB_OK; /* no variant has so many, and its check will say so */
    for (int i = a->ndim - 1; i >= 0; i--) {
        if ((a->shape[i] = array->shape[i]) < 0) return tb_refuse(launch, name, "has a negative extent");
        a->strides[i] = array->strides ? array->strides[i] : compact;
        if (a->shape[i] > TB_TOO_FAR || (!array->strides && __builtin_mul_overflow(compact, a->shape[i], &compact)))
            return tb_refuse(launch, name, too_large);
        a->empty |= !a->shape[i], all_bits |= a->shape[i];
    }
    a->is_read = reads_strides;
    for (int i = 0; i < a->ndim; i++) {
        if (tb_is_free(a, i)) continue;
        if (a->strides[i] < 0) return tb_refuse(launch, name, "has a negative stride; pass a copy");
        all_bits |= a->strides[i];
        if (a->empty) continue;
        if (__builtin_mul_overflow(a->shape[i] - 1, a->strides[i], &reach) || reach > TB_TOO_FAR - span)
            return tb_refuse(launch, name, too_large);
        span += reach;
    }
    if (!a->empty && !a->address) return tb_refuse(launch, name, "has elements but no memory");
    if (a->address & (tb_item_size(a->dtype) - 1)) return tb_refuse(launch, name, "starts in the middle of an element");
    a->fits_int32 = (all_bits | span) <= INT32_MAX;
    a->distinct = a->empty || !array->strides || tb_is_nested(a);
    return a->address ? tb_check_memory(launch, name, array->data) : TB_OK;
}

TB_HELPER double tb_blocks(const tb_launch *launch) { return (double)launch->grid.x * launch->grid.y * launch->grid.z; }

/* The stride to pass to a variant that assumes a multiple of `divisor`. */
TB_HELPER int64_t tb_stride(const tb_facts *a, int axis, int64_t divisor) {
    int64_t stride = a->strides[axis];
    return tb_is_free(a, axis) && (stride <= 0 || stride > INT32_MAX || stride % divisor) ? divisor : stride;
}

/* Keeps the reason of the variant that passed the most checks. */
TB_SHARED bool tb_missed(tb_launch *launch, int passed, const char *why) {
    if (passed > launch->most_passed) launch->most_passed = passed, launch->why = why;
    launch->passed = 0;
    return false;
}

#define TB_NEED(test, why) if (test) passed++; else return tb_missed(&c->launch, passed, why)

/* `why` may be NULL, for the reason of the nearest variant. */
TB_SHARED tb_status tb_no_variant(const tb_launch *launch, const char *why) {
    return tb_fail(TB_NO_VARIANT, "%s has no variant for this call on sm_%d: %s", launch->kernel,
                   launch->context->gpu.arch, why ? why : launch->why);
}

/* The driver reads the low bytes of each word. It takes the block's size from the cubin. */
TB_SHARED tb_status tb_queue(tb_launch *launch, int variant, int64_t *words, int count) {
    tb_context *context = launch->context;
    const uint32_t grid[] = {launch->grid.x, launch->grid.y, launch->grid.z};
    void *params[TB_MOST_WORDS], *function;
    for (int axis = 0; axis < 3; axis++)
        if (grid[axis] > (uint32_t)context->gpu.grid_limit[axis])
            return tb_fail(TB_BAD_ARGUMENT, "%s: this GPU allows %d blocks on axis %d of the grid",
                           launch->kernel, context->gpu.grid_limit[axis], axis);
    while (!(function = __atomic_load_n(&context->functions[variant], __ATOMIC_ACQUIRE))) {
        pthread_mutex_lock(&tb_lock);
        tb_status status = context->functions[variant] ? TB_OK : tb_load(context, variant);
        pthread_mutex_unlock(&tb_lock);
        TB_TRY(status);
    }
    for (int i = 0; i < count; i++) params[i] = &words[i];
    TB_CUDA(cuLaunchKernel, function, grid[0], grid[1], grid[2], 1, 1, 1, 0, launch->stream, params, NULL);
    return TB_OK;
}
