// Conjugate gradient on a 2-D Poisson problem, as a competent programmer writes it, and then tuned by hand.
#pragma once
#include "common.cuh"

struct Scalars {
  double rr, pq, rrNew;
  int roundsLeft;
};

#define FOR_EACH(i, w) for (int i = blockIdx.x * threads + threadIdx.x; i < w * w; i += gridDim.x * threads)

__device__ double laplacian(int w, const double* p, int i) {
  int x = i % w, y = i / w;
  double left = x > 0 ? p[i - 1] : 0, right = x + 1 < w ? p[i + 1] : 0;
  double up = y > 0 ? p[i - w] : 0, down = y + 1 < w ? p[i + w] : 0;
  return 4 * p[i] - left - right - up - down;
}

// Adds up value over the block, and adds that to total.
__device__ void accumulate(double* total, double value) {
  __shared__ double warps[threads / 32];
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_down_sync(0xffffffff, value, distance);
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int k = 1; k < threads / 32; k++) value += warps[k];
  atomicAdd(total, value);
}

// Lets the next kernel start, and waits for the results of the one before.
template <bool Early>
__device__ void overlap() {
#if __CUDA_ARCH__ >= 900
  if (Early) cudaTriggerProgrammaticLaunchCompletion(), cudaGridDependencySynchronize();
#endif
}

__global__ void stencil(int w, const double* p, double* q) {
  FOR_EACH(i, w) q[i] = laplacian(w, p, i);
}

__global__ void dot(int w, const double* a, const double* b, double* total) {
  double sum = 0;
  FOR_EACH(i, w) sum += a[i] * b[i];
  accumulate(total, sum);
}

__global__ void advance(int w, const Scalars* s, double sign, const double* direction, double* v) {
  double alpha = sign * s->rr / s->pq;
  FOR_EACH(i, w) v[i] += alpha * direction[i];
}

template <bool Early>
__global__ void turn(int w, const Scalars* s, const double* r, double* p) {
  overlap<Early>();
  double beta = s->rrNew / s->rr;
  FOR_EACH(i, w) p[i] = r[i] + beta * p[i];
}

template <bool Early>
__global__ void endRound(Scalars* s, cudaGraphConditionalHandle going) {
  overlap<Early>();
  if (threadIdx.x > 0) return;
  *s = {s->rrNew, 0, 0, s->roundsLeft - 1};
  if (going) cudaGraphSetConditional(going, s->rr > 1e-60 && s->roundsLeft > 0);
}

__global__ void stencilDot(int w, Scalars* s, const double* p, double* q) {
  overlap<true>();
  double sum = 0;
  FOR_EACH(i, w) {
    double value = laplacian(w, p, i);
    sum += value * p[i];
    q[i] = value;
  }
  accumulate(&s->pq, sum);
}

__global__ void advanceDot(int w, Scalars* s, const double* p, const double* q, double* x, double* r) {
  overlap<true>();
  double alpha = s->rr / s->pq, sum = 0;
  FOR_EACH(i, w) {
    x[i] += alpha * p[i];
    double value = r[i] -= alpha * q[i];
    sum += value * value;
  }
  accumulate(&s->rrNew, sum);
}

struct Solver {
  int w, blocks;
  Array<double> b, x, r, p, q;
  Array<Scalars> scalars{1};
  Scalars* s = scalars.data;
  Scalars first{};
  bool early;

  Solver(int w, int rounds) : w(w), b(w * w, 1), x(w * w), r(w * w), p(w * w), q(w * w) {
    int units, major;
    CHECK(cudaDeviceGetAttribute(&units, cudaDevAttrMultiProcessorCount, 0));
    CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0));
    blocks = std::min(w * w / threads, 8 * units), early = major >= 9;
    for (int i = 0; i < w * w; i++) first.rr += double(noise(1, i)) * noise(1, i);
    first.roundsLeft = rounds;
  }
  void round(cudaGraphConditionalHandle going) {
    launch(stencil, blocks, false, w, p.data, q.data);
    launch(dot, blocks, false, w, p.data, q.data, &s->pq);
    launch(advance, blocks, false, w, s, 1.0, p.data, x.data);
    launch(advance, blocks, false, w, s, -1.0, q.data, r.data);
    launch(dot, blocks, false, w, r.data, r.data, &s->rrNew);
    launch(turn<false>, blocks, false, w, s, r.data, p.data);
    launch(endRound<false>, 1, false, s, going);
  }
  void tunedRound() {
    launch(stencilDot, blocks, early, w, s, p.data, q.data);
    launch(advanceDot, blocks, early, w, s, p.data, q.data, x.data, r.data);
    launch(turn<true>, blocks, early, w, s, r.data, p.data);
    launch(endRound<true>, 1, early, s, cudaGraphConditionalHandle{});
  }
  void addWhile(Graph& g) {
    cudaGraphNodeParams params{};
    params.type = cudaGraphNodeTypeConditional;
    params.conditional.type = cudaGraphCondTypeWhile;
    params.conditional.size = 1;
    CHECK(cudaGraphConditionalHandleCreate(&params.conditional.handle, g.graph, 1, cudaGraphCondAssignDefault));
    cudaGraphNode_t node;
#if CUDART_VERSION >= 13000
    CHECK(cudaGraphAddNode(&node, g.graph, nullptr, nullptr, 0, &params));
#else
    CHECK(cudaGraphAddNode(&node, g.graph, nullptr, 0, &params));
#endif
    Graph::capture(params.conditional.phGraph_out[0], [&] { round(params.conditional.handle); });
  }
  void start() {
    CHECK(cudaMemcpyAsync(s, &first, sizeof first, cudaMemcpyDefault, stream));
    CHECK(cudaMemsetAsync(x.data, 0, x.bytes(), stream));
    CHECK(cudaMemcpyAsync(r.data, b.data, b.bytes(), cudaMemcpyDefault, stream));
    CHECK(cudaMemcpyAsync(p.data, b.data, b.bytes(), cudaMemcpyDefault, stream));
  }
};

// Mode "while" tests for convergence every round. Mode "tuned" fuses by hand, unrolls every round, and never tests.
inline Figure solver(const std::string& mode, int reps, int w, int rounds) {
  Solver c(w, rounds);
  Graph g;
  if (mode == "while") c.addWhile(g);
  else Graph::capture(g.graph, [&] { for (int i = 0; i < rounds; i++) c.tunedRound(); });
  double time = completion(reps, [&] { c.start(), g.run(); });
  return {time, c.x.sum()};
}
