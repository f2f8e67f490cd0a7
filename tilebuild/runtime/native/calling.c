/* Calls from C into Python. */
#include "native.h"

typedef PyObject *(*Fast)(PyObject *, PyObject *const *, Py_ssize_t, PyObject *);

/* The stable ABI of Python 3.11 passes a vector of arguments on only to a C function. */
PyObject *pass_on(PyObject *function, PyObject *const *args, Py_ssize_t count, PyObject *keywords) {
    if (PyCFunction_CheckExact(function) &&
        PyCFunction_GetFlags(function) == (METH_FASTCALL | METH_KEYWORDS)) {
        Fast fast = (Fast)(void (*)(void))PyCFunction_GetFunction(function);
        return fast(PyCFunction_GetSelf(function), args, count, keywords);
    }
    PyObject *positional = PyTuple_New(count), *named = keywords ? PyDict_New() : NULL;
    bool failed = !positional || (keywords && !named);
    for (Py_ssize_t i = 0; i < count && !failed; i++)
        PyTuple_SetItem(positional, i, Py_NewRef(args[i]));
    for (Py_ssize_t i = 0; !failed && keywords && i < PyTuple_Size(keywords); i++)
        failed = PyDict_SetItem(named, PyTuple_GetItem(keywords, i), args[count + i]);
    PyObject *result = failed ? NULL : PyObject_Call(function, positional, named);
    Py_XDECREF(positional);
    Py_XDECREF(named);
    return result;
}

/* torch.compile would try to compile each frame that runs under it, so it is turned off meanwhile.
 * This steals `arguments`, which is a tuple, or NULL after an error. */
PyObject *call_untraced(PyObject *owner, const char *method, PyObject *arguments) {
    PyObject *function = arguments ? PyObject_GetAttrString(owner, method) : NULL;
    if (!function) return Py_XDECREF(arguments), NULL;
    PyObject *dynamo = PyDict_GetItemString(PyImport_GetModuleDict(), "torch._dynamo.eval_frame");
    PyObject *set = dynamo ? PyObject_GetAttrString(dynamo, "set_eval_frame") : NULL;
    PyObject *tracer = set ? PyObject_CallFunctionObjArgs(set, Py_None, NULL) : NULL;
    PyErr_Clear();
    PyObject *result = PyObject_Call(function, arguments, NULL), *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    if (tracer) Py_XDECREF(PyObject_CallFunctionObjArgs(set, tracer, NULL));
    Py_XDECREF(tracer);
    Py_XDECREF(set);
    Py_DECREF(function);
    Py_DECREF(arguments);
    PyErr_Restore(type, error, traceback);
    return result;
}
