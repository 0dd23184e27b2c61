typedef float real;
typedef uint2 pair;
typedef struct { char tag; uint weights[3]; long bias; } model;
struct point { float x, y, z; };
struct hidden;
enum mode { OFF, ON };

kernel void kinds(uchar a, real b, const global real *c, global struct point *d, constant short *e, local ulong *f,
                  float3 g, global pair *h, model i, global void *j, global struct hidden *k, unsigned int l,
                  global half *m, global float *const n, enum mode o) {}

kernel void dot(global float *step) {}

kernel void picture(read_only image2d_t image, sampler_t sampler, global uint *out) { *out = get_image_width(image); }

/* Each group reverses its part of x through both kinds of local memory. */
kernel void reverse(global const uint *x, global uint *y, constant uint *table, local uint *first, model m) {
	local uint second[8];
	size_t i = get_global_id(0), t = get_local_id(0);
	first[t] = x[i];
	barrier(CLK_LOCAL_MEM_FENCE);
	second[t] = first[7 - t];
	barrier(CLK_LOCAL_MEM_FENCE);
	y[i] = second[(t + 1) % 8] * m.weights[2] + table[t] + m.bias;
}

/* One thread; where the arguments overlap, each write feeds a later read. */
kernel void chain(global const uint *x, global uint *y, int n) {
	for (int i = 0; i < n; i++) y[i] += x[i];
}

__attribute__((reqd_work_group_size(2, 2, 1))) kernel void place(global uint *out) {
	size_t x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
	out[(z * get_global_size(1) + y) * get_global_size(0) + x] = x + 10 * y + 100 * z;
}
