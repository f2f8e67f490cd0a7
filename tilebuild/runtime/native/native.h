/* The hot path of a launch: read the arguments into a key, look the key up, launch.
 *
 * A key holds facts about the arguments, never rules. Python chooses a variant from the key, and from
 * conditions on the call's numbers. An entry holds that key, and a program that tests those very
 * conditions. So whatever Python decides for one call is right for every call that finds the entry,
 * and the table can let nothing through that Python would refuse.
 *
 * Functions that return int give 0, or -1 with a Python exception set.
 */
#include <pyconfig.h>
#ifndef Py_GIL_DISABLED /* a free-threaded Python has no stable ABI */
#define Py_LIMITED_API 0x030B0000
#endif
/* Use no '#' in a format: with the headers of Python 3.13 or later, it fails on older ones. */
#include <Python.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "a 32-bit kernel parameter is passed as the first half of a 64-bit word"
#endif

/* These keep the usual path of a launch in one short run of code, and the rare ones out of it. */
#define INLINED inline __attribute__((always_inline))
#define RARE __attribute__((cold, noinline))

/* The headers of 3.12 and later take no reference in this macro, and 3.11 needs one. */
#undef Py_RETURN_NONE
#define Py_RETURN_NONE return Py_NewRef(Py_None)

typedef int64_t Word;

enum { MAX_RANK = 64, MAX_NESTING = 32, ANY_DEVICE = -1 };

/* A key starts with the GPU, the id of the context, and the grid's class of bundle/grids.py. */
enum { KEY_DEVICE, KEY_CONTEXT, KEY_GRID, KEY_ARGUMENTS };
/* The low byte of the word that starts an argument in a key. */
enum Tag { TAG_BOOL, TAG_INT, TAG_FLOAT, TAG_SYMBOL, TAG_TUPLE, TAG_CLASS, TAG_ARRAY, TAG_LIST };
/* On a number. If it is WATCHED, its 64 bits follow. */
enum { WATCHED = 1 << 8, PAST_INT32 = 1 << 9, PAST_INT64 = 1 << 10 };
/* On an array, which has its rank at bit 8 and its dtype at bit 32. Extents and strides follow. */
enum { BASE_16 = 1 << 16, DISTINCT = 1 << 17, OCCUPIED = 1 << 18 };
enum { FITS_INT32 = 1 << 19, SPAN_INT32 = 1 << 20 };
/* On an extent or stride. If it is KNOWN its value is at bit 4. A FREE stride addresses nothing. */
enum { KNOWN = 1, OF_16_BYTES = 2, OF_16_ELEMENTS = 4, FREE = 8 };

/* How to read objects of a type; runtime/arguments/kinds.py decides, once for each type. */
enum Kind {
    KIND_INT, KIND_FLOAT, KIND_SYMBOL, KIND_TUPLE, KIND_CLASS, KIND_LIST,
    KIND_EXCHANGE, KIND_CUPY, KIND_DLPACK, KIND_INTERFACE,
    KIND_STREAM_TORCH, KIND_STREAM_ATTRIBUTE, KIND_STREAM_PROTOCOL, KIND_STREAM_CALL,
};

/* A vector that starts on the stack. */
typedef struct {
    Word *data;
    size_t size, capacity;
    Word first[96];
} Words;

static inline void words_init(Words *words) {
    words->data = words->first;
    words->size = 0;
    words->capacity = sizeof words->first / sizeof(Word);
}

static inline void words_free(Words *words) {
    if (words->data != words->first) PyMem_Free(words->data);
}

RARE int words_grow(Words *words, size_t count);

/* Appends `count` words and returns them, or NULL. Earlier pointers into the vector die. */
static inline Word *words_add(Words *words, size_t count) {
    if (words->size + count > words->capacity && words_grow(words, count)) return NULL;
    words->size += count;
    return words->data + words->size - count;
}

enum Outcome { HIT, SLOW, JIT };

typedef struct {
    const uint64_t *values; /* sorted */
    size_t count;
} Watched;

typedef struct {
    uint64_t hash;
    void *function; /* a CUfunction of the context in the key; NULL hands the call to the JIT */
    int is_slow;
    int asks; /* each launch goes to the dispatcher first, to be counted or moved to the JIT */
    Word grid_limit[3];
    size_t key_size, param_count, step_count;
    /* The key; for each of its words, how to refit a FREE stride; the index among the call's values
     * of each parameter; and the steps of the program. */
    Word words[];
} Entry;

typedef struct {
    PyObject_HEAD
    PyObject *label, *names, *watched_bytes;
    PyObject *counts; /* a bytearray with a word for each Outcome, or NULL */
    PyObject *jit, *twin; /* the JIT's launch, and the kernel that has the code of moved calls */
    uint64_t moved[256];  /* hashes of slow calls for which that code is ready */
    Py_ssize_t arity;
    int reads_strides; /* the kernel reads them as numbers, so none is FREE */
    Watched *watched; /* by parameter: the numbers that go into the key by value */
    Entry **slots;
    size_t slot_count, entry_count;
    uint64_t familiar[256]; /* hashes of recent calls' lifted constants; see `launch` */
} Table;

typedef struct {
    Table *table;
    Py_ssize_t position; /* of the argument that is being read */
    Words key;
    /* An integer; a float as a float32, and then as a double; an array's address, extents and
     * strides; a list's offset and length. A program leaves its results after the last of them. */
    Words values;
    Words lists;  /* the arrays of all lists, as the kernel reads them from GPU memory */
    Words list_slots; /* the indices in `values` that hold an offset into `lists` */
    Words free;       /* for each FREE stride: in `lists`?, its index there, its index in `key` */
    uint64_t constants; /* a hash of those that the chosen variant lifts */
    int device;       /* of the arrays */
    Py_ssize_t device_position;
    PyObject *capsules; /* DLPack exports, kept until the launch is queued */
} Call;

/* An array as its producer describes it, with strides in elements. */
typedef struct {
    uint64_t address;
    uint32_t dtype; /* DLPack's code | bits << 8 | lanes << 16 */
    int rank, device;
    const Word *shape, *strides; /* good until the producer next runs; no strides means C order */
} View;

/* Room for the extents and strides of a producer that gives them as Python objects. */
typedef struct {
    Word shape[MAX_RANK], strides[MAX_RANK];
} Room;

#define FRACTIONAL_STRIDE INT64_MIN

static inline uint64_t mix(uint64_t hash, uint64_t word) {
    return ((hash << 23 | hash >> 41) ^ word) * 0x9E3779B97F4A7C15u;
}

static inline Word item_size(uint32_t dtype) { return (dtype >> 8 & 0xff) * (dtype >> 16) / 8; }

static inline bool is_watched(const Call *call, uint64_t value) {
    if (!call->table->watched[call->position].count) return false;
    Watched set = call->table->watched[call->position];
    for (size_t half; set.count > 1; set.count -= half) {
        half = set.count / 2;
        set.values += set.values[half] <= value ? half : 0;
    }
    return *set.values == value;
}

typedef struct {
    PyObject *type, *helper;
    enum Kind kind;
    void *describe; /* for KIND_EXCHANGE, the producer's function; else NULL */
} Known;

typedef struct {
    const char *hook;
    PyObject *all;    /* a dictionary by type, which the hook fills */
    Known recent[64]; /* by the type's address */
} Kinds;

#define STRINGS(X)                                                                              \
    X(_tilebuild) X(__cuda_array_interface__) X(__cuda_stream__) X(data) X(descr)               \
    X(device_index) X(dtype) X(is_conj) X(is_neg) X(mask) X(ptr) X(shape) X(stream) X(strides)  \
    X(typestr) X(version) X(_tilebuild_route)
#define DECLARE(name) PyObject *s_##name;
typedef struct {
    STRINGS(DECLARE)
    PyObject *hooks, *table_type;
    PyObject *observer; /* if there is one, `launch` only calls it */
    Kinds arguments, streams;
    PyObject *scopes; /* a kernel's route holds while it names this object */
    unsigned long long launches[3]; /* by Outcome; the GIL guards them */
} Globals;
extern Globals g;

/* calling.c */
PyObject *pass_on(PyObject *function, PyObject *const *args, Py_ssize_t count, PyObject *keywords);
RARE PyObject *call_untraced(PyObject *owner, const char *method, PyObject *arguments);
#define CALL_HOOK(name, ...) call_untraced(g.hooks, name, Py_BuildValue(__VA_ARGS__))

/* binding.c */
PyObject *binding_of(PyObject *kernel);
RARE PyObject *bind_anew(PyObject *kernel);
bool binding_is_current(PyObject *binding);
bool guards_hold(PyObject *guards);

/* arguments.c */
void call_init(Call *call, Table *table);
void call_free(Call *call);
int read_arguments(Call *call, PyObject *arguments);
RARE int refuse(const Call *call, PyObject *type, const char *format, ...);
RARE int learn_kind(Kinds *kinds, Known *slot, PyObject *object, const Call *call, Known *out);

static inline Known *slot_of(Kinds *kinds, PyObject *object) {
    return &kinds->recent[(uintptr_t)Py_TYPE(object) * 0x9E3779B97F4A7C15u >> 58];
}

/* The caller owns `out->helper`. */
static inline int kind_of(Kinds *kinds, PyObject *object, const Call *call, Known *out) {
    Known *slot = slot_of(kinds, object);
    if (slot->type != (PyObject *)Py_TYPE(object)) return learn_kind(kinds, slot, object, call, out);
    *out = *slot;
    Py_INCREF(out->helper);
    return 0;
}

/* producers.c */
int read_view(Call *call, PyObject *array, const Known *known, View *view, Room *room);
int read_exchange(const Call *call, PyObject *array, void *describe, View *view);
void *exchange_function(PyObject *capsule);

/* torch.c */
PyObject *torch_exchange(PyObject *module, PyObject *args);

/* arrays.c */
int add_array(Call *call, const View *view);
int add_list_item(Call *call, const View *view, size_t key_index);
void refit_free_strides(Call *call, const Entry *entry);

/* table.c */
extern PyType_Spec table_spec;
Entry *table_find(const Table *table, Call *call);
RARE Entry *table_add(Table *table, Call *call, PyObject *choice);

/* program.c */
typedef struct {
    Word operation, a, b, c;
} Step;
extern const char STEP_NAMES[];
bool program_passes(const Step *steps, size_t count, Call *call);

/* streams.c */
typedef struct {
    void *stream;
    uint64_t context_id;
    int device;
    bool pushed;
} Target;
int target_enter(Target *target, PyObject *stream, const Call *call);
void target_leave(Target *target);

/* driver.c */
int driver_connect(void);
int device_of_address(const Call *call, uint64_t address, int *device);
int driver_launch(const Target *target, const Word grid[3], const Entry *entry, Call *call,
                  bool dependent);
