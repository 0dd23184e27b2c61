#pragma once

namespace linalg {

// A square part of a matrix, which a block of as many threads loads together.
template <class T, int Side>
struct Tile {
  T at[Side][Side];

  __device__ void load(const T* matrix, int rows, int columns, int top, int left) {
    int row = top + threadIdx.y, column = left + threadIdx.x;
    at[threadIdx.y][threadIdx.x] = row < rows && column < columns ? matrix[row * columns + column] : T(0);
  }
};

}  // namespace linalg
