kernel void stir(long n, int share, int rounds, global const char *xs, long x_at, global char *ys, long y_at) {
	global const uint *x = (global const uint *)(xs + x_at);
	global uint *y = (global uint *)(ys + y_at);
	long first = (long)get_group_id(0) * share, end = min(first + share, n);
	for (long i = first + get_local_id(0); i < end; i += get_local_size(0)) {
		uint v = x[i];
		for (int r = rounds; r; r--) v = (v ^ v >> 7) * 1664525u + 1013904223u;
		y[i] += v;
	}
}
