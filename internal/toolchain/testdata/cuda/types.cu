// Kernels with every kind of parameter.
#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

struct Particle { float position[3]; char tag; };
struct alignas(64) Wide { double x; };
struct Opaque;
enum class Mode : uint16_t { A, B };
enum Sign { Minus = -1, Plus = 1 };
typedef const double* Input;

extern "C" __global__ void numbers(char a, unsigned short b, long long c, bool d, float e, size_t f, Mode g, Sign h) {}

__global__ void pointers(const float* __restrict__ a, Input b, volatile int* c, const void* d, float** e,
                         Opaque* f, const float (*rows)[4], int8_t values[]) {}

__global__ void halves(__half a, const __nv_bfloat16* b, __half2* c, float4 d, const uchar3* e) {}

__global__ void structs(char a, Particle b, const Particle* c, Wide d, int) {}

__global__ void nothing(void) {}

// The probes that follow the source must survive its macros.
#define T 1
#define N 2
#define type 3
#define x 4
