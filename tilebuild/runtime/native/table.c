/* A kernel's hash table from keys to what Python chose for them. */
#include "native.h"

/* A full table starts afresh, so no stream of calls can make it grow for ever. */
enum { MOST_ENTRIES = 1 << 15 };

static uint64_t hash_key(const Words *key) {
    uint64_t hash = 0;
    for (size_t i = 0; i < key->size; i++) hash = mix(hash, key->data[i]);
    return hash ^ hash >> 32;
}

static void clear(Table *table) {
    for (size_t i = 0; i < table->slot_count; i++) PyMem_Free(table->slots[i]);
    PyMem_Free(table->slots);
    table->slots = NULL;
    table->slot_count = table->entry_count = 0;
    memset(table->moved, 0, sizeof table->moved);
}

static void insert(Entry **slots, size_t count, Entry *entry) {
    size_t i = entry->hash;
    while (slots[i & (count - 1)]) i++;
    slots[i & (count - 1)] = entry;
}

static int make_room(Table *table) {
    if (table->entry_count >= MOST_ENTRIES) clear(table);
    if (4 * table->entry_count < table->slot_count) return 0;
    size_t count = table->slot_count ? 2 * table->slot_count : 16;
    Entry **slots = PyMem_Calloc(count, sizeof *slots);
    if (!slots) return PyErr_NoMemory(), -1;
    for (size_t i = 0; i < table->slot_count; i++)
        if (table->slots[i]) insert(slots, count, table->slots[i]);
    PyMem_Free(table->slots);
    table->slots = slots;
    table->slot_count = count;
    return 0;
}

static inline bool serves(const Entry *entry, uint64_t hash, Call *call) {
    const Words *key = &call->key;
    if (entry->hash != hash || entry->key_size != key->size ||
        memcmp(entry->words, key->data, key->size * sizeof(Word)))
        return false;
    const Word *steps = entry->words + 2 * entry->key_size + entry->param_count;
    call->constants = 0;
    return !entry->step_count || program_passes((const Step *)steps, entry->step_count, call);
}

/* Several entries may have one key. The entry is good until Python code next runs, in any thread. */
Entry *table_find(const Table *table, Call *call) {
    if (!table->slot_count) return NULL;
    uint64_t hash = hash_key(&call->key);
    for (size_t i = hash;; i++) {
        Entry *entry = table->slots[i & (table->slot_count - 1)];
        if (!entry || serves(entry, hash, call)) return entry;
    }
}

/* `choice` is the Choice of runtime/dispatch.py. */
Entry *table_add(Table *table, Call *call, PyObject *choice) {
    Entry head = {.hash = hash_key(&call->key), .key_size = call->key.size};
    unsigned long long function;
    PyObject *fits, *params, *steps;
    if (!PyArg_ParseTuple(choice, "Kpp(LLL)SSS", &function, &head.is_slow, &head.asks,
                          &head.grid_limit[0], &head.grid_limit[1], &head.grid_limit[2], &fits,
                          &params, &steps))
        return NULL;
    Entry *entry = table_find(table, call); /* another thread may have been first */
    if (entry) return entry;
    size_t key_bytes = head.key_size * sizeof(Word), fit_bytes = PyBytes_Size(fits);
    size_t param_bytes = PyBytes_Size(params), step_bytes = PyBytes_Size(steps);
    head.function = (void *)(uintptr_t)function;
    head.param_count = param_bytes / sizeof(Word);
    head.step_count = step_bytes / sizeof(Step);

    if (make_room(table)) return NULL;
    if (!(entry = PyMem_Calloc(1, sizeof head + 2 * key_bytes + param_bytes + step_bytes)))
        return (Entry *)PyErr_NoMemory();
    *entry = head;
    Word *after_fits = entry->words + 2 * head.key_size;
    memcpy(entry->words, call->key.data, key_bytes);
    memcpy(entry->words + head.key_size, PyBytes_AsString(fits), Py_MIN(fit_bytes, key_bytes));
    memcpy(after_fits, PyBytes_AsString(params), param_bytes);
    memcpy(after_fits + head.param_count, PyBytes_AsString(steps), step_bytes);
    if (!serves(entry, head.hash, call)) {
        PyMem_Free(entry);
        return (Entry *)PyErr_Format(PyExc_SystemError, "tilebuild's C extension and its Python "
                                     "code disagree about this call of %S", table->label);
    }
    insert(table->slots, table->slot_count, entry);
    table->entry_count++;
    return entry;
}

static PyObject *table_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    PyObject *label, *names, *watched, *counts = NULL;
    int reads_strides = 0;
    if (!PyArg_ParseTuple(args, "UO!O!|pY", &label, &PyTuple_Type, &names, &PyTuple_Type, &watched,
                          &reads_strides, &counts))
        return NULL;
    if (counts && PyByteArray_Size(counts) < (Py_ssize_t)sizeof g.launches)
        return PyErr_Format(PyExc_ValueError, "the counts are too short");
    Table *table = (Table *)PyType_GenericAlloc(type, 0);
    if (!table) return NULL;
    table->label = Py_NewRef(label);
    table->names = Py_NewRef(names);
    table->watched_bytes = Py_NewRef(watched);
    table->counts = Py_XNewRef(counts);
    table->reads_strides = reads_strides;
    table->arity = PyTuple_Size(names);
    if (!(table->watched = PyMem_Calloc(table->arity + 1, sizeof(Watched)))) PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < table->arity && !PyErr_Occurred(); i++) {
        char *bytes;
        Py_ssize_t size;
        PyObject *item = PyTuple_GetItem(watched, i);
        if (item && !PyBytes_AsStringAndSize(item, &bytes, &size))
            table->watched[i] = (Watched){.values = (const uint64_t *)bytes, size / sizeof(Word)};
    }
    if (PyErr_Occurred()) Py_CLEAR(table);
    return (PyObject *)table;
}

static void table_dealloc(Table *table) {
    PyTypeObject *type = Py_TYPE((PyObject *)table);
    clear(table);
    PyMem_Free(table->watched);
    Py_XDECREF(table->label);
    Py_XDECREF(table->names);
    Py_XDECREF(table->watched_bytes);
    Py_XDECREF(table->counts);
    Py_XDECREF(table->jit);
    Py_XDECREF(table->twin);
    PyObject_Free(table);
    Py_DECREF((PyObject *)type);
}

static PyObject *table_clear(PyObject *table, PyObject *Py_UNUSED(nothing)) {
    clear((Table *)table);
    Py_RETURN_NONE;
}

static PyObject *table_set_jit(Table *table, PyObject *args) {
    PyObject *jit, *twin, *old_jit = table->jit, *old_twin = table->twin;
    if (!PyArg_ParseTuple(args, "OO", &jit, &twin)) return NULL;
    if (twin != old_twin) memset(table->moved, 0, sizeof table->moved);
    table->jit = Py_NewRef(jit), table->twin = Py_NewRef(twin);
    Py_XDECREF(old_jit);
    Py_XDECREF(old_twin);
    Py_RETURN_NONE;
}

static Py_ssize_t table_length(Table *table) { return table->entry_count; }

static PyMethodDef methods[] = {
    {"clear", table_clear, METH_NOARGS, NULL},
    {"set_jit", (PyCFunction)table_set_jit, METH_VARARGS, NULL},
    {0},
};

PyType_Spec table_spec = {
    .name = "tilebuild.runtime._native.Table",
    .basicsize = sizeof(Table),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = (PyType_Slot[]){
        {Py_tp_new, table_new},
        {Py_tp_dealloc, table_dealloc},
        {Py_tp_methods, methods},
        {Py_mp_length, table_length},
        {0},
    },
};
