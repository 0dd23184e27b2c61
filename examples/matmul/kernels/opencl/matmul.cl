// OpenCL has no templates, so T and SIDE are defines.
#include "../common/epilogue.h"
#include "tile.h"

constant float gains[GAINS] = {GAIN_VALUES};

// c, of m by n, becomes a, of m by k, times b, of k by n, times the gains.
kernel void matmul(global const T* a, global const T* b, global T* c, int m, int n, int k) {
  local T left[SIDE][SIDE], right[SIDE][SIDE];
  int top = get_group_id(1) * SIDE, first = get_group_id(0) * SIDE;
  int x = get_local_id(0), y = get_local_id(1);
  T sum = 0;
  for (int step = 0; step < k; step += SIDE) {
    load_tile(left, a, m, k, top, step);
    load_tile(right, b, k, n, step, first);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = 0; i < SIDE; i++) sum += left[y][i] * right[i][x];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  int row = top + y, column = first + x;
  if (row < m && column < n) c[row * n + column] = sum * GAIN(gains, column);
}
