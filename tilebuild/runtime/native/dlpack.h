/* What a launch needs of the DLPack 1.x ABI. */
#include "native.h"

typedef struct {
    void *data;
    int32_t device_type, device_id, rank;
    uint32_t dtype;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;

typedef struct {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    DLTensor tensor;
} DLVersioned;

typedef int Describe(void *object, DLTensor *out);

typedef struct {
    uint32_t major, minor;
    void *older, *allocate, *export_managed, *import_managed;
    Describe *describe;
} DLExchange;

enum { DL_CUDA = 2, DL_MANAGED = 13, DL_IS_COPY = 2 };

#define EXCHANGE_CAPSULE "dlpack_exchange_api"
