// The kernels that driver.cpp imitates, for tests on a real GPU.
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long handle, unsigned int value);

extern "C" __global__ void add(int* total, int amount) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  *total += amount;
}

extern "C" __global__ void countdown(int* left, unsigned long long condition) {
  cudaGraphSetConditional(condition, --*left > 0);
}
