/* A stand-in for torch's two ways to read a tensor. A tensor's first slot is a bytes object that
 * holds a Fields; tests/runtime/test_torch.py packs it. */
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdint.h>

typedef struct {
    int64_t data, device_type, device_index, dtype, dim, sizes[2], strides[2];
} Fields;

static Fields *fields(PyObject **handle) { return (Fields *)PyBytes_AsString(*handle); }

/* A tensor at address -1 has no storage, as a sparse one. */
int aoti_torch_get_data_ptr(PyObject **handle, int64_t *out) {
    return (*out = fields(handle)->data) == -1;
}

#define GETTER(name, type)                                    \
    int aoti_torch_get_##name(PyObject **handle, type *out) { \
        *out = fields(handle)->name;                          \
        return 0;                                             \
    }
GETTER(device_index, int32_t)
GETTER(device_type, int32_t)
GETTER(dim, int64_t)
GETTER(dtype, int32_t)
GETTER(sizes, int64_t *)
GETTER(strides, int64_t *)

typedef struct {
    int64_t data;
    int32_t device_type, device_id, rank, dtype;
    int64_t *shape, *strides, offset;
} DLTensor;

long described;

/* torch's dtypes 6 and 7 are float32 and float64; all others are int8 here. */
static int describe(PyObject *tensor, DLTensor *out) {
    Fields *f = fields((PyObject **)(tensor + 1));
    described++;
    if (f->data == -1) return PyErr_SetString(PyExc_RuntimeError, "no storage"), -1;
    int dtype = 1 << 16 | (f->dtype == 6 ? 2 | 32 << 8 : f->dtype == 7 ? 2 | 64 << 8 : 8 << 8);
    *out = (DLTensor){f->data, 1 + f->device_type, f->device_index, f->dim, dtype, f->sizes,
                      f->strides, 0};
    return 0;
}

void *exchange_api[7] = {(void *)1, 0, 0, 0, 0, describe};
