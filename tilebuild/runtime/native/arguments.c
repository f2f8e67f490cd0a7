/* Walks a call's arguments, and writes its key and its values. */
#include "native.h"

int words_grow(Words *words, size_t count) {
    size_t capacity = 2 * (words->size + count);
    Word *data = PyMem_Malloc(capacity * sizeof(Word));
    if (!data) return PyErr_NoMemory(), -1;
    memcpy(data, words->data, words->size * sizeof(Word));
    words_free(words);
    words->data = data;
    words->capacity = capacity;
    return 0;
}

void call_init(Call *call, Table *table) {
    call->table = table;
    call->device = ANY_DEVICE;
    call->capsules = NULL;
    words_init(&call->key);
    words_init(&call->values);
    words_init(&call->lists);
    words_init(&call->list_slots);
    words_init(&call->free);
}

void call_free(Call *call) {
    words_free(&call->key);
    words_free(&call->values);
    words_free(&call->lists);
    words_free(&call->list_slots);
    words_free(&call->free);
    if (!call->capsules) return;
    /* A producer's deleter may run Python code. */
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_DECREF(call->capsules);
    PyErr_Restore(type, value, traceback);
}

/* Raises `type` about the argument that is being read. */
int refuse(const Call *call, PyObject *type, const char *format, ...) {
    va_list rest;
    PyErr_Clear();
    va_start(rest, format);
    PyObject *text = PyUnicode_FromFormatV(format, rest);
    va_end(rest);
    if (!text) return -1;
    PyObject *name = PyTuple_GetItem(call->table->names, call->position);
    if (name) PyErr_Format(type, "argument '%S' of %S %U", name, call->table->label, text);
    Py_DECREF(text);
    return -1;
}

/* Fills `slot` from the dictionary of Python's earlier answers, or else asks Python. */
int learn_kind(Kinds *kinds, Known *slot, PyObject *object, const Call *call, Known *out) {
    PyObject *type = (PyObject *)Py_TYPE(object), *helper;
    PyObject *pair = Py_XNewRef(PyDict_GetItemWithError(kinds->all, type));
    if (!pair && !PyErr_Occurred()) pair = CALL_HOOK(kinds->hook, "(O)", object);
    if (!pair) return -1;
    int kind, failed = PyUnicode_CheckExact(pair) /* the reason why there is none */
        ? refuse(call, PyExc_TypeError, "%U", pair)
        : !PyArg_ParseTuple(pair, "iO", &kind, &helper);
    if (!failed) {
        Known old = *slot;
        *slot = (Known){Py_NewRef((PyObject *)Py_TYPE(object)), Py_NewRef(helper), kind,
                        exchange_function(helper)};
        *out = *slot;
        Py_INCREF(helper);
        Py_XDECREF(old.type);
        Py_XDECREF(old.helper);
    }
    Py_DECREF(pair);
    return failed ? -1 : 0;
}

static int push(Words *words, Word word) {
    Word *end = words_add(words, 1);
    if (!end) return -1;
    *end = word;
    return 0;
}

static int add_number(Call *call, Word head, Word bits, Word value) {
    bool watched = is_watched(call, bits);
    if (push(&call->key, watched ? head | WATCHED : head)) return -1;
    if (watched && push(&call->key, bits)) return -1;
    return push(&call->values, value);
}

static int read_int(Call *call, PyObject *number) {
    int overflow;
    Word value = PyLong_AsLongLongAndOverflow(number, &overflow), head = TAG_INT;
    if (overflow) {
        value = PyLong_AsUnsignedLongLong(number);
        if (PyErr_Occurred()) return refuse(call, PyExc_OverflowError, "does not fit 64 bits");
        head |= PAST_INT32 | PAST_INT64;
    } else if (value != (int32_t)value) {
        head |= PAST_INT32;
    }
    return add_number(call, head, value, value);
}

static int read_float(Call *call, PyObject *number) {
    double value = PyFloat_AsDouble(number);
    float narrow = (float)value;
    Word bits, parameter = 0;
    memcpy(&bits, &value, sizeof value);
    memcpy(&parameter, &narrow, sizeof narrow);
    return add_number(call, TAG_FLOAT, bits, parameter) ? -1 : push(&call->values, bits);
}

/* Steals `serial`, the number that Python gave to a constant or a class. */
static int add_serial(Call *call, enum Tag tag, PyObject *serial) {
    if (!serial) return -1;
    Word number = PyLong_AsLongLong(serial);
    Py_DECREF(serial);
    return number < 0 ? -1 : push(&call->key, tag | number << 8);
}

static int read_one(Call *call, PyObject *argument, int depth);

/* `helper` is (serial, field name...). */
static int read_dataclass(Call *call, PyObject *instance, PyObject *helper, int depth) {
    if (add_serial(call, TAG_CLASS, PySequence_GetItem(helper, 0))) return -1;
    for (Py_ssize_t i = 1; i < PyTuple_Size(helper); i++) {
        PyObject *field = PyObject_GetAttr(instance, PyTuple_GetItem(helper, i));
        int failed = !field || read_one(call, field, depth + 1);
        Py_XDECREF(field);
        if (failed) return -1;
    }
    return 0;
}

static int read_list_item(Call *call, PyObject *item, size_t key_index) {
    View view;
    Room room;
    Known known;
    if (kind_of(&g.arguments, item, call, &known)) return -1;
    int failed = known.kind < KIND_EXCHANGE
        ? refuse(call, PyExc_TypeError, "is a list, so it must hold arrays, not %R", Py_TYPE(item))
        : read_view(call, item, &known, &view, &room);
    Py_DECREF(known.helper);
    return failed ? -1 : add_list_item(call, &view, key_index);
}

static int read_list(Call *call, PyObject *list) {
    /* A copy, since a producer's code could change the list under us. */
    PyObject *items = PyList_AsTuple(list);
    if (!items) return -1;
    Py_ssize_t count = PyTuple_Size(items);
    size_t key_index = call->key.size;
    int failed = count < 1 || count > INT32_MAX
        ? refuse(call, PyExc_TypeError, "is a list of %zd arrays, which cuTile cannot take", count)
        : push(&call->list_slots, call->values.size) ||
          push(&call->values, call->lists.size * sizeof(Word)) || push(&call->values, count);
    for (Py_ssize_t i = 0; i < count && !failed; i++)
        failed = read_list_item(call, PyTuple_GetItem(items, i), key_index);
    Py_DECREF(items);
    return failed ? -1 : 0;
}

static int read_kind(Call *call, PyObject *argument, const Known *known, int depth) {
    PyObject *helper = known->helper;
    View view;
    Room room;
    switch (known->kind) {
    case KIND_INT: return read_int(call, argument);
    case KIND_FLOAT: return read_float(call, argument);
    case KIND_CLASS: return read_dataclass(call, argument, helper, depth);
    case KIND_LIST: return read_list(call, argument);
    case KIND_SYMBOL: return add_serial(call, TAG_SYMBOL, PyObject_GetItem(helper, argument));
    case KIND_TUPLE:
        if (push(&call->key, TAG_TUPLE | (Word)PyTuple_Size(argument) << 8)) return -1;
        for (Py_ssize_t i = 0; i < PyTuple_Size(argument); i++)
            if (read_one(call, PyTuple_GetItem(argument, i), depth + 1)) return -1;
        return 0;
    default: return read_view(call, argument, known, &view, &room) ? -1 : add_array(call, &view);
    }
}

static int read_one(Call *call, PyObject *argument, int depth) {
    if (PyLong_CheckExact(argument)) return read_int(call, argument);
    if (PyFloat_CheckExact(argument)) return read_float(call, argument);
    if (PyBool_Check(argument)) {
        Word value = argument == Py_True;
        return push(&call->key, TAG_BOOL | value << 8) ? -1 : push(&call->values, value);
    }
    if (depth > MAX_NESTING) return refuse(call, PyExc_TypeError, "is nested too deeply");
    Known known;
    if (kind_of(&g.arguments, argument, call, &known)) return -1;
    int failed = read_kind(call, argument, &known, depth);
    Py_DECREF(known.helper);
    return failed;
}

/* A torch tensor, the usual argument, goes the short way. */
static inline int read_argument(Call *call, PyObject *argument) {
    const Known *known = slot_of(&g.arguments, argument);
    if (known->type != (PyObject *)Py_TYPE(argument) || !known->describe)
        return read_one(call, argument, 0);
    View view;
    return read_exchange(call, argument, known->describe, &view) ? -1 : add_array(call, &view);
}

int read_arguments(Call *call, PyObject *arguments) {
    Py_ssize_t count = Py_SIZE(arguments);
    if (count != call->table->arity) {
        PyErr_Format(PyExc_TypeError, "%S takes %zd arguments %R, but %zd were given",
                     call->table->label, call->table->arity, call->table->names, count);
        return -1;
    }
    call->key.size = KEY_ARGUMENTS; /* the stream decides the words before */
    for (call->position = 0; call->position < count; call->position++)
        if (read_argument(call, PyTuple_GetItem(arguments, call->position))) return -1;
    return 0;
}
