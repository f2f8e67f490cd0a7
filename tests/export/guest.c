/* Two exports of one bundle, used from many threads on both of the stand-in's GPUs. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "one/one.h"
#include "two/two.h"

static void *work(void *argument) {
    uintptr_t device = (uintptr_t)argument % 2;
    for (int64_t size = 0; size < 300; size++) {
        tb_array out = {(void *)((device + 1) << 44), TB_FLOAT32, 1, &size, NULL};
        void *stream = (void *)(0x1000 * (device + 1) + 1);
        tb_grid grid = {1, 1, 1};
        if (size == 100 && one_preload((int)device)) return argument;
        if (one_fill(stream, grid, &out, 16) || two_fill(stream, grid, &out, 16)) return argument;
        if (one_fill(stream, grid, &out, 17) != TB_NO_VARIANT) return argument;
        if (!strstr(one_last_error(), device ? "sm_80" : "sm_90")) return argument;
        if (two_fill(stream, grid, NULL, 16) != TB_BAD_ARGUMENT) return argument;
    }
    return NULL;
}

int main(void) {
    pthread_t threads[8];
    void *failed;
    if (!one_available(0)) {
        tb_grid grid = {1, 1, 1};
        const one_fill_config *configs;
        int is_unavailable = one_fill(NULL, grid, NULL, 16) == TB_UNAVAILABLE;
        is_unavailable &= two_preload(0) == TB_UNAVAILABLE && !one_fill_configs(0, &configs);
        return printf("%d: %s", is_unavailable, one_last_error()) < 0;
    }
    for (uintptr_t i = 0; i < 8; i++) pthread_create(&threads[i], NULL, work, (void *)(i + 2));
    for (int i = 0; i < 8; i++)
        if (pthread_join(threads[i], &failed) || failed) return 1;
    return printf("done") < 0;
}
