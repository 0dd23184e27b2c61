#include "../common/epilogue.h"
#include "tile.cuh"

__constant__ float gains[GAINS];

namespace linalg {

// c, of m by n, becomes a, of m by k, times b, of k by n, times the gains.
template <class T, int Side>
__global__ void matmul(const T* a, const T* b, T* c, int m, int n, int k) {
  __shared__ Tile<T, Side> left, right;
  int top = blockIdx.y * Side, first = blockIdx.x * Side;
  T sum = 0;
  for (int step = 0; step < k; step += Side) {
    left.load(a, m, k, top, step);
    right.load(b, k, n, step, first);
    __syncthreads();
    for (int i = 0; i < Side; i++) sum += left.at[threadIdx.y][i] * right.at[i][threadIdx.x];
    __syncthreads();
  }
  int row = top + threadIdx.y, column = first + threadIdx.x;
  if (row < m && column < n) c[row * n + column] = sum * GAIN(gains, column);
}

}  // namespace linalg
