/* Times an export of `numbered`, beside the driver alone on the same functions. It prints the first
 * launch's milliseconds, and the microseconds of a launch in each round of either side. */
#include <time.h>

#include "demo.c" /* for its handles */

enum { BATCH = 250, ROUNDS = 400 }; /* a batch is well under the driver's queue */

static double now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

#define CHECK(call) if (call) return fprintf(stderr, "%s failed. %s\n", #call, demo_last_error()), 1
#define DRIVER(name) ((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))

int main(int argc, char **argv) {
    __typeof__(demo_numbered) *volatile ours = demo_numbered; /* as if it were in another file */
    int count = atoi(argv[argc - 1]), (*sync)() = DRIVER("cuCtxSynchronize");
    static double us[2][ROUNDS];
    void *context, *stream, *memory, *params[9];
    CHECK(DRIVER("cuInit")(0) || DRIVER("cuDevicePrimaryCtxRetain")(&context, 0));
    CHECK(DRIVER("cuCtxSetCurrent")(context) || DRIVER("cuStreamCreate")(&stream, 1));
    CHECK(DRIVER("cuMemAlloc_v2")(&memory, (size_t)4096));
    int64_t words[] = {(int64_t)memory, 1024, 1};
    for (int i = 0; i < 9; i++) params[i] = &words[i % 3];
    tb_array a = {memory, TB_FLOAT32, 1, &words[1], NULL};
    tb_grid grid = {1, 1, 1};

    double start = now_us();
    CHECK(ours(stream, grid, &a, &a, &a, 2 + count / 3) || sync());
    printf("[%f", (now_us() - start) / 1e3);
    CHECK(demo_preload(0));
    void **functions = tb_last_context->functions;
    for (int turn = 0; turn < 2 * ROUNDS; turn++) {
        int round = turn / 2, is_bare = (turn + round) % 2, first = round * BATCH;
        CHECK(sync());
        start = now_us();
        for (int i = first; i < first + BATCH; i++)
            CHECK(is_bare ? tb_cuda.cuLaunchKernel(functions[i * 7 % count], 1, 1, 1, 1, 1, 1, 0, stream, params, NULL)
                          : (int)ours(stream, grid, &a, &a, &a, 2 + i * 7 % count));
        us[is_bare][round] = (now_us() - start) / BATCH;
    }
    for (int side = 0; side < 2; side++) {
        for (int round = 8; round < ROUNDS; round++) printf("%s%f", round > 8 ? ", " : ", [", us[side][round]);
        printf("]");
    }
    puts("]");
}
