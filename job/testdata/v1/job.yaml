version: 1
vars:
  a: 2.0
  n: len(x)
  half: n / 2
  T: float
kernels:
  axpy: {params: "float a, const float& x, float& y", body: "y = a*x + y;"}
  count:
    params: int& left, REAL& rounds
    defines: {REAL: T, STEP: half - 1, BARE: null, TENTH: 0.1f}
    prelude: "int less(int x) { return x - STEP; }"
    body: left = less(left); rounds += 10 * TENTH;
  index: {params: "int* grid", body: "grid[i] = 10*iy + ix;"}
buffers:
  x: {load: x.npy, type: float32, shape: [4]}
  y: {like: x, fill: 1, save: y.npy}
  left: {type: int32, shape: 1, fill: 3}
  rounds: {type: float32, shape: [], save: deep/rounds.npy}
  grid: {type: int32, shape: [half, "x.shape[0] - 1"], save: grid.png, range: [0, 12]}
setup:
  - {run: index, over: [grid.width, grid.height], args: [grid]}
steps:
  - repeat: 10
    steps:
      - {run: axpy, args: [a, x, y]}
  - while: left
    limit: 100
    steps:
      - {run: count, args: [left, rounds]}
  - if: left
    then: [{fill: y, value: -1}]
    else: [{copy: "y[half:]", to: "x[:half]"}, {fill: "x[3:4]", value: a * 4}]
tune:
  space: {a: [1, 2.0]}
  where: [a > 0]
  tolerance: 1e-3
  reference: [{fill: y, value: 0}]
