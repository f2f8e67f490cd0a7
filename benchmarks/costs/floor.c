/* The floor: microseconds a launch for the driver alone. */
#include <time.h>

typedef int Launch(void *kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   unsigned shared, void *stream, void **params, void **extra);

double floor_us(Launch *cuLaunchKernel, void **kernels, void *stream, void **params, int count) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < count; i++)
        if (cuLaunchKernel(kernels[i], 1, 1, 1, 1, 1, 1, 0, stream, params, 0)) return -1;
    clock_gettime(CLOCK_MONOTONIC, &end);
    return ((end.tv_sec - start.tv_sec) * 1e6 + (end.tv_nsec - start.tv_nsec) / 1e3) / count;
}
