#pragma once
#include "detail/scale.h"

namespace lib {
template <class T, int N>
__global__ void reduce(const T* x, T* total) {
  static_assert(N > 0, "N must be positive");
  T sum = 0;
  for (int i = 0; i < N; i++) sum += x[i];
  *total = sum * scale();
}
}
