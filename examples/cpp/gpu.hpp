// Memory on GPU 0. A real program has cudaMalloc; this one is built with no CUDA toolkit.
#pragma once
#include <dlfcn.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

template <typename... Args>
void cuda(const char *name, Args... args) {
    static void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    auto function = reinterpret_cast<int (*)(Args...)>(dlsym(driver, name));
    if (!function || function(args...)) throw std::runtime_error(std::string(name) + " failed");
}

inline void use_gpu(int device) {
    void *context;
    cuda("cuDevicePrimaryCtxRetain", &context, device);
    cuda("cuCtxSetCurrent", context);
}

class Matrix {
  public:
    Matrix(int64_t rows, int64_t columns) : shape{rows, columns} { cuda("cuMemAlloc_v2", &data, bytes()); }
    Matrix(const Matrix &) = delete;
    ~Matrix() { cuda("cuMemFree_v2", data); }

    // Small multiples of 1/8, which float32 holds exactly.
    void fill(int step) {
        std::vector<float> values(shape[0] * shape[1]);
        for (size_t i = 0; i < values.size(); i++) values[i] = float(i * step % 17) / 8 - 1;
        cuda("cuMemcpyHtoD_v2", data, values.data(), bytes());
    }

    std::vector<float> download() const {
        std::vector<float> values(shape[0] * shape[1]);
        cuda("cuMemcpyDtoH_v2", values.data(), data, bytes());
        return values;
    }

    void *data = nullptr;
    const int64_t shape[2];

  private:
    size_t bytes() const { return sizeof(float) * shape[0] * shape[1]; }
};
