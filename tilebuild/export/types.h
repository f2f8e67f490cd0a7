/* Every export has these same types, so that one file can include several. */
#ifndef TILEBUILD_TYPES_1
#define TILEBUILD_TYPES_1

typedef enum {
    TB_OK,
    TB_UNAVAILABLE,  /* there is no driver or GPU, or nothing was built for this GPU */
    TB_NO_VARIANT,   /* nothing was built for these arguments */
    TB_BAD_ARGUMENT, /* no build could take these arguments */
    TB_DRIVER_ERROR
} tb_status;

typedef enum {
    TB_BOOL = 1,
    TB_INT8, TB_INT16, TB_INT32, TB_INT64,
    TB_UINT8, TB_UINT16, TB_UINT32, TB_UINT64,
    TB_FLOAT16, TB_FLOAT32, TB_FLOAT64, TB_BFLOAT16,
    TB_FLOAT8_E4M3FN, TB_FLOAT8_E5M2, TB_FLOAT8_E8M0FNU, TB_FLOAT4_E2M1FN_X2,
    TB_TFLOAT32, TB_FLOAT8_E5M3FNU, TB_FLOAT4_E2M1FN /* these three are for constants alone */
} tb_dtype;

/* An array in GPU memory. Strides count elements, and NULL strides mean row-major. */
typedef struct {
    void *data;
    tb_dtype dtype;
    int32_t ndim;
    const int64_t *shape, *strides;
} tb_array;

/* Blocks on each axis. Set an unused axis to 1, since a grid with a 0 launches nothing. */
typedef struct {
    uint32_t x, y, z;
} tb_grid;

#endif
