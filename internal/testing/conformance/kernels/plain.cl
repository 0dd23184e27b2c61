// The kernels of plain.cu, in OpenCL.
#include "include/affine.h"

#ifndef EXTRA
#define EXTRA 0
#endif

kernel void saxpy(float a, global const float* x, global float* y, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] += a * x[i];
}

kernel void affine(char tag, Affine f, global const char* x, global double* y, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] = f.scale * (x[i] + f.shift) + f.bias + tag;
}

kernel void widths(char a, long b, ushort c, double d, float e, ulong f, global long* out) {
    out[0] = a, out[1] = b, out[2] = c, out[3] = d * 4, out[4] = e * 4, out[5] = f >> 1;
    out[6] = BASE + EXTRA;
}

// visit counts the threads at each point, and notes the shape of a block.
kernel void visit(global int* count, global int* threads, int nx, int ny, int nz) {
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    if (x < nx && y < ny && z < nz) atomic_inc(&count[(z * ny + y) * nx + x]);
    if (x + y + z == 0)
        for (int axis = 0; axis < 3; axis++) threads[axis] = get_local_size(axis);
}

// reverse runs as one block.
kernel void reverse(global int* x, int n, local int* tile) {
    for (int i = get_local_id(0); i < n; i += get_local_size(0)) tile[i] = x[i];
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
    for (int i = get_local_id(0); i < n; i += get_local_size(0)) x[i] = tile[n - 1 - i];
}

// dawdle only reads x, but does not say so.
kernel void dawdle(int spins, global int* x, global int* y, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    uint h = i + 1;
    for (int k = 0; k < spins; k++) h = (h ^ h >> 7) * 2654435761u + 1;
    y[i] = x[h % n];
}
