extern "C" __global__ void stir(long long n, int share, int rounds, const unsigned *x, unsigned *y) {
	long long first = (long long)blockIdx.x * share, end = min(first + share, n);
	for (long long i = first + threadIdx.x; i < end; i += blockDim.x) {
		unsigned v = x[i];
		for (int r = rounds; r; r--) v = (v ^ v >> 7) * 1664525u + 1013904223u;
		y[i] += v;
	}
}
