/* From a kernel object to its table, for as long as what the kernel reads has not changed. */
#include "native.h"

static bool same_items(PyObject *container, PyObject *snapshot) {
    Py_ssize_t count = PyTuple_Size(snapshot);
    PyObject *items = PyObject_Length(container) == count ? PyObject_GetIter(container) : NULL;
    bool same = items;
    for (Py_ssize_t i = 0; i < count && same; i++) {
        PyObject *item = PyIter_Next(items);
        same = item == PyTuple_GetItem(snapshot, i);
        Py_XDECREF(item);
    }
    Py_XDECREF(items);
    return same;
}

/* cutile/recognizing/guards.py says what a guard means. */
static bool holds(PyObject *guard) {
    if (!PyTuple_CheckExact(guard) || Py_SIZE(guard) < 2) return false;
    PyObject *owner = PyTuple_GetItem(guard, 0), *name = PyTuple_GetItem(guard, 1);
    if (Py_SIZE(guard) == 2) return PyDict_Check(owner) && !PyDict_Contains(owner, name);
    PyObject *expected = PyTuple_GetItem(guard, 2);
    if (name == Py_Ellipsis) return same_items(owner, expected);
    if (PyDict_CheckExact(owner)) return PyDict_GetItemWithError(owner, name) == expected;
    PyObject *value = PyObject_GetAttr(owner, name);
    Py_XDECREF(value);
    return value == expected;
}

bool guards_hold(PyObject *guards) {
    for (Py_ssize_t i = 0; i < Py_SIZE(guards); i++) {
        PyObject *guard = Py_NewRef(PyList_GetItem(guards, i));
        bool held = holds(guard);
        Py_DECREF(guard);
        if (!held) return PyErr_Clear(), false;
    }
    return true;
}

static bool is_good(PyObject *binding) {
    if (!PyTuple_CheckExact(binding) || Py_SIZE(binding) != 5) return false;
    PyObject *own = PyTuple_GetItem(binding, 2), *shared = PyTuple_GetItem(binding, 3);
    return (PyObject *)Py_TYPE(PyTuple_GetItem(binding, 0)) == g.table_type &&
           PyList_CheckExact(own) && guards_hold(own) && PyList_CheckExact(shared) &&
           guards_hold(shared);
}

/* Whether the guards hold that are checked only before a new choice. */
bool binding_is_current(PyObject *binding) {
    PyObject *guards = PyTuple_GetItem(binding, 4);
    return PyList_CheckExact(guards) && guards_hold(guards);
}

PyObject *bind_anew(PyObject *kernel) {
    return call_untraced(g.hooks, "bind", PyTuple_Pack(1, kernel));
}

/* A new reference to the Binding of runtime/dispatch.py, which Python keeps on the kernel. */
PyObject *binding_of(PyObject *kernel) {
    PyObject *binding = PyObject_GetAttr(kernel, g.s__tilebuild);
    if (binding && is_good(binding)) return binding;
    if (!binding && !PyErr_ExceptionMatches(PyExc_AttributeError)) return NULL;
    PyErr_Clear();
    Py_XDECREF(binding);
    return bind_anew(kernel);
}
