// Chains of small element-wise kernels: launched one by one, as a graph, patched, and built.
#pragma once
#include "../kernels/chain.cu"
#include "common.cuh"

struct Chain {
  static constexpr float scale = 0.5f;
  int n, steps;
  Array<float> x, y;

  Chain(int n, int steps) : n(n), steps(steps), x(n, 1), y(n, 2) {}

  static auto kernel(int step) {
    static constexpr decltype(&step0) kinds[] = {step0, step1, step2, step3};
    return kinds[int(4 * noise(3, step))];
  }
  void enqueue() {
    for (int i = 0; i < steps; i++) launch(kernel(i), n / threads, false, n, scale, x.data, y.data);
  }
  // Times work, and then runs it once on the first input for the checksum.
  Figure measure(int reps, const Work& work, const Work& restore = [] {}) {
    double time = completion(reps, work);
    y.randomise(2), restore(), work();
    return {time, y.sum()};
  }
  // Calls use with the parameters of a step that scales by a.
  template <class Use>
  void describe(int step, float a, Use use) {
    void* args[] = {&n, &a, &x.data, &y.data};
    cudaKernelNodeParams params{(void*)kernel(step), dim3(n / threads), dim3(threads), 0, args};
    CHECK(use(&params));
  }
  std::vector<cudaGraphNode_t> addTo(Graph& g) {
    std::vector<cudaGraphNode_t> nodes(steps);
    for (int i = 0; i < steps; i++)
      describe(i, scale, [&](auto* p) { return cudaGraphAddKernelNode(&nodes[i], g.graph, i ? &nodes[i - 1] : nullptr, i > 0, p); });
    return nodes;
  }
};

inline Figure chain(const std::string& mode, int reps, int n, int steps) {
  Chain c(n, steps);
  auto enqueue = [&] { c.enqueue(); };
  if (mode == "direct") return c.measure(reps, enqueue);
  if (mode == "graph") {
    Graph g(enqueue);
    return c.measure(reps, [&] { g.run(); });
  }
  if (mode == "build-once") return c.measure(reps, [&] { Graph g; c.addTo(g), g.run(), finish(); });
  if (mode == "build") return c.measure(reps, [&] { Graph g; c.addTo(g), g.run(), g.run(), finish(); });

  Graph g;
  auto nodes = c.addTo(g);
  g.instantiate();
  float a = c.scale;
  auto patchAndRun = [&](int count) {
    for (int i = 0; i < count; i++) c.describe(i, a, [&](auto* p) { return cudaGraphExecKernelNodeSetParams(g.exec, nodes[i], p); });
    a += 1e-4f;
    g.run();
  };
  if (mode == "patch") return c.measure(reps, [&] { patchAndRun(steps); }, [&] { a = c.scale; });
  throw std::runtime_error("no such mode");
}

// Kernels on disjoint slices of one buffer, in the one chain that per-buffer dependencies give.
inline Figure slices(const std::string&, int reps, int n, int count) {
  Chain c(n * count, 0);
  Graph g([&] {
    for (int i = 0; i < count; i++) launch(step0, n / threads, false, n, c.scale, c.x.data + i * n, c.y.data + i * n);
  });
  return c.measure(reps, [&] { g.run(); });
}
