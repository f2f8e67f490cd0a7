/* Exchange APIs for torch tensors. They refuse a view that is negated or conjugated lazily, whose
 * memory does not hold its values.
 *
 * The quick one costs a fraction of torch's own, which copies the tensor's C++ handle; making and
 * dropping that copy each take the GIL anew. The getters of torch's stable C ABI only borrow the
 * handle. runtime/arguments/torch_getters.py finds them.
 */
#include "dlpack.h"

enum { TORCH_CUDA = 1, TORCH_DTYPES = 64 };

/* In the order of runtime/arguments/torch_getters.py. Each takes the handle's address, and gives 0 or fails. */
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

/* Which word of a tensor's C++ object has its dispatch keys, if known; and the keys of lazy views. */
static Py_ssize_t keys_word;
static uint64_t lazy_keys;

static void **handle_of(void *tensor) { return (void **)((PyObject *)tensor + 1); }

static int refuse_if(PyObject *tensor, PyObject *method, const char *cure) {
    PyObject *answer = PyObject_CallMethodObjArgs(tensor, method, NULL);
    if (!answer) return PyErr_ExceptionMatches(PyExc_AttributeError) ? PyErr_Clear(), 0 : -1;
    Py_DECREF(answer);
    if (answer != Py_True) return 0;
    PyErr_Format(PyExc_ValueError, "a tensor argument is a lazy view (%U), so its memory does not "
                 "hold its values; pass tensor.%s()", method, cure);
    return -1;
}

static int refuse_lazy_view(PyObject *tensor) {
    return refuse_if(tensor, g.s_is_neg, "resolve_neg") ||
           refuse_if(tensor, g.s_is_conj, "resolve_conj") ? -1 : 0;
}

static int describe_slowly(void *tensor, DLTensor *out) {
    return refuse_lazy_view(tensor) ? -1 : torch_describe(tensor, out);
}

/* Whatever is new or odd goes to torch's own function, which also words the errors. */
static int describe_quickly(void *tensor, DLTensor *out) {
    void **handle = handle_of(tensor);
    int32_t device_type;
    uint32_t dtype;
    int64_t rank;
    bool may_be_lazy = !keys_word || ((const uint64_t *)*handle)[keys_word] & lazy_keys;
    if (may_be_lazy && refuse_lazy_view(tensor)) return -1;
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
    static DLExchange quick = {.major = 1, .describe = describe_quickly};
    static DLExchange slow = {.major = 1, .describe = describe_slowly};
    PyObject *capsule, *tensor, *getters;
    unsigned long long implementation, lazy;
    Py_ssize_t word;
    if (!PyArg_ParseTuple(args, "OOKSnK", &capsule, &tensor, &implementation, &getters, &word, &lazy))
        return NULL;
    torch_describe = exchange_function(capsule);
    if (PyBytes_Size(getters) != sizeof get || (uintptr_t)*handle_of(tensor) != implementation)
        return PyCapsule_New(&slow, EXCHANGE_CAPSULE, NULL);
    memcpy(&get, PyBytes_AsString(getters), sizeof get);
    keys_word = word;
    lazy_keys = lazy;
    return PyCapsule_New(&quick, EXCHANGE_CAPSULE, NULL);
}
