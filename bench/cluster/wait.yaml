# A small job that waits instead of computing, so that one machine can hold many workers.
vars: {a: 0, microseconds: 0}
kernels:
  wait:
    params: int a, int microseconds, int& y
    prelude: __attribute__((visibility("default"))) int usleep(unsigned);
    body: |
      if (i == 0 && microseconds > 0) usleep(microseconds);
      y = a + i;
buffers:
  y: {type: int32, shape: [256], save: y.npy}
steps:
  - {run: wait, args: [a, microseconds, y]}
