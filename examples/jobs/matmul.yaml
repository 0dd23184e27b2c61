# A matrix product with tiles in shared memory and in registers, on CUDA or OpenCL.
#
#   kernflow tune matmul.yaml
#   kernflow run matmul.yaml      # uses what tune found
#
# Without a GPU, add --set n=256 to both.
version: 1

vars:
  n: 2048
  # The textbook kernel: 16 by 16 tiles, and one result for each thread.
  BX: 16 # threads across a block
  BY: 16 # threads down a block
  BK: 16 # depth of a tile in shared memory
  TM: 1  # rows that a thread computes
  TN: 1  # columns that a thread computes

kernels:
  matmul: {file: [matmul.cu, matmul.cl], defines: [BX, BY, BK, TM, TN]}
  noise:
    params: uint32_t seed, float& x
    body: |
      uint32_t h = ((uint32_t)i ^ seed) * 0x9E3779B1u;
      h = (h ^ h >> 15) * 0x85EBCA77u;
      x = (float)(h >> 8) / (1 << 23) - 1;
  plain:
    params: const float* a, const float* b, float& c
    body: |
      float total = 0;
      for (int k = 0; k < nx; k++) total = fma(a[iy*nx + k], b[k*nx + ix], total);
      c = total;

buffers:
  a: {type: float32, shape: [n, n]}
  b: {like: a}
  c: {like: a, save: c.npy}

setup:
  - {run: noise, args: [0x1234567, a]}
  - {run: noise, args: [0x7654321, b]}

steps:
  - run: matmul
    blocks: [ceil(n / (BX * TN)), ceil(n / (BY * TM))]
    threads: [BX, BY]
    args: [n, a, b, c]

tune:
  space:
    BX: [8, 16, 32]
    BY: [4, 8, 16, 32]
    BK: [4, 8, 16, 32]
    TM: [1, 2, 4, 8]
    TN: [1, 2, 4, 8]
  where:
    - BX * BY >= 64
    - BX * BY * TM * TN <= 16384                # registers
    - 4 * BK * (BY * TM + 4 + BX * TN) <= 32768 # shared memory
  reference:
    - {run: plain, over: c, args: [a, b, c]}
