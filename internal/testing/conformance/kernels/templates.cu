__constant__ int table[4] = {1, 2, 3, 4};
__device__ int calls;

namespace outer {
namespace inner {

// scale runs with one thread for each entry of the table.
template <typename T, int Factor>
__global__ void scale(T* y) {
    y[threadIdx.x] = T(Factor * table[threadIdx.x]);
    if (threadIdx.x == 0) atomicAdd(&calls, 1);
}

}  // namespace inner

__global__ void report(int* out) { *out = calls; }

}  // namespace outer
