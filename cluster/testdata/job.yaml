vars: {a: 1, b: 0, extra: 1}
kernels:
  scale:
    params: int a, int b, const int& x, int& y
    prelude: PROBE
    body: |
      if (i == 0) probe(a);
      y = a*x + 60/(b + 1);
buffers:
  x: {load: x.npy}
  y: {like: x, save: y.npy}
  # Every tenth run has an output too large for its result.
  z: {type: int32, shape: ["a % 10 == 0 ? 100000 : extra"], fill: a, save: more/z.npy}
steps:
  - {run: scale, args: [a, b, x, y]}
