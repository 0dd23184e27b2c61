# Heat spreads from three sources over a plate whose edges stay cold.
#
#   kernflow run heat.yaml --set rounds=5000 --out results
version: 1

vars:
  size: 256
  rounds: 1000
  rate: 0.24 # stable up to 0.25

kernels:
  sources:
    params: float& heat
    prelude: |
      int within(float x, float y, float cx, float cy, float r) { return hypot(x - cx, y - cy) < r; }
    body: |
      float x = (float)ix / nx, y = (float)iy / ny;
      heat = within(x, y, 0.3f, 0.3f, 0.1f) || within(x, y, 0.7f, 0.45f, 0.07f) || within(x, y, 0.45f, 0.75f, 0.04f);
  diffuse:
    params: float rate, const float& heat, const float* u, float& next
    body: |
      if (ix == 0 || iy == 0 || ix == nx-1 || iy == ny-1) { next = 0; return; }
      next = max(heat, u[i] + rate * (u[i-1] + u[i+1] + u[i-nx] + u[i+nx] - 4*u[i]));

buffers:
  heat: {type: float32, shape: [size, size]}
  plate: {like: heat, save: heat.png, range: [0, 1]}
  spare: {like: heat}

steps:
  - {run: sources, over: heat, args: [heat]}
  - repeat: ceil(rounds / 2)
    steps:
      - {run: diffuse, over: plate, args: [rate, heat, plate, spare]}
      - {run: diffuse, over: plate, args: [rate, heat, spare, plate]}
