/* The module's functions. _native.pyi documents them. */
#include "native.h"

Globals g = {.arguments.hook = "argument_kind", .streams.hook = "stream_kind"};

/* Block ids go wrong in the generated code past 24 bits. */
enum { LARGEST_GRID = (1 << 24) - 1 };

static int read_grid(PyObject *tuple, Word grid[3]) {
    if (!PyTuple_CheckExact(tuple) && !PyTuple_Check(tuple))
        return PyErr_Format(PyExc_TypeError, "the grid must be a tuple, not %R", tuple), -1;
    if (Py_SIZE(tuple) > 3)
        return PyErr_Format(PyExc_ValueError, "the grid %R has more than 3 axes", tuple), -1;
    for (Py_ssize_t i = 0; i < Py_SIZE(tuple); i++) {
        int overflow;
        PyObject *item = PyTuple_GetItem(tuple, i);
        if (!PyLong_CheckExact(item) && !PyLong_Check(item))
            return PyErr_Format(PyExc_TypeError, "the grid %R must hold Python ints", tuple), -1;
        grid[i] = PyLong_AsLongLongAndOverflow(item, &overflow);
        if (overflow > 0 || grid[i] > LARGEST_GRID)
            return PyErr_Format(PyExc_ValueError, "the grid %R passes cuTile's limit of %d blocks "
                                "on an axis; use larger tiles or several launches", tuple,
                                LARGEST_GRID), -1;
        if (grid[i] < 0)
            return PyErr_Format(PyExc_OverflowError, "the grid %R is negative", tuple), -1;
    }
    return 0;
}

static PyObject *pack(const Words *words) {
    return PyBytes_FromStringAndSize((const char *)words->data, words->size * sizeof(Word));
}

/* What runtime/arguments/reading.py decodes. */
static PyObject *describe_call(const Call *call, PyObject *arguments) {
    return Py_BuildValue("NNNO", pack(&call->key), pack(&call->values), pack(&call->lists),
                         arguments);
}

static int read_call(Call *call, Target *target, PyObject *stream, const Word grid[3],
                     PyObject *arguments) {
    if (driver_connect() || read_arguments(call, arguments) || target_enter(target, stream, call))
        return -1;
    call->key.data[KEY_DEVICE] = target->device;
    call->key.data[KEY_CONTEXT] = target->context_id;
    double blocks = (double)grid[0] * grid[1] * grid[2];
    call->key.data[KEY_GRID] = (blocks >= 1) + (blocks >= 256) + (blocks >= 1024) + (blocks >= 4096);
    return 0;
}

RARE static Entry *choose(Call *call, PyObject *dispatcher, PyObject *kernel, PyObject *arguments) {
    PyObject *given = Py_BuildValue("NO", describe_call(call, arguments), kernel);
    PyObject *choice = call_untraced(dispatcher, "resolve", given);
    if (!choice) return NULL;
    Entry *entry = table_add(call->table, call, choice);
    Py_DECREF(choice);
    return entry;
}

/* For new constants the JIT reads the kernel's globals again, so we check them again. This tells
 * whether the kernel has lately been launched with these constants, and notes that it now has. */
static inline bool is_familiar(const Call *call, const Entry *entry, const PyObject *binding) {
    if (!call->constants) return true;
    uint64_t hash = mix(call->constants ^ entry->hash, (uintptr_t)binding);
    uint64_t *place = &call->table->familiar[hash >> 56], old = *place;
    return (*place = hash) == old;
}

static int check_grid(const Word grid[3], const Entry *entry) {
    for (int i = 0; i < 3; i++)
        if (grid[i] > entry->grid_limit[i])
            return PyErr_Format(PyExc_ValueError, "axis %d of the grid has %lld blocks, and this "
                                "GPU allows %lld; put the largest count on axis 0", i,
                                (long long)grid[i], (long long)entry->grid_limit[i]), -1;
    return 0;
}

static int read_keywords(PyObject *const *values, PyObject *names, bool *dependent) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(names); i++) {
        PyObject *name = PyTuple_GetItem(names, i);
        if (PyUnicode_CompareWithASCIIString(name, "programmatic_dependent_launch"))
            return PyErr_Format(PyExc_TypeError, "launch() has no keyword argument %R", name), -1;
        if (!PyBool_Check(values[i]))
            return PyErr_Format(PyExc_TypeError, "%U must be True or False", name), -1;
        *dependent = values[i] == Py_True;
    }
    return 0;
}

static inline void note(Table *table, enum Outcome outcome) {
    g.launches[outcome]++;
    if (table->counts) ((uint64_t *)PyByteArray_AsString(table->counts))[outcome]++;
}

/* Strict mode may begin at any time, and then the dispatcher must choose again. */
static bool may_be_strict(void) {
    const char *value = getenv("TILEBUILD_STRICT");
    return value && *value && strcmp(value, "0");
}

/* For a call that misses or is slow. It gives None if the JIT has launched it, and False if the
 * entry is to be launched. */
static PyObject *try_the_jit(PyObject *binding, const Call *call, const Entry *entry, void *handle,
                             PyObject *const *args, PyObject *keywords, bool dependent) {
    Table *table = call->table;
    uint64_t hash = mix(entry->hash, call->constants) | 1, *moved = &table->moved[hash >> 56];
    bool is_slow = entry->function, is_known = is_slow ? *moved == hash : !entry->asks;
    PyObject *stream = PyLong_FromVoidPtr(handle), *result = NULL;
    if (!stream) return NULL;
    bool asks = !is_known || !table->jit || may_be_strict();
    if (!asks) {
        PyObject *jit = Py_NewRef(table->jit), *kernel = Py_NewRef(is_slow ? table->twin : args[2]);
        PyObject *given[] = {stream, args[1], kernel, args[3], Py_True};
        result = pass_on(jit, given, 4, dependent ? keywords : NULL);
        /* The JIT tells more calls apart than the hash does, so the twin may lack this one. */
        if ((asks = is_slow && !result && PyErr_ExceptionMatches(PyExc_Exception))) {
            PyErr_Clear();
            *moved = 0;
        } else {
            note(table, JIT);
        }
        Py_DECREF(jit);
        Py_DECREF(kernel);
    }
    if (asks) {
        result = call_untraced(PyTuple_GetItem(binding, 1), is_slow ? "slow" : "jit",
                               Py_BuildValue("OOOOOK", stream, args[1], args[2], args[3],
                                             dependent ? Py_True : Py_False, (unsigned long long)hash));
        if (result == Py_True) { /* and so it can be from now on */
            *moved = hash;
            Py_DECREF(result);
            result = Py_NewRef(Py_None);
        }
    }
    Py_DECREF(stream);
    return result;
}

static PyObject *launch_unobserved(PyObject *Py_UNUSED(module), PyObject *const *args,
                                   Py_ssize_t count, PyObject *keywords) {
    Word grid[3] = {1, 1, 1};
    bool dependent = false;
    if (count != 4 || !(PyTuple_CheckExact(args[3]) || PyTuple_Check(args[3])))
        return PyErr_Format(PyExc_TypeError, "launch() takes a stream, a grid, a kernel and a "
                            "tuple of the kernel's arguments, all by position");
    if ((keywords && read_keywords(args + 4, keywords, &dependent)) || read_grid(args[1], grid))
        return NULL;
    PyObject *binding = binding_of(args[2]), *result = NULL;
    if (!binding) return NULL;
    if (!grid[0] || !grid[1] || !grid[2]) {
        Py_DECREF(binding);
        Py_RETURN_NONE;
    }

    Call call;
    Target target;
    Entry *entry = NULL;
    for (bool is_fresh = false;; is_fresh = true) {
        target = (Target){0};
        call_init(&call, (Table *)PyTuple_GetItem(binding, 0));
        if (read_call(&call, &target, args[0], grid, args[3])) break;
        if ((entry = table_find(call.table, &call)) && is_familiar(&call, entry, binding)) break;
        entry = NULL; /* a guard may run Python code */
        if (is_fresh || binding_is_current(binding)) {
            if (!(entry = table_find(call.table, &call)))
                entry = choose(&call, PyTuple_GetItem(binding, 1), args[2], args[3]);
            if (entry) is_familiar(&call, entry, binding);
            break;
        }
        target_leave(&target);
        call_free(&call);
        Py_DECREF(binding);
        if (!(binding = bind_anew(args[2]))) return NULL;
    }
    if (entry && (!entry->function || entry->asks)) {
        result = try_the_jit(binding, &call, entry, target.stream, args, keywords, dependent);
        entry = NULL; /* Python has run */
        if (result == Py_False) {
            Py_CLEAR(result);
            if (!(entry = table_find(call.table, &call)))
                entry = choose(&call, PyTuple_GetItem(binding, 1), args[2], args[3]);
            if (entry && !entry->function) { /* its pack was turned off meanwhile */
                result = try_the_jit(binding, &call, entry, target.stream, args, keywords, dependent);
                entry = NULL;
            }
        }
    }
    enum Outcome outcome = entry && entry->is_slow ? SLOW : HIT;
    if (entry && !check_grid(grid, entry) && !driver_launch(&target, grid, entry, &call, dependent))
        result = (note(call.table, outcome), Py_NewRef(Py_None));
    target_leave(&target);
    call_free(&call);
    Py_DECREF(binding);
    return result;
}

static PyObject *launch(PyObject *module, PyObject *const *args, Py_ssize_t count,
                        PyObject *keywords) {
    if (g.observer) return pass_on(g.observer, args, count, keywords);
    return launch_unobserved(module, args, count, keywords);
}

/* Sends each kernel where its route says: to `launch`, or past tilebuild. */
static PyObject *launch_scoped(PyObject *module, PyObject *const *args, Py_ssize_t count,
                               PyObject *keywords) {
    if (count != 4) return launch(module, args, count, keywords);
    PyObject *route = g.observer ? NULL : PyObject_GetAttr(args[2], g.s__tilebuild_route);
    if (!route || !PyTuple_CheckExact(route) || Py_SIZE(route) != 2 ||
        PyTuple_GetItem(route, 0) != g.scopes) {
        PyErr_Clear();
        Py_XDECREF(route);
        if (!(route = call_untraced(g.hooks, "route", PyTuple_Pack(1, args[2])))) return NULL;
    }
    PyObject *result = pass_on(PyTuple_GetItem(route, 1), args, count, keywords);
    Py_DECREF(route);
    return result;
}

static PyObject *set_scopes(PyObject *Py_UNUSED(module), PyObject *scopes) {
    Py_XDECREF(g.scopes);
    g.scopes = Py_NewRef(scopes);
    Py_RETURN_NONE;
}

static PyObject *observe(PyObject *Py_UNUSED(module), PyObject *function) {
    Py_XDECREF(g.observer);
    g.observer = Py_NewRef(function);
    Py_RETURN_NONE;
}

static PyObject *read_only(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *table, *stream, *arguments, *blocks = NULL, *result = NULL;
    if (!PyArg_ParseTuple(args, "O!OO!|O", g.table_type, &table, &stream, &PyTuple_Type, &arguments,
                          &blocks))
        return NULL;
    Word grid[3] = {blocks != NULL, 1, 1};
    if (blocks && read_grid(blocks, grid)) return NULL;
    Call call;
    Target target = {0};
    call_init(&call, (Table *)table);
    if (!read_call(&call, &target, stream, grid, arguments))
        result = Py_BuildValue("NK", describe_call(&call, arguments),
                               (unsigned long long)(uintptr_t)target.stream);
    target_leave(&target);
    call_free(&call);
    return result;
}

static PyObject *holds(PyObject *Py_UNUSED(module), PyObject *guards) {
    if (!PyList_Check(guards)) return PyErr_Format(PyExc_TypeError, "expected a list");
    return PyBool_FromLong(guards_hold(guards));
}

static PyObject *launch_counts(PyObject *Py_UNUSED(module), PyObject *resets) {
    if (resets == Py_True) memset(g.launches, 0, sizeof g.launches);
    return Py_BuildValue("KKK", g.launches[HIT], g.launches[SLOW], g.launches[JIT]);
}

static PyObject *exchanges(PyObject *Py_UNUSED(module), PyObject *capsule) {
    return PyBool_FromLong(exchange_function(capsule) != NULL);
}

static PyObject *set_hooks(PyObject *Py_UNUSED(module), PyObject *hooks) {
    Py_XDECREF(g.hooks);
    g.hooks = Py_NewRef(hooks);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"launch", (PyCFunction)(void (*)(void))launch, METH_FASTCALL | METH_KEYWORDS,
     "launch($module, stream, grid, kernel, kernel_args, /, *, programmatic_dependent_launch=False)"
     "\n--\n\nQueue a prebuilt variant of `kernel` on `stream`, as cuda.tile.launch does."},
    {"launch_unobserved", (PyCFunction)(void (*)(void))launch_unobserved,
     METH_FASTCALL | METH_KEYWORDS, NULL},
    {"launch_scoped", (PyCFunction)(void (*)(void))launch_scoped, METH_FASTCALL | METH_KEYWORDS,
     "launch($module, stream, grid, kernel, kernel_args, /, *, programmatic_dependent_launch=False)"
     "\n--\n\nQueue `kernel` on `stream`, from a pack if one has it."},
    {"set_scopes", set_scopes, METH_O, NULL},
    {"observe", observe, METH_O, NULL},
    {"read", read_only, METH_VARARGS, NULL},
    {"holds", holds, METH_O, NULL},
    {"launch_counts", launch_counts, METH_O, NULL},
    {"exchanges", exchanges, METH_O, NULL},
    {"torch_exchange", torch_exchange, METH_VARARGS, NULL},
    {"set_hooks", set_hooks, METH_O, NULL},
    {0},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "tilebuild.runtime._native", .m_size = -1,
    .m_methods = functions,
};

#define INTERN(name) !(g.s_##name = PyUnicode_InternFromString(#name)) ||
#define EXPORT(name) PyModule_AddIntConstant(module, #name, name) ||
#define CONSTANTS(X)                                                                              \
    X(TAG_BOOL) X(TAG_INT) X(TAG_FLOAT) X(TAG_SYMBOL) X(TAG_TUPLE) X(TAG_CLASS) X(TAG_ARRAY)      \
    X(TAG_LIST) X(WATCHED) X(PAST_INT32) X(PAST_INT64) X(BASE_16) X(DISTINCT) X(FITS_INT32)       \
    X(SPAN_INT32) X(KNOWN) X(OF_16_BYTES) X(OF_16_ELEMENTS) X(FREE) X(KIND_INT) X(KIND_FLOAT)     \
    X(KIND_SYMBOL) X(KIND_TUPLE) X(KIND_CLASS) X(KIND_LIST) X(KIND_EXCHANGE) X(KIND_CUPY)         \
    X(KIND_DLPACK) X(KIND_INTERFACE) X(KIND_STREAM_TORCH) X(KIND_STREAM_ATTRIBUTE)                \
    X(KIND_STREAM_PROTOCOL) X(KIND_STREAM_CALL) X(OCCUPIED) X(KEY_DEVICE) X(KEY_GRID) \
    X(KEY_ARGUMENTS)

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
    if (!module || STRINGS(INTERN) CONSTANTS(EXPORT)
        !(g.table_type = PyType_FromSpec(&table_spec)) || !(g.arguments.all = PyDict_New()) ||
        !(g.streams.all = PyDict_New()) || PyModule_AddObjectRef(module, "Table", g.table_type) ||
        PyModule_AddStringConstant(module, "STEP_NAMES", STEP_NAMES) ||
        PyModule_AddObjectRef(module, "argument_kinds", g.arguments.all) ||
        PyModule_AddObjectRef(module, "stream_kinds", g.streams.all))
        Py_CLEAR(module);
    return module;
}
