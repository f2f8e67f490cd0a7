/* From a stream object to its handle, its context and its GPU. */
#include "driver.h"

enum { LAST_DEFAULT_STREAM = 2 };

typedef struct {
    void *handle;
    void *context; /* NULL for a default stream, which is one handle in every context */
    int device;    /* of a default stream, if the object says */
} Stream;

static PyObject *protocol_handle(PyObject *stream) {
    PyObject *pair = PyObject_CallMethodObjArgs(stream, g.s___cuda_stream__, NULL), *handle = NULL;
    if (!pair) return NULL;
    if (PyTuple_Check(pair) && Py_SIZE(pair) == 2) handle = Py_NewRef(PyTuple_GetItem(pair, 1));
    else PyErr_Format(PyExc_TypeError, "__cuda_stream__ gave %R, not (version, handle)", pair);
    Py_DECREF(pair);
    return handle;
}

/* Steals `handle`. */
static int from_handle(PyObject *handle, Stream *out) {
    *out = (Stream){.device = ANY_DEVICE};
    if (to_pointer(handle, &out->handle)) return -1;
    if ((uintptr_t)out->handle <= LAST_DEFAULT_STREAM) return 0;
    return CALL(cuStreamGetCtx, out->handle, &out->context);
}

static int read_stream(const Call *call, PyObject *object, Stream *out) {
    /* A torch stream never changes and owns nothing, so the last one is kept with its reading. */
    static PyObject *last_object;
    static Stream last;
    if (object == last_object) return *out = last, 0;
    if (PyLong_CheckExact(object)) return from_handle(Py_NewRef(object), out);

    Known known;
    PyObject *handle;
    if (kind_of(&g.streams, object, call, &known)) return -1;
    switch (known.kind) {
    case KIND_STREAM_PROTOCOL: handle = protocol_handle(object); break;
    case KIND_STREAM_CALL: handle = PyObject_CallFunctionObjArgs(known.helper, object, NULL); break;
    default: handle = PyObject_GetAttr(object, known.helper);
    }
    Py_DECREF(known.helper);
    if (from_handle(handle, out)) return -1;
    if (known.kind != KIND_STREAM_TORCH) return 0;

    if (!out->context) {
        void *index;
        if (to_pointer(PyObject_GetAttr(object, g.s_device_index), &index)) return -1;
        out->device = (int)(uintptr_t)index;
    }
    PyObject *earlier = last_object;
    last_object = Py_NewRef(object);
    last = *out;
    Py_XDECREF(earlier);
    return 0;
}

/* The context that a launch last identified, in any thread. A context's address may be used again
 * after it is destroyed, but never its id. */
static struct {
    void *context;
    uint64_t id;
    int device;
} seen;

static inline bool seen_is_current(Target *target) {
    target->device = seen.device;
    return seen.context && !cuCtxGetId(NULL, &target->context_id) && target->context_id == seen.id;
}

/* `context` is current. */
RARE static int identify(void *context, Target *target) {
    if (CALL(cuCtxGetId, context, &target->context_id) || CALL(cuCtxGetDevice, &target->device))
        return -1;
    seen.context = context;
    seen.id = target->context_id;
    seen.device = target->device;
    return 0;
}

static int push(void *context, Target *target) {
    if (CALL(cuCtxPushCurrent, context)) return -1;
    target->pushed = true;
    return seen_is_current(target) ? 0 : identify(context, target);
}

static int enter(const Stream *stream, Target *target, const Call *call) {
    void *context = seen.context;
    bool known = seen_is_current(target);
    if (!known && CALL(cuCtxGetCurrent, &context)) return -1;
    if (stream->context && stream->context != context) return push(stream->context, target);
    if (context) {
        if (!known && identify(context, target)) return -1;
        if (stream->device == ANY_DEVICE || stream->device == target->device) return 0;
    }
    int device = stream->device != ANY_DEVICE ? stream->device : Py_MAX(call->device, 0);
    if (to_pointer(CALL_HOOK("primary_context", "(i)", device), &context))
        return -1;
    return push(context, target);
}

/* Makes the stream's context current. The caller then calls target_leave, whatever this gave. */
int target_enter(Target *target, PyObject *object, const Call *call) {
    Stream stream;
    if (read_stream(call, object, &stream) || enter(&stream, target, call)) return -1;
    target->stream = stream.handle;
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
}
