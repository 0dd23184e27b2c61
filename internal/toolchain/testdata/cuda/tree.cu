// A file as projects have them: headers, namespaces, templates and macros.
#include "lib/reduce.cuh"  // a comment after an include
#include <lib/detail/scale.h>

__constant__ float table[8];
__device__ const int primes[] = {2, 3};
namespace stats { __device__ unsigned long long calls; }

#define STAMP(type) __global__ void fill_##type(type* y, type value) { y[threadIdx.x] = value; }
STAMP(int)

#if 0
__global__ void retired(int* y) { don't compile this }
#endif
#ifdef EXTRA
__global__ void extra(int* y) {}
#endif

static __global__ void __launch_bounds__(128) lookup(const int* index, float* y) {
  y[threadIdx.x] = table[index[threadIdx.x]] * scale();
  atomicAdd(&stats::calls, 1);
}

namespace {
__global__ void wave(double* y) { y[0] = sin(y[1]); printf("%f\n", y[0]); }
}

namespace outer::inner {
__global__ void nested(float* y) {
  __shared__ float tile[64];
  tile[threadIdx.x] = y[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = tile[63 - threadIdx.x];
}
}

__global__ void twice(int* y) {}
__global__ void twice(float* y) {}
__device__ int helper(int x) { return x; }
