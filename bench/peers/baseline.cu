// The hand-written CUDA C++ that kernflow is timed beside. It speaks the protocol of ../peer.go. To build it ahead:
//
//   nvcc -O3 -std=c++17 -arch=native bench/peers/baseline.cu -o baseline
#include <dlfcn.h>

#include <cstdio>
#include <iostream>
#include <map>

#include "chain.cuh"
#include "solver.cuh"

// Copies between ordinary host memory and the GPU, or within the GPU.
Figure copy(const std::string& mode, int reps, int kibibytes, int times) {
  Array<char> device(size_t(kibibytes) << 10), other(mode == "device" ? device.size : 1);
  std::vector<char> host(mode == "device" ? 0 : device.size, 1);
  char *from = mode == "device" ? other.data : host.data(), *to = device.data;
  if (mode == "download") std::swap(from, to);
  return {completion(reps, [&] {
    for (int i = 0; i < times; i++) CHECK(cudaMemcpyAsync(to, from, device.size, cudaMemcpyDefault, stream));
  })};
}

// Compiles small kernels one by one. NVRTC is loaded here so that the other baselines do without it.
Figure compile(const std::string&, int, int count, int) {
  void* nvrtc = dlopen(("libnvrtc.so." + std::to_string(CUDART_VERSION / 1000)).c_str(), RTLD_NOW);
  if (!nvrtc) throw std::runtime_error(dlerror());
  auto call = [&](const char* name, auto... args) {
    if (reinterpret_cast<int (*)(decltype(args)...)>(dlsym(nvrtc, name))(args...)) throw std::runtime_error(name);
  };
  cudaDeviceProp gpu;
  CHECK(cudaGetDeviceProperties(&gpu, 0));
  std::string target = "-arch=sm_" + std::to_string(10 * gpu.major + gpu.minor);
  auto compileOne = [&] {
    // A constant that no cache has seen.
    std::string source = "extern \"C\" __global__ void k(int n, const float* x, float* y) {"
                         "int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] += x[i] * " +
                         std::to_string(long(now()) % 16777216) + ";}";
    void* program;
    const char* options[] = {target.c_str()};
    call("nvrtcCreateProgram", &program, source.c_str(), "k.cu", 0, (void*)nullptr, (void*)nullptr);
    call("nvrtcCompileProgram", program, 1, options);
    call("nvrtcDestroyProgram", &program);
  };
  compileOne();
  return {elapsed([&] { for (int i = 0; i < count; i++) compileOne(); })};
}

int main() {
  const std::map<std::string, Figure (*)(const std::string&, int, int, int)> works = {
      {"chain", chain}, {"slices", slices}, {"solver", solver}, {"copy", copy}, {"compile", compile}};
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  std::cout << "ready" << std::endl;
  std::string work, mode;
  for (int reps, size, count; std::cin >> work >> mode >> reps >> size >> count; std::fflush(stdout)) {
    try {
      Figure figure = works.at(work)(mode, reps, size, count);
      std::printf("%.17g %.17g\n", figure.microseconds, figure.checksum);
    } catch (const std::exception& e) {
      std::printf("%s\n", e.what());
    }
  }
}
