/* An exchange API for torch tensors that costs a fraction of torch's own.
 *
 * torch's copies the tensor's C++ handle, and making and dropping that copy each take the GIL anew.
 * The getters of its stable C ABI only borrow the handle. runtime/torch_getters.py finds them.
 */
#include "dlpack.h"

enum { TORCH_CUDA = 1, TORCH_DTYPES = 64 };

/* In the order of runtime/torch_getters.py. Each takes the handle's address, and gives 0 or fails. */
static struct {
    int (*data_ptr)(void *, void **);
    int (*device_index)(void *, int32_t *);
    int (*device_type)(void *, int32_t *);
    int (*dim)(void *, int64_t *);
    int (*dtype)(void *, uint32_t *);
    int (*sizes)(void *, int64_t **);
    int (*strides)(void *, int64_t **);
} get;

static Describe *torch_describe;
static uint32_t dlpack_dtypes[TORCH_DTYPES]; /* as torch_describe has given them; 0 until then */

static void **handle_of(void *tensor) { return (void **)((PyObject *)tensor + 1); }

/* Whatever is new or odd goes to torch's own function, which also words the errors. */
static int describe(void *tensor, DLTensor *out) {
    void *handle = handle_of(tensor);
    int32_t device_type;
    uint32_t dtype;
    int64_t rank;
    if (get.device_type(handle, &device_type) || device_type != TORCH_CUDA ||
        get.dtype(handle, &dtype) || dtype >= TORCH_DTYPES)
        return torch_describe(tensor, out);
    if (!dlpack_dtypes[dtype] || get.data_ptr(handle, &out->data) ||
        get.device_index(handle, &out->device_id) || get.dim(handle, &rank) ||
        get.sizes(handle, &out->shape) || get.strides(handle, &out->strides)) {
        if (torch_describe(tensor, out)) return -1;
        dlpack_dtypes[dtype] = out->dtype;
        return 0;
    }
    out->device_type = DL_CUDA;
    out->rank = rank;
    out->dtype = dlpack_dtypes[dtype];
    out->byte_offset = 0;
    return 0;
}

PyObject *torch_exchange(PyObject *Py_UNUSED(module), PyObject *args) {
    static DLExchange api = {.major = 1, .describe = describe};
    PyObject *capsule, *tensor;
    unsigned long long implementation;
    const char *getters;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "OOKy#", &capsule, &tensor, &implementation, &getters, &size))
        return NULL;
    if (size != sizeof get || (uintptr_t)*handle_of(tensor) != implementation)
        return Py_NewRef(capsule);
    memcpy(&get, getters, sizeof get);
    torch_describe = exchange_function(capsule);
    return PyCapsule_New(&api, EXCHANGE_CAPSULE, NULL);
}
