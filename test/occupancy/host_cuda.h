// As much of CUDA and of CuPy's headers as its generated code needs, for a host compiler.
#include <algorithm>
#include <cassert>
#include <cmath>
#include <tuple>

#define __device__
#define __global__
#define STD std
using std::exp, std::max, std::min;

static struct { int x; } threadIdx, blockIdx, blockDim;

static int _floor_divide(int a, int b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }

template <typename T, int rank, bool contiguous, bool small> struct CArray {
  T* data;
  const long* sizes;

  const long* shape() const { return sizes; }

  template <typename Index> T& _indexing(Index index) {
    long offset = 0, axis = 0;
    auto step = [&](long i) { assert(0 <= i && i < sizes[axis]); offset = offset * sizes[axis++] + i; };
    std::apply([&](auto... each) { (step(each), ...); }, index);
    return data[offset];
  }
};

template <typename... Arrays, size_t... i>
void launch(void (*kernel)(Arrays...), int blocks, int threads, void** data, long** shapes, std::index_sequence<i...>) {
  blockDim.x = threads;
  for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x)
    for (threadIdx.x = 0; threadIdx.x < threads; ++threadIdx.x)
      kernel(Arrays{static_cast<decltype(Arrays::data)>(data[i]), shapes[i]}...);
}
