// What the baselines share: errors, inputs, memory, graphs and timing.
#pragma once
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#define CHECK(call) check(call, #call)
inline void check(cudaError_t error, const char* call) {
  if (error) throw std::runtime_error(std::string(call) + ": " + cudaGetErrorString(error));
}

constexpr int threads = 256;
inline cudaStream_t stream;
using Work = std::function<void()>;

// The time of one run, and the sum of its output, or NaN where there is none.
struct Figure {
  double microseconds, checksum = NAN;
};

// The same numbers as noise in workload.go.
inline float noise(uint32_t seed, uint32_t i) {
  uint32_t h = (i + seed * 0x1000193u) * 2654435761u;
  h = (h ^ h >> 15) * 2246822519u;
  return (h >> 8) / 16777216.f;
}

inline void finish() { CHECK(cudaStreamSynchronize(stream)); }

template <class T>
struct Array {
  T* data;
  size_t size;

  explicit Array(size_t size) : size(size) { CHECK(cudaMalloc(&data, bytes())); }
  Array(size_t size, uint32_t seed) : Array(size) { randomise(seed); }
  Array(const Array&) = delete;
  ~Array() { cudaFree(data); }

  size_t bytes() const { return size * sizeof(T); }
  void randomise(uint32_t seed) {
    std::vector<T> host(size);
    for (size_t i = 0; i < size; i++) host[i] = noise(seed, i);
    CHECK(cudaMemcpyAsync(data, host.data(), bytes(), cudaMemcpyDefault, stream));
    finish();
  }
  double sum() const {
    std::vector<T> host(size);
    CHECK(cudaMemcpyAsync(host.data(), data, bytes(), cudaMemcpyDefault, stream));
    finish();
    return std::accumulate(host.begin(), host.end(), 0.0);
  }
};

template <class... Params, class... Args>
void launch(void (*kernel)(Params...), int blocks, bool early, Args... args) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{dim3(blocks), dim3(threads), 0, stream, &attribute, early ? 1u : 0u};
  CHECK(cudaLaunchKernelEx(&config, kernel, args...));
}

inline double now() {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline double elapsed(const Work& work) {
  double start = now();
  work();
  return now() - start;
}

// The median of what sample returns, after two warm-ups.
inline double median(int reps, const std::function<double()>& sample) {
  std::vector<double> samples;
  for (int i = -2; i < reps; i++) {
    double value = sample();
    finish();
    if (i >= 0) samples.push_back(value);
  }
  std::sort(samples.begin(), samples.end());
  return samples[reps / 2];
}

// The median wall time from the start of work until the GPU has done it.
inline double completion(int reps, const Work& work) {
  return median(reps, [&] { return elapsed([&] { work(), finish(); }); });
}

struct Graph {
  cudaGraph_t graph;
  cudaGraphExec_t exec = nullptr;

  Graph() { CHECK(cudaGraphCreate(&graph, 0)); }
  explicit Graph(const Work& work) : Graph() { capture(graph, work); }
  Graph(const Graph&) = delete;
  ~Graph() {
    if (exec) cudaGraphExecDestroy(exec);
    cudaGraphDestroy(graph);
  }

  static void capture(cudaGraph_t into, const Work& work) {
    CHECK(cudaStreamBeginCaptureToGraph(stream, into, nullptr, nullptr, 0, cudaStreamCaptureModeRelaxed));
    work();
    CHECK(cudaStreamEndCapture(stream, &into));
  }
  void instantiate() { CHECK(cudaGraphInstantiate(&exec, graph, 0)); }
  void run() {
    if (!exec) instantiate();
    CHECK(cudaGraphLaunch(exec, stream));
  }
};
