/* Asks an array's producer where and how the array lies. */
#include "dlpack.h"

/* NULL unless `capsule` holds an exchange API that we can use. */
void *exchange_function(PyObject *capsule) {
    if (!PyCapsule_IsValid(capsule, EXCHANGE_CAPSULE)) return NULL;
    const DLExchange *api = PyCapsule_GetPointer(capsule, EXCHANGE_CAPSULE);
    return api->major == 1 ? api->describe : NULL;
}

static inline int from_tensor(const Call *call, const DLTensor *tensor, View *view) {
    if (tensor->device_type != DL_CUDA && tensor->device_type != DL_MANAGED)
        return refuse(call, PyExc_ValueError, "is not in CUDA memory; copy it to the GPU");
    if (tensor->rank < 0 || tensor->rank > MAX_RANK || (tensor->rank && !tensor->shape) ||
        tensor->device_id < 0)
        return refuse(call, PyExc_ValueError, "has a malformed DLPack description");
    view->address = (uintptr_t)tensor->data + tensor->byte_offset;
    view->dtype = tensor->dtype;
    view->rank = tensor->rank;
    view->device = tensor->device_type == DL_CUDA ? tensor->device_id : ANY_DEVICE;
    view->shape = tensor->shape;
    view->strides = tensor->strides;
    return 0;
}

int read_exchange(const Call *call, PyObject *array, void *describe, View *view) {
    DLTensor tensor;
    if (!((Describe *)describe)(array, &tensor)) return from_tensor(call, &tensor, view);
    return PyErr_Occurred() ? -1 : refuse(call, PyExc_TypeError, "cannot be read through DLPack");
}

static int read_dlpack(Call *call, PyObject *array, PyObject *export, View *view) {
    if (!call->capsules && !(call->capsules = PyList_New(0))) return -1;
    /* The capsule stays unconsumed, so its own destructor gives the tensor back. */
    PyObject *capsule = PyObject_CallFunctionObjArgs(export, array, NULL);
    int failed = !capsule || PyList_Append(call->capsules, capsule);
    Py_XDECREF(capsule);
    if (failed) return -1;
    if (capsule == Py_None) return from_tensor(call, &(DLTensor){.device_type = 1}, view);
    if (PyCapsule_IsValid(capsule, "dltensor"))
        return from_tensor(call, PyCapsule_GetPointer(capsule, "dltensor"), view);
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const DLVersioned *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        if (managed->major == 1 && !(managed->flags & DL_IS_COPY))
            return from_tensor(call, &managed->tensor, view);
    }
    return refuse(call, PyExc_TypeError, "did not export a DLPack view of itself");
}

/* Reads a tuple of integers and returns how many there are, or -1. */
static inline int read_integers(const Call *call, PyObject *tuple, const char *what, Word *out) {
    Py_ssize_t count = PyTuple_CheckExact(tuple) || PyTuple_Check(tuple) ? Py_SIZE(tuple) : -1;
    if (count < 0 || count > MAX_RANK)
        return refuse(call, PyExc_TypeError, "gives %R as its %s", tuple, what);
    for (Py_ssize_t i = 0; i < count; i++) {
        out[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
        if (out[i] != -1 || !PyErr_Occurred()) continue;
        bool large = PyErr_ExceptionMatches(PyExc_OverflowError);
        PyObject *type = large ? PyExc_OverflowError : PyExc_TypeError;
        return refuse(call, type, "gives %R as its %s", tuple, what);
    }
    return count;
}

/* `strides` counts bytes, and may be NULL or None. The dtype is already in `view`. */
static inline int read_layout(const Call *call, PyObject *address, PyObject *shape,
                              PyObject *strides, View *view, Room *room) {
    view->shape = room->shape;
    view->strides = strides && strides != Py_None ? room->strides : NULL;
    view->address = PyLong_AsSize_t(address);
    if (view->address == UINT64_MAX)
        return refuse(call, PyExc_TypeError, "gives %R as its address", address);
    if ((view->rank = read_integers(call, shape, "shape", room->shape)) < 0) return -1;
    if (!view->strides) return 0;
    int count = read_integers(call, strides, "strides", room->strides);
    if (count < 0) return -1;
    if (count != view->rank)
        return refuse(call, PyExc_ValueError, "has the shape %R but strides %R", shape, strides);
    Word size = item_size(view->dtype);
    for (int i = 0; i < count; i++) {
        Word bytes = room->strides[i];
        room->strides[i] = bytes & (size - 1) ? FRACTIONAL_STRIDE : bytes >> __builtin_ctzll(size);
    }
    return 0;
}

static int read_typestr(const Call *call, PyObject *typestr, View *view) {
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(typestr, &length);
    if (text && length == 3 && (text[2] == '1' || text[2] == '2' || text[2] == '4' ||
                                text[2] == '8')) {
        int size = text[2] - '0';
        int code = text[1] == 'f' ? 2 : text[1] == 'i' ? 0 : text[1] == 'u' ? 1
                 : text[1] == 'b' ? 6 : text[1] == 'V' && size == 2 ? 4 /* bfloat16 */ : -1;
        bool native = text[0] == '<' || text[0] == '=' || text[0] == '|';
        if (text[0] == '>' && size > 1)
            return refuse(call, PyExc_TypeError, "is big-endian; convert it to native byte order");
        view->dtype = code | size * 8 << 8 | 1 << 16;
        if (code >= 0 && (native || text[0] == '>')) return 0;
    }
    return refuse(call, PyExc_TypeError, "has the dtype %R, which cuTile cannot take", typestr);
}

static int read_interface(const Call *call, PyObject *array, View *view, Room *room) {
    PyObject *dict = PyObject_GetAttr(array, g.s___cuda_array_interface__);
    if (!dict && !PyErr_ExceptionMatches(PyExc_AttributeError)) return -1;
    if (!dict || !(PyDict_CheckExact(dict) || PyDict_Check(dict))) {
        Py_XDECREF(dict);
        return refuse(call, PyExc_TypeError, "has no __cuda_array_interface__ dictionary");
    }
    PyObject *key, *value, *typestr = NULL, *data = NULL, *shape = NULL, *strides = NULL;
    PyObject *mask = NULL;
    /* One pass costs less than five lookups. Keys written as literals are these very objects. */
    for (Py_ssize_t place = 0; PyDict_Next(dict, &place, &key, &value);) {
        if (key == g.s_shape) shape = value;
        else if (key == g.s_typestr) typestr = value;
        else if (key == g.s_data) data = value;
        else if (key == g.s_strides) strides = value;
        else if (key == g.s_mask) mask = value;
        else if (key != g.s_version && key != g.s_descr && key != g.s_stream &&
                 PyUnicode_Check(key)) {
            if (!PyUnicode_Compare(key, g.s_shape)) shape = value;
            if (!PyUnicode_Compare(key, g.s_typestr)) typestr = value;
            if (!PyUnicode_Compare(key, g.s_data)) data = value;
            if (!PyUnicode_Compare(key, g.s_strides)) strides = value;
            if (!PyUnicode_Compare(key, g.s_mask)) mask = value;
        }
    }
    /* Owned, since an __index__ method could empty the dictionary. */
    Py_XINCREF(typestr);
    Py_XINCREF(data);
    Py_XINCREF(shape);
    Py_XINCREF(strides);
    int failed;
    if (!typestr || !shape || !data || !(PyTuple_CheckExact(data) || PyTuple_Check(data)) ||
        Py_SIZE(data) != 2)
        failed = refuse(call, PyExc_TypeError, "has a malformed __cuda_array_interface__: %R", dict);
    else if (mask && mask != Py_None)
        failed = refuse(call, PyExc_TypeError, "is a masked array, which cuTile cannot take");
    else
        failed = read_typestr(call, typestr, view) ||
                 read_layout(call, PyTuple_GetItem(data, 0), shape, strides, view, room) ||
                 device_of_address(call, view->address, &view->device);
    Py_XDECREF(typestr);
    Py_XDECREF(data);
    Py_XDECREF(shape);
    Py_XDECREF(strides);
    Py_DECREF(dict);
    return failed ? -1 : 0;
}

/* CuPy's attributes cost a fraction of either protocol. `codes` maps its dtypes to DLPack's. */
static int read_cupy(const Call *call, PyObject *array, PyObject *codes, View *view, Room *room) {
    PyObject *dtype = NULL, *code = NULL, *data = NULL, *address = NULL, *shape = NULL;
    PyObject *strides = NULL;
    int failed = !(dtype = PyObject_GetAttr(array, g.s_dtype)) ||
                 !(code = PyObject_GetItem(codes, dtype)) ||
                 !(data = PyObject_GetAttr(array, g.s_data)) ||
                 !(address = PyObject_GetAttr(data, g.s_ptr)) ||
                 !(shape = PyObject_GetAttr(array, g.s_shape)) ||
                 !(strides = PyObject_GetAttr(array, g.s_strides));
    if (!failed && !(view->dtype = PyLong_AsLong(code)))
        failed = refuse(call, PyExc_TypeError, "has %R, which cuTile cannot take", dtype);
    failed = failed || read_layout(call, address, shape, strides, view, room) ||
             device_of_address(call, view->address, &view->device);
    Py_XDECREF(dtype);
    Py_XDECREF(code);
    Py_XDECREF(data);
    Py_XDECREF(address);
    Py_XDECREF(shape);
    Py_XDECREF(strides);
    return failed ? -1 : 0;
}

int read_view(Call *call, PyObject *array, const Known *known, View *view, Room *room) {
    switch (known->kind) {
    case KIND_EXCHANGE: return read_exchange(call, array, known->describe, view);
    case KIND_CUPY: return read_cupy(call, array, known->helper, view, room);
    case KIND_DLPACK: return read_dlpack(call, array, known->helper, view);
    default: return read_interface(call, array, view, room);
    }
}
