// softmax(a @ b) with the sample's kernels. `scores FILE` also writes the result there.
#include <fstream>
#include <iostream>

#include "gpu.hpp"
#include "sample.h"

static tb_array view(const Matrix &matrix) { return {matrix.data, TB_FLOAT32, 2, matrix.shape, nullptr}; }

static uint32_t tiles(int64_t extent, int64_t tile) { return (extent + tile - 1) / tile; }

static void check(tb_status status) {
    if (status != TB_OK) throw std::runtime_error(sample_last_error());
}

int main(int argc, char **argv) try {
    if (!sample_available(0)) throw std::runtime_error(sample_last_error());
    use_gpu(0);
    const int64_t m = 300, n = 1000, k = 72;
    Matrix a(m, k), b(k, n), scores(m, n), result(m, n);
    a.fill(3);
    b.fill(5);

    // This kernel is right with any tiles, and the sample's last ones are those that take float32.
    const sample_matmul_config *configs;
    const size_t count = sample_matmul_configs(0, &configs);
    const auto [tm, tn, tk] = configs[count - 1];
    const tb_array A = view(a), B = view(b), C = view(scores), out = view(result);
    check(sample_matmul(nullptr, {tiles(m, tm) * tiles(n, tn), 1, 1}, &A, &B, &C, tm, tn, tk));
    check(sample_softmax(nullptr, {m, 1, 1}, &C, &out, 1024));
    std::cout << "launched matmul with tiles of " << tm << " x " << tn << ", and softmax\n";

    const std::vector<float> values = result.download();
    if (argc > 1)
        std::ofstream(argv[1], std::ios::binary).write((const char *)values.data(), 4 * values.size());
} catch (const std::exception &error) {
    std::cerr << error.what() << "\n";
    return 1;
}
