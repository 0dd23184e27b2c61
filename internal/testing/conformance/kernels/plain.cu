// The kernels of plain.cl, in CUDA.
#include <cstdint>
#include "include/affine.h"

#ifndef EXTRA
#define EXTRA 0
#endif

extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

__global__ void affine(signed char tag, Affine f, const signed char* x, double* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = f.scale * (x[i] + f.shift) + f.bias + tag;
}

__global__ void widths(signed char a, int64_t b, uint16_t c, double d, float e, uint64_t f, int64_t* out) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d * 4, out[4] = e * 4, out[5] = f >> 1;
    out[6] = BASE + EXTRA;
}

// visit counts the threads at each point, and notes the shape of a block.
__global__ void visit(int* count, int* threads, int nx, int ny, int nz) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < nx && y < ny && z < nz) atomicAdd(&count[(z * ny + y) * nx + x], 1);
    if (x + y + z == 0) threads[0] = blockDim.x, threads[1] = blockDim.y, threads[2] = blockDim.z;
}

// reverse runs as one block.
__global__ void reverse(int* x, int n) {
    extern __shared__ int tile[];
    for (int i = threadIdx.x; i < n; i += blockDim.x) tile[i] = x[i];
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) x[i] = tile[n - 1 - i];
}

// dawdle only reads x, but does not say so.
__global__ void dawdle(int spins, int* x, int* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    uint32_t h = i + 1;
    for (int k = 0; k < spins; k++) h = (h ^ h >> 7) * 2654435761u + 1;
    y[i] = x[h % n];
}
