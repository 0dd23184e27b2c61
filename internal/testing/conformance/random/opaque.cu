extern "C" __global__ void mirror(unsigned a, const unsigned* x, unsigned* y, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) y[i] = 5 * y[i] + a + x[count - 1 - i];
}
