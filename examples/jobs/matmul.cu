#define KERNEL __global__ __launch_bounds__(BX * BY)
#define GLOBAL
#define SHARED __shared__ __align__(16)
#define BARRIER() __syncthreads()
#define THREAD_X threadIdx.x
#define THREAD_Y threadIdx.y
#define BLOCK_X blockIdx.x
#define BLOCK_Y blockIdx.y

#include "matmul.h"
