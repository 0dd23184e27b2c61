// The four kinds of step in a chain, as in chain.cu.

kernel void step0(int n, float a, global const float* x, global float* y) {
  int i = get_global_id(0);
  if (i < n) y[i] = a * x[i] + y[i];
}

kernel void step1(int n, float a, global const float* x, global float* y) {
  int i = get_global_id(0);
  if (i < n) y[i] = a * x[i] - y[i];
}

kernel void step2(int n, float a, global const float* x, global float* y) {
  int i = get_global_id(0);
  if (i < n) y[i] = y[i] - a * x[i] * x[i];
}

kernel void step3(int n, float a, global const float* x, global float* y) {
  int i = get_global_id(0);
  if (i < n) y[i] = 0.999f * y[i] + (x[i] - a);
}
